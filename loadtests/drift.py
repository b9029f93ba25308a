"""Replays the income data, with and without drift, through the log, /metrics and the alert rules.

IFAC_SHARED_DIR=FOLDER python -m loadtests.drift [FITS]

Each fit has its own split, and only its held-out people are replayed, each at most once in a run.
The rates are read many times in a run, and a real Prometheus evaluates the rules on each reading.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from harness.machine import shared_dir
from harness.prometheus import RULES, prometheus, promtool
from ifac.core.spec import read_spec
from ifac.data.reading import read_table
from ifac.model.model import Model
from ifac.workflows.fit import fit
from ifac_service.decisions.service import DecisionService
from ifac_service.domain.clock import HOUR
from ifac_service.domain.records import Outcome, PredictRequest
from ifac_service.monitoring.exposition import exposition
from ifac_service.monitoring.readiness import Readiness
from ifac_service.store.outcomes import record_outcomes
from ifac_service.store.store import Store

HELD_OUT = 6600
#: The decisions in each of a fit's windows without drift.
WINDOWS = (1000, 2000, 3000, 4500, 6600)
#: The group's ordinary decisions before its PDR falls: none, or enough to dilute the fall.
HISTORIES = (0, 1200)
FALL, WITHIN = 0.10, 1000
#: Readings lie this many seconds apart in Prometheus, so that none is taken for the next.
STEP, READINGS = 600, 28

Person = dict[str, Any]


@dataclass(frozen=True)
class Run:
    #: The group whose PDR falls, if any.
    group: str | None
    history: int
    readings: list[list[str]]


@dataclass(frozen=True)
class Result:
    windows: int
    false_alerts: int
    #: By group and length of history.
    falls: Counter[tuple[str, int]]
    caught: Counter[tuple[str, int]]


def replay(model: Model, before: Sequence[Person], people: Sequence[Person]) -> list[list[str]]:
    """Logs `before`, then `people` in steps of five hours, and reads the metrics after each."""
    start, readings = time.time_ns() - 168 * HOUR, []
    with (
        tempfile.TemporaryDirectory() as work,
        closing(Store(f"sqlite:///{work}/ifac.db")) as store,
    ):
        store.migrate()
        service = DecisionService(store, store.serve(store.register(model.to_files())))

        def log(hour: int, some: Sequence[Person]) -> None:
            requests = [
                PredictRequest({name: p[name] for name in model.schema.names}) for p in some
            ]
            with patch("time.time_ns", lambda: start + hour * HOUR):
                answers = service.decide(
                    [service.validate(request, "replay") for request in requests]
                )
                pairs = zip(answers, some, strict=True)
                labels = [
                    Outcome(id=answer.id, outcome=p[model.spec.target]) for answer, p in pairs
                ]
                record_outcomes(store, labels, None)

        for hour, at in enumerate(range(0, len(before), 50)):
            log(hour + 1, before[at : at + 50])
        for step, part in enumerate(np.array_split(np.arange(len(people)), READINGS)):
            log(28 + 5 * step, [people[at] for at in part])
            lines = exposition(store, Readiness(store), model.version, 7).decode().splitlines()
            readings.append([x for x in lines if x.startswith(("ifac_drift", "ifac_model_info"))])
    return readings


def runs(shared: Path, seed: int) -> Iterator[Run]:
    spec, random = (
        read_spec(shared / "specs/acs-income.toml", ["method=paper"]),
        np.random.default_rng(seed),
    )
    frame = read_table(shared / "data/acs-income.csv.gz", spec.fit_columns)
    frame = frame.sample(frac=1, random_state=seed)
    model, held = fit(frame.iloc[HELD_OUT:], spec)[0], frame.iloc[:HELD_OUT]
    people = np.array(held.to_dict("records"))
    for size in WINDOWS:
        yield Run(None, 0, replay(model, [], random.permutation(people)[:size]))
    groups = ("sex=" + held.sex.astype(str) + ",race=" + held.race.astype(str)).to_numpy()
    decisions = model.decide(held).decision
    approved = decisions.isin([spec.favourable]).to_numpy()
    for group, baseline in model.baseline_rates["automated"].items():
        if baseline.abstention.cases < 1000:
            continue
        own = groups == group
        pdr = approved[own].sum() / decisions[own].notna().sum()
        # The PDR falls because this share of those who would be approved stop applying.
        lost = FALL / (pdr * (1 - pdr + FALL))
        for history in HISTORIES:
            before, after = np.split(random.permutation(own.nonzero()[0]), [history])
            after = after[~approved[after] | (random.random(len(after)) > lost)][:WITHIN]
            yield Run(group, history, replay(model, people[before], people[after]))


def alerts(replayed: Sequence[Run]) -> set[tuple[int, str, str]]:
    """The run, rule and group of each drift alert whose condition held at any reading."""
    start = int(time.time()) - 2 * STEP * READINGS
    samples = (
        line.replace("{", f'{{job="{number}",', 1) + f" {start + STEP * at}\n"
        for number, run in enumerate(replayed)
        for at, reading in enumerate(run.readings)
        for line in reading
    )
    with tempfile.TemporaryDirectory() as work:
        Path(work, "samples").write_text("".join(samples) + "# EOF\n")
        promtool("tsdb", "create-blocks-from", "openmetrics", "samples", "data", cwd=work)
        period = {"start": start, "end": start + STEP * READINGS, "step": STEP}
        with prometheus(Path(work), {}) as ask:
            return {
                (int(found["metric"]["job"]), name, found["metric"]["group"])
                for name in ("IfacPdrDrift", "IfacFnrDrift")
                for found in ask("query_range", query=RULES[name]["expr"], **period)["result"]
            }


def measure(shared: Path, fits: int) -> Result:
    replayed = [run for seed in range(fits) for run in runs(shared, seed)]
    raised = alerts(replayed)
    falls = {at: (run.group, run.history) for at, run in enumerate(replayed) if run.group}
    return Result(
        windows=len(replayed) - len(falls),
        false_alerts=sum(at not in falls for at, _, _ in raised),
        falls=Counter(falls.values()),
        caught=Counter(
            kind for at, kind in falls.items() if (at, "IfacPdrDrift", kind[0]) in raised
        ),
    )


def main() -> None:
    result = measure(shared_dir(), int(sys.argv[1]) if sys.argv[1:] else 40)
    print(f"Drift alerts in {result.windows} windows without drift: {result.false_alerts}")
    print(f"Falls of {FALL} caught within {WITHIN:,} of the group's decisions:")
    for (group, history), count in sorted(result.falls.items()):
        caught = result.caught[group, history]
        print(f"  {group}, after {history:,} ordinary decisions: {caught} of {count}")
    missed = any(result.caught[kind] < 0.95 * count for kind, count in result.falls.items())
    sys.exit(missed or result.false_alerts > 0.01 * result.windows)


if __name__ == "__main__":
    main()
