"""Turns an uploaded file into a stored job."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from ifac.arrays import blocks
from ifac.errors import IfacError
from ifac.files.reading import read_chunks
from ifac.model import Model
from ifac.scoring import id_columns
from service.errors import Problem
from service.jobs import chunks
from service.jobs.records import drop_input, find_job
from service.store.database import Conflict, Unreachable, insert_many
from service.store.log import new_ids
from service.store.store import Store
from service.store.tables import job_chunks, jobs

MOST_ROWS = 100_000_000
MOST_BYTES = 16 << 30


@dataclass(frozen=True)
class Upload:
    path: Path
    sha256: str
    caller: str
    idempotency_key: str | None
    review: bool


def submit(store: Store, model: Model, upload: Upload) -> Any:
    """The new job, or the earlier one with the same idempotency key."""
    if earlier := _earlier(store, upload):
        return earlier
    (id,) = new_ids(1)
    try:
        rows, named = _store_input(store, model, id, upload.path)
        now = time.time_ns()
        # Runners know nothing of the chunks until this row exists.
        values = {name: value for name, value in vars(upload).items() if name != "path"}
        values |= {"id": id, "model": model.version, "named_rows": named, "status": "queued"}
        values |= {"rows": rows, "done": 0, "failed": 0, "created": now, "leased_until": now}
        values["tallies"] = np.zeros((2, len(model.schema.groups), 3, 3), "<i8").tobytes()
        with store.write() as connection:
            connection.execute(sa.insert(jobs).values(values))
    except Conflict:
        drop_input(store, id)
        if earlier := _earlier(store, upload):
            return earlier
        raise
    except Unreachable:
        raise
    except (IfacError, Problem) as error:
        drop_input(store, id)
        if isinstance(error, Problem):
            raise
        raise Problem(422, str(error).replace(str(upload.path), "The file") + ".") from None
    return find_job(store, id, None)


def _earlier(store: Store, upload: Upload) -> Any:
    if upload.idempotency_key is None:
        return None
    same = jobs.c.caller == upload.caller, jobs.c.idempotency_key == upload.idempotency_key
    with store.read() as connection:
        job = connection.execute(sa.select(jobs).where(*same)).first()
    if job and (job.sha256, job.review) != (upload.sha256, upload.review):
        raise Problem(409, "This Idempotency-Key was used for another job.", "Idempotency-Key")
    return job


def _store_input(store: Store, model: Model, id: str, path: Path) -> tuple[int, bool]:
    count, named = 0, False
    optional = [*id_columns(model), chunks.SUBJECT]
    for frame in read_chunks(path, model.schema.names, optional):
        if count + len(frame) > MOST_ROWS:
            raise Problem(413, f"A job takes at most {MOST_ROWS:,} rows.")
        named |= model.spec.id_column in frame
        table = chunks.prepare(model, frame, count)
        starts = range(0, len(table), chunks.CHUNK_ROWS)
        packed = [chunks.pack(table.slice(start, chunks.CHUNK_ROWS)) for start in starts]
        for block in blocks(len(packed), 16):
            size = len(packed[block])
            columns: dict[str, Any] = {
                "job": [id] * size,
                "revision": [0] * size,
                "data": packed[block],
            }
            columns["first_row"] = [count + start for start in starts[block]]
            columns["created"] = [time.time_ns()] * size
            with store.write() as connection:
                insert_many(connection, job_chunks, columns)
        count += len(frame)
    return count, named
