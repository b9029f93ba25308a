"""The service over HTTP: one worker, default settings, with keys and the durable log."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import batched, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness.applicants import tensors
from harness.postgres import Postgres
from harness.servers import Server
from loadtests import peers, tasks
from loadtests.load import Result, Target, flat_out
from loadtests.measuring import medians, table

RUNS, SECONDS = 5, 2
BATCHING = {"max_batch_size": 32, "max_batch_time": 0.001}


def _alternating(targets: list[Target], connections: int, seconds: int) -> list[tuple[float, ...]]:
    """Each target's median rate, median latency and p99."""
    for target in targets:
        flat_out(target, connections, 1)
    runs = [[_clean(flat_out(each, connections, seconds)) for each in targets] for _ in range(RUNS)]
    figures = [[(r.rate, r.median, r.p99) for r in run] for run in runs]
    return list(map(tuple, np.median(figures, axis=0).tolist()))


def _clean(result: Result) -> Result:
    if result.refused or result.broken:
        raise RuntimeError(f"requests failed: {result}")
    return result


def against_peers() -> None:
    for task in (tasks.income(), tasks.hmda()):
        with ExitStack() as stack:
            postgres = stack.enter_context(closing(Postgres()))
            folder = Path(stack.enter_context(TemporaryDirectory()))
            servers = {
                "MLServer, adaptive batching": peers.mlserver(task, **BATCHING),
                "IFAC": peers.ifac(task),
                "IFAC on PostgreSQL": peers.ifac(task, postgres),
                "IFAC, random forest": peers.ifac(task.with_base("random_forest")),
                "IFAC, supplied LightGBM": peers.ifac(task.with_lightgbm(folder)),
                "IFAC, method `paper`": peers.ifac(task.with_paper_method()),
                "MLServer": peers.mlserver(task),
                "BentoML, defaults": peers.default_bentoml(task),
            }
            targets = [stack.enter_context(server) for server in servers.values()]
            busy, single = _alternating(targets, 32, SECONDS), _alternating(targets, 1, 1)
        rows = (
            [name, rate, rate / busy[0][0], p99, alone]
            for name, (rate, _, p99), (_, alone, _) in zip(servers, busy, single, strict=True)
        )
        header = ["Server", "Requests/s", "Ratio", "p99, ms", "Median at one connection, ms"]
        table(f"`/predict` on {task.name}, 32 connections", header, rows)


def routes() -> None:
    task = tasks.income()
    with (
        closing(Postgres()) as postgres,
        peers.ifac(task) as one,
        peers.ifac(task, postgres) as two,
    ):
        header = ["Route", "SQLite", "PostgreSQL"]
        loads = _loads(task, one), _loads(task, two)
        runs = [
            [
                [rows * _clean(flat_out(*load, SECONDS)).rate for rows, *load in own.values()]
                for own in loads
            ]
            for _ in range(3)
        ]
        rates = np.median(runs, axis=0).tolist()
        table("Rows a second, on income", header, zip(loads[0], *rates, strict=True))
        calls = _calls(task, one.server), _calls(task, two.server)
        times = (
            [name, *(1000 * t for t in medians(*(own[name] for own in calls), runs=9))]
            for name in calls[0]
        )
        count = sum(each["decisions"] for each in one.server.ok("GET", "/fairness")["reports"])
        size = (one.server.folder / "ifac.db").stat().st_size / count
        table(f"Milliseconds. SQLite has {count:,} decisions of {size:.0f} bytes", header, times)


def _loads(task: tasks.Task, single: Target) -> dict[str, tuple[int, Target, int]]:
    """By name: the rows in each request, the requests, and the connections that send them."""
    requests, infer = task.requests(50_000), f"/v2/models/{task.spec.name}/infer"
    people, target = [each["features"] for each in requests], partial(Target.of, single.server)
    batches = ({"rows": rows} for rows in batched(requests, 1000, strict=True))
    inputs = ({"inputs": tensors(rows)} for rows in batched(people, 1000, strict=True))
    one_row = ({"inputs": tensors([each])} for each in people[:5000])
    return {
        "`/predict`": (1, single, 32),
        "`/predict/batch`, 1,000 rows each": (1000, target("/predict/batch", batches), 2),
        "`/v2/…/infer`, 1,000 rows each": (1000, target(infer, inputs), 2),
        "`/v2/…/infer`, one row each": (1, target(infer, one_row), 32),
    }


def _calls(task: tasks.Task, server: Server) -> dict[str, Callable[[], object]]:
    answers = server.batch(each["features"] for each in task.requests(1000))
    id = next(each["id"] for each in answers if each["reason"] == "unfair_certain")
    labels = cycle(task.model.schema.labels)

    def outcomes() -> None:
        label = next(labels)
        entries = [{"id": each["id"], "outcome": label} for each in answers]
        server.ok("POST", "/outcomes", json={"outcomes": entries})

    def get(path: str) -> None:
        server.get(path.format(id=id), follow_redirects=True).raise_for_status()

    paths = ["/metrics", "/fairness", "/reviews", "/decisions/{id}", "/decisions/{id}/reasons"]
    pages = (
        "",
        "/case?id={id}",
        "/search?q=nobody",
        "/overview",
        "/rules",
        "/reviewers",
        "/activity",
    )
    paths += [f"/console{page}" for page in pages]
    calls = {f"`GET {path.partition('?')[0]}`": partial(get, path) for path in paths}
    return calls | {"`POST /outcomes`, 1,000 labels": outcomes}


def model_sizes() -> None:
    header = [
        "Fitted on",
        "Rows searched for",
        "Situation test, µs",
        "IFAC, requests/s",
        "MLServer",
    ]
    table("Larger models, on rows that never repeat", [*header, "With batching"], _sizes())


def _sizes() -> Iterator[list[object]]:
    for count, features in ((10_000, 9), (100_000, 9), (1_000_000, 9), (100_000, 30)):
        task = tasks.mixed(count, features)
        rows, _ = task.model.schema.encode_frame(task.test[:4000])
        tested = rows.take(~np.isnan(task.model.decide_rows(rows).reference_rate))
        (cost,) = medians(partial(task.model.checks.situation.rates, tested), runs=3)
        with ExitStack() as stack:
            servers = peers.ifac(task), peers.mlserver(task), peers.mlserver(task, **BATCHING)
            rates = _alternating([stack.enter_context(each) for each in servers], 32, SECONDS)
        share = f"{len(tested) / len(rows):.0%}"
        yield [task.name, share, 1e6 * cost / len(tested), *(rate for rate, *_ in rates)]
