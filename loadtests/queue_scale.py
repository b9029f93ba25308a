"""Times each console page and queue call with a small log and with a large one.

    python -m loadtests.queue_scale [--decisions N] [--only sqlite|postgresql]

Each hour has 1,000 decisions, of which 200 stay open. The small log holds one such hour, and the
large one as many as it takes, so the hourly counts grow too. Two real servers are asked in turn,
which spreads the machine's noise over both. The exit status is 1 if a ratio is over 2.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx
import msgspec
import numpy as np

from harness.postgres import Postgres
from harness.servers import Server, serving
from ifac.core.spec import read_spec
from ifac.data.reading import read_table
from ifac.model.model_folder import read
from ifac.workflows.fit import fit
from ifac_service.demo.history import HERE
from ifac_service.domain.clock import HOUR
from ifac_service.store import events
from ifac_service.store.decision_log import LogBatch, RequestColumns, append
from ifac_service.store.store import Store
from ifac_service.store.verdicts import add_verdict

HOURLY, OPEN, VERDICTS = 1000, 200, 15
LIMIT, WARM_UP, REPEATS = 2, 3, 31
Ask = Callable[[], httpx.Response]


def fill(url: str, model_folder: Path, people: Any, hours: int) -> None:
    """Logs decisions by the service's own code, with the clock set back. Hour 0 is the latest."""
    with closing(Store(url)) as store:
        store.migrate()
        model = store.serve(store.register(read(model_folder)))
        rows, _ = model.schema.encode_frame(people)
        decisions = model.decide_rows(rows)
        cells = [msgspec.json.encode(row).decode() for row in people.to_numpy().tolist()]
        pools = np.flatnonzero(decisions.decision < 0), np.flatnonzero(decisions.decision >= 0)
        start = time.time_ns() - HOUR // 60
        for hour in reversed(range(hours)):
            random = np.random.default_rng(hour)
            chosen = np.concatenate(
                list(map(random.choice, pools, (OPEN, HOURLY - OPEN), strict=True))
            )
            ids = [f"{hour}-{at}" for at in range(HOURLY)]
            subjects = [f"person-{hour}-{at // 3}" for at in range(HOURLY)]
            requests = RequestColumns(
                ids, ["bank"] * HOURLY, [cells[at] for at in chosen], subjects
            )
            part, items = decisions.take(chosen), rows.items[chosen]
            batch = LogBatch(model, "online", requests, part, items, np.arange(OPEN))
            with patch("time.time_ns", return_value=start - hour * HOUR):
                with store.write() as writer:
                    append(store, writer, batch)
                events.record(store, "open", "auditor-0", "console", range(hour, hour + OPEN))
                for at, id in enumerate(ids[-VERDICTS:]):
                    label, reviewer = model.schema.labels[at % 2], f"auditor-{at % 3}"
                    add_verdict(store, id, label, reviewer, "Checked.", None)
        if not store.sqlite:
            # As autovacuum would have done during all those hours.
            with store.write() as writer:
                writer.exec_driver_sql("ANALYZE")


def filters(cases: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Filters that match many cases, and combinations of common values that match none."""
    ruled = [case for case in cases if case["rule"] and case["reason"] == "unfair_certain"]
    [((rule, group), _)] = Counter((c["rule"], c["group"]) for c in ruled).most_common(1)
    # No rule is about two sexes at once.
    other = next(c["group"] for c in ruled if c["group"].split(",")[0] != group.split(",")[0])
    return {
        "": {},
        "reason": {"reason": "unfair_certain"},
        "group": {"group": group},
        "rule": {"rule": rule},
        "age": {"min_age_hours": 0.01},
        "all four": {
            "reason": "unfair_certain",
            "group": group,
            "rule": rule,
            "min_age_hours": 0.01,
        },
        "no match: reason": {"reason": "paused"},
        "no match: reason, group": {"reason": "fair_certain", "group": group},
        "no match: reason, rule": {"reason": "fair_certain", "rule": rule},
        "no match: group, rule": {"group": other, "rule": rule},
        "no match: all three": {"reason": "unfair_certain", "group": other, "rule": rule},
    }


def calls(server: Server, cases: list[dict[str, Any]]) -> Iterator[tuple[str, Ask]]:
    """`cases` are open in both logs."""

    def ask(method: str, path: str, **options: Any) -> Ask:
        return lambda: server.request(method, path, **options)

    page = server.get("/console").text
    form = {"token": re.findall(r'name="token" value="(\w+)"', page)[0]}
    for name, chosen in filters(cases).items():
        # A page that both logs can fill, so that the two answers are of one size.
        yield f"GET /reviews {name}", ask("GET", "/reviews", params=chosen | {"limit": 5})
        yield f"POST /claims {name}", ask("POST", "/claims", params=chosen)
        yield f"GET /console {name}", ask("GET", "/console", params=chosen)
    recent = {"after": time.time_ns() - HOUR // 2}
    due_late = {"after": time.time_ns() + 71 * HOUR}
    yield "GET /reviews, 100 cases", ask("GET", "/reviews")
    yield "GET /reviews, a late page", ask("GET", "/reviews", params=recent)
    yield "GET /console, a late page", ask("GET", "/console", params=due_late)
    unfair = next(case["id"] for case in cases if case["rule"])
    yield "GET /decisions/{id}", ask("GET", f"/decisions/{unfair}")
    yield "GET /verdicts", ask("GET", "/verdicts", params={"limit": VERDICTS})
    yield "GET /pause", ask("GET", "/pause")
    yield "GET /console/case", ask("GET", "/console/case", params={"id": unfair})
    yield "GET /console/overview", ask("GET", "/console/overview")
    yield "GET /console/rules", ask("GET", "/console/rules")
    yield "GET /console/search", ask("GET", "/console/search", params={"q": "person-0-1"})
    yield "GET /console/hold", ask("GET", "/console/hold", params={"id": unfair})
    yield "GET /console/reviewers", ask("GET", "/console/reviewers")
    for field, value in {"before": 0, "kind": "erase", "actor": "no", "about": "0-1"}.items():
        yield (
            f"GET /console/activity {field}",
            ask("GET", "/console/activity", params={field: value}),
        )
    yield "POST /console/next", ask("POST", "/console/next", data=form)
    yield "POST /console/take", ask("POST", "/console/take", data=form | {"id": unfair})
    ids, verdict = (case["id"] for case in cases), {"decision": ">50K"}
    yield "POST /reviews/{id}", lambda: server.post(f"/reviews/{next(ids)}", json=verdict)
    form |= verdict | {"then_next": "true"}
    yield "POST /console/case", lambda: server.post(f"/console/case?id={next(ids)}", data=form)


def milliseconds(ask: Ask) -> float:
    started = time.perf_counter()
    response = ask()
    elapsed = time.perf_counter() - started
    if response.is_error:
        sys.exit(f"{response.request.url} answered {response.status_code}")
    return 1000 * elapsed


def compare(small: Server, large: Server) -> float:
    """Prints each call's median times, and returns the highest ratio."""
    cases, ratios = small.ok("GET", "/reviews", params={"limit": OPEN})["reviews"], []
    print(f"{'':42}{'small, ms':>10}{'large, ms':>11}{'ratio':>7}")
    for (name, one), (_, other) in zip(calls(small, cases), calls(large, cases), strict=True):
        times = [(milliseconds(one), milliseconds(other)) for _ in range(WARM_UP + REPEATS)]
        few, many = map(statistics.median, zip(*times[WARM_UP:], strict=True))
        ratios.append(many / few)
        print(f"{name:42}{few:10.1f}{many:11.1f}{many / few:7.2f}", flush=True)
    return max(ratios)


def measure(kind: str, root: Path, people: Any, hours: int) -> float:
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Postgres())) if kind == "postgresql" else None
        servers = []
        for name, length in (("large", hours), ("small", 1)):
            (home := root / f"{kind}-{name}").mkdir()
            url = cluster.database() if cluster else f"sqlite:///{home}/ifac.db"
            fill(url, root / "model", people, length)
            servers.append(stack.enter_context(serving(root / "model", home, "--database", url)))
        large, small = servers
        (waiting,) = large.metric("ifac_review_queue_length")
        print(f"\n{kind}: {HOURLY:,} against {hours * HOURLY:,} decisions", end=", ")
        print(f"{waiting.value:,.0f} of them open")
        return compare(small, large)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    os.environ["BENTOML_DO_NOT_TRACK"] = "True"
    spec = read_spec(HERE / "adult.toml")
    frame = read_table(HERE / "adult.csv.gz", spec.fit_columns)
    model, _ = fit(frame, spec)
    with tempfile.TemporaryDirectory(prefix="ifac-queue-") as root:
        model.save(Path(root, "model"))
        people, hours = frame[model.schema.names], max(1, options.decisions // HOURLY)
        kinds = [options.only] if options.only else ["sqlite", "postgresql"]
        highest = max(measure(kind, Path(root), people, hours) for kind in kinds)
    print(f"\nThe highest ratio is {highest:.2f}; the limit is {LIMIT}.")
    sys.exit(highest > LIMIT)


if __name__ == "__main__":
    main()
