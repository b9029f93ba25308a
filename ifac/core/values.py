"""What one value means, whether it came from a file, a DataFrame or a JSON request."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")
Label = bool | int | float | str

# Base models compute in 32-bit floats, which end near 3e38.
LARGEST = 1e30
# These can be levels, but never numbers, so in a numeric column they are missing.
NOT_NUMBERS = frozenset({"na", "n/a", "#n/a", "none", "null"})

PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
THOUSANDS = r"[+-]?[1-9][0-9]{0,2}(?:%s[0-9]{3})"
DECIMAL_COMMA = rf"(?:[+-]?[0-9]*|{THOUSANDS % '[. ]'}+),[0-9]+(?:[eE][+-]?[0-9]+)?"
GROUPED = THOUSANDS % "[, ']" + r"+(?:\.[0-9]+)?"
_PADDED = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.|,(?![0-9]{3}$))([0-9]*?)0*")


def text(value: object) -> str | None:
    """The value as text without stray spaces, or None if it is blank."""
    if isinstance(value, str):
        return value.strip() or None
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | Decimal):
        return None if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise ValueError("expected one value, not a list or an object")
    return str(value)


def fold(spelling: str) -> str:
    """What is left of a spelling without letter case, spacing and a number's trailing zeros."""
    spelling = unicodedata.normalize("NFKC", spelling)
    if padded := _PADDED.fullmatch(spelling):
        return f"{padded[1]}.{padded[2]}".removesuffix(".")
    return " ".join(spelling.casefold().split())


def number(spelling: str) -> float:
    """The number that the text spells; NaN for a word such as NA."""
    spelling = unicodedata.normalize("NFKC", spelling).replace("−", "-")
    shown = repr(spelling[:40])
    if spelling.lower() in NOT_NUMBERS:
        return math.nan
    if len(spelling) > 400:
        raise ValueError(f"{shown}… is too long for a number")
    if re.fullmatch(THOUSANDS % ",", spelling):
        raise ValueError(f"{shown} is ambiguous: write it with a decimal point, or without a comma")
    if re.fullmatch(DECIMAL_COMMA, spelling):
        spelling = re.sub("[. ]", "", spelling).replace(",", ".")
    elif re.fullmatch(GROUPED, spelling):
        spelling = re.sub("[, ']", "", spelling)
    elif not re.fullmatch(PLAIN, spelling):
        raise ValueError(
            f"{shown} is not a number (if it means missing, list it under `missing` in the spec)"
        )
    if not abs(result := float(spelling)) <= LARGEST:
        raise ValueError(f"{shown} is beyond the largest number allowed, {LARGEST:g}")
    return result


class Spellings(Generic[T]):
    """Looks names up in any spelling, except where that would merge two of them."""

    def __init__(self, names: Mapping[str, T]) -> None:
        self.exact = dict(names)
        folds = Counter(map(fold, names))
        self._folded = {fold(name): to for name, to in names.items() if folds[fold(name)] == 1}

    @staticmethod
    def of(names: Iterable[str]) -> "Spellings[int]":
        """A look-up from each of the names to its position."""
        return Spellings({name: position for position, name in enumerate(names)})

    def find(self, value: object) -> T | None:
        """What the value names, by its exact spelling or else its folded one; None if nothing."""
        if (spelling := text(value)) is None:
            return None
        if spelling in self.exact:
            return self.exact[spelling]
        return self._folded.get(fold(spelling))
