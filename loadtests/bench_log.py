"""A log on PostgreSQL with 1,000,000 decisions, beside one with 20,000,000. It takes 15 GB."""

import time
import uuid
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from harness.machine import IFAC
from harness.postgres import Postgres
from ifac_service.domain.clock import HOUR
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, queue
from loadtests import peers, tasks
from loadtests.load import Target, flat_out
from loadtests.measuring import command, medians, seconds, table

SIZES, DAILY, RUNS = (1_000_000, 20_000_000), 100_000, 9


def twenty_times_the_decisions() -> None:
    """Each has a cluster of its own, with PostgreSQL's default settings."""
    task = tasks.income()
    people = [each["features"] for each in task.requests(DAILY)]
    with ExitStack() as stack:
        clusters = [stack.enter_context(closing(Postgres())) for _ in SIZES]
        targets = [stack.enter_context(peers.ifac(task, cluster)) for cluster in clusters]
        stored = [_grow(*each, people) for each in zip(targets, SIZES, strict=True)]
        for cluster in clusters:
            cluster.sql("VACUUM ANALYZE", "CHECKPOINT", database="db1")
        rows = [["Bytes for each decision, with a subject", *stored]]
        for name, fields in (("our ids", []), ("random ids and subjects", ["id", "subject"])):
            runs = [[_rate(each, people, fields) for each in targets] for _ in range(RUNS)]
            rows.append([f"`/predict` a second, with {name}", *np.median(runs, axis=0).tolist()])
        found = {"`GET /decisions/{id}`": "/decisions/known", "`GET /metrics`": "/metrics"}
        found["`GET /decisions?subject=…`"] = "/decisions?subject=known"
        for each in targets:
            each.server.predict(people[0], id="known", subject="known")
        for name, path in found.items():
            times = medians(*(partial(_get, each, path) for each in targets), runs=RUNS)
            rows.append([f"{name}, ms", *(1000 * each for each in times)])
        purges = map(_purge, targets, SIZES, strict=True)
        rows.append([f"`ifac purge` of the oldest {DAILY:,}, s", *purges])
    header = ["", *(f"{size:,}" for size in SIZES), "Ratio"]
    table("A growing log, on PostgreSQL", header, ([*row, row[2] / row[1]] for row in rows))


def _url(target: Target) -> str:
    return target.server.command[-1]


def _grow(target: Target, size: int, people: list[dict[str, object]]) -> float:
    """Logs one day's decisions, and copies them to earlier days. Returns the bytes for each.

    The copies have random ids and subjects, and those of the last week have open cases.
    """
    for start in range(0, DAILY, 5000):
        target.server.batch(people[start : start + 5000])
    now, made = time.time_ns(), {"id": "gen_random_uuid()", "subject": "gen_random_uuid()"}
    with closing(Store(_url(target), 3600)) as store:
        for day in range(1, size // DAILY):
            made["key"] = f"key - {day * 24 * HOUR}"
            for copied in (decisions, queue) if day < 7 else (decisions,):
                names = ", ".join(f'"{each.name}"' for each in copied.c)
                values = ", ".join(made.get(each.name, f'"{each.name}"') for each in copied.c)
                with store.write() as connection:
                    connection.exec_driver_sql(
                        f"INSERT INTO {copied.name} ({names}) SELECT {values} FROM {copied.name} "
                        f"WHERE key > {now - HOUR}"
                    )
        with store.read() as connection:
            total = connection.exec_driver_sql("SELECT pg_database_size(current_database())")
            return total.scalar_one() / size


def _rate(target: Target, people: list[dict[str, object]], fields: list[str]) -> float:
    """With new ids for each run, since a repeated one would not be written."""
    bodies = (
        {"features": p} | {name: str(uuid.uuid4()) for name in fields} for p in people[:40_000]
    )
    return flat_out(Target.of(target.server, "/predict", bodies), 32, 2).rate


def _get(target: Target, path: str) -> None:
    target.server.get(path).raise_for_status()


def _purge(target: Target, size: int) -> float:
    line = IFAC, "purge", "--older-than", size // DAILY - 1.5, "--database", _url(target)
    return seconds(partial(command, *line))
