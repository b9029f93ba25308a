"""Nightly scoring: `ifac score` and jobs."""

import os
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import joblib

from harness.machine import IFAC
from harness.servers import Server
from loadtests import peers, tasks
from loadtests.load import SETTLE, Target, steady
from loadtests.measuring import command, medians, peak_memory, seconds, table

ROWS = 1_000_000
SCRIPT = """
import sys, joblib, pandas as pd
pipeline, source, out = sys.argv[1:]
format = source.rpartition(".")[2]
frame = getattr(pd, f"read_{format}")(source)
result = pd.DataFrame({"probability": joblib.load(pipeline).predict_proba(frame)[:, 1]})
getattr(result, f"to_{format}")(out)
"""


def against_a_script() -> None:
    header = ["Rows", "Format", "`ifac score`, s", "Bare script, s", "Ratio"]
    table(f"File to file, {ROWS:,} rows", header, _files())


def _files() -> Iterator[list[object]]:
    for task in (tasks.income(), tasks.adult()):
        with tempfile.TemporaryDirectory() as name:
            model, rows = task.saved(Path(name)), task.rows(ROWS)
            joblib.dump(task.pipeline, pipeline := f"{name}/pipeline")
            for format in ("csv", "parquet"):
                source, out = f"{name}/in.{format}", f"{name}/out.{format}"
                getattr(rows, f"to_{format}")(source, index=False)
                ours, bare = medians(
                    partial(command, IFAC, "score", model, source, "--out", out),
                    partial(command, sys.executable, "-c", SCRIPT, pipeline, source, out),
                    runs=3,
                )
                yield [task.name, format, ours, bare, ours / bare]


def _run_job(server: Server, source: Path) -> str:
    """From the upload's start until the job is done."""
    with source.open("rb") as file:
        job = server.ok("POST", "/jobs", content=file, headers={"Content-Type": "text/csv"})
    while job["status"] in ("queued", "running"):
        time.sleep(0.1)
        job = server.ok("GET", f"/jobs/{job['id']}")
    if job["done"] != job["rows"] or job["failed"]:
        raise RuntimeError(f"the job did not finish: {job}")
    return job["id"]


def _download(server: Server, id: str) -> None:
    with server.stream("GET", f"/jobs/{id}/result") as result:
        for _ in result.raise_for_status().iter_bytes():
            pass


def _bulk_insert(database: Path) -> float:
    """The seconds that one `executemany` of a job's rows takes, into an empty copy of the table."""
    with closing(sqlite3.connect(database)) as log:
        rows = log.execute(f"SELECT * FROM decisions WHERE source = 'job' LIMIT {ROWS}").fetchall()
        layout = log.execute(
            "SELECT sql FROM sqlite_master WHERE tbl_name = 'decisions'"
        ).fetchall()
    with closing(sqlite3.connect(copy := database.with_name("copy.db"))) as bare:
        bare.executescript(";".join(sql for (sql,) in layout))
        insert = f"INSERT INTO decisions VALUES ({','.join('?' * len(rows[0]))})"
        taken = seconds(lambda: (bare.executemany(insert, rows), bare.commit()))
    copy.unlink()
    return taken


def beside_a_job() -> None:
    with peers.ifac(task := tasks.income()) as target:
        server = target.server
        task.rows(ROWS).to_csv(source := server.folder / "in.csv", index=False)
        score = IFAC, "score", task.saved(server.folder), source, "--out", server.folder / "out.csv"
        ids: list[str] = []
        job, scoring, download = medians(
            lambda: ids.append(_run_job(server, source)),
            partial(command, *score),
            lambda: _download(server, ids[-1]),
            runs=3,
        )
        insert = _bulk_insert(server.folder / "ifac.db")
        header = ["Job, s", "`ifac score`, s", "Bare bulk insert, s", "Download, s"]
        table(f"A job of {ROWS:,} income rows", header, [[job, scoring, insert, download]])
        header = ["State", "Median, ms", "p99, ms", "Failed"]
        table("`/predict` at 200 requests a second", header, _latencies(target, source))


def _latencies(target: Target, source: Path) -> Iterator[list[object]]:
    idle = steady(target, 200, 10)
    job = threading.Timer(SETTLE, _run_job, (target.server, source))
    job.start()
    busy = steady(target, 200, 120, until=lambda: not job.is_alive())
    job.join()
    for state, result in (("Idle", idle), ("While a job is uploaded and run", busy)):
        yield [state, result.median, result.p99, result.refused + result.broken]


def ten_times_the_rows() -> None:
    header = [
        "Rows",
        "`ifac score`, s",
        "Its peak, MiB",
        "Job and download, s",
        "Server's peak, MiB",
    ]
    table("Time and memory, on income", header, map(_at_size, (1, 10)))


def _at_size(times: int) -> list[object]:
    with peers.ifac(task := tasks.income()) as target:
        server, peaks = target.server, []
        head, _, body = task.rows(ROWS).to_csv(index=False).partition("\n")
        with (source := server.folder / "in.csv").open("w") as file:
            file.writelines([head, "\n", *[body] * times])
        score = IFAC, "score", task.saved(server.folder), source, "--out", server.folder / "out.csv"
        os.sync()
        scoring = seconds(lambda: peaks.append(command(*score)))
        job = seconds(lambda: _download(server, _run_job(server, source)))
        held = sum(peak_memory(process.pid) for process in server.processes())
        return [times * ROWS, scoring, peaks[0], job, held]
