"""Prints the figures of docs/evaluation.md that stand beside the paper's, with their targets.

    IFAC_SHARED_DIR=DIR python -m loadtests.paper [income recidivism hidden adult speed plot]

DIR holds data/{acs-income,wisconsin-recidivism}.csv.gz; the docs say where they come from.
The exit status is 1 if a target is missed. `plot` redraws that page's picture, and is only run
when it is named.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from ifac.core.spec import read_spec
from ifac.data.reading import read_table
from ifac.workflows.evaluation.protocol import evaluate
from ifac.workflows.evaluation.results import Evaluation
from ifac.workflows.report.plots import rates_by_group
from loadtests.tasks import DEMO, SPECS

ROOT = Path(__file__).parent.parent
INCOME, RECIDIVISM, ADULT = "acs-income", "wisconsin-recidivism", "adult"
MODELS = ("random_forest", "xgboost", "neural_network")
SHOWN = ("coverage", "accuracy", "recall", "pdr_gap", "fnr_gap")
#: Accuracy and PDR gap of full, uncertainty and standard, from a separate implementation.
EXPECTED = {
    (INCOME, "random_forest"): ((0.776, 0.35), (0.828, 0.37), (0.798, 0.27)),
    (INCOME, "xgboost"): ((0.795, 0.37), (0.851, 0.39), (0.818, 0.28)),
    (INCOME, "neural_network"): ((0.792, 0.37), (0.848, 0.39), (0.812, 0.27)),
    (RECIDIVISM, "random_forest"): ((0.620, 0.14), (0.645, 0.17), (0.644, 0.16)),
    # That one has no figures for these two, so they are the paper's.
    (RECIDIVISM, "xgboost"): ((0.63, 0.16), (0.66, 0.18), (0.66, 0.18)),
    (RECIDIVISM, "neural_network"): ((0.63, 0.17), (0.66, 0.16), (0.66, 0.14)),
}
missed: list[str] = []


def files(task: str) -> tuple[Path, Path]:
    if task == ADULT:
        return DEMO / "adult.csv.gz", DEMO / "adult.toml"
    shared = Path(os.environ.get("IFAC_SHARED_DIR") or sys.exit(__doc__))
    return shared / f"data/{task}.csv.gz", SPECS / f"{task}.toml"


def as_published(task: str) -> list[str]:
    """The overrides that give the paper's set-up."""
    return ["method=paper"] if task == ADULT else ["method=paper", "rules.max_conditions=5"]


def run(task: str, *overrides: str, repeats: int = 10) -> Evaluation:
    data, spec_file = files(task)
    spec = read_spec(spec_file, [*as_published(task), *overrides])
    return evaluate(read_table(data, spec.fit_columns), spec, repeats)


def shown(task: str, *overrides: str) -> dict[str, dict[str, float]]:
    evaluation = run(task, *overrides)
    print(f"\n{task} {' '.join(overrides)}\n{'':12}", *(f"{name:>8}" for name in SHOWN))
    figures = {}
    for kind in ("full", "uncertainty", "standard"):
        pooled = evaluation.policies[kind].automated.pooled
        figures[kind] = {name: value for name, value in pooled.items() if value is not None}
        print(f"{kind:12}", *(f"{pooled[name]:8.3f}" for name in SHOWN))
    return figures


def check(what: str, value: float, low: float = -np.inf, high: float = np.inf) -> None:
    met = low <= value <= high
    limits = (f"{sign} {at:.4g}" for sign, at in (("≥", low), ("≤", high)) if np.isfinite(at))
    print(
        f"  {'met   ' if met else 'MISSED'} {what}: {value:.4f} ({', '.join(limits)})", flush=True
    )
    if not met:
        missed.append(what)


def agrees(task: str, model: str, figures: dict[str, dict[str, float]]) -> None:
    for kind, (accuracy, gap) in zip(figures, EXPECTED[task, model], strict=False):
        check(f"{kind} accuracy", figures[kind]["accuracy"], accuracy - 0.015, accuracy + 0.015)
        check(f"{kind} PDR gap", figures[kind]["pdr_gap"], gap - 0.04, gap + 0.04)


def reproduce(task: str) -> None:
    for model in MODELS:
        agrees(task, model, shown(task, f"model.kind={model}"))


def income() -> None:
    reproduce(INCOME)


def recidivism() -> None:
    reproduce(RECIDIVISM)


def hidden() -> None:
    for model in MODELS[:2]:
        shown(INCOME, f"model.kind={model}", "model.use_sensitive=false")


def adult() -> None:
    shown(ADULT, "policy.coverage=0.8")


def speed() -> None:
    data, spec_file = files(INCOME)
    command = [Path(sys.executable).with_name("ifac"), "evaluate", data, "--spec", spec_file]
    command += [f"--set={each}" for each in as_published(INCOME)]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    check("seconds for ten XGBoost splits of income", time.perf_counter() - start, high=30)


def plot() -> None:
    rates_by_group(run(INCOME)).savefig(ROOT / "docs/images/rates-by-group.png", dpi=130)


def main() -> None:
    parts = {part.__name__: part for part in (income, recidivism, hidden, adult, speed, plot)}
    names = sys.argv[1:] or list(parts)[:-1]
    if set(names) - set(parts):
        sys.exit(__doc__)
    for name in names:
        parts[name]()
    sys.exit(f"\nTargets missed: {len(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
