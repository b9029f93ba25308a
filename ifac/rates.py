"""Rates by group, with their intervals and gaps: the same for reports and for monitoring."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ifac.arrays import Array
from ifac.encoding.schema import UNDISCLOSED, UNSEEN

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
    """A share of `cases` with its 95% Wilson interval, or None for all three if undefined."""

    cases: int
    value: float | None = None
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True)
class GroupRates:
    pdr: Rate
    fnr: Rate
    fpr: Rate
    abstention: Rate


def rate(hits: int, cases: int, copies: float = 1) -> Rate:
    """If each row was counted `copies` times, the rate is no surer than if it were counted once."""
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
    """Counts rows by group, decision and label. Both are 0, 1 (favourable) or -1 (none)."""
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
        # With labels only for the approved, the FNR would read 0 and the FPR 1.
        errors = (
            (share(fn, fn + tp), share(fp, fp + tn)) if tn + fn else (Rate(int(tp)), Rate(int(fp)))
        )
        pdr = share(approved, approved + refused)
        rates[name] = GroupRates(pdr, *errors, share(abstained, decided.sum()))
    return rates


def comparable(rates: Mapping[str, GroupRates], name: str) -> list[float]:
    """The defined values of one rate, for the groups that count in gaps."""
    values = (getattr(r, name).value for g, r in rates.items() if g not in (UNDISCLOSED, UNSEEN))
    return [value for value in values if value is not None]


def gap(rates: Mapping[str, GroupRates], name: str) -> float | None:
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
