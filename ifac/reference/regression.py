"""Fits the regression behind the reference score: a ridge fit, then trees on what is left.

Trees alone take a difference in the groups' features for a difference in treatment, where the
groups lie far apart. The linear part carries each feature's effect across.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge
from xgboost import XGBRegressor

from ifac.base_model.convert.trained_model import convert_trained_xgboost
from ifac.base_model.training import xgboost_threads
from ifac.core.arrays import Array, distinct, in_parallel
from ifac.data.encoding.projection import Projection, ProjectionBuilder
from ifac.data.encoding.schema import Rows, Schema
from ifac.reference.basis import linear_basis
from ifac.reference.score import Regression, Terms

MAX_ROWS = 50_000
TREES = {"n_estimators": 100, "max_depth": 5, "learning_rate": 0.25}


def fit_regression(
    rows: Rows, log_odds: Array, schema: Schema, proxies: Iterable[int] = ()
) -> Regression:
    """Regresses on the sensitive columns, the grounded features and any `proxies`.

    Nothing in it is random. The rows must be shuffled, since of a large group the first are used.
    """
    chosen = _balanced_sample(schema.group_of(rows), MAX_ROWS)
    columns = [*range(len(schema.sensitive)), *schema.grounded, *proxies]
    terms, trees = _fit(rows.take(chosen), log_odds[chosen], schema, columns)
    return Regression(terms, convert_trained_xgboost(trees))


def blind_residuals(rows: Rows, log_odds: Array, schema: Schema) -> Array:
    """What is left of the log-odds after the same regression on the grounded features alone."""
    residuals: Array = log_odds - _predict(*_fit(rows, log_odds, schema, schema.grounded), rows)
    return residuals


def held_out_reference_score(rows: Rows, outcome: Array, schema: Schema) -> Array:
    """Each row's reference score, unclipped, from a regression on the other half of the rows."""
    sensitive = list(range(len(schema.sensitive)))
    as_reference = replace(rows, items=rows.items.copy())
    as_reference.items[:, sensitive] = schema.reference
    group, scores = schema.group_of(rows), np.empty(len(rows))
    halves = np.array_split(np.arange(len(rows)), 2)

    def score_half(half: int) -> None:
        others = halves[1 - half][_balanced_sample(group[halves[1 - half]], MAX_ROWS // 2)]
        fitted = _fit(rows.take(others), outcome[others], schema, [*sensitive, *schema.grounded])
        scores[halves[half]] = _predict(*fitted, as_reference.take(halves[half]))

    list(in_parallel(score_half, (0, 1)))
    return scores


def _predict(terms: Terms, trees: XGBRegressor, rows: Rows) -> Array:
    linear, inputs = terms.split(terms.projection.in_blocks(rows))
    total: Array = linear + trees.predict(inputs)
    return total


def _fit(
    rows: Rows, log_odds: Array, schema: Schema, columns: list[int]
) -> tuple[Terms, XGBRegressor]:
    # Equal rows become one with a weight. Tables of categories shrink to a fraction.
    copies, inverse = distinct(rows.values[:, columns])
    weight = np.bincount(inverse)
    basis = linear_basis(rows, schema, columns)
    rows, log_odds = rows.take(copies), np.bincount(inverse, log_odds) / weight
    ridge = Ridge(copy_X=False).fit(basis.in_blocks(rows).astype(float), log_odds, weight)
    terms = _terms(basis, ridge.coef_, float(ridge.intercept_), schema)
    linear, inputs = terms.split(terms.projection.in_blocks(rows))
    trees = XGBRegressor(**TREES, base_score=0.0, n_jobs=xgboost_threads(len(rows)))
    return terms, trees.fit(inputs, log_odds - linear, sample_weight=weight)


def _balanced_sample(group: Array, most: int) -> Array:
    """At most so many positions. Only the largest groups lose rows."""
    by_group = np.argsort(group, kind="stable")
    rank = np.empty(len(group), int)
    rank[by_group] = np.arange(len(group)) - np.searchsorted(group[by_group], group[by_group])
    return np.sort(np.argsort(rank, kind="stable")[:most])


def _terms(basis: Projection, weights: Array, intercept: float, schema: Schema) -> Terms:
    """Folds the ridge weights into the projection.

    A category then takes one place, its effect, by which the trees can also sort its levels.
    """
    builder = ProjectionBuilder()
    for ramp in basis.scales:
        factor = float(ramp.factor * weights[ramp.place])
        builder.scale(
            ramp.column, centre=ramp.centre, factor=factor, fill=0.0, low=ramp.low, high=ramp.high
        )
    trees_start = builder.width
    for marks in basis.marks:
        builder.lookup(marks.column, (weights[list(marks.places)] * marks.values).tolist())
    linear_end = builder.width
    for at in schema.grounded:
        column = schema.columns[at]
        if column.kind == "ordinal":
            builder.lookup(at, [*range(column.missing), -1, -1])
        elif column.kind == "numeric":
            builder.scale(at)
    return Terms(builder.finish(), intercept, linear_end, trees_start)
