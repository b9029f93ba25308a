"""What number a text spells. That depends on it and its file's format, never on other rows."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

DecimalMark = Literal[".", ","]

# Base models compute in 32-bit floats, which end near 3e38.
LARGEST = 1e30
# These can be levels, but never numbers, so in a numeric column they are missing.
NOT_NUMBERS = frozenset({"na", "n/a", "#n/a", "none", "null"})

_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_LEAD = r"[+-]?[1-9][0-9]{0,2}"
PLAIN = rf"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}"
#: `1.234`, which is about one or about a thousand.
UNCLEAR_POINT = rf"{_LEAD}\.[0-9]{{3}}"
_WITH_POINT = re.compile(rf"{PLAIN}|{_LEAD}(?:[, '][0-9]{{3}})+(?:\.[0-9]+)?")
_WITH_COMMA = re.compile(
    rf"[+-]?(?:[0-9]+|[0-9]*,[0-9]+){_EXPONENT}|{_LEAD}(?:[. '][0-9]{{3}})+(?:,[0-9]+)?"
)
_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class NumberFormat:
    """How a table writes its numbers."""

    #: The decimal mark, or None if each cell may have either.
    mark: DecimalMark | None
    #: The decimal mark to assume for `1.234` and for `1,234`. With None, that cell is ambiguous.
    if_point: DecimalMark | None
    if_comma: DecimalMark | None


#: For a file whose mark the user states. A file with commas between its fields has the point.
STATED = {".": NumberFormat(".", ".", "."), ",": NumberFormat(",", ",", ",")}
#: Spreadsheets put semicolons where the comma is the mark, but programs put points there too.
SEMICOLONS = NumberFormat(None, None, ",")
#: Tabs and bars are used in every country, so a comma is never assumed to mark thousands.
TABS = NumberFormat(".", ".", None)
#: Text that someone typed into a workbook.
TYPED = NumberFormat(None, None, None)
#: Text in JSON, Parquet or a DataFrame, which have a type for numbers.
QUOTED = NumberFormat(None, ".", None)


def number(spelling: str, format: NumberFormat = QUOTED) -> float:
    """The number that the text spells; NaN for a word such as NA. Raises `ValueError` if none."""
    spelling = unicodedata.normalize("NFKC", spelling).replace("−", "-").replace("’", "'")
    if spelling.lower() in NOT_NUMBERS:
        return math.nan
    if len(spelling) > 400:
        raise ValueError(f"{spelling[:40]!r}… is too long for a number")
    if _decimal_mark(spelling, format) == ",":
        result = float(re.sub("[. ']", "", spelling).replace(",", "."))
    else:
        result = float(re.sub("[, ']", "", spelling))
    if not abs(result) <= LARGEST:
        raise ValueError(f"{spelling[:40]!r} is beyond the largest number allowed, {LARGEST:g}")
    return result


def _decimal_mark(spelling: str, format: NumberFormat) -> DecimalMark:
    shown = repr(spelling[:40])
    with_point, with_comma = _WITH_POINT.fullmatch(spelling), _WITH_COMMA.fullmatch(spelling)
    if not with_point and not with_comma:
        raise ValueError(
            f"{shown} is not a number (if it means missing, list it under `missing` in the spec)"
        )
    if "." not in spelling and "," not in spelling:
        return "."
    if with_point and with_comma:
        if assumed := (format.if_point if "." in spelling else format.if_comma):
            return assumed
        raise ValueError(
            f"{shown} is ambiguous: its separator may mark decimals or thousands. Write it without "
            "one, or state a file's decimal mark with --decimal"
        )
    found: DecimalMark = "." if with_point else ","
    # Where `1,234` has a decimal comma, the comma of `1,234.5` cannot mark thousands.
    expected = format.mark or (format.if_comma if "," in spelling else None) or found
    if found != expected:
        raise ValueError(
            f"{shown} is written for a decimal {_MARK_NAMES[found]}, and the file is read with a "
            f"decimal {_MARK_NAMES[expected]}. Correct it or, if all its numbers are written so, "
            f"add --decimal '{found}'"
        )
    return found
