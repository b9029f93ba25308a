"""Audits and replays a large log, while a server on the same database answers `/predict`.

    IFAC_SHARED_DIR=FOLDER python -m loadtests.large_log [--decisions N] [--postgresql]

Each command runs on a tenth of the log too, to show that its memory does not grow.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import msgspec
import numpy as np

from harness.machine import IFAC
from harness.postgres import Postgres
from harness.servers import Server, serving
from ifac.model.model_folder import read
from ifac_service.domain.clock import HOUR, as_datetime
from ifac_service.store.decision_log import LogBatch, RequestColumns, append, new_ids
from ifac_service.store.store import Store
from loadtests.measuring import command, table
from loadtests.tasks import Task, hmda

HOURLY = 10_000


def fill(url: str, model_folder: Path, task: Task, hours: int) -> None:
    """Logs `HOURLY` decisions in each of the past hours, by the service's own code."""
    with closing(Store(url, timeout=600)) as store:
        store.migrate()
        model = store.serve(store.register(read(model_folder)))
        people = task.test[model.schema.names]
        rows, _ = model.schema.encode_frame(people)
        decisions, random = model.decide_rows(rows), np.random.default_rng(0)
        cells = [msgspec.json.encode(row).decode() for row in people.to_numpy().tolist()]
        now = time.time_ns()
        for hour in range(hours, 0, -1):
            chosen = random.integers(len(people), size=HOURLY)
            with patch("time.time_ns", return_value=now - hour * HOUR), store.write() as writer:
                requests = RequestColumns(
                    new_ids(HOURLY), ["bank"] * HOURLY, [cells[at] for at in chosen]
                )
                part, items = decisions.take(chosen), rows.items[chosen]
                append(
                    store,
                    writer,
                    LogBatch(model, "online", requests, part, items, np.empty(0, int)),
                )


@contextmanager
def traffic(server: Server, request: dict[str, Any]) -> Iterator[list[float]]:
    """Yields the times of requests that go on, fifty a second. A failed one counts as infinite."""
    times: list[float] = []
    done = threading.Event()

    def ask() -> None:
        while not done.wait(0.02):
            started = time.perf_counter()
            answered = server.post("/predict", json=request).is_success
            times.append(time.perf_counter() - started if answered else np.inf)

    (asking := threading.Thread(target=ask)).start()
    try:
        yield times
    finally:
        done.set()
        asking.join()


def rows(url: str, folder: Path, hours: int) -> Iterator[list[Any]]:
    task = hmda()
    fill(url, model := task.saved(folder), task, hours)
    tenth = as_datetime(time.time_ns() - (hours // 10) * HOUR - HOUR // 2).isoformat()
    with serving(model, folder, "--database", url) as server:
        for arguments in (["audit", "--report", folder / "audit.html"], ["compare", model]):
            for count, period in ((hours // 10, ["--from", tenth]), (hours, [])):
                with traffic(server, task.requests(1)[0]) as times:
                    started = time.perf_counter()
                    memory = command(IFAC, *arguments, "--database", url, *period)
                    seconds = time.perf_counter() - started
                latency = 1000 * np.quantile(times, [0.5, 0.99, 1], method="higher")
                yield [arguments[0], count * HOURLY, seconds, memory, *latency]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000_000)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{folder}/ifac.db"
        if options.postgresql:
            url = stack.enter_context(closing(Postgres())).database()
        header = ["Command", "Decisions", "Seconds", "MiB", "`/predict` median, ms", "p99", "Worst"]
        table(f"On {url.partition(':')[0]}", header, rows(url, folder, options.decisions // HOURLY))


if __name__ == "__main__":
    main()
