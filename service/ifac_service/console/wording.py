"""How the pages put reasons, groups, numbers and times."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ifac.model.summary import percent as probability_beside
from ifac.policy.thresholds import Reason
from ifac.rules.rule import Rule, phrase
from ifac_service.domain.clock import as_datetime
from ifac_service.domain.records import History
from ifac_service.store.queue import MOST_COUNTED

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
#: By the form's page, what to say when it had no effect.
UNDONE = {
    "case": "Your verdict was not saved.",
    "take": "The case was not taken.",
    "next": "No case was taken.",
    "pause": "Automated decisions were not paused.",
    "resume": "Automated decisions were not resumed.",
    "sign-out": "You were not signed out.",
}


def percent(share: float, digits: int = 0) -> str:
    """0.25 as `25%`."""
    return f"{share:.{digits}%}"


def signed(number: float) -> str:
    """A whole number with its sign."""
    return f"{round(number):+}".replace("-", "\N{MINUS SIGN}") if round(number) else "0"


def counted(count: int, one: str, many: str = "") -> str:
    """A count with its noun: `1 case`, `2,000 cases`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    """A length of time, in its largest whole unit."""
    for unit, length, least in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= least * length:
            return counted(int(seconds // length), unit)
    return "under a minute"


def due(moment: datetime) -> str:
    """`in 3 hours`, or `2 days overdue`."""
    left = (moment - datetime.now(UTC)).total_seconds()
    return f"in {duration(left)}" if left > 0 else f"{duration(-left)} overdue"


def cases(count: int) -> str:
    """A count of the queue's, which stops at `MOST_COUNTED`."""
    return f"over {MOST_COUNTED:,} cases" if count > MOST_COUNTED else counted(count, "case")


def standing(case: History) -> str | None:
    """What the latest verdict made of the decision, if there is one."""
    if case.review is None:
        return None
    if case.decision is None:
        return "Decided"
    return "Confirmed" if case.review.decision == case.decision else "Overruled"


def group(name: str) -> str:
    """A group's name, with spaces at which a line can break."""
    return name.replace(",", ", ").replace(",  ", ", ")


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
    "logged": lambda time: f"{as_datetime(time):%Y-%m-%d %H:%M:%S} UTC",
    "clock": "{:%H:%M} UTC".format,
    "age": lambda moment: duration((datetime.now(UTC) - moment).total_seconds()),
    "group": group,
    "due": due,
    "cases": cases,
    "standing": standing,
    "points": lambda share: signed(100 * share),
    "signed": signed,
}
