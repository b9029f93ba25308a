"""Chooses the people who just pass, against whom a refusal's reasons are measured."""

import numpy as np

from ifac.core.arrays import Array
from ifac.data.encoding.schema import NOTHING, Rows, Schema
from ifac.model.checks import Checks, predict
from ifac.reference.basis import linear_basis

#: To just pass is to be among this share of the approved who have the lowest scores.
LOWEST_SHARE = 0.1
#: So many of them stand for all. Each costs two calls of the base model for each feature.
KEPT = 32
MAX_CANDIDATES = 5000


def choose(rows: Rows, probability: Array, schema: Schema, cutoff: float) -> Array:
    """The positions of up to `KEPT` rows that just pass, with the mean features of all that do."""
    passing = np.flatnonzero(probability > cutoff)
    lowest = passing[np.argsort(probability[passing], kind="stable")]
    lowest = lowest[: max(KEPT, round(LOWEST_SHARE * len(lowest)))]
    if len(lowest) <= KEPT:
        return lowest
    lowest = lowest[:: len(lowest) // MAX_CANDIDATES + 1]
    rows = rows.take(lowest)
    features = [at for at, column in enumerate(schema.columns) if column.kind != "probability"]
    numbers = rows.values[:, [at for at in features if not schema.columns[at].categorical]]
    numbers = np.nan_to_num(numbers)
    matrix = np.c_[linear_basis(rows, schema, features)(rows), numbers / (numbers.std(0) + 1e-12)]
    return lowest[_herd(matrix - matrix.mean(axis=0))]


def of_base_model(checks: Checks, rows: Rows) -> Rows:
    """Those of the rows that `choose` picks by the stored base model's own scores."""
    base, schema, settings = checks.base, checks.schema, checks.spec.model
    rows = rows.take(slice(None, None, len(rows) // MAX_CANDIDATES + 1))
    known = base.unseen_in(rows, schema, schema.group_of(rows)) == NOTHING
    probability = predict(rows, known, base, schema, settings)
    return rows.take(choose(rows, probability, schema, settings.cutoff))


def among_neighbours(checks: Checks) -> Rows | None:
    """For a folder of format 1, which stored none. None if its records lack a model's input."""
    schema, records = checks.schema, checks.situation.values
    stored = [*range(len(schema.sensitive)), *schema.grounded]
    if schema.spelled or not set(checks.base.inputs) <= set(stored):
        return None
    values = np.zeros((len(records), len(schema.columns)))
    values[:, stored] = records
    return of_base_model(checks, schema.rows(values, np.empty((len(values), 0), object)))


def _herd(centred: Array) -> list[int]:
    """Picks one row after another, each time the one that brings their sum nearest to zero."""
    chosen: list[int] = []
    for _ in range(KEPT):
        distance = ((centred + centred[chosen].sum(axis=0)) ** 2).sum(axis=1)
        distance[chosen] = np.inf
        chosen.append(int(distance.argmin()))
    return chosen
