"""A bounded soak, an overload and repeated crashes: `python -m loadtests.soak [REQUESTS]`."""

import resource
import sqlite3
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from loadtests import peers, tasks
from loadtests.load import Target, flat_out, steady
from loadtests.measuring import seconds, table


def logged(target: Target) -> int:
    with closing(sqlite3.connect(target.server.folder / "ifac.db")) as log:
        return log.execute("SELECT count(*) FROM decisions").fetchone()[0]


def memory(target: Target) -> float:
    return sum(process.memory_info().rss for process in target.server.processes()) / 2**20


def soak(target: Target, requests: int) -> Iterator[list[object]]:
    """wrk drops the requests in flight at a round's end, so the service counts answers too."""
    received = failed = 0
    while received < requests and not failed:
        result = flat_out(target, 32, 30)
        received, failed = received + result.answers, result.refused + result.broken
        time.sleep(0.2)
        (sent,) = target.server.metric("ifac_requests_total", route="/predict", status="200")
        yield [received, failed, int(sent.value), logged(target), result.rate, memory(target)]


def overload(target: Target) -> Iterator[list[object]]:
    """wrk retries at once, so each refusal adds to the load. A second client measures latency."""
    for connections in (32, 1000, 4000):
        with ThreadPoolExecutor() as pool:
            flood = pool.submit(flat_out, target, connections, 12)
            time.sleep(2)
            sample = pool.submit(steady, target, 100, 8)
            probes = []
            while not sample.done():
                probes.append(seconds(lambda: target.server.ok("GET", "/readyz")))
                time.sleep(0.5)
            load, held = flood.result(), memory(target)
        offered = load.answers / load.seconds
        yield [
            connections,
            offered,
            load.rate,
            load.broken,
            sample.result().p99,
            1000 * max(probes),
            held,
        ]


def three_times_capacity() -> Iterator[list[object]]:
    """Arrivals at a fixed rate, on a model slow enough for one Python process to send them."""
    with peers.ifac(tasks.mixed(100_000, 30)) as target:
        flat_out(target, 32, 2)
        capacity = flat_out(target, 32, 5).rate
        for duration in (10, 30):
            result = steady(target, 3 * capacity, duration, pool=4000)
            offered = (result.answers + result.broken) / result.seconds
            yield [
                duration,
                capacity,
                offered,
                result.rate,
                result.broken,
                result.p99,
                memory(target),
            ]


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
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (12_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with peers.ifac(tasks.adult()) as served:
        header = ["Received", "Failed", "Sent", "Logged", "Requests/s", "MiB"]
        table("Soak", header, soak(served, int(sys.argv[1]) if sys.argv[1:] else 2_000_000))
        header = ["Connections", "Offered/s", "Accepted/s", "Unanswered", "Accepted p99, ms"]
        table("Overload", [*header, "Slowest `/readyz`, ms", "MiB"], overload(served))
        table("`kill -9` under load", ["Received", "Logged", "Restart, s"], crashes(served))
    header = ["Seconds", "Capacity/s", "Offered/s", "Accepted/s", "Unanswered", "Accepted p99, ms"]
    table("Three times capacity", [*header, "MiB"], three_times_capacity())
