"""Jobs in the database: their status and progress, their waiting input, and their results."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from ifac.core.arrays import Array
from ifac_service.domain.clock import SECOND
from ifac_service.domain.disks import RESERVE
from ifac_service.domain.errors import DatabaseUnavailable, NotFound
from ifac_service.domain.records import JobRecord, JobStatus
from ifac_service.store.database import fetch, insert_many, send
from ifac_service.store.decision_log import EVIDENCE_COLUMNS
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, job_chunks, job_errors, jobs, state

#: A job whose runner died is taken up again after this long.
LEASE = 10 * SECOND
#: An upload that has stored nothing for this long has died.
ABANDONED_AFTER = 30 * SECOND
#: The columns that `logged_rows` gives.
RESULT_COLUMNS = ("id", "row_id", *EVIDENCE_COLUMNS)
_OPEN = jobs.c.status.in_(["queued", "running"])
_SELECT = sa.select(*jobs.c[JobRecord._fields])
_PAUSED = sa.exists().where(state.c.name == sa.bindparam("switch"), state.c.number != 0)
_HAS_WORK = sa.select(
    sa.exists().where(
        _OPEN,
        jobs.c.leased_until <= sa.bindparam("now"),
        jobs.c.product == sa.bindparam("own"),
        ~_PAUSED,
    )
)


class Chunk(NamedTuple):
    """Some of a job's rows that are still to be logged, in `chunk_format`."""

    job: str
    first_row: int
    revision: int
    data: bytes


class BadRow(NamedTuple):
    """A row of a job that could not be decided."""

    row_id: str | None
    error: str


def decision_id(job: str, row: int) -> str:
    """The id of a row's decision. These sort by row, so the log's index gives a result in order."""
    return f"{job}.{row:09d}"


def row_of(decision_id: str) -> int:
    """The reverse of `decision_id`."""
    return int(decision_id.rpartition(".")[2])


def pack_tallies(tallies: Array) -> bytes:
    """`stage_tallies`, as the column `tallies` holds them."""
    return tallies.astype("<i8").tobytes()


def unpack_tallies(stored: bytes, groups: int) -> Array:
    """The reverse of `pack_tallies`. A job of the first release has two stages, by group only."""
    tallies = np.frombuffer(stored, "<i8").reshape(-1, 3, 3)
    return tallies.reshape(2 if len(tallies) == 2 * groups else 3, -1, 3, 3)


def add_chunks(store: Store, job: str, chunks: Mapping[int, bytes]) -> None:
    """Stores input by its first row. Runners know nothing of it until `add_job`."""
    columns: dict[str, Sequence[Any]] = {"first_row": list(chunks), "data": list(chunks.values())}
    constants = {"job": job, "product": store.product, "revision": 0, "created": time.time_ns()}
    columns |= {name: [value] * len(chunks) for name, value in constants.items()}
    with store.write() as connection:
        insert_many(connection, job_chunks, columns)


def add_job(store: Store, job: JobRecord, chunks: int) -> None:
    """Queues a job that has so many chunks. Raises `DuplicateRow` for a used idempotency key."""
    with store.write() as connection:
        store.start_deciding(connection, job.model)
        # Locked, so that `drop_abandoned_input` takes either all of them first, or none.
        stored = sa.select(job_chunks.c.first_row).where(job_chunks.c.job == job.id)
        if len(connection.execute(stored.with_for_update()).all()) < chunks:
            raise DatabaseUnavailable("an upload stalled for so long that its rows were dropped")
        connection.execute(sa.insert(jobs).values(product=store.product, **job._asdict()))


def find_job(store: Store, id: str, owner: str | None) -> JobRecord:
    """The job with this id, among those of `owner` or, if that is None, of anyone."""
    job = _first(store, jobs.c.id == id)
    if job is None or owner not in (None, job.caller):
        raise NotFound("No job has this id.", "id")
    return job


def find_by_idempotency_key(store: Store, caller: str, idempotency_key: str) -> JobRecord | None:
    """The job that the caller submitted under this key, if any."""
    return _first(store, (jobs.c.caller == caller) & (jobs.c.idempotency_key == idempotency_key))


def has_work(store: Store) -> bool:
    """Whether an open job has no runner. During a pause, jobs wait."""
    with store.read() as connection:
        values = {"now": time.time_ns(), "own": store.product, "switch": store.switch}
        return bool(connection.scalar(_HAS_WORK, values))


def lease_job(store: Store) -> JobRecord | None:
    """Reserves the open job that has waited longest for a runner."""
    if not has_work(store):
        return None
    now = time.time_ns()
    free = _SELECT.where(_OPEN, _own(store), jobs.c.leased_until <= now).order_by(
        jobs.c.leased_until
    )
    with store.write() as connection:
        row = connection.execute(free.limit(1).with_for_update(skip_locked=True)).first()
        if row is None:
            return None
        change = sa.update(jobs).where(jobs.c.id == row.id)
        connection.execute(change.values(status="running", leased_until=now + LEASE))
    return JobRecord(*row)


def release_job(store: Store, id: str) -> None:
    """Ends the lease, so that any runner may go on with the job."""
    with store.write() as connection:
        change = sa.update(jobs).where(jobs.c.id == id)
        connection.execute(change.values(leased_until=time.time_ns()))


def next_chunks(store: Store, job: str, limit: int) -> list[Chunk]:
    """The job's first chunks that are still waiting."""
    query = sa.select(*job_chunks.c[Chunk._fields]).where(job_chunks.c.job == job)
    with store.read() as connection:
        return [Chunk(*row) for row in connection.execute(query.order_by("first_row").limit(limit))]


def take_chunk(connection: sa.Connection, chunk: Chunk) -> bytes | None:
    """Deletes the chunk and renews the lease, in the transaction that will log its rows.

    Returns the job's tallies so far. None means that the rows must not be logged: the job has
    ended, another runner took them, or an erasure changed them.
    """
    # The job's row is locked first, which holds off a cancellation until the commit.
    renew = "UPDATE jobs SET leased_until = ? WHERE id = ? AND status = 'running' RETURNING tallies"
    running = fetch(connection, renew, time.time_ns() + LEASE, chunk.job)
    if not running:
        return None
    delete = "DELETE FROM job_chunks WHERE job = ? AND first_row = ? AND revision = ? RETURNING 1"
    deleted = fetch(connection, delete, chunk.job, chunk.first_row, chunk.revision)
    return bytes(running[0][0]) if deleted else None


def record_progress(
    connection: sa.Connection, job: str, done: int, errors: Mapping[str, list[Any]], tallies: Array
) -> None:
    """Counts `done` more rows, of which the bad ones come as columns of `job_errors`."""
    if failed := len(errors["row"]):
        insert_many(connection, job_errors, {"job": [job] * failed, **errors})
    update = "UPDATE jobs SET done = done + ?, failed = failed + ?, tallies = ? WHERE id = ?"
    send(connection, update, done, failed, pack_tallies(tallies), job)


def logged_rows(store: Store, job: str, rows: range) -> list[Sequence[Any]]:
    """The `RESULT_COLUMNS` of those of the rows that are in the log, in order."""
    query = sa.select(*decisions.c[RESULT_COLUMNS]).where(_logged(job, rows))
    with store.read() as connection:
        # The limit tells PostgreSQL, which keeps no statistics of ids, that the range is small.
        return list(connection.execute(query.order_by(decisions.c.id).limit(len(rows))))


def unseen_features(store: Store, job: str, column: int, first_row: int) -> Sequence[str]:
    """The `features` of some `unseen_value` rows for a column's position, from a row on."""
    chosen = _logged(job, range(first_row, first_row + 1000)) & (decisions.c.unseen == column)
    with store.read() as connection:
        return connection.scalars(sa.select(decisions.c.features).where(chosen).limit(1000)).all()


def _logged(job: str, rows: range) -> sa.ColumnElement[bool]:
    first, last = decision_id(job, rows.start), decision_id(job, rows.stop - 1)
    # PostgreSQL takes no collation inside BETWEEN.
    return (decisions.c.id >= first) & (decisions.c.id <= last) & (decisions.c.source == "job")


def bad_rows(store: Store, job: str, rows: range) -> dict[int, BadRow]:
    """Those of the rows that could not be decided, by their number."""
    within = job_errors.c.row.between(rows.start, rows.stop - 1)
    query = sa.select(job_errors).where(job_errors.c.job == job, within)
    with store.read() as connection:
        return {each.row: BadRow(each.row_id, each.error) for each in connection.execute(query)}


def end_job(store: Store, id: str, status: JobStatus) -> None:
    """Ends a job that is still open, and deletes what is left of its input."""
    with store.write() as connection:
        change = sa.update(jobs).where(jobs.c.id == id, _OPEN)
        connection.execute(change.values(status=status, finished=time.time_ns()))
    drop_input(store, id)


def drop_input(store: Store, id: str) -> None:
    """Deletes the chunks of a job that is not open, in small transactions."""
    own = job_chunks.c.job == id
    some = sa.select(job_chunks.c.first_row).where(own).limit(16).with_for_update()
    is_open = sa.select(sa.exists().where(jobs.c.id == id, _OPEN))
    while True:
        with store.write() as connection:
            found = connection.scalars(some).all()
            if not found or connection.scalar(is_open):
                return
            connection.execute(sa.delete(job_chunks).where(own, job_chunks.c.first_row.in_(found)))
        # Deleting writes every page again, which must not fill a disk that is nearly full.
        if store.room() < RESERVE:
            store.scrub()


def drop_abandoned_input(store: Store) -> None:
    """Deletes what a server stored of an upload, or left of an ended job, before it failed."""
    for id, last_written in _jobless_input(store).items():
        if last_written < time.time_ns() - ABANDONED_AFTER:
            drop_input(store, id)


def is_storing_upload(store: Store) -> bool:
    """Whether some upload's first rows are stored, and its job is still to come."""
    return any(last > time.time_ns() - ABANDONED_AFTER for last in _jobless_input(store).values())


def _jobless_input(store: Store) -> dict[str, int]:
    """When the last chunk was written, for each id of no open job."""
    query = sa.select(job_chunks.c.job, sa.func.max(job_chunks.c.created)).where(
        job_chunks.c.product == store.product,
        job_chunks.c.job.not_in(sa.select(jobs.c.id).where(_OPEN)),
    )
    with store.read() as connection:
        return {row[0]: row[1] for row in connection.execute(query.group_by(job_chunks.c.job))}


def _own(store: Store) -> sa.ColumnElement[bool]:
    return jobs.c.product == store.product


def _first(store: Store, chosen: sa.ColumnElement[bool]) -> JobRecord | None:
    with store.read() as connection:
        row = connection.execute(_SELECT.where(chosen, _own(store))).first()
    return None if row is None else JobRecord(*row)
