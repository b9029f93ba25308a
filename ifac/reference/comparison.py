"""Compares the base model's score for each person with their reference score."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ifac.core.arrays import Array, blocks, in_parallel
from ifac.data.encoding.schema import Rows, Schema
from ifac.reference.overlap import find_overlap
from ifac.reference.proxies import find_proxies
from ifac.reference.regression import fit_regression
from ifac.reference.score import MAX_LOG_ODDS, Regression, log_odds

#: A tenth of the rows, and no more than this, are kept from the regression to test it on.
MAX_HELD_OUT = 5000
#: A reference score this near to the limit of the log-odds counts as standing at it.
AT_LIMIT = 0.5
#: Where less of a score is explained, a penalty may come from columns that the spec lacks.
MIN_EXPLAINED = 0.9


@dataclass(frozen=True)
class Comparison:
    """The reference score, and what it says of the rows that it was fitted on."""

    reference_score: Regression
    #: The log-odds that alike reference people get, less the row's own. NaN if that is no evidence.
    penalty: Array
    #: Marks the rows for which the reference group has somebody alike.
    comparable: Array
    #: The share of the log-odds' variance that the regression explains, on held-out rows.
    explained: float
    #: The ungrounded features that the reference score sets to the reference group's usual value.
    proxies: list[str]


def compare(rows: Rows, probability: Array, schema: Schema, cutoff: float) -> Comparison:
    """Fits the reference score to the model's probabilities for these rows, which are shuffled."""
    scores = log_odds(probability, cutoff)
    count = min(math.ceil(len(rows) / 10), MAX_HELD_OUT)
    held_out, fitted = slice(count), slice(count, None)
    # The matrices are narrow, so BLAS's own threads would only spin beside these two.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(1) as pool:
        finding = pool.submit(find_overlap, rows, scores, schema)
        regression = fit_regression(rows.take(fitted), scores[fitted], schema)
    overlap = finding.result()
    evidence = overlap.comparable & ~overlap.explained_by_features
    evidence &= schema.group_of(rows) != schema.reference_group
    penalty = np.full(len(rows), np.nan)
    penalty[evidence] = _penalty(regression, rows, scores, np.flatnonzero(evidence), schema)

    # A penalty is measured against all alike reference people, of whom a few have a proxy's other
    # value too. One person is held against the typical one, or the proxy would still count.
    proxies = find_proxies(rows, schema)
    if proxies:
        regression = fit_regression(rows.take(fitted), scores[fitted], schema, proxies)
    explained = _explained(scores[held_out], regression(rows.take(held_out)))
    for column, item in (dict(enumerate(schema.reference)) | proxies).items():
        regression = regression.as_if(column, item)
    names = [schema.names[at] for at in proxies]
    return Comparison(regression, penalty, overlap.comparable, explained, names)


def _penalty(
    regression: Regression, rows: Rows, scores: Array, chosen: Array, schema: Schema
) -> Array:
    if not len(chosen):
        return np.empty(0)
    for at, column in enumerate(schema.sensitive):
        # An undisclosed value stays so, or its effect would be blamed on the disclosed ones.
        regression = regression.as_if(at, schema.reference[at], unless=column.missing)
    parts = (rows.take(chosen[block]) for block in blocks(len(chosen), 4096))
    penalty = np.concatenate(list(in_parallel(regression, parts))) - scores[chosen]
    # Where both scores stand at the same limit, a penalty could not show.
    at_limit = (abs(scores[chosen]) == MAX_LOG_ODDS) & (abs(penalty) < AT_LIMIT)
    return np.asarray(np.where(at_limit, np.nan, penalty))


def _explained(scores: Array, fitted: Array) -> float:
    error, variance = float(np.mean((scores - fitted) ** 2)), float(scores.var())
    return max(0.0, 1 - error / variance) if variance else 1.0
