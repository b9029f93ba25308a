"""Works through stored jobs, in a process of its own so that requests keep their interpreter."""

import json
import logging
import os
import signal
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ifac.core.arrays import Array
from ifac.policy.thresholds import Decisions
from ifac.workflows.score import stage_tallies
from ifac_service.decisions.recording import recording
from ifac_service.domain.errors import DatabaseError, DatabaseFull, DatabaseUnavailable
from ifac_service.domain.logging_config import log_as_json
from ifac_service.domain.records import JobRecord
from ifac_service.domain.settings import Settings
from ifac_service.jobs.chunks import rows_of
from ifac_service.store import chunk_format, jobs
from ifac_service.store.decision_log import RequestColumns
from ifac_service.store.jobs import Chunk
from ifac_service.store.store import Store

#: The chunks that are decided together, after which other jobs get their turn.
CHUNKS_PER_TURN = 64
IDLE_SECONDS = 120
log = logging.getLogger("ifac_service.jobs")


@dataclass(frozen=True)
class Runner:
    """Decides and logs the rows of jobs. Several runners can share a database."""

    store: Store
    audit_rate: float
    #: Once this is set, the runner stops after its current commit.
    stop: threading.Event

    def take_turn(self) -> bool:
        """Works on the job that has waited longest. False if there was none.

        In an outage or a pause the job waits. Any other error fails it.
        """
        if (job := jobs.lease_job(self.store)) is None:
            return False
        try:
            self._work(job)
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("The job failed", extra={"fields": {"job": job.id}})
            jobs.end_job(self.store, job.id, "failed")
        jobs.release_job(self.store, job.id)
        return True

    def _work(self, job: JobRecord) -> None:
        chunks = jobs.next_chunks(self.store, job.id, CHUNKS_PER_TURN)
        if not chunks:
            jobs.end_job(self.store, job.id, "done")
            log.info("The job is done", extra={"fields": {"job": job.id, "rows": job.rows}})
            return
        model = self.store.model(job.model)
        tables = [chunk_format.unpack(chunk.data) for chunk in chunks]
        rows = rows_of(model, pa.concat_tables(tables))
        decisions, start = model.decide_rows(rows, parallel=True), 0
        for chunk, table in zip(chunks, tables, strict=True):
            if self.stop.is_set():
                return
            part = slice(start, start + len(table))
            if not self._commit(job, chunk, table, decisions.take(part), rows.items[part]):
                return
            start = part.stop

    def _commit(
        self, job: JobRecord, chunk: Chunk, table: pa.Table, decisions: Decisions, items: Array
    ) -> bool:
        """Logs a chunk and deletes it in one transaction, so each row is logged exactly once."""
        if self.store.room() < 0:
            raise DatabaseFull("the disk is nearly full, and what is left is kept for requests")
        model, size = self.store.model(job.model), len(table)
        bad_rows = table.slice(0, 0)
        if table["error"].null_count < size:
            good = table["error"].is_null().to_numpy()
            bad_rows, table = table.filter(~good), table.filter(good)
            decisions, items = decisions.take(good), items[good]
        errors = bad_rows.select(["row", "row_id", "subject", "error"]).to_pydict()
        requests = _request_columns(job, table)
        with recording(self.store, model, "job", self.audit_rate) as recorder:
            if recorder.paused or (stored := jobs.take_chunk(recorder.connection, chunk)) is None:
                return False
            decisions = recorder.record(decisions, items, requests, review=job.review)
            tallies = jobs.unpack_tallies(stored, len(model.schema.groups))
            stages, rows = tallies.shape[:2]
            tallies = tallies + stage_tallies(model, decisions, items)[:stages, :rows]
            jobs.record_progress(recorder.connection, job.id, size, errors, tallies)
        return True


def _request_columns(job: JobRecord, table: pa.Table) -> RequestColumns:
    def column(name: str) -> list[Any]:
        cells: list[Any] = table[name].to_numpy().tolist()
        return cells

    def unless_empty(name: str) -> list[Any] | None:
        return column(name) if table[name].null_count < len(table) else None

    return RequestColumns(
        id=[jobs.decision_id(job.id, row) for row in column("row")],
        caller=[job.caller] * len(table),
        features=column("features"),
        subject=unless_empty("subject"),
        row_id=unless_empty("row_id"),
    )


def main() -> None:
    """Runs until it is idle, is told to stop, or its standard input closes with its parent.

    The first line of standard input holds the settings, as JSON, and the second the product.
    """
    log_as_json()
    settings = Settings(**json.loads(sys.stdin.readline()))
    runner = Runner(Store(settings.database_url), settings.audit_rate, threading.Event())
    runner.store.product = int(sys.stdin.readline())
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: runner.stop.set())

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        runner.stop.set()

    threading.Thread(target=watch_parent, daemon=True).start()
    last_busy = time.monotonic()
    while not runner.stop.is_set() and time.monotonic() - last_busy < IDLE_SECONDS:
        try:
            if runner.take_turn():
                last_busy = time.monotonic()
            else:
                runner.stop.wait(0.05)
        except DatabaseError as error:
            log.warning("Jobs are waiting: %s", error)
            runner.stop.wait(1)


if __name__ == "__main__":
    main()
