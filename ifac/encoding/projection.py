"""Lays encoded rows out as a matrix of floats, for a base model or for measuring distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ifac.arrays import Array
from ifac.encoding.schema import Rows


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
    width: int
    marks: tuple[Marks, ...]
    scales: tuple[Scale, ...]

    def __call__(self, rows: Rows) -> Array:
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
        defaults = {"fill": np.nan, "low": -np.inf, "high": np.inf}
        return tuple(
            np.array([defaults[key] if (v := vars(s)[key]) is None else v for s in self.scales])
            for key in vars(self.scales[0])
        )


class Layout:
    """Builds a projection from left to right."""

    def __init__(self) -> None:
        self.width = 0
        self._marks: list[Marks] = []
        self._scales: list[Scale] = []

    def marks(self, column: int, places: list[int], values: list[float]) -> None:
        shifted = tuple(self.width + place for place in places)
        self._marks.append(Marks(column, shifted, tuple(map(float, values))))
        self.width += max(places) + 1

    def lookup(self, column: int, values: list[float]) -> None:
        self.marks(column, [0] * len(values), values)

    def scale(self, column: int, **settings: float) -> None:
        self._scales.append(Scale(column, self.width, **settings))
        self.width += 1

    def finish(self) -> Projection:
        return Projection(max(self.width, 1), tuple(self._marks), tuple(self._scales))
