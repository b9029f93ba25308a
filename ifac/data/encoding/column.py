"""One input column, as it was learned from the training rows."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ifac.core.errors import BadValue
from ifac.core.numbers import LARGEST, QUOTED, NumberFormat, number
from ifac.core.values import Spellings, fold, text

_FRACTION = re.compile(r"-?[0-9]+\.[0-9]*[1-9][0-9]*")


@dataclass(frozen=True)
class Column:
    """One input column: how its values are read, and the items that they fall into.

    An item is a small integer. The levels (or a numeric column's bins) come first, then `missing`,
    then `other`.
    """

    name: str
    kind: Literal["nominal", "ordinal", "numeric", "probability"]
    levels: tuple[str, ...]
    #: Spellings that mean missing.
    markers: tuple[str, ...] = ()
    #: The items that the training rows never had.
    unseen: tuple[int, ...] = ()
    #: The interior edges of a numeric column's right-closed bins.
    edges: tuple[float, ...] = ()
    #: The range that scales distances.
    low: float = 0.0
    high: float = 0.0
    weight: float = 1.0
    grounded: bool = False

    @cached_property
    def categorical(self) -> bool:
        """Whether its values are levels, and not numbers."""
        return self.kind in ("nominal", "ordinal")

    @property
    def pooled(self) -> bool:
        """Whether it had so many levels that the rare ones were pooled into the item `other`."""
        return self.categorical and self.other not in self.unseen

    @property
    def missing(self) -> int:
        """The item of a missing value."""
        return len(self.levels)

    @property
    def other(self) -> int:
        """The item of pooled and of new levels."""
        return len(self.levels) + 1

    @property
    def size(self) -> int:
        """The number of items: the levels, `missing` and `other`."""
        return len(self.levels) + 2

    @cached_property
    def spellings(self) -> Spellings[int]:
        """Finds a level's item, in whatever letter case or spacing it is written."""
        return Spellings.of(self.levels)

    @cached_property
    def _markers(self) -> frozenset[str]:
        return frozenset(map(fold, self.markers))

    @cached_property
    def marked_numbers(self) -> frozenset[float]:
        """The markers that are numbers, such as -999."""
        found = set()
        for marker in self.markers:
            try:
                found.add(number(marker))
            except ValueError:
                continue
        return frozenset(found)

    def spelling(self, value: object) -> str | None:
        """The value as text, or None if it is missing."""
        try:
            spelling = text(value)
        except ValueError as error:
            raise BadValue(self.name, str(error)) from None
        if spelling is None or (self._markers and fold(spelling) in self._markers):
            return None
        return spelling

    def encode(self, value: object, format: NumberFormat = QUOTED) -> float:
        """A category's item, or a numeric value itself (NaN if it is missing)."""
        if self.categorical:
            if (spelling := self.spelling(value)) is None:
                return self.missing
            item = self.spellings.find(spelling)
            return self._rounded_level(spelling) if item is None else item
        if (type(value) is int or type(value) is float) and abs(value) <= LARGEST:
            result = float(value)
        else:
            spelling = self.spelling(value)
            try:
                result = math.nan if spelling is None else number(spelling, format)
            except ValueError as error:
                raise BadValue(self.name, str(error)) from None
        if result in self.marked_numbers:
            result = math.nan
        if self.kind == "probability" and not 0 <= result <= 1:
            found = "it is missing" if math.isnan(result) else f"got {result:g}"
            raise BadValue(self.name, f"expected a probability from 0 to 1, but {found}")
        return result

    def _rounded_level(self, spelling: str) -> int:
        """The item of the one fraction that a value equals but for rounding, or else `other`."""
        if not self._fractions or not _FRACTION.fullmatch(spelling):
            return self.other
        near = [
            item
            for item, level in self._fractions.items()
            if math.isclose(level, float(spelling), rel_tol=1e-6, abs_tol=1e-10)
        ]
        return near[0] if len(near) == 1 else self.other

    @cached_property
    def _fractions(self) -> dict[int, float]:
        levels = enumerate(self.levels)
        return {item: float(level) for item, level in levels if _FRACTION.fullmatch(level)}

    def item_named(self, value: object) -> int | None:
        """The item that a spec means by a level, a bin's name or a number in the bin."""
        if self.spelling(value) is None:
            return self.missing
        item = self.spellings.find(value)
        if item is not None or self.categorical:
            return item
        try:
            point = self.encode(value)
        except BadValue:
            return None
        return self.missing if math.isnan(point) else sum(point > edge for edge in self.edges)

    def item_name(self, item: int) -> str | None:
        """An item as rules show it: its level or bin, `(rare)` for `other`, or None if missing."""
        if item == self.missing:
            return None
        return "(rare)" if item == self.other else self.levels[item]

    def decode(self, value: float) -> str | float | None:
        """The reverse of `encode`, for showing a stored record."""
        if self.categorical:
            return self.item_name(int(value))
        if math.isnan(value):
            return None
        return int(value) if value.is_integer() else value
