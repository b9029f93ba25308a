"""Chooses one candidate for each group, so that errors are few and the gaps are met.

As one integer program this takes a solver minutes: its relaxation mixes candidates into any rate
that it likes. But once the windows that hold every group's PDR and FNR are fixed, only coverage
and recall tie the groups together, and a price on each lets every group choose alone.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ifac.arrays import Array, Arrays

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
_SLACK = 1e-7


class Gaps(NamedTuple):
    pdr: float
    fnr: float


@dataclass(frozen=True)
class Options(Arrays):
    """Every group's candidates, group after group. Each group's first keeps every prediction."""

    group: Array
    #: PDR and FNR. One that is NaN stays out of its gap.
    rates: Array
    #: Errors, decided rows, and true positives beyond those that the base model's recall needs.
    totals: Array


def choose(options: Options, gaps: Gaps, decided: int) -> Array | None:
    """The position of each group's candidate, with at least `decided` rows decided in all."""
    found = _choices(options, gaps, decided)
    return min(found, key=lambda choice: options.totals[choice, 0].sum(), default=None)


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
    needs = np.array([decided, 0]) - _SLACK
    untouched = _starts(options.group)
    spread = np.fmax.reduce(options.rates[untouched]) - np.fmin.reduce(options.rates[untouched])
    if not (spread > gaps).any():
        yield untouched
    for by_pdr in _windows(options, np.arange(len(options)), 0, gaps, needs):
        for inside in _windows(options, by_pdr, 1, gaps, needs):
            choice = _priced(options.group[inside], options.totals[inside], needs)
            if choice is not None:
                yield inside[choice]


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
            most = np.maximum.reduceat(options.totals[inside, 1:], left).sum(axis=0)
            if (most >= needs).all():
                yield inside


def _priced(group: Array, totals: Array, needs: Array) -> Array | None:
    """The best of the choices that the prices lead to, improved one group at a time."""
    starts = _starts(group)
    costs = (np.einsum("pk,ck->pc", _PRICES, part) for part in np.split(totals, starts[1:]))
    choices = np.column_stack([cost.argmin(axis=1) for cost in costs]) + starts
    sums = totals[choices].sum(axis=1)
    if (best := _fewest_errors(sums, needs)) is None:
        return None
    choice: Array = choices[best]
    while True:
        current = totals[choice].sum(axis=0)
        swapped = current + (totals - totals[choice[group]])
        swap = _fewest_errors(swapped, needs)
        if swap is None or swapped[swap, 0] > current[0] - _SLACK:
            return choice
        choice[group[swap]] = swap


def _fewest_errors(sums: Array, needs: Array) -> int | None:
    allowed = (sums[:, 1] >= needs[0]) & (sums[:, 2] >= needs[1])
    return int(np.where(allowed, sums[:, 0], np.inf).argmin()) if allowed.any() else None


def _starts(group: Array) -> Array:
    return np.flatnonzero(np.diff(group, prepend=-1))
