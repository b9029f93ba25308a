"""The sliding window's roll-ups: added up, and kept hour by hour for what has changed lately."""

import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ifac.core.arrays import Array
from ifac.core.rates import Rate, rate
from ifac_service.domain.clock import HOUR
from ifac_service.store import rollups
from ifac_service.store.model_summary import ModelSummary
from ifac_service.store.rollups import STAGES, Rollup
from ifac_service.store.store import Store

#: A group's recent PDR rests on its latest whole hours that hold this many automated decisions.
RECENT = 600
#: A trend has at most so many periods, each of whole hours.
PERIODS = 14


@dataclass(frozen=True)
class Trend:
    """Each group's PDR at the stage `automated`, in periods of one length that end now."""

    hours: int
    rates: dict[str, list[Rate]]


@dataclass(frozen=True)
class Window:
    """One model's counts from one source."""

    source: str
    decided: Rollup
    arrived: Rollup
    #: By hours before the current one, and by group: the automated refusals and approvals.
    by_hour: Array

    def recent(self) -> dict[str, Rate]:
        """The recent PDR of each group that has enough decisions for one."""
        running, found = self.by_hour.cumsum(axis=0), {}
        for at, group in enumerate(self.decided.model.grouping.groups):
            cases = running[:, at].sum(axis=1)
            if (hour := np.searchsorted(cases, RECENT)) < len(cases):
                found[group] = rate(running[hour, at, 1], cases[hour])
        return found

    def trend(self) -> Trend:
        """From the first hour with a decision on."""
        hours = -(-len(self.by_hour) // PERIODS)
        periods = np.add.reduceat(self.by_hour, range(0, len(self.by_hour), hours))[::-1]
        by_group = zip(self.decided.model.grouping.groups, periods.swapaxes(0, 1), strict=True)
        rates = {g: [rate(yes, no + yes) for no, yes in own.tolist()] for g, own in by_group}
        return Trend(hours, rates)


def window_start(days: int) -> int:
    """The window is whole hours: the current one, and `days` before it."""
    return (time.time_ns() // HOUR - 24 * days) * HOUR


def windows(store: Store, days: int) -> list[Window]:
    """One for each model and source with a decision, or an outcome, in the window."""
    first, end = window_start(days) // HOUR, 2**31 - 1
    decided: dict[tuple[str, str], list[tuple[int, bytes]]] = defaultdict(list)
    arrived: dict[tuple[str, str], list[bytes]] = defaultdict(list)
    for bucket, stored in rollups.hourly(store, "decided", first, end):
        # Another replica's clock may be ahead.
        age = max(first + 24 * days - bucket.hour, 0)
        decided[bucket.model, bucket.source].append((age, stored))
    for bucket, stored in rollups.hourly(store, "arrived", first, end):
        arrived[bucket.model, bucket.source].append(stored)
    found = (
        _window(store.summary(key[0]), key[1], decided[key], arrived[key])
        for key in sorted(decided.keys() | arrived.keys())
    )
    return [each for each in found if each.decided.cube.any() or each.arrived.cube.any()]


def _window(
    model: ModelSummary, source: str, decided: list[tuple[int, bytes]], arrived: list[bytes]
) -> Window:
    ages = np.array([age for age, _ in decided], int)
    positions, counts, sizes = rollups.unpack([stored for _, stored in decided])
    # For each counter, its place in one hour of `by_hour`, or else a spare one after those.
    width, automated = 2 * len(model.grouping.groups), STAGES["automated"][..., None]
    places = Rollup.zeros(model)
    places.vector[:] = width
    starts = np.arange(0, width, 2).reshape(-1, 1, 1, 1, 1)
    places.cube[:] = np.where(automated >= 0, starts + automated, width)
    cells = np.repeat(ages * (width + 1), sizes) + places.vector[positions]
    hours = ages.max(initial=0) + 1
    by_hour = np.bincount(cells, counts, hours * (width + 1)).astype(int).reshape(hours, -1)
    totals = Rollup.of(model, positions, counts), Rollup.of(model, *rollups.unpack(arrived)[:2])
    return Window(source, *totals, by_hour[:, :width].reshape(hours, -1, 2))
