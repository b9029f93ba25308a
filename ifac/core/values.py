"""What one value means, whether it came from a file, a DataFrame or a JSON request."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal

import numpy as np

Label = bool | int | float | str

_PADDED = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.|,(?![0-9]{3}$)|(?<=\b0),)([0-9]*?)0*")
_MIDNIGHT = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]00:00:00(?:\.0+)?")


def text(value: object) -> str | None:
    """The value as text without stray spaces, or None if it is blank."""
    if isinstance(value, str):
        return value.strip() or None
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, Decimal):
        # Its `str` has the zeros of the column's scale, and writes zero itself as 0E-10.
        digits = format(value, "f")
        return None if value.is_nan() else re.sub(r"\.0*$|(\.[0-9]*[1-9])0+$", r"\1", digits)
    if isinstance(value, bytes):
        # Hive and Impala store text as bytes. Other bytes, such as a hash, are shown in hex.
        decoded = value.decode(errors="replace")
        return text(decoded) if decoded.isprintable() and "\ufffd" not in decoded else value.hex()
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise ValueError("expected one value, not a list or an object")
    return str(value)


def fold(spelling: str) -> str:
    """What is left of a spelling without letter case, spacing, trailing zeros and a midnight."""
    spelling = unicodedata.normalize("NFKC", spelling)
    if padded := _PADDED.fullmatch(spelling):
        spelling = f"{padded[1]}.{padded[2]}".removesuffix(".")
    if day := _MIDNIGHT.fullmatch(spelling):
        return day[1]
    if spelling == "-0":
        return "0"
    return " ".join(spelling.casefold().split())


class Spellings[T]:
    """Looks names up in any spelling, except where that would merge two of them."""

    def __init__(self, names: Mapping[str, T]) -> None:
        self.exact = dict(names)
        folds = Counter(map(fold, names))
        self._folded = {fold(name): to for name, to in names.items() if folds[fold(name)] == 1}

    @staticmethod
    def of(names: Iterable[str]) -> Spellings[int]:
        """A look-up from each of the names to its position."""
        return Spellings({name: position for position, name in enumerate(names)})

    def find(self, value: object) -> T | None:
        """What the value names, by its exact spelling or else its folded one; None if nothing."""
        if (spelling := text(value)) is None:
            return None
        if spelling in self.exact:
            return self.exact[spelling]
        return self._folded.get(fold(spelling))
