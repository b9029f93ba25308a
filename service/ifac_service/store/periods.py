"""The counts of the decisions in any past period."""

from dataclasses import dataclass

import sqlalchemy as sa

from ifac.data.encoding.schema import NOTHING
from ifac.policy.thresholds import Reason
from ifac_service.domain.clock import HOUR
from ifac_service.store.database import big
from ifac_service.store.rollups import Kind, Rollup, count_rules, hourly
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions

#: Counting a busy hour in the log can take this many seconds.
SCAN_TIMEOUT = 60
#: By model version and source.
Totals = dict[tuple[str, str], Rollup]


@dataclass(frozen=True)
class Period:
    """The counts of the decisions from `start` up to `end`."""

    start: int
    end: int
    totals: Totals


def count_period(store: Store, start: int, end: int) -> Period:
    """Whole hours come from the roll-ups, and a part of an hour from the log, without its inputs.

    If decisions of such an hour have been erased or purged, only its roll-up knows them all. The
    period then grows to take in that whole hour.
    """
    from_log = []
    first, last = -(-start // HOUR), end // HOUR
    for hour in {edge // HOUR for edge in (start, end) if edge % HOUR}:
        low, high = max(start, hour * HOUR), min(end, (hour + 1) * HOUR)
        # In this order, since decisions keep arriving.
        counted = sum(each.cube.sum() for each in _from_rollups(store, hour, hour + 1).values())
        logged, inside = _logged(store, hour, low, high)
        if logged < counted:
            start, end = min(start, hour * HOUR), max(end, (hour + 1) * HOUR)
        if logged < counted or inside == logged:
            first, last = min(first, hour), max(last, hour + 1)
        else:
            from_log.append((low, high))
    totals = _from_rollups(store, first, last)
    for low, high in from_log:
        _add_from_log(store, totals, low, high)
    return Period(start, end, totals)


def _from_rollups(store: Store, first: int, end: int) -> Totals:
    totals: Totals = {}
    for bucket, stored in hourly(store, "decided", first, end):
        _total(store, totals, bucket.model, bucket.source).add_stored(stored)
    return totals


def _logged(store: Store, hour: int, low: int, high: int) -> tuple[int, int]:
    """How many decisions of the hour the log holds, and how many of these lie in its part."""
    query = sa.select(sa.func.count(), sa.func.count().filter(_within(low, high)))
    with store.read(SCAN_TIMEOUT) as connection:
        logged, inside = connection.execute(
            query.where(_within(hour * HOUR, (hour + 1) * HOUR), _own(store))
        ).one()
    return logged, inside


def _add_from_log(store: Store, totals: Totals, low: int, high: int) -> None:
    log = decisions.c
    kinds = log[("model", "source", "rules", *Kind._fields)]
    unseen = sa.func.count().filter(log.unseen != NOTHING, log.reason != int(Reason.unseen_value))
    sums = sa.func.count(), sa.func.sum(log.probability), unseen
    with store.read(SCAN_TIMEOUT) as connection:
        query = sa.select(*kinds, *sums).where(_within(low, high), _own(store)).group_by(*kinds)
        found = connection.execute(query).all()
    for model, source, rules, *fields, count, probability, others in found:
        total, kind = _total(store, totals, model, source), Kind(*fields)
        total.count(kind, count, None if kind.prediction < 0 else probability)
        total.other_unseen[0] += others
        count_rules(store, total, rules, kind, count)


def _within(low: int, high: int) -> sa.ColumnElement[bool]:
    return decisions.c.timestamp.between(big(low), big(high - 1))


def _own(store: Store) -> sa.ColumnElement[bool]:
    return decisions.c.product == store.product


def _total(store: Store, totals: Totals, model: str, source: str) -> Rollup:
    if (model, source) not in totals:
        totals[model, source] = Rollup.zeros(store.summary(model))
    return totals[model, source]
