"""The input columns together: encodes tables and requests, and knows the groups."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ifac.core.arrays import Array, Arrays, for_each_row
from ifac.core.errors import BadValue
from ifac.core.rates import UNDISCLOSED, UNSEEN
from ifac.core.stages import Grouping
from ifac.core.values import Label, Spellings
from ifac.data.encoding.column import Column
from ifac.data.encoding.series import encode_series, factorize, select

#: In place of a column's position: nothing is unseen, or only the combination of sensitive values.
NOTHING, COMBINATION = -1, -2


@dataclass(frozen=True)
class Rows(Arrays):
    """Encoded rows, with a column for each of the schema's."""

    #: What `Column.encode` gives.
    values: Array
    items: Array
    #: The spelling of the values in `Schema.spelled`, which pooling would lose.
    spellings: Array

    def order_by_content(self, **more: Array) -> Array:
        """An order of the rows that follows from their values and from `more`, and from no file."""
        spellings = {f"spelling {at}": cells for at, cells in enumerate(self.spellings.T)}
        content = pd.DataFrame(self.values, copy=False).assign(**more, **spellings)
        return np.argsort(pd.util.hash_pandas_object(content, index=False).to_numpy())


@dataclass(frozen=True)
class Schema:
    """A model's input columns, labels and groups, as learned from its training rows.

    The sensitive columns come first, and an external score comes last.
    """

    columns: tuple[Column, ...]
    #: The unfavourable label and the favourable one.
    labels: tuple[Label, Label]
    #: The reference group's item in each sensitive column.
    reference: tuple[int, ...]
    #: The combinations of sensitive items in the training rows, undisclosed ones included.
    combinations: tuple[tuple[int, ...], ...]
    #: The columns whose every level reaches the user's own base model.
    spelled: tuple[int, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        """The name of each column, in order."""
        return [column.name for column in self.columns]

    @cached_property
    def sensitive(self) -> tuple[Column, ...]:
        """The columns whose values make up a person's group."""
        return self.columns[: len(self.reference)]

    @cached_property
    def grounded(self) -> list[int]:
        """The positions of the legally grounded features, which rules and distances use."""
        return [at for at, column in enumerate(self.columns) if column.grounded]

    @cached_property
    def offsets(self) -> Array:
        """Where each column's items start when all items are numbered in one run, and the end."""
        return np.cumsum([0, *(column.size for column in self.columns)])

    @cached_property
    def cells(self) -> list[tuple[int, ...]]:
        """The items of each intersectional group."""
        missing = [column.missing for column in self.sensitive]
        return [
            cell
            for cell in self.combinations
            if all(item != absent for item, absent in zip(cell, missing, strict=True))
        ]

    @cached_property
    def groups(self) -> list[str]:
        """The name of each intersectional group, then `undisclosed` and `unseen`."""
        named = (zip(self.sensitive, cell, strict=True) for cell in self.cells)
        names = [",".join(f"{c.name}={c.levels[item]}" for c, item in cell) for cell in named]
        return [*names, UNDISCLOSED, UNSEEN]

    @cached_property
    def reference_group(self) -> int:
        """The reference group's position in `groups`."""
        return self.cells.index(self.reference)

    @cached_property
    def grouping(self) -> Grouping:
        """The groups and the sensitive values, as rates need them."""
        levels = {column.name: list(column.levels) for column in self.sensitive}
        return Grouping(self.groups, self.cells, levels, self.reference_group)

    @cached_property
    def reference_name(self) -> str:
        """The reference group's values in words, such as `sex Male, race White`."""
        values = zip(self.sensitive, self.reference, strict=True)
        return ", ".join(f"{column.name} {column.levels[item]}" for column, item in values)

    @cached_property
    def undisclosed_group(self) -> int:
        """The position in `groups` of people who left a sensitive value out."""
        return self.groups.index(UNDISCLOSED)

    @cached_property
    def unseen_group(self) -> int:
        """The position in `groups` of people whose sensitive values no training row had."""
        return self.groups.index(UNSEEN)

    @property
    def score_column(self) -> str:
        """The name of the column of scores. Only for the schema of an external base model."""
        return self.names[-1]

    @cached_property
    def label_spellings(self) -> Spellings[int]:
        """Finds a label in any spelling: 1 for the favourable one, and 0 for the other."""
        return Spellings.of(str(label).strip() for label in self.labels)

    def group_of(self, rows: Rows) -> Array:
        """Each row's position in `groups`."""
        return for_each_row(rows.items[:, : len(self.reference)], self._group, np.int32)

    def unseen_items(self, rows: Rows) -> Array:
        """Marks each value that the training rows never had."""
        marks: Array = self._unseen[rows.items + self.offsets[:-1]]
        return marks

    def unseen_in(self, rows: Rows, group: Array) -> Array:
        """For each row, the first column with an item that the training rows never had.

        A row without one gets `COMBINATION` if its group is new, and otherwise `NOTHING`.
        """
        unseen = self.unseen_items(rows)
        otherwise = np.where(group == self.unseen_group, COMBINATION, NOTHING)
        return np.where(unseen.any(axis=1), unseen.argmax(axis=1), otherwise)

    def encode_frame(self, frame: pd.DataFrame) -> tuple[Rows, dict[int, BadValue]]:
        """The rows, and the first error in each bad one. Bad rows are filled in, to be ignored."""
        frame = select(frame, self.names)
        values = np.empty((len(frame), len(self.columns)))
        errors: dict[int, BadValue] = {}
        for at, column in enumerate(self.columns):
            values[:, at], bad = encode_series(column, frame[column.name])
            errors = bad | errors
        spellings = np.empty((len(frame), len(self.spelled)), object)
        for place, at in enumerate(self.spelled):
            codes, distinct = factorize(frame[self.names[at]])
            spellings[:, place] = np.array([self._spell(at, v) for v in distinct], object)[codes]
        return self.rows(values, spellings), errors

    def cells_of(self, record: Mapping[str, Any], optional: Collection[str] = ()) -> list[Any]:
        """A request's values in the order of the columns. Other keys are ignored.

        An `optional` column that it lacks is missing.
        """
        try:
            return [record[name] for name in self.names]
        except KeyError:
            pass
        cells = []
        for at, name in enumerate(self.names):
            keys = [name] if name in record else [k for k in record if self._position(k) == at]
            if len(keys) > 1 or not (keys or name in optional):
                cause = "it is given twice" if keys else "it is required (send null if unknown)"
                raise BadValue(name, cause)
            cells.append(record[keys[0]] if keys else None)
        return cells

    def encode_cells(self, cells: Sequence[Any]) -> list[float]:
        """What `Column.encode` gives for each value from `cells_of`. Raises `BadValue`."""
        return [
            exact[cell] if type(cell) is str and cell in exact else encode(cell)
            for cell, (exact, encode) in zip(cells, self._encoders, strict=True)
        ]

    def encode_column(self, at: int, cells: Sequence[Label | None]) -> list[float]:
        """Like `encode_cells`, for many values of one column."""
        exact, encode = self._encoders[at]
        found: list[Any] = list(map(exact.get, cells))  # type: ignore[arg-type]
        if None not in found:
            return found
        return [
            encode(cell) if item is None else item for cell, item in zip(cells, found, strict=True)
        ]

    def gather(self, cells: Sequence[Sequence[Any]], encoded: Sequence[Sequence[float]]) -> Rows:
        """Rows from the results of `cells_of` and `encode_cells`."""
        spellings = np.empty((len(cells), len(self.spelled)), object)
        for place, at in enumerate(self.spelled):
            spellings[:, place] = [self._spell(at, row[at]) for row in cells]
        return self.rows(np.array(encoded, float).reshape(-1, len(self.columns)), spellings)

    def encode_record(self, record: Mapping[str, Any], optional: Collection[str] = ()) -> Rows:
        """One request's values, by column name, as one encoded row. Raises `BadValue`."""
        cells = self.cells_of(record, optional)
        return self.gather([cells], [self.encode_cells(cells)])

    def rows(self, values: Array, spellings: Array) -> Rows:
        """Rows from a matrix of encoded values, with each number's bin as its item."""
        items = np.empty(values.shape, np.int32)
        np.copyto(items, values, casting="unsafe", where=self._categorical)
        for at, edges in self._edges:
            items[:, at] = edges.searchsorted(values[:, at])
        return Rows(values, items, spellings)

    def _spell(self, at: int, value: object) -> str | None:
        column = self.columns[at]
        try:
            spelling = column.spelling(value)
        except BadValue:
            return None
        item = int(column.encode(spelling))
        return column.levels[item] if item < column.missing else spelling

    @cached_property
    def _position(self) -> Callable[[object], int | None]:
        return lru_cache(256)(Spellings.of(name.strip() for name in self.names).find)

    @cached_property
    def _encoders(self) -> list[tuple[dict[str, int], Callable[[object], float]]]:
        return [(c.spellings.exact if c.categorical else {}, c.encode) for c in self.columns]

    @cached_property
    def _categorical(self) -> Array:
        return np.array([column.categorical for column in self.columns])

    @cached_property
    def _edges(self) -> list[tuple[int, Array]]:
        # NaN sorts after infinity, which makes it the item after the last bin: `missing`.
        numeric = ((at, c) for at, c in enumerate(self.columns) if not c.categorical)
        return [(at, np.array([*column.edges, np.inf])) for at, column in numeric]

    @cached_property
    def _unseen(self) -> Array:
        return np.array([item in c.unseen for c in self.columns for item in range(c.size)])

    @cached_property
    def _group(self) -> Callable[[bytes], int]:
        positions = {cell: at for at, cell in enumerate(self.cells)}
        missing = np.array([column.missing for column in self.sensitive])
        known = np.array(self.combinations)
        undisclosed, unseen = self.undisclosed_group, self.unseen_group

        @lru_cache(maxsize=4096)
        def group(data: bytes) -> int:
            items = np.frombuffer(data, np.int32)
            if (position := positions.get(tuple(items.tolist()))) is not None:
                return position
            # Whether some training row agrees with all the values that are disclosed.
            seen = ((known == items) | (items == missing)).all(axis=1).any()
            return undisclosed if seen else unseen

        return group
