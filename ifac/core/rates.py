"""Rates by group, with their intervals and gaps: the same for reports and for monitoring."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ifac.core.arrays import Array

#: The groups of people who left a sensitive value out, and whose values the model never saw.
UNDISCLOSED, UNSEEN = "undisclosed", "unseen"
#: A rate that rests on fewer rows is undefined: it would be noise, and could expose a person.
LEAST_ROWS = 30
RATES = ("pdr", "fnr", "fpr")
#: A 95% interval.
_Z = 1.959963984540054
#: Drift is a change of this many standard errors. It is high because every group's rates are
#: looked at again and again.
DRIFT = 4.0


@dataclass(frozen=True)
class Rate:
    """A share of `cases`, with the `lower` and `upper` ends of its 95% Wilson interval.

    The value and both ends are null if the rate is undefined, as on fewer than 30 cases.
    """

    cases: int
    value: float | None = None
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True)
class GroupRates:
    """The rates of one group.

    `pdr`, the positive decision rate, is the share of decisions that are favourable. `fnr`, the
    false negative rate, is the share of decided people with a favourable label who were refused.
    `fpr`, the false positive rate, is the share of those with the other label who were approved.
    `abstention` is the share of all rows that got no decision.
    """

    pdr: Rate
    fnr: Rate
    fpr: Rate
    abstention: Rate


def rate(hits: int, cases: int, copies: float = 1) -> Rate:
    """The share of `hits` in `cases` with its interval, or an undefined rate on too few rows.

    If each row was counted `copies` times, the interval is as wide as if it were counted once.
    """
    hits, cases, square = int(hits), int(cases), _Z**2 * copies
    if cases < LEAST_ROWS * copies:
        return Rate(cases)
    centre = (hits + square / 2) / (cases + square)
    half = math.sqrt(square * (hits * (cases - hits) / cases + square / 4)) / (cases + square)
    value = hits / cases
    return Rate(
        cases, value, max(0.0, min(value, centre - half)), min(1.0, max(value, centre + half))
    )


def tally(group: Array, decision: Array, label: Array, groups: int) -> Array:
    """Counts rows by group, decision and label, in an array of shape (groups, 3, 3).

    Decisions and labels are 0 (unfavourable), 1 (favourable) or -1 (none).
    """
    # Modulo 3 puts -1 in the last place, where indexing with -1 finds it again.
    cell = (group.astype(np.int64) * 3 + decision % 3) * 3 + label % 3
    return np.bincount(cell, minlength=groups * 9).reshape(groups, 3, 3)


def group_rates(
    groups: Sequence[str], counts: Array, outcomes: Array | None = None, copies: float = 1
) -> dict[str, GroupRates]:
    """The rates in a `tally`. Error rates come from `outcomes`, if that covers other rows."""
    outcomes = counts if outcomes is None else outcomes
    rates, share = {}, partial(rate, copies=copies)
    for name, decided, labelled in zip(groups, counts, outcomes, strict=True):
        if not decided.any() and not labelled.any():
            continue
        refused, approved, abstained = decided.sum(axis=1)
        (tn, fn), (fp, tp) = labelled[:2, :2]
        if tn + fn > 0:
            fnr, fpr = share(fn, fn + tp), share(fp, fp + tn)
        else:
            # With labels only for the approved, the FNR would read 0 and the FPR 1.
            fnr, fpr = Rate(int(tp)), Rate(int(fp))
        pdr = share(approved, approved + refused)
        rates[name] = GroupRates(pdr, fnr, fpr, share(abstained, decided.sum()))
    return rates


def comparable(rates: Mapping[str, GroupRates], name: str) -> list[float]:
    """The defined values of one rate, for the groups that count in gaps."""
    values = (getattr(r, name).value for g, r in rates.items() if g not in (UNDISCLOSED, UNSEEN))
    return [value for value in values if value is not None]


def gap(rates: Mapping[str, GroupRates], name: str) -> float | None:
    """The highest group's value of a rate minus the lowest's; None unless two groups have one."""
    values = comparable(rates, name)
    return max(values) - min(values) if len(values) > 1 else None


def four_fifths_ratio(rates: Mapping[str, GroupRates]) -> float | None:
    """The lowest PDR over the highest."""
    values = comparable(rates, "pdr")
    return min(values) / max(values) if len(values) > 1 and max(values) else None


def drift(current: Rate, baseline: Rate) -> float | None:
    """How many standard errors a rate lies above its baseline, allowing for the noise in both."""
    if current.value is None or baseline.value is None:
        return None
    cases = current.cases + baseline.cases
    pooled = (current.value * current.cases + baseline.value * baseline.cases) / cases
    spread = 1 / current.cases + 1 / baseline.cases
    change = current.value - baseline.value
    # The continuity correction keeps rates near 0 or 1 from looking surer than they are.
    size = max(0.0, abs(change) - spread / 2)
    return math.copysign(size / math.sqrt(pooled * (1 - pooled) * spread), change) if size else 0.0


def detectable_change(baseline: Rate) -> float | None:
    """The smallest change that counts as drift from this baseline, however many rows follow."""
    if baseline.value is None:
        return None
    # A baseline of 0 or 1 is still only known to within a row.
    value = min(max(baseline.value, 1 / baseline.cases), 1 - 1 / baseline.cases)
    return DRIFT * math.sqrt(value * (1 - value) / baseline.cases) + 0.5 / baseline.cases
