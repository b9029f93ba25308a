"""Lays encoded rows out as a matrix of floats, for a base model or for measuring distance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ifac.core.arrays import Array, blocks
from ifac.data.encoding.schema import Rows


@dataclass(frozen=True)
class Marks:
    """For each item of a column, the one place that it sets and the value that it sets it to."""

    column: int
    places: tuple[int, ...]
    values: tuple[float, ...]


@dataclass(frozen=True)
class Scale:
    """A column's value, clipped, less `centre` and times `factor`. Missing becomes `fill`."""

    column: int
    place: int
    centre: float = 0.0
    factor: float = 1.0
    #: None keeps NaN, or leaves the value unclipped; JSON has no NaN or infinity.
    fill: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Projection:
    """A stored recipe that turns encoded rows into a matrix with `width` places in each row."""

    width: int
    marks: tuple[Marks, ...]
    scales: tuple[Scale, ...]

    def __call__(self, rows: Rows) -> Array:
        """The matrix for these rows, in 32-bit floats. Places that nothing sets are 0."""
        matrix = np.zeros((len(rows), self.width), np.float32)
        if self.marks:
            columns, offsets, places, values = self._marks
            items = rows.items[:, columns] + offsets
            matrix[np.arange(len(rows))[:, None], places[items]] = values[items]
        if self.scales:
            columns, places, centre, factor, fill, low, high = self._scales
            scaled = (np.minimum(np.maximum(rows.values[:, columns], low), high) - centre) * factor
            matrix[:, places] = np.where(np.isnan(scaled), fill, scaled)
        return matrix

    def in_blocks(self, rows: Rows) -> Array:
        """The same matrix, with little memory beside it however many the rows are."""
        matrix = np.empty((len(rows), self.width), np.float32)
        for block in blocks(len(rows), 2048):
            matrix[block] = self(rows.take(block))
        return matrix

    @cached_property
    def _marks(self) -> tuple[Array, ...]:
        return (
            np.array([marks.column for marks in self.marks]),
            np.cumsum([0, *(len(marks.places) for marks in self.marks[:-1])]),
            np.concatenate([marks.places for marks in self.marks]),
            np.concatenate([marks.values for marks in self.marks]).astype(np.float32),
        )

    @cached_property
    def _scales(self) -> tuple[Array, ...]:
        return (
            np.array([scale.column for scale in self.scales]),
            np.array([scale.place for scale in self.scales]),
            np.array([scale.centre for scale in self.scales]),
            np.array([scale.factor for scale in self.scales]),
            np.array([np.nan if scale.fill is None else scale.fill for scale in self.scales]),
            np.array([-np.inf if scale.low is None else scale.low for scale in self.scales]),
            np.array([np.inf if scale.high is None else scale.high for scale in self.scales]),
        )


class ProjectionBuilder:
    """Builds a projection from left to right."""

    def __init__(self) -> None:
        self.width = 0
        self._marks: list[Marks] = []
        self._scales: list[Scale] = []

    def marks(self, column: int, places: list[int], values: list[float]) -> None:
        """Adds places for a column: its item `i` sets the new place `places[i]` to `values[i]`."""
        shifted = tuple(self.width + place for place in places)
        self._marks.append(Marks(column, shifted, tuple(map(float, values))))
        self.width += max(places) + 1

    def one_hot(self, column: int, seen: Array) -> None:
        """Adds a place for each of the column's items that is `seen`. The others set none."""
        self.marks(column, np.maximum(seen.cumsum() - 1, 0).tolist(), seen.tolist())

    def lookup(self, column: int, values: list[float]) -> None:
        """Adds one place, which holds `values[i]` where the column has the item `i`."""
        self.marks(column, [0] * len(values), values)

    def scale(self, column: int, **settings: Any) -> None:
        """Adds one place for a numeric column's value. `settings` are fields of `Scale`."""
        self._scales.append(Scale(column, self.width, **settings))
        self.width += 1

    def finish(self) -> Projection:
        """The projection of all that was added, which is at least one place wide."""
        return Projection(max(self.width, 1), tuple(self._marks), tuple(self._scales))
