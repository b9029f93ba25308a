"""Turns an uploaded file into a stored job."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ifac.core.arrays import blocks
from ifac.core.errors import IfacError
from ifac.core.numbers import DecimalMark
from ifac.data.reading import read_chunks
from ifac.model.model import Model
from ifac.workflows.score import columns_to_score
from ifac_service.domain.errors import Conflict, DatabaseError, DuplicateRow, InvalidInput, TooLarge
from ifac_service.domain.records import JobRecord
from ifac_service.jobs import chunks
from ifac_service.store import chunk_format, jobs
from ifac_service.store.decision_log import new_ids
from ifac_service.store.store import Store

MAX_ROWS = 100_000_000
MAX_BYTES = 16 << 30
_CHUNKS_PER_COMMIT = 16


@dataclass(frozen=True)
class Upload:
    """A file that has arrived whole, with what its request said."""

    path: Path
    sha256: str
    caller: str
    idempotency_key: str | None
    #: Whether the job's abstentions join the review queue.
    review: bool
    decimal: DecimalMark | None


def submit(store: Store, model: Model, upload: Upload) -> JobRecord:
    """The new job, or the earlier one with the same idempotency key."""
    if earlier := _earlier(store, upload):
        return earlier
    (id,) = new_ids(1)
    try:
        rows = _store_input(store, model, id, upload)
        job = _queued_job(id, model, upload, rows)
        jobs.add_job(store, job)
    except DuplicateRow:
        jobs.drop_input(store, id)
        if earlier := _earlier(store, upload):
            return earlier
        raise
    except DatabaseError:
        raise
    except TooLarge:
        jobs.drop_input(store, id)
        raise
    except IfacError as error:
        jobs.drop_input(store, id)
        raise InvalidInput(str(error).replace(str(upload.path), "The file") + ".") from None
    return job


def _earlier(store: Store, upload: Upload) -> JobRecord | None:
    if upload.idempotency_key is None:
        return None
    job = jobs.find_by_idempotency_key(store, upload.caller, upload.idempotency_key)
    if job and (job.sha256, job.review) != (upload.sha256, upload.review):
        raise Conflict("This Idempotency-Key was used for another job.", "Idempotency-Key")
    return job


def _store_input(store: Store, model: Model, id: str, upload: Upload) -> int:
    """Returns the number of rows."""
    count, names = 0, columns_to_score(model)
    for frame in read_chunks(upload.path, names, [chunks.SUBJECT], decimal=upload.decimal):
        if count + len(frame) > MAX_ROWS:
            raise TooLarge(f"A job takes at most {MAX_ROWS:,} rows.")
        table = chunks.prepare(model, frame, count)
        starts = range(0, len(table), chunks.CHUNK_ROWS)
        for block in blocks(len(starts), _CHUNKS_PER_COMMIT):
            parts = {count + at: table.slice(at, chunks.CHUNK_ROWS) for at in starts[block]}
            jobs.add_chunks(store, id, {at: chunk_format.pack(part) for at, part in parts.items()})
        count += len(frame)
    return count


def _queued_job(id: str, model: Model, upload: Upload, rows: int) -> JobRecord:
    now = time.time_ns()
    return JobRecord(
        id=id,
        caller=upload.caller,
        idempotency_key=upload.idempotency_key,
        sha256=upload.sha256,
        model=model.version,
        review=upload.review,
        named_rows=model.spec.id_column is not None,
        status="queued",
        rows=rows,
        done=0,
        failed=0,
        tallies=jobs.pack_tallies(np.zeros((2, len(model.schema.groups), 3, 3))),
        created=now,
        finished=None,
        leased_until=now,
    )
