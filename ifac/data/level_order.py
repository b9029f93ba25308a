"""Finds the order of levels that are bands, such as `<25k` and `10%-<40%`, or words of a scale."""

import math
import re
from collections.abc import Iterable

from ifac.core.numbers import number
from ifac.core.values import fold

_SCALES = (
    ("none", "very low", "low", "medium", "moderate", "high", "very high"),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("never", "rarely", "sometimes", "often", "always"),
    ("small", "medium", "large"),
)
_AMOUNT = re.compile(
    r"(?P<digits>(?:(?:^|(?<=[(\[<>=])|(?<=[,<>=] )|(?<=to ))-)?"
    r"\d+(?:[,.' ]\d{3}(?!\d))*(?:[.,]\d+)?) ?(?P<suffix>[km]\b)?"
)
_SUFFIXES = {None: 1, "k": 1e3, "m": 1e6}
_LESS = r"(?:less|younger|fewer|lower)"
_MORE = r"(?:more|older|greater|higher)"
#: What is left of a band with `#` for each number, and without spaces or units.
_BELOW = re.compile(
    rf"(?:<=?|≤|under|below|upto|atmost|{_LESS}than|[(\[]-inf,)#[)\]]?|#(?:>=?|≥|(?:or|and|&)"
    rf"(?:{_LESS}|under|below))"
)
_ABOVE = re.compile(
    rf"(?:>=?|≥|over|above|atleast|{_MORE}than)#|#(?:\+|<=?|≤|plus|(?:or|and|&)"
    rf"(?:{_MORE}|over|above|up))|[(\[]#,inf[)\]]"
)
_BETWEEN = re.compile(
    r"(?:from|between|>=?)?#(?:[-–—]|to|and|<=?x?|\.\.)(?:<=?|under)?#|[(\[]#,#[)\]]"
)
_UNITS = re.compile(r"[\s%$€£¥]|\b(?:year|yr|month|week|day|hour|usd|eur|gbp|dm)s?\b|\bold\b")


def in_order(levels: Iterable[str]) -> list[str]:
    """The levels from lowest to highest, or none if they show no order.

    Of two spellings of one level, the first is kept.
    """
    spelled = {fold(level): level for level in reversed(list(levels))}
    if len(spelled) < 3:
        return []
    for scale in _SCALES:
        if set(spelled) <= set(scale):
            return [spelled[word] for word in scale if word in spelled]
    bands = {level: band for folded, level in spelled.items() if (band := _band(folded))}
    only_numbers = all(low == high for low, high in bands.values())
    if len(bands) < len(spelled) or only_numbers or len(set(bands.values())) < len(bands):
        return []
    return sorted(bands, key=bands.__getitem__)


def _band(folded: str) -> tuple[float, float] | None:
    """A band's two ends, which a plain number has in one place."""
    found = list(_AMOUNT.finditer(folded))
    try:
        # A comma before three digits marks thousands here, as in `$25,000 to $49,999`.
        values = [number(re.sub(r",(?=\d{3}(?!\d))", "", each["digits"])) for each in found]
    except ValueError:
        return None
    factors = [_SUFFIXES[each["suffix"]] for each in found]
    if len(values) == 2 and factors[0] == 1 and values[0] < values[1]:
        # In `25-50k`, the suffix is for both.
        factors[0] = factors[1]
    ends = [value * factor for value, factor in zip(values, factors, strict=True)]
    shape = _UNITS.sub("", _AMOUNT.sub("#", folded))
    if _BETWEEN.fullmatch(shape):
        return (ends[0], ends[1]) if ends[0] < ends[1] else None
    if _BELOW.fullmatch(shape):
        return -math.inf, ends[0]
    if _ABOVE.fullmatch(shape):
        return ends[0], math.inf
    return (ends[0], ends[0]) if shape == "#" else None
