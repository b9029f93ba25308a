"""Measures whether an audit finds what was planted, and how long it takes.

    IFAC_SHARED_DIR=FOLDER python -m loadtests.audit [odds] [probabilities] [time]

The exit status is 1 if a target is missed.
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from harness.machine import IFAC
from ifac.core.rates import Estimate
from ifac.core.spec import Spec, parse_spec, read_spec
from ifac.data.demographics import read_demographics
from ifac.workflows.audit.conclusion import conclude
from ifac.workflows.audit.file_audit import PastDecisions, audit_table
from ifac.workflows.audit.results import Audit
from ifac.workflows.fit import fit
from loadtests.measuring import command, medians, table
from loadtests.planted import Population, real_tables
from loadtests.tasks import SPECS, shared

RATIOS, SEEDS = (1.0, 0.8, 0.5), range(10, 20)
SCORES = {"kind": "external", "score_column": "score"}
missed: list[str] = []


def lying_apart(distance: float, rows: int = 20_000, seed: int = 0) -> Population:
    """Made-up people, whose groups' means are so many deviations apart in the main feature."""
    random = np.random.default_rng(seed)
    member = random.random(rows) < 0.3
    x = random.normal(size=(rows, 4)) - np.outer(member, [distance, distance / 2, 0, 0])
    people = pd.DataFrame(x, columns=list("abcd")).assign(group=np.where(member, "B", "A"))
    fair = 0.8 + 0.9 * x[:, 0] + np.tanh(2 * x[:, 1]) + 0.4 * x[:, 0] * x[:, 2] - 0.3 * x[:, 3] ** 2
    spec = {"target": "y", "favourable": 1, "sensitive": ["group"], "reference": {"group": "A"}}
    features = {name: {"kind": "numeric"} for name in "abcd"}
    return Population(
        f"{distance:g} apart", parse_spec(spec | {"features": features}), people, fair
    )


def with_scores(population: Population) -> Spec:
    spec = population.spec
    stated = spec.as_dict() | {"model": SCORES | {"cutoff": spec.model.cutoff}, "favourable": 1}
    features = {name: stated["features"][name] for name in population.grounded}
    return parse_spec(stated | {"features": features, "split_column": None})


def planted(
    population: Population, ratio: float, seed: int, *, decisions: bool
) -> tuple[Estimate, Audit]:
    """Multiplies the odds of the first column's largest other value, in scores or in decisions."""
    random, spec = np.random.default_rng([seed, 1]), with_scores(population)
    column = spec.sensitive[0]
    value = population.people[column].value_counts().drop(spec.reference[column]).idxmax()
    score = expit(population.fair + np.log(ratio) * (population.people[column] == value))
    people = population.people.assign(score=score, decided=1 * (random.random(len(score)) < score))
    audit = audit_table(people, spec, PastDecisions("decided", 1) if decisions else None)
    return audit.columns[column][value].odds_ratio, conclude(audit, {})


def drawn(source: Population | float, seed: int) -> Population:
    if isinstance(source, Population):
        return source.sample(np.random.default_rng(seed), 10_000)
    return lying_apart(source, 15_000, seed)


def odds_rows(decisions: bool) -> Iterator[list[Any]]:
    for source in [*real_tables(), 0.0, 1.0, 2.0, 3.0]:
        errors, covered, accused = [], [], 0
        for at, ratio in enumerate(RATIOS):
            for seed in (seed + 100 * at for seed in SEEDS):
                population = drawn(source, seed)
                found, audit = planted(population, ratio, seed, decisions=decisions)
                errors.append(found.value - ratio)
                covered.append(found.lower <= ratio <= found.upper)
                accused += ratio == 1 and "treatment is unequal" in " ".join(audit.conclusion)
        worst = np.abs(errors).max()
        if np.mean(covered) < 0.9 or (abs(np.mean(errors)) if decisions else worst) > 0.05:
            missed.append(population.name)
        figures = (f"{np.mean(errors):+.3f}", f"{worst:.3f}", f"{np.mean(covered):.0%}")
        yield [population.name, *figures, f"{accused} of {len(SEEDS)}"]


def odds() -> None:
    header = ["Table", "Mean error", "Worst", "Covered", "Fair runs called unequal"]
    for where, decisions in (("scores", False), ("decisions", True)):
        table(f"Odds ratios of {RATIOS}, planted in {where}", header, odds_rows(decisions))


def calibrated_chances(values: pd.Series, strength: float, seed: int) -> pd.DataFrame:
    """Each value's posterior probability, from a noisy signal of the true one."""
    truth = pd.get_dummies(values, dtype=float)
    signal = strength * truth + np.random.default_rng(seed).normal(size=truth.shape)
    odds = truth.mean() * np.exp(strength * signal)
    return odds.div(odds.sum(axis=1), axis=0)


def probability_rows(folder: Path) -> Iterator[list[Any]]:
    hmda = next(each for each in real_tables() if each.name == "HMDA")
    known = hmda.people.race.notna().to_numpy()
    hmda = replace(hmda, people=hmda.people[known], fair=hmda.fair[known])
    score = expit(hmda.fair + np.log(0.8) * (hmda.people.race == "Black"))
    people, spec = hmda.people.assign(score=score, id=hmda.people.index), with_scores(hmda)
    true = audit_table(people, spec).columns["race"]["Black"].impact_ratio.value
    for strength in (3.0, 2.0, 1.5):
        found = []
        for seed in SEEDS:
            chances = calibrated_chances(people.race, strength, seed).add_prefix("race_")
            chances.to_csv(folder / "chances.csv", index_label="id")
            joined = read_demographics(folder / "chances.csv", spec)
            found.append(
                audit_table(people.drop(columns="race"), spec, None, joined).columns["race"][
                    "Black"
                ]
            )
        worst = max(abs(each.impact_ratio.value - true) for each in found)
        if worst > 0.03:
            missed.append(f"probabilities of strength {strength}")
        covered = np.mean([e.impact_ratio.lower <= true <= e.impact_ratio.upper for e in found])
        means = np.mean(
            [[e.impact_ratio.value, e.weighted_impact_ratio, e.odds_ratio.value] for e in found], 0
        )
        own = chances.race_Black[people.race == "Black"].mean()
        yield [f"{own:.2f}", true, means[0], worst, f"{covered:.0%}", *means[1:]]


def probabilities() -> None:
    header = ["Mean chance of being Black, among Black people", "True impact ratio", "Estimate"]
    header += ["Worst error", "Covered", "Weighted", "Odds ratio (0.8 planted)"]
    with tempfile.TemporaryDirectory() as folder:
        table("Race as probabilities, on HMDA", header, probability_rows(Path(folder)))


def time_rows(folder: Path) -> Iterator[list[Any]]:
    hmda = next(each for each in real_tables() if each.name == "HMDA")
    people = pd.read_csv(shared() / "data/hmda.csv.gz")
    people["score"] = expit(hmda.fair - 0.5 * (people.race == "Black"))
    people.to_csv(data := folder / "hmda.csv", index=False)
    for name, settings in (("Trained", {}), ("External", SCORES)):
        overrides = [f"model.{key}={value}" for key, value in settings.items()]
        spec, options = read_spec(SPECS / "hmda.toml", overrides), [f"--set={o}" for o in overrides]
        arguments = [data, "--spec", SPECS / "hmda.toml", *options]
        times = medians(
            lambda: command(IFAC, "audit", *arguments),  # noqa: B023
            lambda: command(IFAC, "fit", *arguments, "--out", folder / "model"),  # noqa: B023
            lambda: audit_table(people, spec),  # noqa: B023
            lambda: fit(people, spec),  # noqa: B023
        )
        if times[0] > 2 * times[1]:
            missed.append(f"time, {name}")
        yield [name, *times[:2], times[0] / times[1], times[2] / times[3]]


def time() -> None:
    header = ["Model", "`ifac audit`, s", "`ifac fit`, s", "Ratio", "Ratio without start-up"]
    with tempfile.TemporaryDirectory() as folder:
        table("60,000 rows of HMDA", header, time_rows(Path(folder)))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["odds", "probabilities", "time"]:
        {"odds": odds, "probabilities": probabilities, "time": time}[part]()
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
