"""How the pages put reasons, groups, numbers and times."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ifac.model.summary import percent as probability_beside
from ifac.policy.thresholds import Reason
from ifac.rules.rule import Rule, phrase

_REASON_TITLES = {
    Reason.unfair_certain: "Possibly unfair",
    Reason.fair_uncertain: "Uncertain",
    Reason.unseen_value: "Unseen value",
    Reason.paused: "Paused",
    Reason.unfair_uncertain: "Flipped",
    Reason.group_cutoff: "Flipped by a cut-off",
    Reason.unfair_kept: "Kept, possibly unfair",
    Reason.fair_certain: "Kept",
}
#: By name, in the order in which the queue's filter offers them.
REASONS = {reason.name: title for reason, title in _REASON_TITLES.items()}


def percent(share: float, digits: int = 0) -> str:
    """0.25 as `25%`."""
    return f"{share:.{digits}%}"


def counted(count: int, one: str, many: str = "") -> str:
    """A count with its noun: `1 case`, `2,000 cases`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    """A length of time, in its largest whole unit."""
    for unit, length, least in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= least * length:
            return counted(int(seconds // length), unit)
    return "under a minute"


def rule_in_words(rule: Rule) -> str:
    """A rule's group, and then its conditions."""
    return phrase(rule.group) + (f": {phrase(rule.conditions)}" if rule.conditions else "")


FILTERS: dict[str, Callable[..., Any]] = {
    "percent": percent,
    "beside": probability_beside,
    "counted": counted,
    "duration": duration,
    "phrase": phrase,
    "rule": rule_in_words,
    "as_odds": math.exp,
    "odds": "{:.2g}".format,
    "thousands": "{:,}".format,
    "moment": "{:%Y-%m-%d %H:%M} UTC".format,
    "age": lambda moment: duration((datetime.now(UTC) - moment).total_seconds()),
    "group": lambda name: name.replace(",", ", ").replace(",  ", ", "),
}
