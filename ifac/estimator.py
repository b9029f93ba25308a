"""IFAC around a scikit-learn estimator.

In memory the estimator is an external base model that is asked for its scores. `save` puts its
stored form in its place.
"""

import copy
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from ifac import fitting, folder
from ifac.arrays import Array
from ifac.base.runtime import settled
from ifac.base.supplied import second_is_favourable
from ifac.encoding.learning import learn_schema
from ifac.encoding.schema import NOTHING, Schema
from ifac.encoding.series import locate, refuse
from ifac.errors import IfacError
from ifac.guessing import guess
from ifac.results import as_record
from ifac.spec import Spec, parse_spec
from ifac.splitting import TEST, TRAIN, split, stated_parts
from ifac.storing import with_estimator
from ifac.values import Label, fold

Table = Mapping[str, Any] | None
#: This many rows are kept, to check the stored form of the estimator on.
SAMPLE = 2000


class IFACClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps, flips or abstains from the predictions of any estimator with `predict_proba`.

    A fitted estimator is never refitted; an unfitted one is cloned, and fitted on the `train`
    part. The other parameters are the spec's keys and tables. `features` need only hold the
    columns whose guessed kind is wrong.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        sensitive: str | Sequence[str],
        reference: Mapping[str, Label],
        favourable: Label = 1,
        features: Table = None,
        missing: Sequence[str] = (),
        cutoff: float = 0.5,
        score_label: Label | None = None,
        rules: Table = None,
        situation_test: Table = None,
        policy: Table = None,
        seed: int = 0,
    ) -> None:
        self.estimator = estimator
        self.sensitive = sensitive
        self.reference = reference
        self.favourable = favourable
        self.features = features
        self.missing = missing
        self.cutoff = cutoff
        self.score_label = score_label
        self.rules = rules
        self.situation_test = situation_test
        self.policy = policy
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: Any, parts: Any = None) -> Self:
        """`y` is None where a row has no label. `parts` is what a `split_column` would hold."""
        _refuse_other_than_frame(X)
        if not hasattr(self.estimator, "predict_proba"):
            raise IfacError(f"{type(self.estimator).__name__} has no predict_proba")
        labels = _beside(X, y, "y")
        spec = self._spec(X, labels)
        added = {spec.target: labels.array, str(spec.model.score_column): 0.5}
        frame = X.assign(**added)
        if parts is not None:
            stated = _beside(X, parts, "parts").rename("parts")
            spec = spec.model_copy(update={"split_column": _free("parts", frame)})
            kept = stated_parts(stated) != TEST
            frame = frame.assign(**{str(spec.split_column): stated.array})[kept]
            X, labels = X[kept], labels[kept]
        data = split(frame, spec)
        training = data.parts == TRAIN
        schema = learn_schema(data.frame[training], spec, data.label_names, [])
        estimator = self.estimator
        if not _is_fitted(estimator):
            chosen = training & (data.labels >= 0)
            estimator = clone(estimator, safe=False)
            estimator.fit(X[chosen], labels[chosen].infer_objects())
        classes = np.asarray(getattr(estimator, "classes_", sorted(data.label_names)))
        second = second_is_favourable(classes.tolist(), schema, self.score_label)
        scores = _scores(estimator, second, X, schema, spec)
        model, notes = fitting.fit(frame.assign(**{schema.names[-1]: scores}), spec)
        if estimator is not self.estimator and fitting.HELD_OUT in notes:
            notes.remove(fitting.HELD_OUT)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        self.estimator_, self.model_, self._second = estimator, model, second
        self.classes_ = np.array(sorted(schema.labels))
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        self._sample = X.iloc[:: len(X) // SAMPLE + 1].copy()
        return self

    def decide(self, X: pd.DataFrame) -> pd.DataFrame:
        """One row for each of X, with the columns of `ifac score`."""
        scored = self._scored(X)
        return self.model_.decide(scored)

    def explain(self, row: Mapping[str, Any] | pd.Series | pd.DataFrame) -> dict[str, Any]:
        """The answer for one row, as `POST /predict` gives it."""
        if not isinstance(row, pd.DataFrame):
            cells = {name: np.nan if v is None else v for name, v in as_record(row).items()}
            row = self._typed(pd.DataFrame([cells]))
        scored = self._scored(row)
        return self.model_.explain(scored)

    def predict(self, X: pd.DataFrame) -> Array:
        """Each row's decision, in an array of objects: None where IFAC abstains."""
        decisions = self.decide(X)["decision"].astype(object)
        return decisions.where(decisions.notna(), None).to_numpy(copy=True)

    def score(self, X: pd.DataFrame, y: Any) -> float:
        """The accuracy on the rows that have both a decision and a label."""
        decisions, labels = pd.Series(self.predict(X)), _beside(X, y, "y").to_numpy(object)
        both = decisions.notna() & pd.notna(labels)
        return float((decisions[both] == labels[both]).mean())

    def save(self, path: str | Path, *, external: bool = False) -> None:
        """Writes a model folder: with the estimator, or if `external`, expecting its scores."""
        scored = self._scored(getattr(self, "_sample", pd.DataFrame()))
        if external:
            return self.model_.save(path)
        return with_estimator(self.model_, self.estimator_, scored, self.score_label).save(path)

    def __sklearn_clone__(self) -> Self:
        # A plain clone would forget a production model, and quietly train another in its place.
        twin: Self = super().__sklearn_clone__()
        if _is_fitted(self.estimator):
            twin.estimator = copy.deepcopy(self.estimator)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        packed = {"model_": folder.pack(self.model_)} if "model_" in vars(self) else {}
        return vars(self) | packed

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "model_" in state:
            self.model_ = folder.unpack(state["model_"])

    def _spec(self, X: pd.DataFrame, labels: pd.Series) -> Spec:
        sensitive = [self.sensitive] if isinstance(self.sensitive, str) else list(self.sensitive)
        target = labels.name if isinstance(labels.name, str) else _free("label", X)
        stated = dict(self.features or {})
        known = locate(list(X.columns), [*sensitive, *stated], [target]).values()
        others = (X.iloc[:, at] for at in range(X.shape[1]) if at not in known)
        guessed = {str(series.name): guess(series, self.missing).feature for series in others}
        favourable = np.asarray(self.favourable).tolist()
        if pd.api.types.infer_dtype(labels.dropna()) == "boolean" and favourable in (0, 1):
            favourable = bool(favourable)
        score = _free("score", X.head(0).assign(**{target: None}))
        tables = {key: getattr(self, key) or {} for key in ("rules", "situation_test", "policy")}
        return parse_spec(
            {
                "target": target,
                "favourable": favourable,
                "sensitive": sensitive,
                "reference": self.reference,
                "missing": self.missing,
                "seed": self.seed,
                "features": {name: each for name, each in guessed.items() if each} | stated,
                "model": {"kind": "external", "score_column": score, "cutoff": self.cutoff},
            }
            | tables
        )

    def _scored(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        _refuse_other_than_frame(X)
        schema = self.model_.schema
        scores = _scores(self.estimator_, self._second, X, schema, self.model_.spec)
        return X.assign(**{schema.names[-1]: scores})

    def _typed(self, row: pd.DataFrame) -> pd.DataFrame:
        """One row cannot show that a column is categorical, or that it holds text."""
        check_is_fitted(self)
        kinds = self._sample.dtypes.items()
        return row.astype({name: kind for name, kind in kinds if name in row and kind.kind == "O"})


def _scores(estimator: Any, second: bool, X: pd.DataFrame, schema: Schema, spec: Spec) -> Array:
    """The probability of the favourable label. Rows with unseen values never reach the model."""
    rows, errors = schema.encode_frame(X.assign(**{schema.names[-1]: 0.5}))
    refuse(errors, X.index)
    known = schema.unseen_in(rows, schema.group_of(rows)) == NOTHING
    # A model that was fitted without the sensitive columns would refuse them.
    names = list(getattr(estimator, "feature_names_in_", X.columns))
    if names != list(X.columns) and set(names) <= set(X.columns):
        X = X[names]
    scores = np.full(len(X), 0.5)
    if known.any():
        both = np.asarray(estimator.predict_proba(X if known.all() else X[known]), float)
        if both.shape != (known.sum(), 2) or not (abs(both - 0.5) <= 0.5 + 1e-6).all():
            raise IfacError("predict_proba must give two probabilities, from 0 to 1, for each row")
        scores[known] = settled(both[:, int(second)], spec.model.cutoff)
    return scores


def _is_fitted(estimator: Any) -> bool:
    learned = (name for name in getattr(estimator, "__dict__", ()) if name.endswith("_"))
    return hasattr(estimator, "classes_") or not hasattr(estimator, "fit") or any(learned)


def _beside(X: pd.DataFrame, values: Any, name: str) -> pd.Series:
    """Values by position, as scikit-learn takes them, on X's index."""
    if np.shape(values) != (len(X),):
        raise IfacError(f"{name} needs one value for each of {len(X)} rows, not {np.shape(values)}")
    return pd.Series(values).set_axis(X.index)


def _free(name: str, frame: pd.DataFrame) -> str:
    while name in {fold(str(each)) for each in frame.columns}:
        name += "_"
    return name


def _refuse_other_than_frame(X: object) -> None:
    if not isinstance(X, pd.DataFrame):
        raise IfacError(f"X must be a DataFrame with the sensitive columns, not {type(X).__name__}")
