"""A job's row in the database: its status, its progress and its end."""

import time
from datetime import datetime
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa
from msgspec import Struct

from ifac.arrays import Array
from ifac.rates import GroupRates, group_rates
from service.errors import Problem
from service.store.database import HOUR
from service.store.store import Store, as_datetime
from service.store.tables import job_chunks, jobs

OPEN = jobs.c.status.in_(["queued", "running"])


class Job(Struct):
    id: str
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    model: str
    rows: int
    #: The rows dealt with so far, and how many of these were bad.
    done: int
    failed: int
    created: datetime
    finished: datetime | None
    #: By stage (`base` and `automated`), then by group.
    rates: dict[str, dict[str, GroupRates]]


def decision_id(job: str, row: int) -> str:
    """These sort by row, so that the log's index of ids gives a job's result in order."""
    return f"{job}.{row:09d}"


def tallies_of(stored: bytes) -> Array:
    return np.frombuffer(stored, "<i8").reshape(2, -1, 3, 3)


def find_job(store: Store, id: str, owner: str | None) -> Any:
    with store.read() as connection:
        job = connection.execute(sa.select(jobs).where(jobs.c.id == id)).first()
    if job is None or owner not in (None, job.caller):
        raise Problem(404, "No job has this id.", "id")
    return job


def describe(store: Store, job: Any) -> Job:
    groups = store.model(job.model).schema.groups
    base, automated = (group_rates(groups, tally) for tally in tallies_of(job.tallies))
    times = as_datetime(job.created), job.finished and as_datetime(job.finished)
    rates = {"base": base, "automated": automated}
    return Job(job.id, job.status, job.model, job.rows, job.done, job.failed, *times, rates)


def end(store: Store, id: str, status: str) -> None:
    """Ends a job that is still open, and deletes what is left of its input."""
    with store.write() as connection:
        change = sa.update(jobs).where(jobs.c.id == id, OPEN)
        connection.execute(change.values(status=status, finished=time.time_ns()))
    drop_input(store, id)


def drop_input(store: Store, id: str) -> None:
    """In small transactions, so that requests never wait long."""
    own = job_chunks.c.job == id
    some = job_chunks.c.first_row.in_(sa.select(job_chunks.c.first_row).where(own).limit(64))
    while True:
        with store.write() as connection:
            if not connection.execute(sa.delete(job_chunks).where(own, some)).rowcount:
                return


def has_work(store: Store) -> bool:
    with store.read() as connection:
        return bool(connection.scalar(_HAS_WORK, {"now": time.time_ns()}))


_HAS_WORK = sa.select(sa.exists().where(OPEN, jobs.c.leased_until <= sa.bindparam("now")))


def drop_abandoned_input(store: Store) -> None:
    """Deletes what a server stored of an upload, or left of an ended job, before it died."""
    query = sa.select(job_chunks.c.job).where(
        job_chunks.c.job.not_in(sa.select(jobs.c.id).where(OPEN))
    )
    stale = sa.func.max(job_chunks.c.created) < time.time_ns() - HOUR
    with store.read() as connection:
        abandoned = connection.scalars(query.group_by(job_chunks.c.job).having(stale)).all()
    for id in abandoned:
        drop_input(store, id)
