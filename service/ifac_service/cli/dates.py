"""Reads a date as people and spreadsheets write it, unless it could be two different days."""

import re
import warnings
from datetime import datetime
from functools import lru_cache
from typing import Literal

from dateutil import parser

DateOrder = Literal["dmy", "mdy"]
#: Whatever a text leaves out is taken from one of these, and so gives two results.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


@lru_cache(4096)
def parse_date(spelling: str, order: DateOrder | None = None) -> datetime:
    """The date or time. `order` settles `03/04/2026`. Raises `ValueError` with the cause."""
    try:
        return datetime.fromisoformat(spelling)
    except ValueError:
        pass
    year_first = bool(re.match(r"[0-9]{4}", spelling))
    day_first = [False] if year_first else [order == "dmy"] if order else [True, False]
    try:
        # It only warns of a zone that it does not know.
        with warnings.catch_warnings(action="error"):
            readings = [
                {parser.parse(spelling[:100], default=each, dayfirst=first) for each in _DEFAULTS}
                for first in day_first
            ]
    except ValueError, OverflowError, Warning:
        raise ValueError("is not a date, such as 2026-03-25") from None
    if len(readings[0]) > 1 or spelling.isdigit():
        raise ValueError("is not a whole date, such as 2026-03-25")
    has_century = re.search("[0-9]{4}", spelling)
    if not order and (readings[0] != readings[-1] or not (has_century or _names_month(spelling))):
        raise ValueError("is ambiguous: add --dates dmy or --dates mdy")
    (moment,) = readings[0]
    if order and not year_first and not _names_month(spelling):
        # The parser would swap a day and a month that cannot be in the stated order.
        lead = int(re.findall("[0-9]+", spelling)[0])
        if lead != (moment.day if order == "dmy" else moment.month):
            raise ValueError(f"is not a date in the order {order}")
    return moment


def _names_month(spelling: str) -> bool:
    return any(map(parser.parserinfo().month, re.findall("[A-Za-z]+", spelling)))
