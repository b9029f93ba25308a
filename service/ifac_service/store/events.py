"""The record of who opened which case, and of each pause, export and erasure."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from ifac_service.domain.clock import SECOND
from ifac_service.domain.records import Event, EventKind
from ifac_service.store.database import big
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, events

#: A reviewer who opens a case again within this time is on record already.
SAME_VISIT = 5 * 60 * SECOND


@dataclass(frozen=True)
class Entry:
    """An event, with the decision that it is about."""

    event: Event
    of_decision: bool
    #: Both are None once the decision has been erased or purged.
    id: str | None
    subject: str | None


def record(
    store: Store, kind: EventKind, actor: str, detail: str, timestamps: Sequence[int] = ()
) -> None:
    """Stores an event, once for each of these decisions if it is about any."""
    now, shared = time.time_ns(), {"product": store.product, "kind": kind, "actor": actor}
    # Each has its own time, by which pages go on.
    rows: list[dict[str, object]] = [
        {**shared, "time": now + at, "detail": detail, "timestamp": timestamp}
        for at, timestamp in enumerate(timestamps or [None])
    ]
    with store.write() as connection:
        connection.execute(sa.insert(events), rows)


def record_opening(store: Store, actor: str, detail: str, timestamps: Sequence[int]) -> None:
    """Notes that someone is about to be shown these decisions."""
    lately = sa.select(events.c.timestamp, events.c.actor, events.c.detail).where(
        events.c.timestamp.in_(timestamps), events.c.time > big(time.time_ns() - SAME_VISIT)
    )
    with store.read() as connection:
        known = set(map(tuple, connection.execute(lately)))
    if new := [each for each in timestamps if (each, actor, detail) not in known]:
        record(store, "open", actor, detail, new)


def latest(
    store: Store,
    kind: EventKind | None,
    actor: str | None,
    timestamps: Sequence[int] | None,
    before: int,
    limit: int,
) -> list[Entry]:
    """The newest events before a time, perhaps only of one kind or actor, or of some decisions."""
    query = sa.select(events, decisions.c.id, decisions.c.subject).outerjoin(
        decisions, decisions.c.timestamp == events.c.timestamp
    )
    query = query.where(events.c.time < big(before))
    if timestamps is None:
        query = query.where(events.c.product == store.product)
    else:
        query = query.where(events.c.timestamp.in_(timestamps))
    if kind:
        query = query.where(events.c.kind == kind)
    if actor:
        query = query.where(events.c.actor == actor)
    with store.read() as connection:
        rows = connection.execute(query.order_by(events.c.time.desc()).limit(limit)).all()
    return [
        Entry(
            Event(row.time, row.kind, row.actor, row.detail),
            row.timestamp is not None,
            row.id,
            row.subject,
        )
        for row in rows
    ]


def pauses(store: Store, start: int, end: int) -> list[Event]:
    """The turns of the pause switch in the period, after any pause that was on when it began."""
    turns = sa.select(*events.c[Event._fields]).where(events.c.kind.in_(["pause", "resume"]))
    turns = turns.where(events.c.product == store.product)
    before = turns.where(events.c.time < big(start)).order_by(events.c.time.desc()).limit(1)
    within = turns.where(events.c.time >= big(start), events.c.time < big(end))
    with store.read() as connection:
        earlier = [Event(*row) for row in connection.execute(before) if row.kind == "pause"]
        return earlier + [Event(*row) for row in connection.execute(within.order_by(events.c.time))]
