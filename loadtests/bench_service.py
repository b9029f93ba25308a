"""The service over HTTP: one worker, default settings, with keys and the durable log."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import cycle

import numpy as np

from harness.applicants import tensors
from loadtests import peers, tasks
from loadtests.load import Result, Target, flat_out
from loadtests.measuring import medians, table

RUNS, SECONDS = 3, 4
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
    for task in (tasks.income(), tasks.adult()):
        servers = {
            "IFAC, XGBoost": peers.ifac(task),
            "IFAC, random forest": peers.ifac(task.with_base("random_forest")),
            "MLServer": peers.mlserver(task),
            "MLServer, adaptive batching": peers.mlserver(task, **BATCHING),
            "BentoML, defaults": peers.default_bentoml(task),
        }
        with ExitStack() as stack:
            targets = [stack.enter_context(server) for server in servers.values()]
            busy, single = _alternating(targets, 32, SECONDS), _alternating(targets, 1, 1)
        rows = (
            [name, rate, busy[0][0] / rate, p99, alone]
            for name, (rate, _, p99), (_, alone, _) in zip(servers, busy, single, strict=True)
        )
        header = ["Server", "Requests/s", "IFAC's ratio", "p99, ms", "Median at one connection, ms"]
        table(f"`/predict` on {task.name}, 32 connections", header, rows)


def routes() -> None:
    with peers.ifac(task := tasks.income()) as single:
        server, requests = single.server, task.requests(50_000)
        batches = ({"rows": requests[at : at + 1000]} for at in range(0, len(requests), 1000))
        batch = Target.of(server, "/predict/batch", batches)
        people, infer = (
            [each["features"] for each in requests],
            f"/v2/models/{task.spec.name}/infer",
        )
        inputs = ({"inputs": tensors(people[at : at + 1000])} for at in range(0, len(people), 1000))
        one_row = Target.of(server, infer, ({"inputs": tensors([each])} for each in people[:5000]))
        loads = (single, 32), (batch, 2), (Target.of(server, infer, inputs), 2), (one_row, 32)
        runs = [[_clean(flat_out(*load, SECONDS)).rate for load in loads] for _ in range(RUNS)]
        singly, batched, as_tensors, one_tensor = np.median(runs, axis=0)
        rows = [
            ["`/predict`", singly, 1],
            ["`/predict/batch`", 1000 * batched, 1000 * batched / singly],
            ["`/v2/…/infer`", 1000 * as_tensors, 1000 * as_tensors / singly],
            ["`/v2/…/infer`, one row each", one_tensor, one_tensor / singly],
        ]
        table("Batches of 1,000 rows, on income", ["Route", "Rows/s", "Ratio"], rows)
        ids = [
            answer["id"] for answer in server.batch(each["features"] for each in requests[:1000])
        ]
        labels = cycle(task.model.schema.labels)

        def outcomes() -> None:
            label = next(labels)
            server.ok(
                "POST", "/outcomes", json={"outcomes": [{"id": id, "outcome": label} for id in ids]}
            )

        def get(path: str) -> None:
            server.get(path).raise_for_status()

        paths = ["/metrics", "/fairness", "/reviews", "/console"]
        works = {f"`GET {path}`": partial(get, path) for path in paths}
        works["`GET /decisions/{id}`"] = partial(get, f"/decisions/{ids[0]}")
        works["`POST /outcomes`, 1,000 labels"] = partial(outcomes)
        times = [1000 * each for each in medians(*works.values(), runs=9)]
        count = sum(report["decisions"] for report in server.ok("GET", "/fairness")["reports"])
        size = (server.folder / "ifac.db").stat().st_size / count
        title = f"Other routes, with {count:,} decisions in the log, at {size:.0f} bytes each"
        table(title, ["Route", "ms"], zip(works, times, strict=True))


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
            rates = _alternating([stack.enter_context(each) for each in servers], 32, 3)
        share = f"{len(tested) / len(rows):.0%}"
        yield [task.name, share, 1e6 * cost / len(tested), *(rate for rate, *_ in rates)]
