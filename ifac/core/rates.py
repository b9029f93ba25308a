"""Rates by group, with their intervals and gaps: the same for reports and for monitoring."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ifac.core.arrays import Array

#: The groups of people who left a sensitive value out, and whose values the model never saw.
UNDISCLOSED, UNSEEN = "undisclosed", "unseen"
#: A rate that rests on fewer rows is undefined: it would be noise, and could expose a person.
LEAST_ROWS = 30
RATES = ("pdr", "fnr", "fpr")
#: The standard errors on each side of a 95% interval.
Z = 1.959963984540054
#: Drift is a change of this many standard errors. It is high because every group's rates are
#: looked at again and again.
DRIFT = 4.0
#: An impact ratio under this fails the four-fifths rule.
FOUR_FIFTHS = 0.8
#: Error rates need the labelled share of refusals to be at least this much of that of approvals,
#: and the other way round.
ABOUT_AS_OFTEN = 0.8
FEW_ROWS = f"it rests on under {LEAST_ROWS} rows"
FEW_REFUSALS = "refusals have an outcome less often than approvals"
FEW_APPROVALS = "approvals have an outcome less often than refusals"
UNEVEN = "its interval is wider, as refusals and approvals do not have outcomes equally often"


@dataclass(frozen=True)
class Rate:
    """A share of `cases`, with the `lower` and `upper` ends of its 95% Wilson interval.

    The value and both ends are null if the rate is undefined, as on fewer than 30 cases.
    """

    cases: int
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    #: Why it is undefined, or its interval is wider than Wilson's.
    reason: str | None = None


@dataclass(frozen=True)
class Estimate:
    """A ratio or a difference, with the ends of its 95% interval; all null if it is undefined."""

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

    `bad_among_approved` is the share of the approved people with a label whose label is not the
    favourable one, and `expected_bad` is the share that the base model expected for them. These
    two need no labels for refusals. `impact_ratio` is the PDR over the reference group's.
    """

    pdr: Rate
    fnr: Rate
    fpr: Rate
    abstention: Rate
    bad_among_approved: Rate
    expected_bad: float | None
    impact_ratio: Estimate = Estimate()


@dataclass(frozen=True)
class Outcomes:
    """The labelled rows behind error rates, by group."""

    #: A `tally`, of which only the labelled rows count.
    counts: Array
    #: The refusals and the approvals that they were drawn from, or numbers in that proportion.
    cohort: Array
    #: The sum of the probabilities of the approved among them; NaN where it is not known.
    expected: Array | None = None


def rate(hits: int, cases: int, copies: float = 1) -> Rate:
    """The share of `hits` in `cases` with its interval, or an undefined rate on too few rows.

    If each row was counted `copies` times, the interval is as wide as if it were counted once.
    """
    hits, cases, square = int(hits), int(cases), Z**2 * copies
    if cases < LEAST_ROWS * copies:
        return Rate(cases, reason=FEW_ROWS)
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
    groups: Sequence[str],
    counts: Array,
    outcomes: Outcomes | None = None,
    copies: float = 1,
    reference: str | None = None,
) -> dict[str, GroupRates]:
    """The rates in a `tally`, each PDR also against that of the `reference` group.

    Error rates come from `outcomes`, which by default are those of the same rows.
    """
    outcomes = outcomes or Outcomes(counts, counts.sum(axis=2))
    expected = np.full(len(counts), np.nan) if outcomes.expected is None else outcomes.expected
    all_fair = _is_fair(
        _shortfall(outcomes.counts.sum(axis=0), outcomes.cohort.sum(axis=0), copies)
    )
    rates, share = {}, partial(rate, copies=copies)
    rows = zip(groups, counts, outcomes.counts, outcomes.cohort, expected, strict=True)
    for name, decided, labelled, cohort, expected_good in rows:
        if not decided.any() and not labelled.any():
            continue
        refused, approved, abstained = decided.sum(axis=1)
        fnr, fpr = _error_rates(labelled, _shortfall(labelled, cohort, copies), all_fair, copies)
        bad = share(labelled[1, 0], labelled[1, :2].sum())
        foreseen = (
            None if bad.value is None or np.isnan(expected_good) else 1 - expected_good / bad.cases
        )
        pdr = share(approved, approved + refused)
        abstention = share(abstained, decided.sum())
        rates[name] = GroupRates(pdr, fnr, fpr, abstention, bad, foreseen and float(foreseen))
    if reference not in rates:
        return rates
    against = rates[reference].pdr
    return {
        name: replace(each, impact_ratio=ratio(each.pdr, against, name == reference))
        for name, each in rates.items()
    }


def difference(own: Rate, reference: Rate) -> Estimate:
    """One rate less another, with Newcombe's interval."""
    if own.value is None or reference.value is None:
        return Estimate()
    a, b = (np.array([each.lower, each.upper], float) - each.value for each in (own, reference))
    value = own.value - reference.value
    return Estimate(value, value - math.hypot(a[0], b[1]), value + math.hypot(a[1], b[0]))


def standard_error(share: float, cases: int) -> float:
    """That of a rate near `share`, on so many cases."""
    return math.sqrt(share * (1 - share) / cases)


def cost(false_approvals: float, false_refusals: float, cutoff: float) -> float:
    """The cost of errors for someone who approves above this probability."""
    return cutoff * false_approvals + (1 - cutoff) * false_refusals


def has_fair_sample(counts: Array) -> bool:
    """Whether one row of a `tally` has labels about as often for refusals as for approvals."""
    shortfall = _shortfall(counts, counts.sum(axis=1), 1)
    return bool(counts[:2, :2].any()) and _is_fair(shortfall)


class _Shortfall(NamedTuple):
    """How the labelled rows differ from a sample that is blind to the decision."""

    #: The labelled refusals, and the labelled approvals, that such a sample would add. One is 0.
    refusals: float
    approvals: float
    #: The lower of the two shares that are labelled, over the higher.
    ratio: float
    #: Whether chance could hardly have made the difference.
    evident: bool


def _shortfall(labelled: Array, cohort: Array, copies: float) -> _Shortfall:
    seen, decided = labelled[:2, :2].sum(axis=1), cohort[:2]
    if not decided.all() or not seen.any():
        return _Shortfall(0, 0, 1, False)
    shares, refusing = seen / decided, decided[0] / decided.sum()
    refusals, approvals = (shares.max() - shares) * decided
    spread = math.sqrt(copies * seen.sum() * refusing * (1 - refusing))
    evident = abs(seen[0] - refusing * seen.sum()) > 1.5 * spread
    return _Shortfall(refusals, approvals, shares.min() / shares.max(), bool(evident))


def _is_fair(shortfall: _Shortfall) -> bool:
    return bool(shortfall.ratio >= ABOUT_AS_OFTEN)


def _error_rates(
    labelled: Array, shortfall: _Shortfall, all_fair: bool, copies: float
) -> tuple[Rate, Rate]:
    (tn, fn), (fp, tp) = labelled[:2, :2]
    by_chance = all_fair and shortfall.ratio > 0 and not shortfall.evident
    if not _is_fair(shortfall) and not by_chance:
        reason = FEW_REFUSALS if shortfall.refusals else FEW_APPROVALS
        return Rate(int(fn + tp), reason=reason), Rate(int(fp + tn), reason=reason)
    fnr, fpr = rate(fn, fn + tp, copies), rate(fp, fp + tn, copies)
    if not shortfall.evident:
        return fnr, fpr
    refusals, approvals = shortfall.refusals, shortfall.approvals
    return _widened(fnr, refusals, approvals, copies), _widened(fpr, approvals, refusals, copies)


def _widened(found: Rate, hits: float, misses: float, copies: float) -> Rate:
    """With an interval that holds even if all the labels that are short were hits, or misses."""
    if found.value is None:
        return found
    seen = round(found.value * found.cases)
    lower = rate(seen, found.cases + math.ceil(misses), copies).lower
    upper = rate(seen + math.ceil(hits), found.cases + math.ceil(hits), copies).upper
    return replace(found, lower=lower, upper=upper, reason=UNEVEN)


def ratio(own: Rate, reference: Rate, same: bool) -> Estimate:
    """One rate over another. The interval joins theirs, by variance estimates recovery."""
    if own.value is None or not reference.value:
        return Estimate()
    if same:
        return Estimate(1.0, 1.0, 1.0)
    a, b = own.value, reference.value

    def end(own_end: Any, reference_end: Any, sign: int) -> float:
        mine, theirs = own_end * (2 * a - own_end), reference_end * (2 * b - reference_end)
        root = math.sqrt(max((a * b) ** 2 - mine * theirs, 0))
        # Two forms of one root, each of which divides by a number that is surely positive.
        return float((a * b + root) / theirs if sign > 0 else mine / (a * b + root) if a else 0)

    return Estimate(a / b, end(own.lower, reference.upper, -1), end(own.upper, reference.lower, 1))


def comparable(
    rates: Mapping[str, GroupRates], name: str, among: Collection[str] | None = None
) -> dict[str, float]:
    """The defined values of one rate, by group, for those that count in gaps and are `among`."""
    chosen = (g for g in rates if g not in (UNDISCLOSED, UNSEEN) and (among is None or g in among))
    values = {group: getattr(rates[group], name).value for group in chosen}
    return {group: value for group, value in values.items() if value is not None}


def gap(
    rates: Mapping[str, GroupRates], name: str, among: Collection[str] | None = None
) -> float | None:
    """The highest group's value of a rate minus the lowest's; None unless two groups have one."""
    values = comparable(rates, name, among).values()
    return max(values) - min(values) if len(values) > 1 else None


def drift(current: Rate, baseline: Rate) -> float | None:
    """How many standard errors a rate lies above its baseline, allowing for the noise in both."""
    # A rate whose interval had to be widened may be off by more than its noise.
    if current.value is None or baseline.value is None or current.reason or baseline.reason:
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
