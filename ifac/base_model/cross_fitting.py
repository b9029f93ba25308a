"""Scores training rows with models that have not seen them."""

import math
from collections.abc import Callable

import numpy as np

from ifac.core.arrays import Array

FOLDS = 5
#: No further fold is fitted once this many rows have a score.
ENOUGH_ROWS = 100_000


def cross_fit(
    fit_and_predict: Callable[[Array, Array], Array],
    labels: Array,
    seed: int,
    *,
    every_row: bool = False,
) -> Array:
    """Each row's probability from a model that was fitted on the other folds.

    `fit_and_predict` is given two masks: the labelled rows to fit on, and the rows to score. On a
    large table only some folds are scored, unless `every_row`, and the other rows get NaN.
    """
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    # Dealt out label by label, so that each fold has its share of both.
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    fold = np.empty(len(labels), int)
    fold[order] = np.arange(len(labels)) % FOLDS
    probability = np.full(len(labels), np.nan)
    needed = FOLDS if every_row else math.ceil(FOLDS * ENOUGH_ROWS / len(labels))
    for number in range(min(FOLDS, len(labels), needed)):
        held_out = fold == number
        probability[held_out] = fit_and_predict(~held_out & (labels >= 0), held_out)
    return probability
