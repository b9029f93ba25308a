"""Chooses one candidate for each group, so that errors are few and the gaps are met.

As one integer program this is far too slow: its relaxation mixes candidates into any rate
that it likes. But once the windows that hold every group's PDR and FNR are fixed, only coverage
and recall tie the groups together, and a price on each lets every group choose alone.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ifac.core.arrays import Array, Arrays

#: How many positions are tried for the window of each rate.
POSITIONS = 24, 12
#: What a decided row, and a true positive to spare, are worth in errors.
_PRICES = np.array(
    [
        (1.0, -decided, -surplus)
        for surplus in (0, *np.geomspace(0.05, 50, 11))
        for decided in (*np.linspace(0, 1, 15), *np.geomspace(1.3, 300, 9))
    ]
)
#: A window is searched only if it might save this share of the errors.
_WORTHWHILE = 0.002
_SLACK = 1e-7
#: The columns of `Options.rates`, and those of `Options.totals`.
_PDR, _FNR = range(2)
_ERRORS, _DECIDED, _SURPLUS = range(3)


class Gaps(NamedTuple):
    """The most by which groups may differ in positive decision rate and in false negative rate."""

    pdr: float
    fnr: float


@dataclass(frozen=True)
class Options(Arrays):
    """Every group's candidates, group after group. Each group's first keeps every prediction."""

    #: Numbered from 0, with none left out.
    group: Array
    #: PDR and FNR. One that is NaN stays out of its gap.
    rates: Array
    #: Errors, decided rows, and true positives beyond those that the base model's recall needs.
    totals: Array


def choose(options: Options, gaps: Gaps, decided: int) -> Array | None:
    """The position of each group's candidate, with at least `decided` rows decided in all."""
    found = _choices(options, gaps, decided)
    return min(found, key=lambda choice: options.totals[choice, _ERRORS].sum(), default=None)


def nearest_gaps(options: Options, gaps: Gaps, decided: int) -> Gaps:
    """Gaps that `choose` can meet: both widened alike, then each narrowed again if it can be."""

    def least(widen: Callable[[int], Gaps], most: int) -> int:
        def met(steps: int) -> bool:
            return next(_choices(options, widen(steps), decided), None) is not None

        return bisect_left(range(most), True, key=met)

    def wider(*steps: int) -> Gaps:
        return Gaps(*(min(1.0, round(g + s / 200, 6)) for g, s in zip(gaps, steps, strict=True)))

    both = least(lambda steps: wider(steps, steps), 200)
    pdr = least(lambda steps: wider(steps, both), both)
    return wider(pdr, least(lambda steps: wider(pdr, steps), both))


def _choices(options: Options, gaps: Gaps, decided: int) -> Iterator[Array]:
    """Choices that meet every limit. Windows that cannot beat an earlier one are passed over."""
    # The least decided rows, and the least surplus of true positives, that a choice must have.
    needs = np.array([decided, 0]) - _SLACK
    untouched = _starts(options.group)
    spread = np.fmax.reduce(options.rates[untouched]) - np.fmin.reduce(options.rates[untouched])
    if not (spread > gaps).any():
        yield untouched
    # No choice makes more errors than there are rows.
    to_beat = options.totals[untouched, _DECIDED].sum()
    # The prices that gave the tightest bounds lately; nearby windows are much alike.
    recent_prices: deque[int] = deque([0], maxlen=4)

    def might_improve(inside: Array) -> bool:
        bounds = _priced(options.take(inside), _PRICES[list(recent_prices)], needs)[1]
        return bool(bounds.max() < to_beat)

    for by_pdr in filter(
        might_improve, _windows(options, np.arange(len(options)), _PDR, gaps, needs)
    ):
        for inside in filter(might_improve, _windows(options, by_pdr, _FNR, gaps, needs)):
            window = options.take(inside)
            choices, bounds = _priced(window, _PRICES, needs)
            if (tightest := int(bounds.argmax())) not in recent_prices:
                recent_prices.append(tightest)
            if (best := _fewest_errors(window.totals[choices].sum(axis=1), needs)) is not None:
                choice = inside[_improved(window, choices[best], needs)]
                to_beat = min(to_beat, options.totals[choice, _ERRORS].sum() * (1 - _WORTHWHILE))
                yield choice


def _windows(options: Options, among: Array, at: int, gaps: Gaps, needs: Array) -> Iterator[Array]:
    """The candidates inside each window of one rate that might hold a solution."""
    rate, starts = options.rates[among, at], _starts(options.group[among])
    if np.isnan(rate).all():
        yield among
        return
    first = np.nanmax(np.minimum.reduceat(rate, starts)) - gaps[at]
    last = np.nanmin(np.maximum.reduceat(rate, starts))
    # A window that reaches past every candidate holds no more than one that stops there.
    first = max(first, np.nanmin(rate))
    last = min(last, max(first, np.nanmax(rate) - gaps[at]))
    for low in np.unique(np.linspace(first, last, POSITIONS[at])):
        inside = among[~((rate < low - _SLACK) | (rate > low + gaps[at] + _SLACK))]
        left = _starts(options.group[inside])
        if len(left) == len(starts):
            most = np.maximum.reduceat(options.totals[inside, _DECIDED:], left).sum(axis=0)
            if (most >= needs).all():
                yield inside


def _priced(window: Options, prices: Array, needs: Array) -> tuple[Array, Array]:
    """At each price, what every group would choose, and a lower bound on the window's errors."""
    starts = _starts(window.group)
    # Unlike a matrix product, einsum starts no threads, which cost more than they save here.
    parts = np.split(np.ascontiguousarray(window.totals.T), starts[1:], axis=1)
    cheapest = [np.einsum("pk,kc->pc", prices, part).argmin(axis=1) for part in parts]
    choices = np.column_stack(cheapest) + starts
    return choices, (prices * (window.totals[choices].sum(axis=1) - [0, *needs])).sum(axis=1)


def _improved(window: Options, choice: Array, needs: Array) -> Array:
    """Spends what the prices left over, by changing one group at a time."""
    totals = window.totals
    while True:
        current = totals[choice].sum(axis=0)
        swapped = current + (totals - totals[choice[window.group]])
        swap = _fewest_errors(swapped, needs)
        if swap is None or swapped[swap, _ERRORS] > current[_ERRORS] - _SLACK:
            return choice
        choice[window.group[swap]] = swap


def _fewest_errors(sums: Array, needs: Array) -> int | None:
    least_decided, least_surplus = needs
    allowed = (sums[:, _DECIDED] >= least_decided) & (sums[:, _SURPLUS] >= least_surplus)
    return int(np.where(allowed, sums[:, _ERRORS], np.inf).argmin()) if allowed.any() else None


def _starts(group: Array) -> Array:
    return np.flatnonzero(np.diff(group, prepend=-1))
