"""Assigns each row to train, rules, calibration or test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import IfacError, listed
from ifac.core.spec import Spec
from ifac.core.values import Label
from ifac.data.encoding.column import Column
from ifac.data.encoding.learning import items_of, learn_column, learn_labels
from ifac.data.encoding.series import select

PARTS = ("train", "rules", "calibration", "test")
TRAIN, RULES, CALIBRATION, TEST = range(4)
#: The parts that a fit needs. Only an evaluation needs `test` too.
FIT_PARTS = PARTS[:TEST]


@dataclass(frozen=True)
class Split:
    """A table's columns under the spec's names, with each row's label and part."""

    frame: pd.DataFrame
    label_names: tuple[Label, Label]
    labels: Array
    parts: Array

    def training(self, spec: Spec) -> Array:
        """Marks the rows from which the schema is learned, and a base model that IFAC trains."""
        marks: Array = self.parts != TEST if spec.method == "matched" else self.parts == TRAIN
        return marks


def split(frame: pd.DataFrame, spec: Spec, *, hold_out: bool = False) -> Split:
    """Reads each row's label, and gives it a part: the split column's, or else a drawn one.

    Without `hold_out` there are no test rows: any that a split column names are dropped.
    """
    frame = select(frame, spec.fit_columns)
    if frame.empty:
        raise IfacError("the table has no rows")
    if spec.split_column and not hold_out:
        frame = frame[stated_parts(frame[spec.split_column]) != TEST]
        if frame.empty:
            raise IfacError(f"no row falls in 'train': {spec.split_column!r} is 'test' throughout")
    names, labels = learn_labels(frame[spec.target], spec)
    if spec.split_column:
        parts = stated_parts(frame[spec.split_column])
    elif spec.method == "paper" or hold_out:
        parts = drawn_parts(frame, labels, spec, hold_out=hold_out)
    else:
        parts = np.full(len(frame), CALIBRATION)
    needed = PARTS if hold_out else FIT_PARTS
    if spec.method == "matched":
        # It learns from all rows but `test`, and sets its thresholds on all but a stated `train`.
        as_stated = (parts == TEST) | ((parts == TRAIN) & bool(spec.split_column))
        parts = np.where(as_stated, parts, CALIBRATION)
        needed = needed[CALIBRATION:]
    if empty := [name for name in needed if PARTS.index(name) not in parts]:
        raise IfacError(f"no row falls in {listed(empty)}: add rows, or check the split column")
    return Split(frame, names, labels, parts)


def stated_parts(series: pd.Series) -> Array:
    """The parts that the spec's `split_column` names."""
    parts = items_of(Column(str(series.name), "nominal", PARTS), series)
    if (parts > TEST).any():
        at = int(np.argmax(parts > TEST))
        raise IfacError(
            f"row {series.index[at]}, column {series.name!r}: {series.iloc[at]!r} is not one of "
            f"{listed(PARTS)}"
        )
    return parts


def drawn_parts(frame: pd.DataFrame, labels: Array, spec: Spec, *, hold_out: bool) -> Array:
    """A seeded split of 40:15:15, or 40:15:15:30, within each cell of group and label."""
    cell = labels.astype(np.int64) + 1
    for name in spec.sensitive:
        column = learn_column(frame[name], spec, [])
        cell = pd.factorize(cell * column.size + items_of(column, frame[name]), sort=True)[0]
    random = np.random.default_rng(spec.seed)
    order = np.lexsort((random.random(len(cell)), cell))
    sizes = np.bincount(cell)
    rank = np.empty(len(cell))
    rank[order] = np.arange(len(cell)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # A random offset for each cell keeps the ratio right over many small cells.
    position = (rank + random.random(len(sizes))[cell]) / sizes[cell]
    shares = np.cumsum([40, 15, 15, 30] if hold_out else [40, 15, 15])
    parts = np.searchsorted(shares[:-1] / shares[-1], position, side="right")
    # Each cell's first row is for training, so that the schema knows every group.
    return np.where(rank == 0, TRAIN, parts)
