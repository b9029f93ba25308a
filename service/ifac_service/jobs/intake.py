"""Turns an uploaded file into a stored job.

A small file can unpack to any size, so it is read in a process of its own, with limited memory.
"""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from ifac.core.numbers import DecimalMark
from ifac_service.domain import errors
from ifac_service.domain.errors import Conflict, DatabaseError, DuplicateRow, TooLarge
from ifac_service.domain.records import JobRecord
from ifac_service.store import jobs
from ifac_service.store.decision_log import new_ids
from ifac_service.store.store import Store

MAX_ROWS = 100_000_000
MAX_BYTES = 16 << 30
#: What reading one upload may take, beside its model.
MAX_MEMORY = 1 << 30
TOO_MUCH_MEMORY = (
    f"The file cannot be read within {MAX_MEMORY >> 20:,} MiB of memory. Write it with smaller row "
    "groups or shorter cells."
)


@dataclass(frozen=True)
class Upload:
    """A file that has arrived whole, with what its request said."""

    #: Of a temporary file without a name, which no crash can leave behind.
    descriptor: int
    #: The ending that its name would have, such as `.csv.gz`.
    suffix: str
    sha256: str
    caller: str
    idempotency_key: str | None
    #: Whether the job's abstentions join the review queue.
    review: bool
    decimal: DecimalMark | None


@dataclass(frozen=True)
class Task:
    """What the process that reads an upload is told."""

    database_url: str
    version: str
    job: str
    upload: Upload


@dataclass(frozen=True)
class Failure:
    """What it answers if there is no job: the name of an error in `domain.errors`, and its text."""

    kind: str
    detail: str


def submit(store: Store, database_url: str, version: str, upload: Upload) -> JobRecord:
    """The new job, or the earlier one with the same idempotency key."""
    if earlier := _earlier(store, upload):
        return earlier
    with store.write() as connection:
        store.start_deciding(connection, version)
    (id,) = new_ids(1)
    if failure := _read_apart(Task(database_url, version, id, upload)):
        # If the database is away, a later sweep finds the rows.
        with suppress(DatabaseError):
            jobs.drop_input(store, id)
        if isinstance(failure, DuplicateRow) and (earlier := _earlier(store, upload)):
            return earlier
        raise failure
    return jobs.find_job(store, id, None)


def start_process(
    module: str, env: Mapping[str, str] = os.environ, **options: Any
) -> subprocess.Popen[bytes]:
    """Runs one of our modules, whose standard input closes when this process ends."""
    # It imports from where this process does, which in a Bento is not the installed package.
    env = {**env, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", module]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env=env, **options)


def _read_apart(task: Task) -> Exception | None:
    # Arrow's own allocator would reserve all the memory that is allowed, before it uses any.
    env = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    descriptors = [task.upload.descriptor]
    with start_process(
        "ifac_service.jobs.reader", env, stdout=subprocess.PIPE, pass_fds=descriptors
    ) as process:
        assert process.stdin and process.stdout
        process.stdin.write(msgspec.json.encode(task) + b"\n")
        answer = process.stdout.read()
        status = process.wait()
    if not answer:
        # Native code that is refused memory ends its process with a signal.
        return TooLarge(TOO_MUCH_MEMORY) if status < 0 else RuntimeError("the reader failed")
    failure = msgspec.json.decode(answer, type=Failure | None)
    return getattr(errors, failure.kind)(failure.detail) if failure else None


def _earlier(store: Store, upload: Upload) -> JobRecord | None:
    if upload.idempotency_key is None:
        return None
    job = jobs.find_by_idempotency_key(store, upload.caller, upload.idempotency_key)
    if job and (job.sha256, job.review) != (upload.sha256, upload.review):
        raise Conflict("This Idempotency-Key was used for another job.", "Idempotency-Key")
    return job
