"""Fits and runs an estimator in memory, where it takes the place of an external model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ifac.base_model.convert.verification import SAMPLE
from ifac.base_model.own_cutoff import refuse_other_predictions
from ifac.base_model.owner_frames import OwnerFrames
from ifac.base_model.runtime import snap_to_cutoff
from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.spec import BaseSpec, Spec
from ifac.core.values import Spellings
from ifac.data.encoding.schema import NOTHING, Rows, Schema
from ifac.data.encoding.series import raise_first_error, select

#: Fills the score column of rows that the estimator has not scored.
PLACEHOLDER_SCORE = 0.5


@dataclass(frozen=True)
class LiveEstimator:
    """A fitted estimator, with how to hand it rows and read its answer."""

    estimator: Any
    frames: OwnerFrames
    second_is_favourable: bool

    def scored_rows(self, X: pd.DataFrame, schema: Schema, spec: Spec) -> Rows:
        """Encoded rows whose last value is the estimator's probability, or NaN if there is none.

        A row with an unseen value reaches it only under a passive policy.
        """
        rows, errors = schema.encode_frame(X.assign(**{schema.score_column: PLACEHOLDER_SCORE}))
        raise_first_error(errors, X.index)
        known = schema.unseen_in(rows, schema.group_of(rows)) == NOTHING
        scores = rows.values[:, -1]
        scores[:] = np.nan
        if known.any():
            scores[known] = self.probability(X if known.all() else X[known], spec.model)
        if spec.policy.passive and not known.all():
            scores[~known] = self.probability_or_nan(X[~known], spec.model)
        return rows

    def probability(self, X: pd.DataFrame, settings: BaseSpec) -> Array:
        """The probability of the favourable label."""
        both = np.asarray(self.estimator.predict_proba(self._own(X)), float)
        in_range = (both >= -1e-6) & (both <= 1 + 1e-6)
        if both.shape != (len(X), 2) or not in_range.all():
            raise IfacError("predict_proba must give two probabilities, from 0 to 1, for each row")
        return snap_to_cutoff(both[:, 1 if self.second_is_favourable else 0], settings)

    def probability_or_nan(self, X: pd.DataFrame, settings: BaseSpec) -> Array:
        """Like `probability`, with NaN for each row that the estimator refuses."""
        try:
            return self.probability(X, settings)
        except ValueError, TypeError:
            if len(X) == 1:
                return np.array([np.nan])
        halves = X.iloc[: len(X) // 2], X.iloc[len(X) // 2 :]
        return np.concatenate([self.probability_or_nan(half, settings) for half in halves])

    def mix_scorer(
        self, others: pd.DataFrame, person: pd.DataFrame, features: list[str], settings: BaseSpec
    ) -> Callable[[Array], Array]:
        """Scores mixes of one person with `others`, given the row that each feature comes from.

        The person's row is numbered last. A column that is no feature keeps the person's value.
        """
        names = list(map(str, self.frames.inputs_of(self.estimator).values()))
        pool = pd.concat([select(others, names), select(person, names)], ignore_index=True)
        places = Spellings.of(features)

        def score(sources: Array) -> Array:
            own = np.full(len(sources), len(others))
            mixed = {
                name: pool[name].array[own if (at := places.find(name)) is None else sources[:, at]]
                for name in names
            }
            return self.probability(pd.DataFrame(mixed), settings)

        return score

    def refuse_other_predictions(self, X: pd.DataFrame, scores: Array, cutoff: float) -> None:
        """Raises `IfacError` if the estimator has a `predict` that these scores do not give."""
        some = np.flatnonzero(~np.isnan(scores))[:: len(X) // SAMPLE + 1]
        if len(some) and hasattr(self.estimator, "predict") and hasattr(self.estimator, "classes_"):
            predicted = np.ravel(self.estimator.predict(self._own(X.iloc[some])))
            favourable = (predicted == self.estimator.classes_[1]) == self.second_is_favourable
            refuse_other_predictions(favourable, scores[some], cutoff)

    def _own(self, X: pd.DataFrame) -> Any:
        return self.frames(X, self.frames.inputs_of(self.estimator))


def is_fitted(estimator: Any) -> bool:
    """Whether it has learned anything, or else has no way to."""
    learned = (name for name in getattr(estimator, "__dict__", ()) if name.endswith("_"))
    # CatBoost has `classes_` before it is fitted too.
    if hasattr(estimator, "is_fitted"):
        return bool(estimator.is_fitted())
    return hasattr(estimator, "classes_") or not hasattr(estimator, "fit") or any(learned)


def fit_copy(estimator: Any, X: Any, y: pd.Series, sample_weight: Array | None) -> Any:
    """A fitted clone. In a pipeline, the weights go to the last step."""
    weights = {} if sample_weight is None else {_weight_parameter(estimator): sample_weight}
    return clone(estimator, safe=False).fit(X, y.infer_objects(), **weights)


def _weight_parameter(estimator: Any) -> str:
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    # Searches and threshold wrappers hand on whatever they are given.
    if has_fit_parameter(estimator, "params") and hasattr(estimator, "estimator"):
        return _weight_parameter(estimator.estimator)
    raise IfacError(f"{type(estimator).__name__} takes no sample_weight")
