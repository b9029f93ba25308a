"""A bounded soak, and repeated crashes: `python -m loadtests.soak [REQUESTS]`."""

import sqlite3
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from loadtests import peers, tasks
from loadtests.load import Target, flat_out
from loadtests.measuring import seconds, table


def logged(target: Target) -> int:
    with closing(sqlite3.connect(target.server.folder / "ifac.db")) as log:
        return log.execute("SELECT count(*) FROM decisions").fetchone()[0]


def soak(target: Target, requests: int) -> Iterator[list[object]]:
    """wrk drops the requests in flight at a round's end, so the service counts answers too."""
    received = failed = 0
    while received < requests and not failed:
        result = flat_out(target, 32, 30)
        received, failed = received + result.answers, result.refused + result.broken
        time.sleep(0.2)
        (sent,) = target.server.metric("ifac_requests_total", route="/predict", status="200")
        yield [received, failed, int(sent.value), logged(target), result.rate, target.memory]


def crashes(target: Target) -> Iterator[list[object]]:
    for _ in range(3):
        before = logged(target)
        with ThreadPoolExecutor() as pool:
            load = pool.submit(flat_out, target, 32, 3)
            time.sleep(2)
            target.server.kill()
        restart = seconds(target.server.start)
        yield [load.result().answers, logged(target) - before, restart]


if __name__ == "__main__":
    with peers.ifac(tasks.adult()) as served:
        header = ["Received", "Failed", "Sent", "Logged", "Requests/s", "MiB"]
        table("Soak", header, soak(served, int(sys.argv[1]) if sys.argv[1:] else 2_000_000))
        table("`kill -9` under load", ["Received", "Logged", "Restart, s"], crashes(served))
