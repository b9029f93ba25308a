"""The tables that the benchmarks use, and the bare pipeline that IFAC is compared with."""

import json
import os
import sys
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from ifac.core.spec import Spec, parse_spec, read_spec
from ifac.model.model import Model
from ifac.workflows.fit import fit
from loadtests.generators import mixed_table

SPECS = Path(__file__).parent / "specs"
DEMO = Path(__file__).parent.parent / "service" / "ifac_service" / "demo"


@dataclass(frozen=True)
class Task:
    name: str
    spec: Spec
    train: pd.DataFrame
    test: pd.DataFrame

    @cached_property
    def columns(self) -> list[str]:
        return [*self.spec.sensitive, *self.spec.features]

    @cached_property
    def model(self) -> Model:
        return self.fit()

    @cached_property
    def pipeline(self) -> Pipeline:
        return self.fit_pipeline()

    def fit(self) -> Model:
        return fit(self.train, self.spec)[0]

    def fit_pipeline(self) -> Pipeline:
        """One-hot coding and XGBoost, on as many rows as IFAC gives its own base model."""
        rows = self.train[: len(self.train) * 4 // 7]
        words = [name for name in self.columns if rows[name].dtype.kind not in "iuf"]
        coder = (OneHotEncoder(handle_unknown="ignore", sparse_output=False), words)
        steps = make_column_transformer(coder, remainder="passthrough"), XGBClassifier()
        labels = rows[self.spec.target] == self.spec.favourable
        return make_pipeline(*steps).fit(rows[self.columns], labels)

    def with_base(self, kind: str) -> Task:
        base = self.spec.model.model_copy(update={"kind": kind})
        spec = self.spec.model_copy(update={"model": base})
        return replace(self, name=f"{self.name}, {kind}", spec=spec)

    def with_paper_method(self) -> Task:
        stated = self.spec.model_dump(exclude_unset=True, exclude={"rules", "situation_test"})
        spec = parse_spec(stated | {"method": "paper", "policy": {"coverage": 0.8}})
        return replace(self, name=f"{self.name}, paper", spec=spec)

    def with_lightgbm(self, folder: Path) -> Task:
        """With a user's own model, which has seen other rows than IFAC is fitted on."""
        theirs, ours = self.train[::2], self.train[1::2]
        words = self.train[self.columns].select_dtypes(exclude="number")
        X = theirs[self.columns].astype(dict.fromkeys(words, "category"))
        model = LGBMClassifier(verbose=-1).fit(X, theirs[self.spec.target] == self.spec.favourable)
        model.booster_.save_model(path := folder / f"{self.name}.txt")
        stated = {"kind": "file", "path": path, "score_label": self.spec.favourable}
        spec = self.spec.model_copy(update={"model": self.spec.model.model_copy(update=stated)})
        return replace(self, name=f"{self.name}, LightGBM", spec=spec, train=ours)

    def rows(self, count: int, seed: int = 7) -> pd.DataFrame:
        """A sample of the test rows, with noise on every number, so that such rows never repeat."""
        random = np.random.default_rng(seed)
        rows = self.test[self.columns].sample(count, replace=True, random_state=seed)
        for name in rows.select_dtypes("number"):
            rows[name] = (rows[name] + random.uniform(-0.5, 0.5, count)).abs().round(5)
        return rows.reset_index(drop=True)

    def requests(self, count: int) -> list[dict[str, Any]]:
        rows = json.loads(self.rows(count).to_json(orient="records"))
        return [{"features": row} for row in rows]

    def saved(self, folder: Path) -> Path:
        self.model.save(path := folder / f"model-{self.model.version[-8:]}")
        return path


def _split(name: str, spec: Spec, frame: pd.DataFrame) -> Task:
    frame = frame.sample(frac=1, random_state=7)
    cut = len(frame) * 7 // 10
    return Task(name, spec, frame[:cut], frame[cut:])


def shared() -> Path:
    if not (folder := os.environ.get("IFAC_SHARED_DIR")):
        sys.exit("Set IFAC_SHARED_DIR to the folder with the income task: see docs/evaluation.md")
    return Path(folder)


@cache
def income() -> Task:
    frame = pd.read_csv(shared() / "data" / "acs-income.csv.gz")
    return _split("income", read_spec(SPECS / "acs-income.toml"), frame)


@cache
def hmda() -> Task:
    frame = pd.read_csv(shared() / "data" / "hmda.csv.gz")
    return _split("HMDA", read_spec(SPECS / "hmda.toml"), frame)


@cache
def adult() -> Task:
    return _split("Adult", read_spec(DEMO / "adult.toml"), pd.read_csv(DEMO / "adult.csv.gz"))


def mixed(rows: int, features: int) -> Task:
    train, spec = mixed_table(rows, features, seed=71)
    test, _ = mixed_table(20_000, features, seed=72)
    return Task(f"{rows:,} × {features}", parse_spec(spec), train, test)
