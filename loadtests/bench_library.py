"""The library in process, and the commands."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import tomli_w

from harness.machine import IFAC
from harness.servers import serving
from ifac.model.model import Model
from loadtests import tasks
from loadtests.generators import mixed_table
from loadtests.measuring import command, medians, seconds, table


def against_the_pipeline() -> None:
    income = tasks.income()
    others = [income.with_base(kind) for kind in ("random_forest", "neural_network", "logistic")]
    shapes = [tasks.mixed(500, 6), tasks.mixed(20_000, 6), tasks.mixed(20_000, 30)]
    header = ["Task", "`fit`, s", "XGBoost pipeline's fit, s", "Test rows", "`decide`, ms"]
    header += ["Its `predict_proba`, ms", "Ratio", "`explain`, µs"]
    table(
        "In process",
        header,
        map(_in_process, [income, *others, tasks.hmda(), tasks.adult(), *shapes]),
    )


def _in_process(task: tasks.Task) -> list[object]:
    files, pipeline, rows = task.model.to_files(), task.pipeline, task.test[task.columns]
    fits = medians(task.fit, task.fit_pipeline, runs=3)
    # A model that has just been loaded remembers nothing from earlier calls.
    fresh = [Model.from_files(files) for _ in range(7)]
    ours, bare = medians(
        lambda: fresh.pop().decide(rows), lambda: pipeline.predict_proba(rows), runs=7
    )
    requests = task.requests(1000)
    explaining = seconds(lambda: [task.model.explain(each["features"]) for each in requests])
    return [task.name, *fits, len(rows), 1000 * ours, 1000 * bare, ours / bare, 1000 * explaining]


def commands() -> None:
    data = tasks.shared() / "data" / "acs-income.csv.gz"
    spec = "--spec", tasks.SPECS / "acs-income.toml"
    with tempfile.TemporaryDirectory() as name:
        model = Path(name, "model")
        lines = {
            "`python -c 'import typer'`": (sys.executable, "-c", "import typer"),
            "`ifac --help`": (IFAC, "--help"),
            "`ifac init`": (
                IFAC,
                "init",
                data,
                "--target",
                "income",
                "--favourable",
                "high",
                "--reference",
                "sex=Male",
                "--out",
                Path(name, "spec.toml"),
            ),
            "`ifac audit`": (IFAC, "audit", data, *spec),
            "`ifac fit`": (IFAC, "fit", data, *spec, "--out", model),
            "`ifac rules`": (IFAC, "rules", model),
            "`ifac score`": (IFAC, "score", model, data, "--out", Path(name, "out.csv")),
            "`ifac score --reasons`": (
                IFAC,
                "score",
                model,
                data,
                "--reasons",
                "--out",
                Path(name, "out.csv"),
            ),
            "`ifac compare`": (IFAC, "compare", model, model, data),
            "`ifac evaluate`, 10 splits": (IFAC, "evaluate", data, *spec, "--repeats", 10),
        }

        def start() -> None:
            Path(name, "spec.toml").unlink()
            with serving(model, name):
                pass

        times = medians(*(partial(command, *line) for line in lines.values()), start, runs=3)
        names = [*lines, "`ifac serve`, until ready"]
        table("Commands, on income", ["Command", "Seconds"], zip(names, times, strict=True))


def large_fits() -> None:
    header = ["Rows", "Seconds", "Peak memory, MiB"]
    table("`ifac fit` on 30 mixed features", header, map(_large_fit, (100_000, 1_000_000)))


def _large_fit(rows: int) -> list[object]:
    frame, spec = mixed_table(rows, 30)
    with tempfile.TemporaryDirectory() as name:
        frame.to_csv(f"{name}/data.csv", index=False)
        Path(name, "spec.toml").write_text(tomli_w.dumps(spec))
        line = IFAC, "fit", f"{name}/data.csv", "--spec", f"{name}/spec.toml", "--out", f"{name}/m"
        peaks: list[float] = []
        return [rows, seconds(lambda: peaks.append(command(*line))), *peaks]
