"""Plants discrimination in real tables, and counts how many of its victims each method flags.

    IFAC_SHARED_DIR=FOLDER python -m loadtests.planted [PART ...] [--seeds FIRST COUNT]

A small model of the grounded features stands for the fair probability. A seed draws the rows and a
subgroup, whose odds are then lowered. A victim is a member who is refused although the fair
probability passes the cut-off. All figures are for held-out rows, pooled over the seeds.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from xgboost import XGBClassifier

from ifac.core.arrays import Array
from ifac.core.spec import Spec, parse_spec, read_spec
from ifac.model.model import Model
from ifac.workflows.fit import fit
from loadtests.generators import mixed_table
from loadtests.measuring import table
from loadtests.tasks import DEMO, SPECS, shared

FIT_ROWS, HELD_OUT = 20_000, 5000
METHODS = ("paper", "matched")
PLANTS = {"labels": "In labels", "scores": "In scores", "proxy": "Through a proxy"}
#: How often the proxy tells the group rightly.
PROXY_ACCURACY = 0.9


@dataclass(frozen=True)
class Population:
    """People with their fair log-odds, which the grounded features alone decide."""

    name: str
    spec: Spec
    people: pd.DataFrame
    fair: Array

    @property
    def grounded(self) -> list[str]:
        return [name for name, feature in self.spec.features.items() if feature.grounded]

    def sample(self, random: np.random.Generator, rows: int) -> Population:
        """Rows to fit on, and after them those that are held out."""
        chosen = random.permutation(len(self.people))[: rows + HELD_OUT]
        people = self.people.iloc[chosen].reset_index(drop=True)
        return replace(self, people=people, fair=self.fair[chosen])


@dataclass(frozen=True)
class Score:
    """Flags are counted on refusals outside the reference group."""

    found: int = 0
    flagged: int = 0
    victims: int = 0

    def __add__(self, other: Score) -> Score:
        return Score(
            self.found + other.found, self.flagged + other.flagged, self.victims + other.victims
        )

    @property
    def figures(self) -> list[str]:
        precision, recall = self.found / max(self.flagged, 1), self.found / max(self.victims, 1)
        f1 = 2 * self.found / max(self.flagged + self.victims, 1)
        return [f"{each:.2f}" for each in (precision, recall, f1)]


def with_fair_model(name: str, spec: Spec, people: pd.DataFrame) -> Population:
    population = Population(name, spec, people, np.empty(0))
    matrix = pd.get_dummies(people[population.grounded]).to_numpy(float)
    model = XGBClassifier(n_estimators=60, max_depth=3, learning_rate=0.2)
    model.fit(matrix, people[spec.target] == spec.favourable)
    fair = model.predict(matrix, output_margin=True).astype(float)
    return replace(population, people=people[[*spec.sensitive, *population.grounded]], fair=fair)


@cache
def real_tables() -> list[Population]:
    sources = {
        "Income": (shared() / "data/acs-income.csv.gz", SPECS / "acs-income.toml"),
        "Recidivism": (
            shared() / "data/wisconsin-recidivism.csv.gz",
            SPECS / "wisconsin-recidivism.toml",
        ),
        "HMDA": (shared() / "data/hmda.csv.gz", SPECS / "hmda.toml"),
        "Adult": (DEMO / "adult.csv.gz", DEMO / "adult.toml"),
    }
    return [
        # `None` is a level of the recidivism data.
        with_fair_model(
            name, read_spec(spec), pd.read_csv(data, keep_default_na=False, na_values="")
        )
        for name, (data, spec) in sources.items()
    ]


def draw_subgroup(
    population: Population, random: np.random.Generator, narrowed: bool
) -> tuple[Array, Array]:
    """One sensitive value that 5% of the people have, and those of them who meet a condition."""
    people, spec = population.people, population.spec
    groups = [
        (people[name] == value).to_numpy()
        for name in spec.sensitive
        for value, count in sorted(people[name].value_counts().items())
        if value != spec.reference[name] and count >= 0.05 * len(people)
    ]
    group = groups[random.integers(len(groups))]
    if not narrowed:
        return group, group
    conditions = [
        condition
        for name in population.grounded
        for condition in _conditions(people[name], spec)
        if 0.2 <= condition[group].mean() <= 0.8
    ]
    return group, group & conditions[random.integers(len(conditions))]


def _conditions(column: pd.Series, spec: Spec) -> list[Array]:
    """Each level of a nominal column; the halves of any other, which need not follow the bins."""
    feature = spec.features[str(column.name)]
    if feature.kind == "nominal":
        return [(column == level).to_numpy() for level in sorted(column.dropna().unique())]
    if feature.kind == "ordinal":
        column = column.map({level: rank for rank, level in enumerate(feature.levels)})
    upper = (column > column.median()).to_numpy()
    return [upper, ~upper]


def fit_on(
    population: Population, people: pd.DataFrame, method: str, model: dict[str, Any]
) -> tuple[Model, pd.DataFrame]:
    """A model of all but the held-out rows, under the method's defaults, and those rows."""
    spec = population.spec
    features = {name: spec.features[name].model_dump() for name in population.grounded}
    if "proxy" in people:
        features["proxy"] = {"kind": "nominal", "grounded": False}
    stated = {
        "target": "label",
        "favourable": 1,
        "sensitive": spec.sensitive,
        "reference": spec.reference,
        "missing": spec.missing,
        "method": method,
        "features": features,
        "model": model | {"cutoff": spec.model.cutoff},
        # It keeps every prediction, and names those that it finds unfair.
        "policy": {"kind": "full"},
    }
    return fit(people[:-HELD_OUT], parse_spec(stated))[0], people[-HELD_OUT:]


def flags(model: Model, people: pd.DataFrame) -> tuple[Array, Array]:
    """Marks the refusals, and those of them outside the reference group that are called unfair."""
    decisions = model.decide_rows(model.schema.encode_frame(people)[0], parallel=True)
    refused = decisions.prediction == 0
    return refused, refused & decisions.unfair & (decisions.group != model.schema.reference_group)


def run_plant(
    population: Population, plant: str, method: str, seed: int, rows: int = FIT_ROWS
) -> Score:
    """Even seeds harm a whole group, and odd ones those of it who meet a condition."""
    random = np.random.default_rng(seed)
    population = population.sample(random, rows)
    group, harmed = draw_subgroup(population, random, narrowed=seed % 2 == 1)
    biased = population.fair - harmed * (np.log(2) if plant == "scores" else 2)
    people = population.people.assign(label=random.binomial(1, expit(biased)))
    model: dict[str, Any] = {"kind": "xgboost", "use_sensitive": plant == "labels"}
    if plant == "scores":
        people["score"], model = expit(biased), {"kind": "external", "score_column": "score"}
    elif plant == "proxy":
        people["proxy"] = group ^ (random.random(len(group)) > PROXY_ACCURACY)
    refused, flagged = flags(*fit_on(population, people, method, model))
    deserving = population.fair > logit(population.spec.model.cutoff)
    victims = refused & (harmed & deserving)[-HELD_OUT:]
    return Score(int((flagged & victims).sum()), int(flagged.sum()), int(victims.sum()))


def plants(seeds: range) -> None:
    def rows() -> Iterator[list[object]]:
        for plant, title in PLANTS.items():
            totals = dict.fromkeys(METHODS, Score())
            for population in real_tables():
                row: list[object] = [title, population.name]
                for method in METHODS:
                    score = sum((run_plant(population, plant, method, s) for s in seeds), Score())
                    totals[method] += score
                    row += [score.victims, *score.figures]
                yield row
            yield [
                title,
                "All",
                *(x for each in totals.values() for x in (each.victims, *each.figures)),
            ]

    columns = [f"`{m}`: {x}" for m in METHODS for x in ("victims", "precision", "recall", "F1")]
    table("Planted discrimination", ["Plant", "Table", *columns], rows())


def generated(features: int, apart: float = 0) -> Population:
    """A synthetic table in which women's numbers lie `apart` standard deviations from men's."""
    people, spec = mixed_table(30_000, features, seed=13)
    for name in people.select_dtypes("number").columns[:3]:
        people[name] += apart * people[name].std() * (people["sex"] == "Female")
    name = f"{features} features" + (f", groups {apart:g} deviations apart" if apart else "")
    return with_fair_model(name, parse_spec(spec), people)


def false_flags(population: Population, method: str, seed: int, rows: int) -> int:
    """How many of the held-out people are flagged, where the scores are the fair ones."""
    random = np.random.default_rng(seed)
    population = population.sample(random, rows)
    score = expit(population.fair)
    people = population.people.assign(score=score, label=random.binomial(1, score))
    external = {"kind": "external", "score_column": "score"}
    return int(flags(*fit_on(population, people, method, external))[1].sum())


def fair_scores(seeds: range) -> None:
    def per_10_000(population: Population, method: str, rows: int) -> float:
        counts = [false_flags(population, method, seed, rows) for seed in seeds]
        return 10_000 * sum(counts) / (HELD_OUT * len(counts))

    runs = [(method, rows) for method in METHODS for rows in (FIT_ROWS, 1000)]
    populations = [*real_tables(), generated(30), generated(9, apart=2), generated(30, apart=3)]
    rows = ([each.name, *(per_10_000(each, *run) for run in runs)] for each in populations)
    header = ["Table", *(f"`{method}`, {rows:,} rows" for method, rows in runs)]
    table("Flags on fair scores, of 10,000 people", header, rows)


def overlap(method: str, seed: int) -> float:
    """The Jaccard index of the people flagged by fits on two halves, around one real model."""
    income = real_tables()[0]
    real = pd.read_csv(shared() / "data/acs-income.csv.gz")[income.spec.target]
    people = income.people.assign(label=(real == income.spec.favourable).astype(int))
    people = people.sample(frac=1, random_state=seed)
    matrix = pd.get_dummies(people.drop(columns="label")).to_numpy(float)
    fitted = np.arange(len(people) - HELD_OUT)
    first, second = np.array_split(fitted, 2)
    model = XGBClassifier().fit(matrix[fitted], people["label"].iloc[fitted])
    people["score"] = model.predict_proba(matrix)[:, 1].astype(float)
    external = {"kind": "external", "score_column": "score"}
    one, other = (
        flags(
            *fit_on(income, pd.concat([people.iloc[half], people[-HELD_OUT:]]), method, external)
        )[1]
        for half in (first, second)
    )
    return float((one & other).sum() / max((one | other).sum(), 1))


def stability(seeds: range) -> None:
    overlaps = {method: [overlap(method, seed) for seed in seeds] for method in METHODS}
    rows = ([f"`{m}`", float(np.mean(each)), min(each)] for m, each in overlaps.items())
    table("Overlap of the people flagged by two fits", ["Method", "Mean", "Lowest"], rows)


PARTS = {"plants": plants, "fair": fair_scores, "stability": stability}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 6], metavar=("FIRST", "COUNT"))
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](range(options.seeds[0], sum(options.seeds)))
