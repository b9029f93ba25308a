"""Says which values sent rows to review as `unseen_value`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.values import text
from ifac.data.encoding.schema import COMBINATION, NOTHING, Schema

MOST_VALUES = 5


@dataclass(frozen=True)
class Unseen:
    """The rows with values in one column that the training rows never had."""

    #: For a new combination of sensitive values, those columns joined by ` + `.
    column: str
    rows: int
    #: A few of the commonest. Null is a missing value.
    values: tuple[str | None, ...]


def find_unseen(schema: Schema, unseen: Array, cells: pd.DataFrame) -> list[Unseen]:
    """`unseen` is what `Schema.unseen_in` gives for the rows whose values are in `cells`."""
    found = []
    for at in np.unique(unseen[unseen != NOTHING]).tolist():
        names = schema.names[: len(schema.sensitive)] if at == COMBINATION else [schema.names[at]]
        chosen = cells[names][unseen == at]
        spelled = ([text(cell) for cell in row] for row in _some(chosen))
        counts = Counter(" + ".join(filter(None, row))[:60] or None for row in spelled)
        values = tuple(value for value, _ in counts.most_common(MOST_VALUES))
        found.append(Unseen(" + ".join(names), len(chosen), values))
    return merge_unseen(found)


def merge_unseen(parts: Iterable[Unseen]) -> list[Unseen]:
    """One entry for each column, with the most rows first."""
    merged: dict[str, Unseen] = {}
    for part in parts:
        earlier = merged.get(part.column, Unseen(part.column, 0, ()))
        values = tuple(dict.fromkeys(earlier.values + part.values))[:MOST_VALUES]
        merged[part.column] = Unseen(part.column, earlier.rows + part.rows, values)
    return sorted(merged.values(), key=lambda each: -each.rows)


def _some(cells: pd.DataFrame) -> Array:
    return cells.head(1000).to_numpy(object, na_value=None)  # type: ignore[arg-type]
