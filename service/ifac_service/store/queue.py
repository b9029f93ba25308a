"""The review queue, and claims on its cases.

A case's *place* is what the queue is ordered by: the time at which it is due, or else its own.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from ifac.policy.thresholds import Reason
from ifac_service.domain.clock import HOUR, NEVER, SECOND, as_datetime
from ifac_service.domain.records import Case, QueueFilter
from ifac_service.store.database import big
from ifac_service.store.rollups import queue_length
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, queue, queue_rules

#: How long a reviewer holds a case before it can be handed to another.
CLAIM_DURATION = 30 * 60 * SECOND
#: Counting stops above this, so that it takes no longer in a long queue.
MOST_COUNTED = 1000
#: Replicas that claim in the same instant skip one another's cases, among so many of the first.
_CANDIDATES = 64


@dataclass(frozen=True)
class Span:
    """The cases whose place is after `after`, and up to `until`."""

    after: int = 0
    until: int = NEVER
    #: A case that joined later than this counts as after `after`, wherever its place is.
    or_since: int = NEVER
    by_due: bool = True


WHOLE = Span()


class _Shape(NamedTuple):
    """What a statement depends on. Building one takes longer than running it, so they are kept."""

    reasons: tuple[int, ...]
    group: bool
    rule: bool
    any_rule: bool
    only_free: bool


def open_cases(
    store: Store, chosen: QueueFilter, span: Span, limit: int
) -> tuple[list[Case], int | None]:
    """A page of the queue, and the `after` of the next page if there is one."""
    shape, values = _bound(store, chosen, span, limit + 1)
    with store.read() as connection:
        rows = connection.execute(_listing(shape), values).all()
    cursor = rows[limit - 1].place if rows[limit:] else None
    return [_case(store, row) for row in rows[:limit]], cursor


def count_cases(store: Store, chosen: QueueFilter, span: Span = WHOLE) -> int:
    """How many cases match; any number above `MOST_COUNTED` only says that there are more."""
    shape, values = _bound(store, chosen, span, MOST_COUNTED + 1)
    with store.read() as connection:
        return int(connection.scalar(_counting(shape), values) or 0)


def count_overdue(store: Store) -> int:
    """Like `count_cases`, for those that are past their due time."""
    return count_cases(store, QueueFilter(), Span(until=time.time_ns()))


def backlog(store: Store) -> tuple[int, float]:
    """The number of open cases, and the age of the oldest in seconds."""
    shape, values = _bound(store, QueueFilter(), Span(by_due=False), 1)
    with store.read() as connection:
        oldest = connection.execute(_listing(shape), values).first()
        age = (time.time_ns() - oldest.timestamp) / SECOND if oldest else 0.0
        return queue_length(store, connection), age


def case_at(store: Store, timestamp: int) -> Case | None:
    """The decision's case, if it is open."""
    with store.read() as connection:
        return _case_at(store, connection, timestamp)


def claim_next(store: Store, reviewer: str, chosen: QueueFilter, span: Span = WHOLE) -> Case | None:
    """Hands over the first case that nobody else holds. A reviewer holds one at a time."""
    shape, values = _bound(store, chosen, span, _CANDIDATES)
    return _claim(store, reviewer, _first_free(shape._replace(only_free=True)), values)


def claim(store: Store, reviewer: str, timestamp: int) -> Case | None:
    """Hands over this very case, unless it is closed or another reviewer holds it."""
    this = (queue.c.timestamp == big(timestamp)) & (queue.c.product == store.product)
    query = sa.select(queue.c.timestamp).where(this, _FREE).with_for_update(skip_locked=True)
    return _claim(store, reviewer, query, {})


def release(store: Store, reviewer: str) -> None:
    """Frees the case that the reviewer holds, if there is one."""
    with store.write() as connection:
        _release(store, connection, reviewer)


def remove(connection: sa.Connection, timestamps: Sequence[int]) -> int:
    """Takes these decisions' cases off the queue, and returns how many were open."""
    leaving = sa.delete(queue).where(queue.c.timestamp.in_(timestamps))
    if removed := connection.execute(leaving).rowcount:
        connection.execute(sa.delete(queue_rules).where(queue_rules.c.timestamp.in_(timestamps)))
    return removed


def _value(name: str) -> sa.BindParameter[int]:
    return sa.bindparam(name, type_=sa.BigInteger)


_FREE = (
    queue.c.claimed_by.is_(None)
    | (queue.c.claimed_until < _value("now"))
    | (queue.c.claimed_by == sa.bindparam("reviewer"))
)
#: Found apart, by `queue_claimed`. Asking each case would lead SQLite to choose a worse index.
_HELD = sa.select(queue.c.timestamp).where(queue.c.claimed_by > "", ~_FREE).cte("held")
_CASES = sa.select(queue, decisions.c.id, decisions.c.model).join(
    decisions, decisions.c.timestamp == queue.c.timestamp
)


def _bound(
    store: Store, chosen: QueueFilter, span: Span, limit: int
) -> tuple[_Shape, dict[str, Any]]:
    reasons = (Reason[chosen.reason].value,) if chosen.reason else tuple(map(int, Reason))
    values: dict[str, Any] = {"own": store.product, "most": limit}
    values |= {"wanted_group": chosen.group, "wanted_rule": chosen.rule}
    age = chosen.min_age_hours
    newest = time.time_ns() - int(age * HOUR) if age else NEVER
    for reason in reasons:
        shift = store.deadlines.allowance(reason) if span.by_due else 0
        values[f"shift_{reason}"] = shift
        values[f"after_{reason}"] = min(span.after - shift, span.or_since)
        values[f"until_{reason}"] = min(span.until - shift, newest)
    return _Shape(reasons, bool(chosen.group), bool(chosen.rule), chosen.any_rule, False), values


def _runs(shape: _Shape) -> Iterator[sa.Subquery]:
    """The first cases of each reason, which an index gives in order."""
    for table in (queue, queue_rules) if shape.rule and shape.any_rule else (queue,):
        for reason in shape.reasons:
            joined = table.c.timestamp
            run = sa.select(joined, (joined + _value(f"shift_{reason}")).label("place")).where(
                queue.c.product == sa.bindparam("own"),
                table.c.reason == sa.literal_column(str(reason)),
                joined > _value(f"after_{reason}"),
                joined <= _value(f"until_{reason}"),
            )
            if table is queue_rules:
                run = run.join(queue, queue.c.timestamp == joined)
            if shape.group:
                run = run.where(table.c.group == sa.bindparam("wanted_group"))
            if shape.rule:
                run = run.where(table.c.rule == sa.bindparam("wanted_rule"))
            if shape.only_free:
                run = run.where(joined.not_in(sa.select(_HELD)))
            yield run.order_by(joined).limit(_value("most")).subquery()


def _merged(shape: _Shape) -> sa.Subquery:
    runs = sa.union_all(*map(sa.select, _runs(shape))).subquery()
    return sa.select(runs).order_by(runs.c.place).limit(_value("most")).subquery()


@cache
def _listing(shape: _Shape) -> sa.Select[Any]:
    first = _merged(shape)
    cases = _CASES.add_columns(first.c.place).join(first, first.c.timestamp == queue.c.timestamp)
    return cases.order_by(first.c.place)


@cache
def _counting(shape: _Shape) -> sa.Select[Any]:
    counts = (sa.select(sa.func.count().label("cases")).select_from(run) for run in _runs(shape))
    return sa.select(sa.func.sum(sa.union_all(*counts).subquery().c.cases))


@cache
def _first_free(shape: _Shape) -> sa.Select[Any]:
    first = _merged(shape)
    cases = sa.select(queue.c.timestamp).join(first, first.c.timestamp == queue.c.timestamp)
    cases = cases.where(_FREE).order_by(first.c.place).limit(1)
    return cases.with_for_update(of=queue, skip_locked=True)


def _claim(
    store: Store, reviewer: str, locking: sa.Select[Any], values: dict[str, Any]
) -> Case | None:
    now = time.time_ns()
    with store.write() as connection:
        timestamp = connection.scalar(locking, values | {"now": now, "reviewer": reviewer})
        if timestamp is None:
            return None
        _release(store, connection, reviewer)
        take = sa.update(queue).where(queue.c.timestamp == timestamp)
        connection.execute(take.values(claimed_by=reviewer, claimed_until=now + CLAIM_DURATION))
        return _case_at(store, connection, timestamp)


def _release(store: Store, connection: sa.Connection, reviewer: str) -> None:
    # The sum keeps the planner off the index of all the product's cases.
    held = (queue.c.claimed_by == reviewer) & (queue.c.product + 0 == store.product)
    connection.execute(sa.update(queue).where(held).values(claimed_by=None, claimed_until=None))


def _case_at(store: Store, connection: sa.Connection, timestamp: int) -> Case | None:
    this = (queue.c.timestamp == big(timestamp)) & (queue.c.product == store.product)
    row = connection.execute(_CASES.where(this)).first()
    return None if row is None else _case(store, row)


def _case(store: Store, row: sa.Row[Any]) -> Case:
    reason, held = Reason(row.reason), (row.claimed_until or 0) > time.time_ns()
    return Case(
        row.id,
        as_datetime(row.timestamp),
        row.model,
        reason.action,
        reason.name,
        row.group,
        row.rule,
        claimed_by=row.claimed_by if held else None,
        claimed_until=as_datetime(row.claimed_until) if held else None,
        due=as_datetime(row.timestamp + store.deadlines.allowance(reason)),
    )
