"""Finds the header among a file's first rows, and the columns that are wanted in it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ifac.core.errors import IfacError
from ifac.core.values import Spellings, text
from ifac.data.encoding.series import locate

#: The header is looked for in this many rows from the top.
TITLE_ROWS = 30
#: A table may be as wide as a spreadsheet.
MOST_COLUMNS = 16_384
#: The most columns that are read together, as when a spec is drafted.
MOST_READ = 2000
#: A chunk has at most this many rows and this many cells.
CHUNK_ROWS = 65_536
CHUNK_CELLS = 2 << 20


@dataclass(frozen=True)
class Wanted:
    """The columns to read: `names`, those of `optional` that exist, and perhaps all `others`."""

    names: Sequence[str]
    optional: Sequence[str] = ()
    others: bool = False

    @cached_property
    def spellings(self) -> Spellings[str]:
        """Finds the wanted name that a header's cell stands for."""
        return Spellings({name.strip(): name for name in [*self.names, *self.optional]})

    def choose(self, header: list[str]) -> tuple[list[str], list[int]]:
        """The names of the columns to read, and their places in the header."""
        refuse_width(len(header), MOST_READ if self.others else MOST_COLUMNS)
        found = locate(header, self.names, self.optional)
        if self.others:
            return header, list(range(len(header)))
        return list(found), list(found.values())

    def likeness(self, row: Sequence[Any]) -> tuple[int, int]:
        """How much a row looks like the header: by the names it has or, with none, by its cells."""
        named = len(set(map(self.spellings.find, row)) - {None})
        return named, 0 if named else sum(text(cell) is not None for cell in row)

    def find_header(self, top: Sequence[Sequence[Any]]) -> tuple[int, list[str]]:
        """The first of the rows that look most like the header: its place and its cells."""
        if not any(text(cell) for row in top for cell in row):
            raise IfacError("the file is empty")
        at = max(range(len(top)), key=lambda at: self.likeness(top[at]))
        return at, [text(cell) or "" for cell in top[at]]


def rows_per_chunk(columns: int) -> int:
    """How many rows of this width make a chunk."""
    return min(CHUNK_ROWS, CHUNK_CELLS // max(columns, 1))


def refuse_width(columns: int, limit: int) -> None:
    """Raises `IfacError` for a table of more columns than the limit."""
    if columns > limit:
        raise IfacError(f"it has over {limit:,} columns; keep those that the decision needs")


def refuse_totals(number: int, last_row: Iterable[Any]) -> None:
    """A spreadsheet's last row of sums would pass for a person."""
    cells = list(map(text, last_row))
    first, *rest = [cell for cell in cells if cell] or [""]
    sums = all(re.fullmatch(r"[-\d.,\s]*", cell) for cell in rest)
    if sums and None in cells and re.fullmatch("(grand )?totals?:?|sum", first, re.I):
        raise IfacError(f"row {number} holds totals, not a person; delete it")
