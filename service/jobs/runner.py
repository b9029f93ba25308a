"""Works through stored jobs, in a process of its own so that requests keep their interpreter."""

import logging
import os
import signal
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from ifac.arrays import Array
from ifac.policy.thresholds import Decisions
from ifac.scoring import stage_tallies
from service.jobs import chunks
from service.jobs.records import OPEN, decision_id, end, has_work, tallies_of
from service.logs import log_as_json
from service.monitoring.counters import count_decisions
from service.settings import read_settings
from service.store import log
from service.store.database import SECOND, Unreachable, insert_many, run
from service.store.store import Store
from service.store.tables import job_chunks, job_errors, jobs

#: A job whose runner died is taken up again after this long.
LEASE = 10 * SECOND
#: The chunks that are decided together, after which other jobs get their turn.
TURN = 64
IDLE_SECONDS = 120
_RENEW = "UPDATE jobs SET leased_until = ? WHERE id = ? AND status = 'running' RETURNING tallies"
_DELETE = "DELETE FROM job_chunks WHERE job = ? AND first_row = ? AND revision = ?"
logger = logging.getLogger("service.jobs")


@dataclass(frozen=True)
class Runner:
    store: Store
    audit_rate: float
    stop: threading.Event

    def take_turn(self) -> bool:
        """Works on the job that has waited longest. False if there was none."""
        if (job := self._lease()) is None:
            return False
        try:
            self._work(job)
        except Unreachable:
            raise
        except Exception:
            logger.exception("The job failed", extra={"fields": {"job": job.id}})
            end(self.store, job.id, "failed")
        with self.store.write() as connection:
            change = sa.update(jobs).where(jobs.c.id == job.id)
            connection.execute(change.values(leased_until=time.time_ns()))
        return True

    def _lease(self) -> Any:
        if not has_work(self.store):
            return None
        now = time.time_ns()
        free = sa.select(jobs).where(OPEN, jobs.c.leased_until <= now).order_by(jobs.c.leased_until)
        with self.store.write() as connection:
            if job := connection.execute(free.limit(1).with_for_update(skip_locked=True)).first():
                change = sa.update(jobs).where(jobs.c.id == job.id)
                connection.execute(change.values(status="running", leased_until=now + LEASE))
        return job

    def _work(self, job: Any) -> None:
        query = sa.select(job_chunks).where(job_chunks.c.job == job.id).order_by("first_row")
        with self.store.read() as connection:
            stored = connection.execute(query.limit(TURN)).all()
        if not stored:
            end(self.store, job.id, "done")
            logger.info("The job is done", extra={"fields": {"job": job.id, "rows": job.rows}})
            return
        model = self.store.model(job.model)
        tables = [chunks.unpack(chunk.data) for chunk in stored]
        rows = chunks.rows_of(model, pa.concat_tables(tables))
        made, start = model.decide_rows(rows, parallel=True), 0
        for chunk, table in zip(stored, tables, strict=True):
            part = slice(start, start := start + len(table))
            if self.stop.is_set() or not self._commit(
                job, chunk, table, made.take(part), rows.items[part]
            ):
                return

    def _commit(self, job: Any, chunk: Any, table: pa.Table, made: Decisions, items: Array) -> bool:
        """Logs a chunk and deletes it in one transaction, so each row is logged exactly once."""
        model, size = self.store.model(job.model), len(table)
        errors = table.slice(0, 0)
        if table["error"].null_count < size:
            good = table["error"].is_null().to_numpy()
            errors, table, made, items = (
                table.filter(~good),
                table.filter(good),
                made.take(good),
                items[good],
            )
        requests = {
            name: table[name].to_numpy().tolist()
            for name in ("row_id", "subject", "features")
            if table[name].null_count < len(table)
        }
        requests["id"] = [decision_id(job.id, row) for row in table["row"].to_numpy().tolist()]
        requests["caller"] = [job.caller] * len(table)
        with self.store.write() as connection:
            # The job's row is locked first, which holds off a cancellation until the commit.
            current = run(connection, _RENEW, time.time_ns() + LEASE, job.id).fetchall()
            if (
                not current
                or not run(connection, _DELETE, job.id, chunk.first_row, chunk.revision).rowcount
            ):
                return False
            made = log.unless_paused(connection, made)
            if len(made):
                queued = log.for_review(made, self.audit_rate) if job.review else np.empty(0, int)
                log.append(self.store, connection, model, "job", made, items, requests, queued)
            if len(errors):
                columns = errors.select(["row", "row_id", "subject", "error"]).to_pydict()
                insert_many(connection, job_errors, {"job": [job.id] * len(errors), **columns})
            tallies = (
                (tallies_of(current[0][0]) + stage_tallies(model, made)).astype("<i8").tobytes()
            )
            progress = (
                "UPDATE jobs SET done = done + ?, failed = failed + ?, tallies = ? WHERE id = ?"
            )
            run(connection, progress, size, len(errors), tallies, job.id)
        count_decisions(model, "job", made)
        return True


def main() -> None:
    """Runs until it is idle, is told to stop, or its standard input closes with its parent."""
    log_as_json()
    settings = read_settings()
    runner = Runner(Store(settings.database_url), settings.audit_rate, threading.Event())
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: runner.stop.set())

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        runner.stop.set()

    threading.Thread(target=watch_parent, daemon=True).start()
    busy = time.monotonic()
    while not runner.stop.is_set() and time.monotonic() - busy < IDLE_SECONDS:
        try:
            if runner.take_turn():
                busy = time.monotonic()
            else:
                runner.stop.wait(0.05)
        except Unreachable as error:
            logger.warning("Jobs are waiting: %s", error)
            runner.stop.wait(1)


if __name__ == "__main__":
    main()
