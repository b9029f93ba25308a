"""Finds the ungrounded features through which a model can read a person's group."""

import numpy as np

from ifac.core.rates import LEAST_ROWS
from ifac.data.encoding.schema import Rows, Schema

#: A proxy has one value in this share of the reference group, and in under half of another group.
TYPICAL = 0.8


def find_proxies(rows: Rows, schema: Schema) -> dict[int, int]:
    """By its position, the item that the reference group typically has in each proxy."""
    group, groups = schema.group_of(rows), len(schema.groups)
    sizes = np.bincount(group, minlength=groups)[: len(schema.cells)]
    proxies = {}
    for at, column in enumerate(schema.columns):
        if at < len(schema.sensitive) or column.grounded or column.kind == "probability":
            continue
        items = rows.items[:, at]
        commonest = int(np.bincount(items[group == schema.reference_group]).argmax())
        having = np.bincount(group[items == commonest], minlength=groups)[: len(schema.cells)]
        share = having / np.maximum(sizes, 1)
        if share[schema.reference_group] >= TYPICAL and (share[sizes >= LEAST_ROWS] < 0.5).any():
            proxies[at] = commonest
    return proxies
