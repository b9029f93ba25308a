"""The columns on which the linear models of this folder are fitted."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ifac.core.arrays import Array
from ifac.data.encoding.projection import Projection, ProjectionBuilder
from ifac.data.encoding.schema import Rows, Schema

#: A number's effect is linear between these quantiles, and flat beyond them.
KNOTS = (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999)


def linear_basis(rows: Rows, schema: Schema, columns: Sequence[int]) -> Projection:
    """For a grounded number, ramps from 0 to 1 between knots. Any other column is one-hot."""
    builder = ProjectionBuilder()
    for at in columns:
        column = schema.columns[at]
        seen = np.bincount(rows.items[:, at], minlength=column.size) > 0
        if column.categorical or not column.grounded:
            builder.one_hot(at, seen)
            continue
        for low, high in pairwise(_knots(rows.values[:, at])):
            builder.scale(at, centre=low, factor=1 / (high - low), fill=0.0, low=low, high=high)
        if seen[column.missing]:
            builder.one_hot(at, np.arange(column.size) == column.missing)
    return builder.finish()


def _knots(values: Array) -> list[float]:
    present = values[~np.isnan(values)]
    if not len(present):
        return []
    knots: list[float] = np.unique(np.quantile(present, KNOTS, method="nearest")).tolist()
    return knots
