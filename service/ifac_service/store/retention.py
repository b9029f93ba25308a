"""Erasing a subject and purging by age. The hourly counts, which name nobody, stay."""

import sqlalchemy as sa

from ifac_service.domain.records import Source
from ifac_service.store.chunk_format import without_subject
from ifac_service.store.database import big
from ifac_service.store.rollups import Changes
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, job_chunks, job_errors, jobs, queue, verdicts


def erase(store: Store, subject: str) -> tuple[int, int]:
    """Returns the number of decisions, and of job rows without one, that were deleted."""
    # Pending input goes first: what a runner logs meanwhile is then caught below.
    rows = _erase_pending(store, subject)
    with store.write() as connection:
        rows += connection.execute(
            sa.delete(job_errors).where(job_errors.c.subject == subject)
        ).rowcount
    deleted = _delete(store, decisions.c.subject == subject)
    store.scrub()
    return deleted, rows


def purge(store: Store, before: int, source: Source | None) -> int:
    """Deletes the decisions made, and the jobs that ended, before a time."""
    old = decisions.c.timestamp < big(before)
    deleted = _delete(store, old if source is None else old & (decisions.c.source == source))
    if source != "online":
        ended = jobs.c.finished < before
        with store.write() as connection:
            of_ended = job_errors.c.job.in_(sa.select(jobs.c.id).where(ended))
            connection.execute(sa.delete(job_errors).where(of_ended))
            connection.execute(sa.delete(jobs).where(ended))
    store.scrub()
    return deleted


def _delete(store: Store, chosen: sa.ColumnElement[bool]) -> int:
    """In small transactions, so that a running service never waits long."""
    total, after = 0, 0
    while True:
        later = decisions.c.timestamp > big(after)
        query = sa.select(decisions.c.timestamp).where(chosen, later)
        with store.read() as connection:
            found = connection.scalars(query.order_by(decisions.c.timestamp).limit(500)).all()
        if not found:
            return total
        changes = Changes(store)
        with store.write() as connection:
            total += connection.execute(
                sa.delete(decisions).where(decisions.c.timestamp.in_(found))
            ).rowcount
            connection.execute(sa.delete(verdicts).where(verdicts.c.timestamp.in_(found)))
            leaving = sa.delete(queue).where(queue.c.timestamp.in_(found))
            changes.leave_queue(connection.execute(leaving).rowcount)
            changes.write(connection)
        after = max(found)


def _erase_pending(store: Store, subject: str) -> int:
    erased = 0
    with store.read() as connection:
        places = connection.execute(sa.select(job_chunks.c.job, job_chunks.c.first_row)).all()
    for job, first_row in places:
        here = (job_chunks.c.job == job) & (job_chunks.c.first_row == first_row)
        with store.write() as connection:
            data = connection.scalar(sa.select(job_chunks.c.data).where(here).with_for_update())
            if data is None:
                continue
            data, count = without_subject(data, subject)
            if count:
                change = sa.update(job_chunks).where(here)
                connection.execute(change.values(data=data, revision=job_chunks.c.revision + 1))
                erased += count
    return erased
