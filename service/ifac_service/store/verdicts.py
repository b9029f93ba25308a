"""Reviewers' verdicts."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from ifac_service.domain.clock import as_datetime
from ifac_service.domain.errors import Conflict
from ifac_service.domain.records import Verdict
from ifac_service.store import decision_log, queue, review_counts
from ifac_service.store.database import big
from ifac_service.store.outcomes import label_of
from ifac_service.store.rollups import Changes
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, state, verdicts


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
        now = time.time_ns()
        values |= {"reviewer": reviewer, "time": now, "note": note, "replaces": replaces}
        connection.execute(sa.insert(verdicts).values(values))
        connection.execute(
            sa.update(decisions)
            .where(decisions.c.timestamp == record.timestamp)
            .values(verdict=label)
        )
        changes = Changes(store)
        changes.move(record, verdict=label, outcome=record.outcome, arrived=record.arrived)
        if queue.remove(connection, [record.timestamp]):
            changes.close(record, now)
        review_counts.count_latest(store, connection, record)
        changes.write(connection)
        return _verdicts(store, connection, verdicts.c.number == number, notes=True)[0]


def verdicts_of(store: Store, timestamps: Sequence[int], notes: bool) -> list[Verdict]:
    """Every verdict on these decisions, oldest first."""
    with store.read() as connection:
        return _verdicts(store, connection, verdicts.c.timestamp.in_(timestamps), notes=notes)


def verdict_numbered(store: Store, number: int) -> Verdict | None:
    """The product's verdict with this number, without its note."""
    chosen = (verdicts.c.number == big(number)) & (verdicts.c.product == store.product)
    with store.read() as connection:
        return next(iter(_verdicts(store, connection, chosen, notes=False)), None)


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
