"""How the pages put reasons, groups, numbers and times."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ifac.rules.rule import Rule, phrase

REASONS = {
    "unfair_certain": "Possibly unfair",
    "fair_uncertain": "Uncertain",
    "unseen_value": "Unseen value",
    "paused": "Paused",
    "unfair_uncertain": "Flipped",
    "unfair_kept": "Kept, possibly unfair",
    "fair_certain": "Kept",
}


def percent(share: float, digits: int = 0) -> str:
    return f"{share:.{digits}%}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    for unit, length, least in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= least * length:
            return counted(int(seconds // length), unit)
    return "under a minute"


def rule_in_words(rule: Rule) -> str:
    return phrase(rule.group) + (f": {phrase(rule.conditions)}" if rule.conditions else "")


FILTERS: dict[str, Callable[..., Any]] = {
    "percent": percent,
    "counted": counted,
    "duration": duration,
    "phrase": phrase,
    "rule": rule_in_words,
    "thousands": "{:,}".format,
    "moment": "{:%Y-%m-%d %H:%M} UTC".format,
    "age": lambda moment: duration((datetime.now(UTC) - moment).total_seconds()),
    "group": lambda name: name.replace(",", ", ").replace(",  ", ", "),
}
