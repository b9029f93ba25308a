"""The review queue, claims on its cases, and verdicts."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ifac.policy.thresholds import Reason
from ifac_service.domain.clock import HOUR, SECOND, as_datetime
from ifac_service.domain.errors import Conflict
from ifac_service.domain.records import Case, QueueFilter, Verdict
from ifac_service.store import decision_log
from ifac_service.store.database import big
from ifac_service.store.outcomes import label_of
from ifac_service.store.rollups import Changes, queue_length
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, queue, state, verdicts

#: How long a reviewer holds a case before it can be handed to another.
CLAIM_DURATION = 30 * 60 * SECOND
#: Replicas that claim in the same instant skip one another's cases, among so many of the first.
_CANDIDATES = 64


def open_cases(
    store: Store, chosen: QueueFilter, after: int, limit: int
) -> tuple[list[Case], int | None]:
    """A page of the queue, oldest first, and the cursor for the next page if there is one."""
    page = _first_cases(store, chosen, queue.c.timestamp > big(after), limit + 1).subquery()
    query = sa.select(page, decisions.c.id, decisions.c.model).order_by(page.c.timestamp)
    with store.read() as connection:
        rows = connection.execute(
            query.join(decisions, decisions.c.timestamp == page.c.timestamp)
        ).all()
    cursor = rows[limit - 1].timestamp if rows[limit:] else None
    return [_case(row, row.id, row.model) for row in rows[:limit]], cursor


def claim_next(store: Store, reviewer: str, chosen: QueueFilter, after: int = 0) -> Case | None:
    """Hands over the oldest case that nobody else holds. A reviewer holds one at a time."""
    return _claim(store, reviewer, chosen, queue.c.timestamp > big(after))


def claim(store: Store, reviewer: str, timestamp: int) -> Case | None:
    """Hands over this very case, unless it is closed or another reviewer holds it."""
    return _claim(store, reviewer, QueueFilter(), queue.c.timestamp == big(timestamp))


def case_at(store: Store, timestamp: int) -> Case | None:
    """The decision's case, if it is open."""
    query = sa.select(queue, decisions.c.id, decisions.c.model).where(
        queue.c.timestamp == big(timestamp), queue.c.product == store.product
    )
    with store.read() as connection:
        row = connection.execute(
            query.join(decisions, decisions.c.timestamp == queue.c.timestamp)
        ).first()
    return None if row is None else _case(row, row.id, row.model)


def backlog(store: Store) -> tuple[int, float]:
    """The number of open cases, and the age of the oldest in seconds."""
    with store.read() as connection:
        oldest = connection.execute(_first_cases(store, QueueFilter(), sa.true(), 1)).first()
        age = (time.time_ns() - oldest.timestamp) / SECOND if oldest else 0.0
        return queue_length(store, connection), age


def add_verdict(
    store: Store, id: str, decision: object, reviewer: str, note: str, replaces: int | None
) -> Verdict:
    """Stores a verdict and closes its case. `replaces` must name the latest verdict, if any."""
    with store.write() as connection:
        # Locks the counter until the commit, so that verdicts become visible in their order.
        counter = sa.update(state).where(state.c.name == "verdicts")
        number = connection.scalar(
            counter.values(number=state.c.number + 1).returning(state.c.number)
        )
        found = decision_log.by_ids(store, connection, [id], lock=True)
        record = decision_log.visible_to(None, found.get(id))
        label = label_of(store, record, decision, "decision")
        of_record = verdicts.c.timestamp == record.timestamp
        latest = connection.scalar(sa.select(sa.func.max(verdicts.c.number)).where(of_record))
        if replaces != latest:
            detail = f"This case already has verdict {latest}; name it in `replaces` to replace it."
            raise Conflict(detail if latest else "This case has no verdict to replace.", "replaces")
        values = {
            "number": number,
            "timestamp": record.timestamp,
            "product": store.product,
            "caller": record.caller,
            "decision": label,
        }
        values |= {"reviewer": reviewer, "time": time.time_ns(), "note": note, "replaces": replaces}
        connection.execute(sa.insert(verdicts).values(values))
        connection.execute(
            sa.update(decisions)
            .where(decisions.c.timestamp == record.timestamp)
            .values(verdict=label)
        )
        changes = Changes(store)
        changes.move(record, verdict=label, outcome=record.outcome, arrived=record.arrived)
        leaving = sa.delete(queue).where(queue.c.timestamp == record.timestamp)
        changes.leave_queue(connection.execute(leaving).rowcount)
        changes.write(connection)
        return _verdicts(store, connection, verdicts.c.number == number, notes=True)[0]


def verdicts_of(store: Store, timestamps: Sequence[int], notes: bool) -> list[Verdict]:
    """Every verdict on these decisions, oldest first."""
    with store.read() as connection:
        return _verdicts(store, connection, verdicts.c.timestamp.in_(timestamps), notes=notes)


def feed(store: Store, after: int, limit: int, owner: str | None) -> list[Verdict]:
    """The verdicts after the one numbered `after`. An `owner` gets its own, without notes."""
    later = (verdicts.c.number > big(after)) & (verdicts.c.product == store.product)
    chosen = later if owner is None else later & (verdicts.c.caller == owner)
    with store.read() as connection:
        return _verdicts(store, connection, chosen, notes=owner is None, limit=limit)


def _verdicts(
    store: Store,
    connection: sa.Connection,
    chosen: sa.ColumnElement[bool],
    *,
    notes: bool,
    limit: int | None = None,
) -> list[Verdict]:
    query = sa.select(verdicts, decisions.c.id, decisions.c.model).where(chosen)
    query = query.join(decisions, decisions.c.timestamp == verdicts.c.timestamp)
    return [
        Verdict(
            row.number,
            row.id,
            store.model(row.model).schema.labels[row.decision],
            row.reviewer,
            as_datetime(row.time),
            row.replaces,
            row.note if notes else None,
        )
        for row in connection.execute(query.order_by(verdicts.c.number).limit(limit)).all()
    ]


def _first_cases(
    store: Store, chosen: QueueFilter, condition: sa.ColumnElement[bool], limit: int
) -> sa.Select[Any]:
    """The oldest cases that match. An index gives each reason's in order, and these are merged."""
    query = sa.select(queue).where(queue.c.product == store.product, condition)
    if chosen.group:
        query = query.where(queue.c.group == chosen.group)
    if chosen.rule:
        query = query.where(queue.c.rule == chosen.rule)
    if chosen.min_age_hours:
        query = query.where(
            queue.c.timestamp <= big(time.time_ns() - int(chosen.min_age_hours * HOUR))
        )
    query = query.order_by(queue.c.timestamp).limit(limit)
    reasons = [Reason[chosen.reason]] if chosen.reason else list(Reason)
    firsts = (sa.select(query.where(queue.c.reason == each.value).subquery()) for each in reasons)
    merged = sa.union_all(*firsts).subquery()
    return sa.select(merged).order_by(merged.c.timestamp).limit(limit)


def _claim(
    store: Store, reviewer: str, chosen: QueueFilter, condition: sa.ColumnElement[bool]
) -> Case | None:
    now = time.time_ns()
    mine = (queue.c.claimed_by == reviewer) & (queue.c.product == store.product)
    free = queue.c.claimed_by.is_(None) | (queue.c.claimed_until < now) | mine
    first = _first_cases(store, chosen, condition & free, _CANDIDATES).subquery()
    cases = sa.select(queue).where(queue.c.timestamp.in_(sa.select(first.c.timestamp)))
    cases = cases.order_by(queue.c.timestamp)
    with store.write() as connection:
        row = connection.execute(
            cases.where(free).limit(1).with_for_update(skip_locked=True)
        ).first()
        if row is None:
            return None
        connection.execute(sa.update(queue).where(mine).values(claimed_by=None, claimed_until=None))
        take = sa.update(queue).where(queue.c.timestamp == row.timestamp)
        take = take.values(claimed_by=reviewer, claimed_until=now + CLAIM_DURATION)
        record = sa.select(decisions.c.id, decisions.c.model).where(
            decisions.c.timestamp == row.timestamp
        )
        id, model = connection.execute(record).one()
        return _case(connection.execute(take.returning(queue)).one(), id, model)


def _case(row: sa.Row[Any], id: str, model: str) -> Case:
    reason = Reason(row.reason)
    holder = row.claimed_by if (row.claimed_until or 0) > time.time_ns() else None
    moment = as_datetime(row.timestamp)
    return Case(id, moment, model, reason.action, reason.name, row.group, row.rule, holder)
