"""Erasing a subject and purging by age. The hourly counts, which name nobody, stay."""

import time
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from ifac_service.domain.clock import HOUR, SECOND
from ifac_service.domain.records import Source
from ifac_service.store import queue
from ifac_service.store.chunk_format import without_subject
from ifac_service.store.database import big, upsert
from ifac_service.store.jobs import drop_abandoned_input, is_storing_upload
from ifac_service.store.products import versions_of
from ifac_service.store.rollups import Changes
from ifac_service.store.store import Store
from ifac_service.store.tables import (
    decisions,
    job_chunks,
    job_errors,
    jobs,
    model_files,
    model_summaries,
    products,
    rollups,
    verdicts,
)

#: How long `erase` and `purge` wait for SQLite's readers to let go of the deleted rows.
SCRUB_SECONDS = 3
#: How far a replica's clock may be behind this machine's.
_CLOCK_SKEW = 60 * SECOND


@dataclass(frozen=True)
class Erased:
    """What `erase` deleted, and what it could not reach."""

    decisions: int
    #: The rows of jobs that had no decision.
    job_rows: int
    #: False while a reader keeps the deleted rows in SQLite's files.
    scrubbed: bool
    #: Whether a file was being stored, whose later rows are still to come.
    upload_running: bool


@dataclass(frozen=True)
class Purged:
    """What `purge` deleted."""

    decisions: int
    models: list[str]
    scrubbed: bool

    def in_words(self, days: float) -> str:
        """For the record of events."""
        return f"Decisions purged: {self.decisions:,}, older than {days:g} days."


def erase(store: Store, subject: str) -> Erased:
    """Deletes all that is stored about a subject."""
    upload_running = is_storing_upload(store)
    # Pending input goes first: what a runner logs meanwhile is then caught below.
    rows = _erase_pending(store, subject)
    own_jobs = job_errors.c.job.in_(sa.select(jobs.c.id).where(jobs.c.product == store.product))
    with store.write() as connection:
        rows += connection.execute(
            sa.delete(job_errors).where(job_errors.c.subject == subject, own_jobs)
        ).rowcount
    deleted = _delete(store, decisions.c.subject == subject)
    return Erased(deleted, rows, _scrub(store), upload_running)


def purge(store: Store, before: int, source: Source | None) -> Purged:
    """Deletes the decisions made, and the jobs that ended, before a time; then unneeded models."""
    drop_abandoned_input(store)
    old = decisions.c.timestamp < big(before)
    deleted = _delete(store, old if source is None else old & (decisions.c.source == source))
    if source != "online":
        ended = (jobs.c.finished < before) & (jobs.c.product == store.product)
        with store.write() as connection:
            of_ended = job_errors.c.job.in_(sa.select(jobs.c.id).where(ended))
            connection.execute(sa.delete(job_errors).where(of_ended))
            connection.execute(sa.delete(jobs).where(ended))
    with store.read() as connection:
        own = model_files.c.model.in_(versions_of(store.product))
        versions = connection.scalars(sa.select(model_files.c.model).where(own).distinct()).all()
    return Purged(deleted, [v for v in sorted(versions) if _drop_model(store, v)], _scrub(store))


def finish_scrub(store: Store) -> None:
    """Overwrites what a reader kept an earlier `erase` or `purge` from overwriting, if it can."""
    if store.sqlite and store.flag("scrub") and store.scrub(0.2):
        store.set_flag("scrub", False)


def _scrub(store: Store) -> bool:
    if not (done := store.scrub(SCRUB_SECONDS)):
        store.set_flag("scrub", True)
    return done


def _drop_model(store: Store, version: str) -> bool:
    """Deletes a model's files, with its training records, unless something needs them."""
    started = time.time_ns()
    with store.read() as connection:
        if _is_needed(connection, version, since=0):
            return False
    summary = {"model": version, "data": msgspec.json.encode(store.summary(version)).decode()}
    with store.write() as connection:
        if not store.sqlite:
            # This waits for the transactions that `Store.start_deciding` has told that it is there.
            connection.exec_driver_sql("LOCK TABLE model_files")
        if _is_needed(connection, version, since=started - _CLOCK_SKEW):
            return False
        connection.execute(upsert(connection, model_summaries).on_conflict_do_nothing(), summary)
        connection.execute(sa.delete(model_files).where(model_files.c.model == version))
    return True


def _is_needed(connection: sa.Connection, version: str, since: int) -> bool:
    """Whether it is the latest model, or that of a job, or of a decision from that time on."""
    hours = sa.select(sa.func.min(rollups.c.hour), sa.func.max(rollups.c.hour))
    own = (rollups.c.clock == "decided") & (rollups.c.model == version)
    first, last = connection.execute(hours.where(own)).one()
    needs = [
        sa.exists().where(products.c.model == version),
        sa.exists().where(jobs.c.model == version),
    ]
    if first is not None:
        # The log has no index by model, so only its own hours are searched.
        period = decisions.c.timestamp.between(
            big(max(since, first * HOUR)), big((last + 2) * HOUR)
        )
        needs.append(sa.exists().where(period, decisions.c.model == version))
    return bool(connection.scalar(sa.select(sa.or_(*needs))))


def _delete(store: Store, chosen: sa.ColumnElement[bool]) -> int:
    """In small transactions, so that a running service never waits long."""
    total, after = 0, 0
    while True:
        later = decisions.c.timestamp > big(after)
        query = sa.select(decisions.c.timestamp).where(
            chosen, later, decisions.c.product == store.product
        )
        with store.read() as connection:
            found = connection.scalars(query.order_by(decisions.c.timestamp).limit(500)).all()
        if not found:
            return total
        changes = Changes(store)
        with store.write() as connection:
            # In the order in which outcomes lock them, or the two could deadlock.
            ids = sa.select(decisions.c.id).where(decisions.c.timestamp.in_(found))
            connection.execute(ids.order_by(decisions.c.id).with_for_update()).all()
            total += connection.execute(
                sa.delete(decisions).where(decisions.c.timestamp.in_(found))
            ).rowcount
            connection.execute(sa.delete(verdicts).where(verdicts.c.timestamp.in_(found)))
            changes.leave_queue(queue.remove(connection, found))
            changes.write(connection)
        after = max(found)


def _erase_pending(store: Store, subject: str) -> int:
    erased = 0
    with store.read() as connection:
        places = connection.execute(
            sa.select(job_chunks.c.job, job_chunks.c.first_row).where(
                job_chunks.c.product == store.product
            )
        ).all()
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
