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
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ifac.base_model.class_mapping import second_is_favourable
from ifac.base_model.convert.verification import SAMPLE
from ifac.base_model.cross_fitting import cross_fit
from ifac.base_model.estimator_inputs import as_numpy_frame, as_series, as_weights
from ifac.base_model.live_estimator import PLACEHOLDER_SCORE, LiveEstimator, fit_copy, is_fitted
from ifac.base_model.own_cutoff import with_own_cutoff
from ifac.base_model.owner_frames import OwnerFrames
from ifac.base_model.wrappers import library_of
from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.spec import Method, Spec, parse_spec
from ifac.core.values import Label, fold
from ifac.data.encoding.learning import learn_schema
from ifac.data.encoding.schema import Rows
from ifac.data.encoding.series import locate, select
from ifac.data.splitting import TEST, split, stated_parts
from ifac.data.type_inference import infer_type
from ifac.model import just_passing
from ifac.model.model import Model
from ifac.model.onnx_export import with_estimator
from ifac.model.reasons import ReasonFinder
from ifac.model.results import as_dict, as_frame, as_record
from ifac.workflows.fit import fit
from ifac.workflows.study import HELD_OUT

Settings = Mapping[str, Any] | None
#: The parameters that are dictionaries, whose keys `set_params` takes as in `policy__coverage`.
_TABLES = ("reference", "features", "rules", "situation_test", "policy")


class IFACClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifier that keeps, flips or abstains from the predictions of another.

    A refusal is unfair if a rule shows that the estimator gives the person's subgroup lower odds
    than alike people in the reference group, and the person would pass as one of those. Under the
    default policy, an unfair refusal is sent to review or, if its confidence is low, flipped. The
    least confident of the other predictions go to review too, as far as the coverage allows.

    Parameters
    ----------
    estimator : estimator instance
        A binary classifier with `predict_proba`. If it is fitted, it is never refitted, even after
        `clone`. If not, a copy is fitted. It is given the columns that it was fitted on, in
        the order and spelling of `fit`: one that must not see the sensitive columns has to drop
        them itself.

    sensitive : str or list of str
        The sensitive columns of `X`. Each combination of their values is a group.

    reference : dict
        The reference group's value in each sensitive column, such as `{"sex": "Male"}`. The other
        groups are compared with it.

    favourable : str, int, float or bool, default=1
        The label that is good for the person, like scikit-learn's `pos_label`. Set it if 1 is the
        bad outcome.

    features : dict, default=None
        The spec's `[features]` tables by column, such as `{"zip": {"kind": "nominal", "grounded":
        False}}`. The kinds of the other columns are guessed as by `ifac init`, and an ordered
        categorical is ordinal. Guessing does not look for proxies: set `grounded` yourself.

    missing : list of str, default=()
        Values that mean missing in every column, such as `["?"]`.

    cutoff : float, default=None
        A prediction is favourable when the favourable label's probability is above this. By
        default it is the estimator's own: that of a threshold wrapper, or else 0.5.

    score_label : str, int, float or bool, default=None
        The label that the estimator's class 1 stands for. It is needed only if its classes are 0
        and 1, and the labels are not.

    method : {"matched", "paper"}, default="matched"
        How the two checks work. "paper" is the published method, which compares rates of refusal
        and past labels, on a split of the rows.

    rules : dict, default=None
        The spec's `[rules]` table, such as `{"max_conditions": 1}`, with the experts' rules to
        `add` or `disable`.

    situation_test : dict, default=None
        The spec's `[situation_test]` table, such as `{"k": 20}`.

    policy : dict, default=None
        The spec's `[policy]` table, such as `{"coverage": 0.9}`. By default the `kind` is
        "standard", and the `coverage`, the share of rows to decide without a reviewer, is 0.8.

    seed : int, default=0
        Seeds the folds or, under "paper", the split. It does not seed the estimator.

    name : str, default=None
        The product that a saved model decides for. By default it is the name of `y`, or "label".

    Attributes
    ----------
    estimator_ : estimator instance
        The classifier that predicts: `estimator` itself if it was fitted, or else its fitted copy.

    model_ : ifac.model.model.Model
        The fitted checks and thresholds. `model_.rules` lists the rules.

    classes_ : ndarray of shape (2,)
        The two labels, sorted.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns of `X` in `fit`.

    n_features_in_ : int
        The number of those columns.

    See Also
    --------
    ifac.load : Opens the model folder that `save` writes.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn.compose import make_column_transformer
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from ifac import IFACClassifier

    Made-up applicants, whose labels favour men:

    >>> random = np.random.default_rng(0)
    >>> X = pd.DataFrame(
    ...     {"sex": random.choice(["F", "M"], 4000), "income": random.normal(40, 10, 4000)}
    ... )
    >>> merit = X["income"] + 6 * (X["sex"] == "M") + random.normal(0, 2, 4000)
    >>> y = np.where(merit > 43, "granted", "refused")
    >>> encoder = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    >>> classifier = IFACClassifier(
    ...     make_pipeline(encoder, LogisticRegression()),
    ...     sensitive="sex",
    ...     reference={"sex": "M"},
    ...     favourable="granted",
    ...     policy={"coverage": 0.7},
    ... ).fit(X, y)

    The estimator refuses the second applicant, though it approves men of her income:

    >>> new = pd.DataFrame({"sex": ["M", "F", "F"], "income": [60, 40, 10]})
    >>> classifier.decide(new)[["prediction", "action", "reason"]]
      prediction   action          reason
    0    granted     keep    fair_certain
    1    refused  abstain  unfair_certain
    2    refused     keep    fair_certain
    >>> classifier.predict(new)
    array(['granted', None, 'refused'], dtype=object)
    >>> print(classifier.explain({"sex": "F", "income": 40})["explanation"]["summary"])
    Sent to review as possibly unfair. The model predicts refused: it gives this person ...
    >>> classifier.save("loan-model")
    """

    def __init__(
        self,
        estimator: Any,
        *,
        sensitive: str | Sequence[str],
        reference: Mapping[str, Label],
        favourable: Label = 1,
        features: Settings = None,
        missing: Sequence[str] = (),
        cutoff: float | None = None,
        score_label: Label | None = None,
        method: Method = "matched",
        rules: Settings = None,
        situation_test: Settings = None,
        policy: Settings = None,
        seed: int = 0,
        name: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.sensitive = sensitive
        self.reference = reference
        self.favourable = favourable
        self.features = features
        self.missing = missing
        self.cutoff = cutoff
        self.score_label = score_label
        self.method = method
        self.rules = rules
        self.situation_test = situation_test
        self.policy = policy
        self.seed = seed
        self.name = name

    def fit(self, X: pd.DataFrame, y: Any, parts: Any = None, sample_weight: Any = None) -> Self:
        """Mine the rules, index similar people, and calibrate the thresholds.

        An estimator that is not fitted yet is cross-fitted for the checks, and then fitted on all
        rows. With one that is, give rows that it was not trained on, or mark its training rows
        "train": thresholds that are set on a model's own training rows are wrong.

        Parameters
        ----------
        X : DataFrame
            The features and the sensitive columns, in pandas or Polars.

        y : array-like of shape (n_samples,)
            The labels, of which there must be two, by position. None marks a row without one.

        parts : array-like of shape (n_samples,), default=None
            Each row's part: "train", "rules", "calibration" or "test". Test rows are ignored.

        sample_weight : array-like of shape (n_samples,), default=None
            Weights for fitting an estimator that is not fitted yet. The checks, the thresholds and
            the rates count each person once.

        Returns
        -------
        self : IFACClassifier
            The fitted classifier.

        Raises
        ------
        IfacError
            If a parameter or a value is invalid, the rows are too few, the estimator's scores rank
            the labels backwards, or the policy cannot meet its coverage or its gaps.

        Warns
        -----
        UserWarning
            For each note that `ifac fit` would print, such as a coverage below the target.
        """
        polars, X = library_of(X) == "polars", as_numpy_frame(X)
        if not hasattr(self.estimator, "predict_proba"):
            raise IfacError(f"{type(self.estimator).__name__} has no predict_proba")
        fitted = is_fitted(self.estimator)
        if fitted and sample_weight is not None:
            raise IfacError("sample_weight has no use: the estimator is fitted, and never refitted")
        weights = None if sample_weight is None else as_weights(X, sample_weight)
        labels = as_series(X, y, "y")
        notes: list[str] = []
        spec = self._spec(X, labels, notes)
        added = {spec.target: labels.array, str(spec.model.score_column): PLACEHOLDER_SCORE}
        frame = X.assign(**added)
        if parts is not None:
            stated = as_series(X, parts, "parts").rename("parts")
            spec = spec.model_copy(update={"split_column": _unused_name("parts", frame)})
            kept = stated_parts(stated) != TEST
            frame = frame.assign(**{str(spec.split_column): stated.array})[kept]
            X, labels = X[kept], labels[kept]
            weights = None if weights is None else weights[kept]
        data = split(frame, spec)
        training = data.training(spec)
        schema = learn_schema(data.frame[training], spec, data.label_names, [])
        frames = OwnerFrames.learn(X, schema, polars=polars)

        def live_from(estimator: Any) -> LiveEstimator:
            classes = np.asarray(getattr(estimator, "classes_", sorted(data.label_names)))
            second = second_is_favourable(classes.tolist(), schema, self.score_label)
            return LiveEstimator(estimator, frames, second)

        def fitted_on(rows: Array) -> LiveEstimator:
            own_weights = None if weights is None else weights[rows]
            return live_from(fit_copy(self.estimator, frames(X[rows]), labels[rows], own_weights))

        live = live_from(self.estimator) if fitted else fitted_on(training & (data.labels >= 0))
        own = with_own_cutoff(spec.model, live.estimator, live.second_is_favourable, notes)
        spec = spec.model_copy(update={"model": own})
        encoded = live.scored_rows(X, schema, spec)
        scores = encoded.values[:, -1]
        if self.cutoff is None and fitted:
            live.refuse_other_predictions(X, scores, own.cutoff)
        cross_fitted = None
        if not fitted and spec.method == "matched":

            def fit_and_predict(rows: Array, held_out: Array) -> Array:
                return fitted_on(rows).probability_or_nan(X[held_out], own)

            cross_fitted = cross_fit(fit_and_predict, data.labels, spec.seed)
        frame = frame.assign(**{schema.score_column: np.nan_to_num(scores, nan=PLACEHOLDER_SCORE)})
        model, more = fit(frame, spec, cross_fitted=cross_fitted)
        notes += [note for note in more if fitted or note != HELD_OUT]
        for note in notes:
            warnings.warn(note, stacklevel=2)
        self.estimator_, self.model_, self._live = live.estimator, model, live
        self.classes_ = np.array(sorted(schema.labels))
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        # `save` checks the stored form of the estimator on these rows.
        self._sample = X.iloc[:: len(X) // SAMPLE + 1].copy()
        self._just_passing = X.iloc[just_passing.choose(encoded, scores, schema, own.cutoff)].copy()
        return self

    def decide(self, X: pd.DataFrame) -> pd.DataFrame:
        """Decide each row, and say why.

        Parameters
        ----------
        X : DataFrame
            The rows to decide, with the columns that `fit` was given.

        Returns
        -------
        decisions : DataFrame
            One row for each input row, on the same index, with the columns of `ifac score`:

            - `id`: the spec's `id_column`, or else the row's number from 0.
            - `action`: "keep", "flip" or "abstain".
            - `decision`: the label to act on; missing for an abstention.
            - `reason`: why, such as "fair_certain" or "unseen_value".
            - `prediction`, `probability`: the base model's label, and its probability of the
              favourable one; missing for an unseen value.
            - `rule`: the id of the rule that the explanation leads with, if any.
            - `situation_score`: the situation test's score; missing if no neighbours were searched.
            - `recommendation`: the label that IFAC suggests for an abstention.

        Raises
        ------
        IfacError
            If `X` is not a DataFrame, lacks a column, or holds a value that its column cannot take.
        NotFittedError
            If `fit` has not been called.
        """
        check_is_fitted(self)
        X = as_numpy_frame(X)
        rows = self._rows(X)
        return as_frame(self.model_.checks, self.model_.decide_rows(rows, parallel=True), X)

    def explain(self, row: Mapping[str, Any] | pd.Series | pd.DataFrame) -> dict[str, Any]:
        """Decide one row, and give the evidence, as `POST /predict` does.

        Parameters
        ----------
        row : mapping, Series or DataFrame of one row
            The person's values, by column. None or NaN stands for a missing value.

        Returns
        -------
        answer : dict
            `action`, `decision` and `reason`; the `base` model's prediction; an `explanation` with
            a plain `summary`, the matching `rules` and the `situation_test`; the row's `id`; and
            the version of the `model`.

        Raises
        ------
        IfacError
            If there is not exactly one row, a column is absent, or a value is invalid.
        NotFittedError
            If `fit` has not been called.
        """
        check_is_fitted(self)
        return self.model_.explain_row(self._rows(_one_row(row)), None)

    def reasons(self, row: Mapping[str, Any] | pd.Series | pd.DataFrame) -> dict[str, Any]:
        """Give the reasons for a refusal, as `GET /decisions/{id}/reasons` does.

        Parameters
        ----------
        row : mapping, Series or DataFrame of one row
            The person's values, by column. None or NaN stands for a missing value.

        Returns
        -------
        answer : dict
            `reasons` and `summary`, as from `ifac.load(folder).reasons`. They come from the
            estimator itself, even one that cannot be saved.

        Raises
        ------
        IfacError
            If there is not exactly one row, a column is absent, or a value is invalid.
        NotFittedError
            If `fit` has not been called.
        """
        check_is_fitted(self)
        model, person = self.model_, _one_row(row)
        rows, features = self._rows(person), model.schema.names[:-1]
        score = self._live.mix_scorer(self._just_passing, person, features, model.spec.model)
        finder = ReasonFinder(model.schema, range(len(features)), len(self._just_passing))
        cells = select(person, features).to_numpy(object).tolist()
        return as_dict(finder.find(rows, cells, model.decide_rows(rows), lambda _: score)[0])

    def predict(self, X: pd.DataFrame) -> Array:
        """Give each row's decision, or None where IFAC abstains.

        Parameters
        ----------
        X : DataFrame
            The rows to decide, with the columns that `fit` was given.

        Returns
        -------
        decisions : ndarray of shape (n_samples,) and dtype object
            A label, or None for a row that a reviewer should decide.

        Raises
        ------
        IfacError
            If `X` is not a DataFrame, lacks a column, or holds a value that its column cannot take.
        NotFittedError
            If `fit` has not been called.
        """
        decisions = self.decide(X)["decision"].astype(object)
        return decisions.where(decisions.notna(), None).to_numpy(copy=True)

    def score(self, X: pd.DataFrame, y: Any, sample_weight: Any = None) -> float:
        """Measure the share of the labelled rows that are decided, and rightly.

        An abstention earns nothing, so a search cannot raise its score by deciding fewer rows. To
        put another price on a review, give the search a scorer of your own.

        Parameters
        ----------
        X : DataFrame
            The rows to decide, with the columns that `fit` was given.

        y : array-like of shape (n_samples,)
            The true labels, by position. None marks a row without one.

        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight.

        Returns
        -------
        accuracy : float
            From 0 to 1, or NaN if no row has a label.

        Raises
        ------
        IfacError
            If `predict` refuses `X`, or `y` does not have one value for each row.
        NotFittedError
            If `fit` has not been called.
        """
        X = as_numpy_frame(X)
        decisions, labels = self.predict(X), as_series(X, y, "y")
        weights = np.ones(len(X)) if sample_weight is None else as_weights(X, sample_weight)
        known = labels.notna().to_numpy()
        right = decisions[known] == labels[known].to_numpy(object)
        return float(np.average(right, weights=weights[known])) if weights[known].any() else np.nan

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the parameters by name.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add those of the estimator, and the keys of dictionaries such as `policy`.

        Returns
        -------
        params : dict
            With names such as `estimator__C` and `policy__coverage` if `deep`.
        """
        params: dict[str, Any] = super().get_params(deep)
        tables = {name: params[name] or {} for name in _TABLES if deep}
        return params | {
            f"{n}__{key}": v for n, table in tables.items() for key, v in table.items()
        }

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as a search does.

        Parameters
        ----------
        **params : dict
            Parameters by name, those of the estimator as in `estimator__C`, and the keys of
            dictionaries as in `policy__coverage` or `features__income__weight`.

        Returns
        -------
        self : IFACClassifier
            The classifier, which must be fitted again.
        """
        nested = [name for name in params if "__" in name and name.split("__")[0] in _TABLES]
        super().set_params(**{name: v for name, v in params.items() if name not in nested})
        for name in nested:
            table, *keys = name.split("__")
            setattr(self, table, _with_key(getattr(self, table), keys, params[name]))
        return self

    def save(self, path: str | Path, *, external: bool = False) -> None:
        """Write a model folder, for `ifac.load`, `ifac score` and `ifac serve`.

        The estimator is stored as ONNX, whose probabilities differ in about the seventh digit. The
        thresholds are lowered by that much, so the folder's version is not that of `model_`. The
        folder holds training records: keep it as private as the data.

        Parameters
        ----------
        path : str or Path
            The folder to write. One that exists must be empty, or a model folder to replace.

        external : bool, default=False
            Whether to leave the estimator out, for one that cannot be stored. The saved model then
            expects each row's probability of the favourable label in a column `score`.

        Raises
        ------
        IfacError
            If the estimator cannot be stored as ONNX, or `path` holds other files.
        NotFittedError
            If `fit` has not been called.
        """
        check_is_fitted(self)
        if external:
            self.model_.save(path)
            return
        scores = self._rows(self._sample).values[:, -1]
        scored = self._sample.assign(**{self.model_.schema.score_column: scores})
        inputs = list(map(str, self._live.frames.inputs_of(self.estimator_).values()))
        with_estimator(
            self.model_, self.estimator_, scored, self._just_passing, self.score_label, inputs
        ).save(path)

    def __sklearn_clone__(self) -> Self:
        # A plain clone would forget a production model, and quietly train another in its place.
        cloned: Self = super().__sklearn_clone__()
        if is_fitted(self.estimator):
            cloned.estimator = copy.deepcopy(self.estimator)
        return cloned

    def __getstate__(self) -> dict[str, Any]:
        packed = {"model_": self.model_.to_files()} if "model_" in vars(self) else {}
        return vars(self) | packed

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "model_" in state:
            self.model_ = Model.from_files(state["model_"])

    def _spec(self, X: pd.DataFrame, labels: pd.Series, notes: list[str]) -> Spec:
        sensitive = [self.sensitive] if isinstance(self.sensitive, str) else list(self.sensitive)
        target = labels.name if isinstance(labels.name, str) else _unused_name("label", X)
        stated = dict(self.features or {})
        known = locate(list(X.columns), [*sensitive, *stated], [target]).values()
        others = (X.iloc[:, at] for at in range(X.shape[1]) if at not in known)
        inferred = {str(series.name): infer_type(series, self.missing) for series in others}
        guessed = {name: each.feature for name, each in inferred.items()}
        notes += [
            f"{name!r}: {each.remark}. To overrule that, describe it under `features`."
            for name, each in inferred.items()
            if each.feature and not each.feature.get("grounded", True)
        ]
        cutoff = {} if self.cutoff is None else {"cutoff": self.cutoff}
        favourable = np.asarray(self.favourable).tolist()
        if pd.api.types.infer_dtype(labels.dropna()) == "boolean" and favourable in (0, 1):
            favourable = bool(favourable)
        score = _unused_name("score", X.head(0).assign(**{target: None}))
        tables = {key: getattr(self, key) or {} for key in ("rules", "situation_test", "policy")}
        if all(guessed.values()):
            # The estimator reads no column that the spec lacks, so flips need not be asked for.
            tables["policy"] = {"flips": True, **tables["policy"]}
        return parse_spec(
            {
                "target": target,
                "name": self.name,
                "favourable": favourable,
                "sensitive": sensitive,
                "reference": self.reference,
                "missing": self.missing,
                "seed": self.seed,
                "method": self.method,
                "features": {name: each for name, each in guessed.items() if each} | stated,
                "model": {"kind": "external", "score_column": score} | cutoff,
            }
            | tables
        )

    def _rows(self, X: pd.DataFrame) -> Rows:
        """`X` encoded, with the estimator's scores in the column where `model_` expects them."""
        return self._live.scored_rows(X, self.model_.schema, self.model_.spec)


def _with_key(table: Settings, keys: list[str], value: Any) -> dict[str, Any]:
    """A copy, since clones and their owner may share the dictionary."""
    key, *deeper = keys
    table = table or {}
    return {**table, key: _with_key(table.get(key), deeper, value) if deeper else value}


def _one_row(row: Mapping[str, Any] | pd.Series | pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([{name: np.nan if v is None else v for name, v in as_record(row).items()}])


def _unused_name(name: str, frame: pd.DataFrame) -> str:
    """`name`, with underscores added until no column of the frame has it."""
    while name in {fold(str(each)) for each in frame.columns}:
        name += "_"
    return name
