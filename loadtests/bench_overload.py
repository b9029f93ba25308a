"""More requests than one worker can take: from 2,000 connections, and at three times capacity."""

import resource
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from urllib.request import ProxyHandler, build_opener

import numpy as np

from harness.postgres import Postgres
from loadtests import peers, tasks
from loadtests.load import SETTLE, Result, Target, flat_out, flood, steady
from loadtests.measuring import seconds, table

RUNS, SECONDS = 3, 6


def overload() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (12_000, hard))
    header = ["Task", "Database", "Load", "Offered/s", "Accepted/s", "Of the peak", "Unanswered"]
    table("Overload", [*header, "Accepted p99, ms", "Slowest `/readyz`, ms", "MiB"], _rows())


def _rows() -> Iterator[list[object]]:
    with closing(Postgres()) as cluster:
        for task in (tasks.income(), tasks.hmda()):
            for database, postgres in (("SQLite", None), ("PostgreSQL", cluster)):
                with peers.ifac(task, postgres) as target:
                    for name, load in (("2,000 connections", _flood), ("3× capacity", _thrice)):
                        runs = [_run(target, load) for _ in range(RUNS)]
                        yield [task.name, database, name, *np.median(runs, axis=0).tolist()]


def _run(target: Target, load: Callable[[Target, float], Result]) -> list[float]:
    """The peak is the rate at 32 connections, just before and just after."""
    before = flat_out(target, 32, 2).rate
    # In a process of its own, or it would wait for this one's interpreter lock.
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        probing = pool.submit(_slowest_probe, target.server.url, SETTLE * (load is _thrice))
        result = load(target, before)
    memory = target.memory
    time.sleep(1)
    peak = statistics.mean([before, flat_out(target, 32, 2).rate])
    offered = (result.answers + result.broken) / result.seconds
    rates = offered, result.rate, result.rate / peak
    return [*rates, result.broken, result.p99, 1000 * probing.result(), memory]


def _flood(target: Target, _capacity: float) -> Result:
    return flood(target, 2000, SECONDS)


def _thrice(target: Target, capacity: float) -> Result:
    return steady(target, 3 * capacity, SECONDS, pool=8000)


def _slowest_probe(url: str, delay: float) -> float:
    """Each on a new connection, as an orchestrator's is."""
    time.sleep(delay)
    opener = build_opener(ProxyHandler({}))
    times, end = [], time.monotonic() + SECONDS - 0.3
    while time.monotonic() < end:
        time.sleep(0.3)
        times.append(seconds(lambda: opener.open(f"{url}/readyz").close()))
    return max(times)
