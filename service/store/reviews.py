"""The review queue, claims on its cases, and verdicts."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from msgspec import Meta, Struct

from ifac.policy.thresholds import Reason
from ifac.values import Label
from service.errors import Problem
from service.names import Text
from service.store import log
from service.store.database import HOUR, SECOND, big
from service.store.outcomes import label_of
from service.store.rollups import Changes, queue_length
from service.store.store import Store, as_datetime
from service.store.tables import decisions, queue, state, verdicts

#: How long a reviewer holds a case before it can be handed to another.
CLAIM = 30 * 60 * SECOND
ReasonName = Literal[
    "fair_certain",
    "fair_uncertain",
    "unfair_certain",
    "unfair_uncertain",
    "unfair_kept",
    "unseen_value",
    "paused",
]


class Filter(Struct, forbid_unknown_fields=True):
    reason: ReasonName | None = None
    group: Annotated[str, Meta(pattern=r"^[^\x00]*$")] | None = None
    #: The id of the rule that the explanation leads with.
    rule: Text | None = None
    min_age_hours: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Case(Struct):
    id: str
    time: datetime
    model: str
    action: str
    reason: str
    group: str
    rule: str | None
    #: The reviewer who holds the case.
    claimed_by: str | None


class Verdict(Struct, omit_defaults=True):
    #: The verdict's own number: the feed's cursor, and what `replaces` names.
    id: int
    decision_id: str
    decision: Label
    reviewer: str
    time: datetime
    replaces: int | None
    #: For reviewers only.
    note: str | None = None


def open_cases(
    store: Store, chosen: Filter, after: int, limit: int
) -> tuple[list[Case], int | None]:
    """A page of the queue, oldest first, and the cursor for the next page if there is one."""
    page = _matching(chosen).where(queue.c.key > big(after)).limit(limit + 1).subquery()
    query = sa.select(page, decisions.c.id, decisions.c.model).order_by(page.c.key)
    with store.read() as connection:
        rows = connection.execute(query.join(decisions, decisions.c.key == page.c.key)).all()
    return [_case(row, row) for row in rows[:limit]], rows[limit - 1].key if rows[limit:] else None


def claim_next(store: Store, reviewer: str, chosen: Filter, after: int = 0) -> Case | None:
    """Hands over the oldest case that nobody else holds. A reviewer holds one at a time."""
    return _claim(store, reviewer, _matching(chosen).where(queue.c.key > big(after)))


def claim(store: Store, reviewer: str, key: int) -> Case | None:
    """Hands over this very case, unless it is closed or another reviewer holds it."""
    return _claim(store, reviewer, sa.select(queue).where(queue.c.key == big(key)))


def case_at(store: Store, key: int) -> Case | None:
    """The decision's case, if it is open."""
    query = sa.select(queue, decisions.c.id, decisions.c.model).where(queue.c.key == big(key))
    with store.read() as connection:
        row = connection.execute(query.join(decisions, decisions.c.key == queue.c.key)).first()
    return None if row is None else _case(row, row)


def backlog(store: Store) -> tuple[int, float]:
    """The number of open cases, and the age of the oldest in seconds."""
    with store.read() as connection:
        oldest = connection.scalar(sa.select(sa.func.min(queue.c.key)))
        return queue_length(connection), (time.time_ns() - oldest) / SECOND if oldest else 0.0


def add_verdict(
    store: Store, id: str, decision: object, reviewer: str, note: str, replaces: int | None
) -> Verdict:
    with store.write() as connection:
        # Locks the counter until the commit, so that verdicts become visible in their order.
        counter = sa.update(state).where(state.c.name == "verdicts")
        number = connection.scalar(
            counter.values(number=state.c.number + 1).returning(state.c.number)
        )
        if (record := log.by_ids(connection, [id], lock=True).get(id)) is None:
            raise Problem(404, "No decision has this id.", "id")
        label = label_of(store, record, decision, "decision")
        of_record = verdicts.c.key == record.key
        latest = connection.scalar(sa.select(sa.func.max(verdicts.c.number)).where(of_record))
        if replaces != latest:
            detail = f"This case already has verdict {latest}; name it in `replaces` to replace it."
            raise Problem(
                409, detail if latest else "This case has no verdict to replace.", "replaces"
            )
        values = {"number": number, "key": record.key, "caller": record.caller, "decision": label}
        values |= {"reviewer": reviewer, "time": time.time_ns(), "note": note, "replaces": replaces}
        connection.execute(sa.insert(verdicts).values(values))
        connection.execute(
            sa.update(decisions).where(decisions.c.key == record.key).values(verdict=label)
        )
        changes = Changes(store)
        changes.move(record, verdict=label, outcome=record.outcome, arrived=record.arrived)
        leaving = sa.delete(queue).where(queue.c.key == record.key)
        changes.leave_queue(connection.execute(leaving).rowcount)
        changes.write(connection)
        return _verdicts(store, connection, verdicts.c.number == number, True, 1)[0]


def verdicts_of(store: Store, keys: Sequence[int], notes: bool) -> list[Verdict]:
    """Every verdict on these decisions, oldest first."""
    with store.read() as connection:
        return _verdicts(store, connection, verdicts.c.key.in_(keys), notes, None)


def feed(store: Store, after: int, limit: int, owner: str | None) -> list[Verdict]:
    later = verdicts.c.number > big(after)
    chosen = later if owner is None else later & (verdicts.c.caller == owner)
    with store.read() as connection:
        return _verdicts(store, connection, chosen, owner is None, limit)


def _verdicts(
    store: Store, connection: sa.Connection, chosen: Any, notes: bool, limit: int | None
) -> list[Verdict]:
    query = sa.select(verdicts, decisions.c.id, decisions.c.model).where(chosen)
    query = query.join(decisions, decisions.c.key == verdicts.c.key)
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


def _matching(chosen: Filter) -> sa.Select[Any]:
    query = sa.select(queue).order_by(queue.c.key)
    if chosen.reason:
        query = query.where(queue.c.reason == Reason[chosen.reason].value)
    if chosen.group:
        query = query.where(queue.c.group == chosen.group)
    if chosen.rule:
        query = query.where(queue.c.rule == chosen.rule)
    if chosen.min_age_hours:
        query = query.where(queue.c.key <= big(time.time_ns() - int(chosen.min_age_hours * HOUR)))
    return query


def _claim(store: Store, reviewer: str, cases: sa.Select[Any]) -> Case | None:
    now = time.time_ns()
    mine = queue.c.claimed_by == reviewer
    free = queue.c.claimed_by.is_(None) | (queue.c.claimed_until < now) | mine
    with store.write() as connection:
        row = connection.execute(
            cases.where(free).limit(1).with_for_update(skip_locked=True)
        ).first()
        if row is None:
            return None
        connection.execute(sa.update(queue).where(mine).values(claimed_by=None, claimed_until=None))
        take = sa.update(queue).where(queue.c.key == row.key)
        take = take.values(claimed_by=reviewer, claimed_until=now + CLAIM)
        record = sa.select(decisions.c.id, decisions.c.model).where(decisions.c.key == row.key)
        return _case(
            connection.execute(take.returning(queue)).one(), connection.execute(record).one()
        )


def _case(row: Any, record: Any) -> Case:
    reason = Reason(row.reason)
    holder = row.claimed_by if (row.claimed_until or 0) > time.time_ns() else None
    moment = as_datetime(row.key)
    return Case(
        record.id, moment, record.model, reason.action, reason.name, row.group, row.rule, holder
    )
