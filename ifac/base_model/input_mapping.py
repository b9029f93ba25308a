"""Builds the inputs of a user's own model from encoded rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ifac.core.arrays import Array
from ifac.core.numbers import NOT_NUMBERS, number
from ifac.core.values import Spellings, text
from ifac.data.encoding.schema import Rows, Schema

#: What a tensor holds in one place. None is NaN, which JSON lacks.
Cell = float | str | None


@lru_cache(4096)
def as_number(spelling: str | None) -> float:
    """A category as a model that takes it for a number sees it; NaN if it is none."""
    try:
        word = (spelling or "none").lower()
        return float(word == "true") if word in ("true", "false") else number(word)
    except ValueError:
        return math.nan


def spellings_of(rows: Rows, schema: Schema, column: int) -> list[str | None]:
    """Each row's value in a column as text, or None where it is missing."""
    if column in schema.spelled:
        spelled: list[str | None] = rows.spellings[:, schema.spelled.index(column)].tolist()
        return spelled
    return [text(schema.columns[column].decode(value)) for value in rows.values[:, column].tolist()]


@dataclass(frozen=True)
class Number:
    """A column whose value goes into one place as it is."""

    column: int
    place: int
    takes_missing: bool = True


@dataclass(frozen=True)
class Coded:
    """A column whose value the model looks up among its own levels."""

    column: int
    levels: tuple[str, ...]
    #: What each level puts in which places, then a missing value, then an unknown one.
    #: None stands for a value that the model refuses.
    marks: tuple[dict[int, Cell] | None, ...]
    #: The position in `marks` of each item of the column, unless items would lose a level.
    by_item: tuple[int, ...] = ()

    def codes(self, rows: Rows, schema: Schema) -> Array:
        """Each row's position in `marks`."""
        if self.by_item:
            codes: Array = self._by_item[rows.items[:, self.column]]
            return codes
        return np.array(list(map(self.code, spellings_of(rows, schema, self.column))), int)

    @cached_property
    def code(self) -> Callable[[str | None], int]:
        """A cached function from a value's spelling to its position in `marks`."""
        levels = Spellings.of(self.levels)
        missing, unknown = len(self.levels), len(self.levels) + 1

        @lru_cache(4096)
        def code(spelling: str | None) -> int:
            if (found := levels.find(spelling)) is not None:
                return found
            # A model that lacks the level NA was fitted on a table that read it as missing.
            if spelling is None or spelling.lower() in NOT_NUMBERS:
                return missing
            return unknown

        return code

    @cached_property
    def refused(self) -> Array:
        """For each position in `marks`, whether the model refuses that value."""
        return np.array([marks is None for marks in self.marks])

    @cached_property
    def _by_item(self) -> Array:
        return np.array(self.by_item)


@dataclass(frozen=True)
class Tensor:
    """One input of the graph."""

    name: str
    dtype: str
    #: What each place holds unless a column sets it.
    blank: tuple[Cell, ...]
    numbers: tuple[Number, ...] = ()
    coded: tuple[Coded, ...] = ()
    #: Whether it is a vector, and not a matrix of one column.
    flat: bool = False

    def __call__(self, rows: Rows, schema: Schema) -> Array:
        """The array that the graph takes under this input's name, with an entry for each row."""
        matrix = self._blank.repeat(len(rows), axis=0)
        if self.numbers:
            matrix[:, [each.place for each in self.numbers]] = self._numbers(rows, schema)
        every = np.arange(len(rows))[:, None]
        for each, (places, cells) in zip(self.coded, self._tables, strict=True):
            codes = each.codes(rows, schema)
            matrix[every, places[codes]] = cells[codes]
        return np.ascontiguousarray(matrix[:, 0] if self.flat else matrix[:, :-1], self.dtype)

    def refusals(self, rows: Rows, schema: Schema) -> list[tuple[int, Array]]:
        """Columns, each with the rows whose value there the model cannot take."""
        found = [(c.column, c.refused[c.codes(rows, schema)]) for c in self._strict]
        if not all(each.takes_missing for each in self.numbers):
            missing = np.isnan(self._numbers(rows, schema))
            for at in np.flatnonzero(missing.any(axis=0)):
                if not self.numbers[at].takes_missing:
                    found.append((self.numbers[at].column, missing[:, at]))
        return found

    def _numbers(self, rows: Rows, schema: Schema) -> Array:
        values = rows.values[:, [each.column for each in self.numbers]]
        for at, each in enumerate(self.numbers):
            if each.column in schema.spelled:
                values[:, at] = list(map(as_number, spellings_of(rows, schema, each.column)))
        return values

    @cached_property
    def _strict(self) -> list[Coded]:
        return [each for each in self.coded if each.refused.any()]

    @cached_property
    def _blank(self) -> Array:
        # The spare last place takes the padding of `_tables`.
        return np.array([[*self.blank, None]], object if self.dtype == "object" else float)

    @cached_property
    def _tables(self) -> list[tuple[Array, Array]]:
        tables = []
        for each in self.coded:
            shape = len(each.marks), max(len(marks or ()) for marks in each.marks)
            places, cells = np.full(shape, -1), np.zeros(shape, self._blank.dtype)
            for code, marks in enumerate(each.marks):
                if marks:
                    places[code, : len(marks)] = list(marks)
                    cells[code, : len(marks)] = np.array(list(marks.values()), cells.dtype)
            tables.append((places, cells))
        return tables
