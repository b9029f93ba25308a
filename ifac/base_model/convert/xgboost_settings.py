"""Works out what an XGBoost file does not record: its missing value, sparseness, and trees in use.

A setting comes from the spec, or else from the owner's own probabilities, or else from what the
trees and the rows show. Where they leave it open and it changes a result, the model is refused.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from xgboost import Booster, XGBClassifier

from ifac.base_model.convert import xgboost_model
from ifac.base_model.convert.alignment import Aligner, tensor
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.verification import mismatches
from ifac.base_model.runtime import TOLERANCE
from ifac.core.arrays import Array
from ifac.core.errors import IfacError

#: This many splits that all send missing values one way show that none were seen in training.
ENOUGH_SPLITS = 8
_ADVICE = "or name a column of your own probabilities as model.check_column"


@dataclass(frozen=True)
class Settings:
    """How the owner calls the model."""

    #: A number that stands for missing, beside NaN.
    missing_value: float
    sparse: bool
    #: The boosting rounds that are used, from the first.
    trees: int

    def __str__(self) -> str:
        marker = '"nan"' if math.isnan(self.missing_value) else f"{self.missing_value:.10g}"
        return (
            f"missing_value = {marker}, sparse = {str(self.sparse).lower()}, trees = {self.trees}"
        )


def as_called(model: Booster | XGBClassifier, aligner: Aligner) -> tuple[XGBClassifier, bool]:
    """A classifier that predicts as the owner's does, and whether they hand it sparse rows."""
    trial = _Trial(model.get_booster() if isinstance(model, XGBClassifier) else model, aligner)
    choices = _choices(model, trial)
    if aligner.own is not None:
        fitting = (each for each in _combinations(choices) if trial.reproduces(each, aligner.own))
        # If none does, the check of the converted model says so.
        settings = next(fitting, next(_combinations(choices)))
        source = f"found from {aligner.spec.model.check_column!r}"
    else:
        settings, source = _inferred(choices, trial), "assumed"
    stated = (getattr(aligner.spec.model, key) is not None for key in choices)
    unusual = settings != next(_combinations(choices))
    if unusual or (isinstance(model, Booster) and aligner.own is None and not all(stated)):
        advice = "" if aligner.own is not None else f" If that is wrong, set them, {_ADVICE}."
        aligner.notes.append(
            "An XGBoost file cannot record the `missing` value, sparse training, or which trees "
            f"you use. These keys of [model] were {source}: {settings}.{advice}"
        )
    return _classifier(trial.booster, settings), settings.sparse


class _Trial:
    """The booster with the sample's rows, to try settings on."""

    def __init__(self, booster: Booster, aligner: Aligner) -> None:
        xgboost_model.refuse_unconvertible(booster)
        self.booster, self.aligner = booster, aligner
        # The conversion that follows makes the same remarks.
        quiet = replace(aligner, notes=[])
        self.names = booster.feature_names or quiet.input_names(booster.num_features())
        categories = xgboost_model.categories(booster)
        inputs = tensor("X", "float64", *quiet.matrix(self.names, categories))
        self.matrix = inputs(aligner.sample, aligner.schema)
        self.numeric = np.array([each is None for each in categories])

    def inputs(self, settings: Settings) -> Array:
        missing = (self.matrix == settings.missing_value) | (settings.sparse & (self.matrix == 0))
        return np.where(missing, np.nan, self.matrix)

    def probability(self, settings: Settings) -> Array:
        matrix = self.inputs(settings)
        result = self.booster.inplace_predict(matrix, (0, settings.trees), validate_features=False)
        return np.asarray(result).reshape(len(matrix), -1)[:, -1]

    def reproduces(self, settings: Settings, own: Array) -> bool:
        return not mismatches(self.probability(settings), own).any()

    def markers(self) -> list[float]:
        """Repeated numbers, such as -999, that stand far outside the rest of their column."""
        found = set()
        for cells in self.matrix.T[self.numeric]:
            values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            if len(values) < 3:
                continue
            if counts[0] > 1 and values[0] < min(0, 5 * values[1]):
                found.add(float(values[0]))
            if counts[-1] > 1 and values[-1] >= max(99, 2 * values[-2]):
                found.add(float(values[-1]))
        return sorted(found)


def _choices(model: Booster | XGBClassifier, trial: _Trial) -> dict[str, list[Any]]:
    """What each setting may be, with XGBoost's default first."""
    stated, booster = trial.aligner.spec.model, trial.booster
    every = booster.num_boosted_rounds()
    best = int(booster.attr("best_iteration") or every - 1) + 1
    if stated.trees is not None:
        trees = [{"all": every, "best": best}.get(str(stated.trees)) or int(stated.trees)]
        if trees[0] > every:
            raise IfacError(f"model.trees is {stated.trees}, and it has only {every}")
    elif isinstance(model, XGBClassifier) or (
        booster.attr("scikit_learn") and trial.aligner.own is None
    ):
        # scikit-learn's interface stops at the best round. A bare booster does so only if asked.
        trees = [best]
    else:
        # Callers often take `best_iteration`, which counts from 0, for the number of rounds.
        trees = list(dict.fromkeys([best, every, max(best - 1, 1)] if best < every else [every]))
    if stated.missing_value is not None:
        missing = [float(stated.missing_value)]
    elif isinstance(model, XGBClassifier):
        missing = [math.nan if model.missing is None else float(model.missing)]
    else:
        missing = [math.nan, *trial.markers()]
    sparse = [False, True] if trial.numeric.all() else [False]
    return {
        "missing_value": [math.nan if math.isnan(each) else each for each in missing],
        "sparse": sparse if stated.sparse is None else [stated.sparse],
        "trees": trees,
    }


def _combinations(choices: dict[str, list[Any]]) -> Iterator[Settings]:
    return (Settings(*each) for each in product(*choices.values()))


def _inferred(choices: dict[str, list[Any]], trial: _Trial) -> Settings:
    """The defaults, but for what the trees show. Raises `IfacError` for what they leave open."""
    settings, splits = next(_combinations(choices)), _splits(trial.booster)
    for key, (_, *others) in choices.items():
        for value in others:
            other = replace(settings, **{key: value})
            if abs(trial.probability(other) - trial.probability(settings)).max() <= TOLERANCE:
                continue
            shown = None
            if key == "missing_value":
                shown = _was_missing(value, trial.matrix, splits)
            elif key == "sparse":
                shown = _was_sparse(trial.inputs(settings), splits)
            if shown is None:
                raise IfacError(_ambiguity(key, settings, other))
            settings = other if shown else settings
    return settings


def _ambiguity(key: str, assumed: Settings, other: Settings) -> str:
    question, answers = {
        "missing_value": (
            f"whether {other.missing_value:.10g} was its `missing` value",
            f'{other.missing_value:.10g} or "nan"',
        ),
        "sparse": ("whether it was trained on a sparse matrix", "true or false"),
        "trees": (
            f"whether you use the {assumed.trees} trees up to early stopping's best round, or all "
            f"{other.trees} as Booster.predict does",
            '"best" or "all"',
        ),
    }[key]
    return (
        f"an XGBoost file cannot record {question}, and its probabilities depend on which is "
        f"assumed. Set model.{key} to {answers}, {_ADVICE}"
    )


#: By feature: each split's threshold, and whether it sends a missing value to the left.
_Splits = dict[int, list[tuple[float, bool]]]


def _splits(booster: Booster) -> _Splits:
    ensemble = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    splits: _Splits = defaultdict(list)
    for tree in ensemble["model"]["trees"]:
        keys = "left_children", "split_indices", "split_conditions", "default_left"
        for child, feature, threshold, left in zip(*(tree[key] for key in keys), strict=True):
            if child >= 0:
                splits[feature].append((threshold, bool(left)))
    return splits


def _saw_missing(splits: list[tuple[float, bool]]) -> bool | None:
    """Training picks a side for missing values only where it sees some. None if this is unclear."""
    left = sum(goes_left for _, goes_left in splits)
    rarer = min(left, len(splits) - left)
    if rarer >= max(2, len(splits) / 10):
        return True
    return False if rarer == 0 and len(splits) >= ENOUGH_SPLITS else None


def _was_missing(marker: float, matrix: Array, splits: _Splits) -> bool | None:
    holding = np.flatnonzero((matrix == marker).any(axis=0)).tolist()
    signs = [_saw_missing(splits[at]) for at in holding if not np.isnan(matrix[:, at]).any()]
    found = set(signs) - {None}
    return found.pop() if len(found) == 1 else None


def _was_sparse(matrix: Array, splits: _Splits) -> bool | None:
    flags = np.flatnonzero((np.isin(matrix, (0, 1)) | np.isnan(matrix)).all(axis=0)).tolist()
    if used := [at for at in flags if splits[at]]:
        if any(0 < threshold <= 1 for at in used for threshold, _ in splits[at]):
            return False
        # Any other split of a column of 0 and 1 parts the missing values from the rest.
        return None if np.isnan(matrix[:, used]).any(axis=0).all() else True
    with_zeros = np.flatnonzero((matrix == 0).any(axis=0)).tolist()
    signs = {at: _saw_missing(splits[at]) for at in with_zeros}
    unexplained = any(sign and not np.isnan(matrix[:, at]).any() for at, sign in signs.items())
    return None if unexplained and False not in signs.values() else False


def _classifier(booster: Booster, settings: Settings) -> XGBClassifier:
    classifier = XGBClassifier()
    try:
        classifier.load_model(booster.save_raw())
    except TypeError:
        raise ConversionError("it is no classifier") from None
    classifier.missing = settings.missing_value
    classifier.get_booster().set_attr(best_iteration=str(settings.trees - 1))
    return classifier
