"""Prints parity's figures on held-out rows, each beside its target.

    IFAC_SHARED_DIR=DIR python -m loadtests.parity [limits refusals speed] [--first-seed N]

`limits` installs Fairlearn and error-parity into an environment of their own. The exit status is 1
if a target is missed. The search was tuned on seeds 0 to 4, and from 100 up.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from uv import find_uv_bin

from ifac.core.rates import cost
from ifac.core.spec import PolicySpec, parse_spec, read_spec
from ifac.data.reading import read_table
from ifac.data.splitting import TEST, split
from ifac.policy.calibration import CalibrationData
from ifac.policy.parity import solve, state_problem
from ifac.workflows.fit import calibrate, fit
from ifac.workflows.study import study
from loadtests.generators import mixed_table
from loadtests.paper import ADULT, INCOME, check, files, missed

TASKS = (INCOME, "hmda", ADULT)
SPLITS = 5
#: Gaps are measured among the groups with this many held-out rows, or favourable labels.
LARGE = 1000
LIMITS = {
    "pdr": {"max_pdr_gap": 0.05, "max_fnr_gap": 1},
    "fnr": {"max_pdr_gap": 1, "max_fnr_gap": 0.05},
    "impact": {"max_pdr_gap": 1, "max_fnr_gap": 1, "min_impact_ratio": 0.8},
}


def table(task, *overrides):
    data, spec_file = files(task)
    spec = read_spec(spec_file, overrides)
    return read_table(data, spec.fit_columns), spec


def peers(findings, limit):
    """Each peer's decision on each test row. Rows of no large group keep the model's."""
    rows, test = findings.checked, findings.parts == TEST
    counted = (findings.labels == 1) | (limit == "pdr")
    sizes = np.bincount(rows.group[~test & counted], minlength=rows.group.max() + 1)
    own = (rows.group < len(findings.checks.schema.cells)) & (sizes[rows.group] >= 30)
    own &= rows.prediction >= 0
    group = np.unique(rows.group[own], return_inverse=True)[1]
    columns = rows.probability[own], group, findings.labels[own], test[own]
    task = [each.tolist() for each in columns], limit, findings.checks.spec.model.cutoff
    script = Path(__file__).parent / "peers" / "postprocessing.py"
    command = [Path(tempfile.gettempdir(), "ifac-parity-peers/bin/python"), "-P", script]
    done = subprocess.run(command, input=pickle.dumps(task), stdout=subprocess.PIPE, check=True)
    for name, approvals in pickle.loads(done.stdout).items():
        decision = rows.prediction.astype(float)
        decision[own & test] = approvals
        yield name, decision[test]


def as_peers(findings, keys):
    """Our search on the peers' problem: with no floor on recall, and no reference score."""
    fitted, schema = findings.parts != TEST, findings.checks.schema
    rows, cutoff = findings.checked.take(fitted), findings.checks.spec.model.cutoff
    data = CalibrationData(
        rows, findings.labels[fitted], None, schema.groups, True, cutoff, trusts_reference=False
    )
    settings = PolicySpec(kind="parity", coverage=1, **keys)
    problem, members = state_problem(data, settings, [])
    return solve(replace(problem, least_approved_good=0), members, data, settings, []).apply(
        findings.checked
    )


def install_peers():
    uv, env = (
        os.environ.get("UV") or find_uv_bin(),
        Path(tempfile.gettempdir(), "ifac-parity-peers"),
    )
    subprocess.run(
        [uv, "venv", "-q", "--allow-existing", "--python", sys.executable, env], check=True
    )
    packages = "fairlearn", "error-parity", "ecos"
    subprocess.run([uv, "pip", "install", "-q", "--python", env, *packages], check=True)


def held_out(task, seeds):
    """A row for each held-out person with a score, and a column for each way to decide."""
    frame, spec = table(task)
    splits = []
    for seed in seeds:
        seeded = spec.model_copy(update={"seed": seed})
        findings = study(split(frame, seeded, hold_out=True), seeded)
        test, schema = findings.parts == TEST, findings.checks.schema
        rows, labels = findings.checked.take(test), findings.labels[test]
        columns = {"group": np.array(schema.groups)[rows.group], "label": labels}
        columns["base"] = rows.prediction
        for limit, keys in LIMITS.items():
            for review in (0, 5):
                settings = PolicySpec(kind="parity", coverage=1 - review / 100, **keys)
                decisions = calibrate(findings, settings, []).apply(rows)
                columns[f"{limit} {review} reviewed"] = decisions.decision < 0
                columns[f"{limit} {review} follow"] = decisions.followed
                columns[f"{limit} {review} right"] = np.where(
                    decisions.decision < 0, labels, decisions.decision
                )
            if limit != "impact":
                columns[f"{limit} as peers"] = as_peers(findings, keys).followed[test]
                columns |= {f"{limit} {name}": each for name, each in peers(findings, limit)}
        splits.append(pd.DataFrame(columns)[rows.prediction >= 0])
    return pd.concat(splits), spec.model.cutoff, schema.groups[schema.reference_group]


def limits(first_seed):
    install_peers()
    for task in TASKS:
        people, cutoff, reference = held_out(task, range(first_seed, first_seed + SPLITS))
        figures = defaultdict(dict)
        for limit in LIMITS:
            rows = people[~people.group.isin(["undisclosed", "unseen"])]
            rows = rows[rows.label == 1] if limit == "fnr" else rows
            groups = rows[rows.groupby("group").label.transform("size") >= LARGE].groupby("group")
            for way in [
                "base",
                *(c for c in people if c.startswith(limit) and "reviewed" not in c),
            ]:
                rates, approved, good = groups[way].mean(), people[way], people.label
                gap = (
                    rates.drop(reference).min() / rates[reference]
                    if limit == "impact"
                    else np.ptp(rates)
                )
                errors = (approved * (1 - good)).mean(), ((1 - approved) * good).mean()
                figures[limit][way.removeprefix(f"{limit} ")] = gap, cost(*errors, cutoff)
        print(f"\n{task}: the gap or ratio, and the cost")
        for limit, ways in figures.items():
            print(f"  {limit}, {people[f'{limit} 5 reviewed'].mean():.1%} reviewed:", end="")
            print(
                *(f" {way} {gap:.3f} {price:.4f}" for way, (gap, price) in ways.items()), sep=" |"
            )
            worse = [ways[f"5 {reviewer}"][0] for reviewer in ("follow", "right")]
            if limit == "impact":
                check("impact ratio", min(worse), low=0.77)
                continue
            check(f"final {limit} gap", max(worse), high={"pdr": 0.07, "fnr": 0.08}[limit])
            better = min(ways[name][1] for name in ("fairlearn", "error-parity"))
            check(
                "cost with no review, over the better peer's",
                ways["0 follow"][1] - better,
                high=0.003,
            )
            check("cost with right reviewers, over it", ways["5 right"][1] - better, high=0)


def refusals(first_seed):
    tables, refused = [table(task) for task in TASKS], 0
    for seed in range(first_seed, first_seed + 100):
        frame, spec = tables[seed % 4] if seed % 4 < 3 else mixed_table(20_000, 8, seed)
        stated = spec if isinstance(spec, dict) else spec.as_dict(exclude_none=True)
        rows = frame.sample([500, 2000, 8000][seed % 3], random_state=seed)
        try:
            fit(rows, parse_spec(stated | {"seed": seed, "policy": {"kind": "parity"}}))
        except ValueError as error:
            refused += 1
            print(f"  seed {seed}: {error}")
    check("refusals in 100 fits with the default settings", refused, high=0)


def speed(_):
    print("\nSeconds")
    frame, spec = table(INCOME)
    # Sex with 20 made-up regions gives 40 groups.
    frame["region"] = np.random.default_rng(0).integers(20, size=len(frame)).astype(str)
    regions = {"sensitive": ["sex", "region"], "reference": {"sex": "Male", "region": "0"}}
    for each, most in ((spec, 1), (parse_spec(spec.as_dict() | regions), 5)):
        findings, seconds = study(split(frame, each), each), []
        for limit in (0.01, 0.05, 0.1, 0.3):
            for coverage in (0.8, 0.95, 1):
                keys = {"max_pdr_gap": limit, "max_fnr_gap": limit, "coverage": coverage}
                start = time.perf_counter()
                calibrate(findings, PolicySpec(kind="parity", **keys), [])
                seconds.append(time.perf_counter() - start)
        what = f"the slowest of 12 searches for {len(findings.checks.schema.cells)} groups"
        check(what, max(seconds), high=most)


def main():
    parts = {part.__name__: part for part in (limits, refusals, speed)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--first-seed", type=int, default=10)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.first_seed)
    sys.exit(f"\nTargets missed: {len(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
