"""Reads one upload into the database, as the process that `intake` starts."""

import os
import resource
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from ifac.core.arrays import Array, blocks
from ifac.core.errors import IfacError
from ifac.data.encoding.schema import NOTHING
from ifac.data.reading import read_chunks
from ifac.model.model import Model
from ifac.workflows.score import STAGES, columns_to_score
from ifac_service.domain.errors import (
    DatabaseError,
    DatabaseFull,
    InvalidInput,
    NoRoomForUpload,
    RequestError,
    TooLarge,
)
from ifac_service.domain.logging_config import log_as_json
from ifac_service.domain.records import JobRecord, UnseenRows
from ifac_service.jobs import chunks
from ifac_service.jobs.intake import MAX_MEMORY, MAX_ROWS, TOO_MUCH_MEMORY, Failure, Task
from ifac_service.store import chunk_format, jobs
from ifac_service.store.store import Store

#: What a logged decision takes beside its features, with its indexes and a place in the queue.
BYTES_PER_DECISION = 400
_CHUNKS_PER_COMMIT = 16
_NO_ROOM = "The database has no room for this job's decisions. Nothing of it is kept."


def store_job(store: Store, model: Model, task: Task) -> None:
    """Stores the upload's rows, and then queues its job."""
    upload, path = task.upload, Path(f"/dev/fd/{task.upload.descriptor}")
    frames = read_chunks(
        path,
        columns_to_score(model),
        [chunks.SUBJECT],
        decimal=upload.decimal,
        ending=upload.suffix,
    )
    rows = stored = log_bytes = 0
    unseen: UnseenRows = {}
    try:
        for frame in frames:
            if rows + len(frame) > MAX_ROWS:
                raise TooLarge(f"A job takes at most {MAX_ROWS:,} rows.")
            table, columns = chunks.prepare(model, frame, rows)
            log_bytes += table["features"].nbytes + BYTES_PER_DECISION * len(table)
            stored += _store_chunks(store, task.job, table, rows, log_bytes)
            _count_unseen(unseen, columns, rows)
            rows += len(frame)
    except DatabaseFull:
        raise NoRoomForUpload(_NO_ROOM) from None
    except DatabaseError:
        raise
    except IfacError as error:
        raise InvalidInput(str(error).replace(str(path), "The file") + ".") from None
    jobs.add_job(store, _queued_job(task, model, rows, unseen), stored)


def _store_chunks(store: Store, job: str, table: pa.Table, first_row: int, log_bytes: int) -> int:
    """Returns their number. The disk must keep room for the `log_bytes` of the job so far."""
    starts = range(0, len(table), chunks.CHUNK_ROWS)
    for block in blocks(len(starts), _CHUNKS_PER_COMMIT):
        parts = {first_row + at: table.slice(at, chunks.CHUNK_ROWS) for at in starts[block]}
        packed = {at: chunk_format.pack(part) for at, part in parts.items()}
        if store.room() < log_bytes + 2 * sum(map(len, packed.values())):
            raise NoRoomForUpload(_NO_ROOM)
        jobs.add_chunks(store, job, packed)
    return len(starts)


def _count_unseen(unseen: UnseenRows, columns: Array, first_row: int) -> None:
    found = np.unique(columns, return_index=True, return_counts=True)
    for at, first, count in zip(*(each.tolist() for each in found), strict=True):
        if at != NOTHING:
            before, earliest = unseen.get(at, (0, first_row + first))
            unseen[at] = before + count, earliest


def _queued_job(task: Task, model: Model, rows: int, unseen: UnseenRows) -> JobRecord:
    now = time.time_ns()
    return JobRecord(
        id=task.job,
        caller=task.upload.caller,
        idempotency_key=task.upload.idempotency_key,
        sha256=task.upload.sha256,
        model=model.version,
        review=task.upload.review,
        named_rows=model.spec.id_column is not None,
        status="queued",
        rows=rows,
        done=0,
        failed=0,
        tallies=jobs.pack_tallies(np.zeros((len(STAGES), len(model.schema.grouping.keys), 3, 3))),
        created=now,
        finished=None,
        leased_until=now,
        unseen=msgspec.json.encode(unseen).decode(),
    )


def _run(task: Task) -> Failure | None:
    try:
        with closing(Store(task.database_url)) as store:
            model = store.serve(task.version)
            if sys.platform == "linux":
                pages = int(Path("/proc/self/statm").read_text().split()[5])
                _limit(resource.RLIMIT_DATA, pages * resource.getpagesize() + MAX_MEMORY)
            store_job(store, model, task)
    except MemoryError:
        return Failure(TooLarge.__name__, TOO_MUCH_MEMORY)
    except RequestError as error:
        return Failure(type(error).__name__, error.detail)
    except DatabaseError as error:
        return Failure(type(error).__name__, str(error))
    return None


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    """Reads a `Task` from standard input, and writes a `Failure` or null to standard output."""
    log_as_json()
    task = msgspec.json.decode(sys.stdin.readline(), type=Task)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # A core dump would hold the upload.
    _limit(resource.RLIMIT_CORE, 0)
    sys.stdout.buffer.write(msgspec.json.encode(_run(task)))


if __name__ == "__main__":
    main()
