"""Prints the figures of docs/evaluation.md and parity's timings, each beside its target.

    IFAC_SHARED_DIR=DIR python -m loadtests.paper [income recidivism hidden adult speed plot]

DIR holds data/{acs-income,wisconsin-recidivism}.csv.gz; the docs say where they come from.
The exit status is 1 if a target is missed. `plot` redraws the README's picture, and is only run
when it is named.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from ifac.core.rates import GroupRates
from ifac.core.spec import PolicySpec, parse_spec, read_spec
from ifac.data.reading import read_table
from ifac.data.splitting import split
from ifac.policy.parity import UnmetGaps
from ifac.workflows.evaluation.protocol import Evaluation, evaluate
from ifac.workflows.fit import calibrate
from ifac.workflows.report.plots import rates_by_group
from ifac.workflows.study import study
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
    for kind, result in evaluation.policies.items():
        pooled = result.automated.pooled
        figures[kind] = {name: value for name, value in pooled.items() if value is not None}
        print(f"{kind:12}", *(f"{pooled[name]:8.3f}" for name in SHOWN))
    for reviewer, final in evaluation.policies["parity"].final.items():
        print(f"parity, then a reviewer {reviewer}: PDR gap {final.pooled['pdr_gap']:.3f}")
    print(f"parity used wider gaps in {len(evaluation.unmet)} of {len(evaluation.seeds)} splits")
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


def gaps(limit: float) -> tuple[str, str]:
    return f"policy.max_pdr_gap={limit}", f"policy.max_fnr_gap={limit}"


def income() -> None:
    for model in MODELS:
        figures = shown(INCOME, f"model.kind={model}")
        agrees(INCOME, model, figures)
        parity, standard = figures["parity"], figures["standard"]
        check("parity coverage", parity["coverage"], 0.79, 0.81)
        check("parity accuracy", parity["accuracy"], standard["accuracy"])
        check("parity recall", parity["recall"], figures["full"]["recall"] - 0.01)
        for name in ("pdr_gap", "fnr_gap"):
            check(f"parity {name}", parity[name], high=standard[name] / 2)


def hidden() -> None:
    for model, accuracy in (("random_forest", 0.8), ("xgboost", 0.825)):
        blind = f"model.kind={model}", "model.use_sensitive=false"
        parity = shown(INCOME, *blind, *gaps(0.07))["parity"]
        check("parity accuracy", parity["accuracy"], accuracy)
        check("parity pdr_gap", parity["pdr_gap"], high=0.09)
        check("parity fnr_gap", parity["fnr_gap"], high=0.08)


def recidivism() -> None:
    for model in MODELS:
        figures = shown(RECIDIVISM, f"model.kind={model}", *gaps(0.03))
        agrees(RECIDIVISM, model, figures)
        parity, accuracy = figures["parity"], figures["standard"]["accuracy"]
        check("parity accuracy", parity["accuracy"], accuracy - 0.005, accuracy + 0.005)
        for name in ("pdr_gap", "fnr_gap"):
            check(f"parity {name}", parity[name], high=0.04)


def surely_apart(groups: dict[str, GroupRates], name: str) -> float:
    """The smallest gap that the groups' 95% intervals allow."""
    rates = [r for r in (getattr(each, name) for each in groups.values()) if r.value is not None]
    return float(max(0, max(r.lower for r in rates) - min(r.upper for r in rates)))


def adult() -> None:
    shown(ADULT, "policy.coverage=0.8")
    for seed in range(10):
        evaluation = run(ADULT, "policy.coverage=0.8", f"seed={seed}", repeats=1)
        figures = evaluation.policies["parity"].automated
        if evaluation.unmet:
            print(f"  seed {seed}: refused; the nearest are {evaluation.unmet[seed]}")
            continue
        for name in ("pdr", "fnr"):
            what = (
                f"seed {seed}, {name} gap {figures.pooled[f'{name}_gap']:.3f} less sampling error"
            )
            check(what, surely_apart(figures.groups, name), high=0.1)


def speed() -> None:
    print("\nSeconds")
    data, spec_file = files(INCOME)
    spec = read_spec(spec_file, as_published(INCOME))
    frame = read_table(data, spec.fit_columns)
    # Sex with 20 made-up regions gives 40 groups.
    frame["region"] = np.random.default_rng(0).integers(20, size=len(frame)).astype(str)
    regions = {"sensitive": ["sex", "region"], "reference": {"sex": "Male", "region": "0"}}
    for each, most in ((spec, 2), (parse_spec(spec.model_dump() | regions), 20)):
        findings = study(split(frame, each), each)
        for limit in (0.01, 0.1, 0.2, 0.3):
            settings = PolicySpec(kind="parity", max_pdr_gap=limit, max_fnr_gap=limit)
            start, outcome = time.perf_counter(), "refused"
            with suppress(UnmetGaps):
                calibrate(findings, settings, [])
                outcome = "solved"
            what = f"parity, {len(findings.checks.schema.cells)} groups, gaps {limit}, {outcome}"
            check(what, time.perf_counter() - start, high=most)
    command = [Path(sys.executable).with_name("ifac"), "evaluate", data, "--spec", spec_file]
    command += [f"--set={each}" for each in as_published(INCOME)]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    check("ifac evaluate, ten XGBoost splits of income", time.perf_counter() - start, high=30)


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
