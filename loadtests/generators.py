"""Made-up tables of any size, for measuring."""

from typing import Any

import numpy as np
import pandas as pd

from ifac.core.arrays import Array

KINDS = ("numeric", "nominal", "ordinal")
GRADES = ["lowest", "low", "middle", "high", "highest"]


def mixed_table(rows: int, features: int, seed: int = 0) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A table whose labels favour white men, and its spec.

    The features are in turn continuous, nominal and ordinal, so no row repeats. Seeds change the
    rows and not the population: a model of one seed's table can decide another's.
    """
    random = np.random.default_rng(seed)
    female, race = random.random(rows) < 0.5, random.choice(3, rows, p=[0.6, 0.25, 0.15])
    columns: dict[str, Any] = {
        "sex": _words(["Male", "Female"], female.astype(int)),
        "race": _words(["White", "Black", "Asian"], race),
    }
    stated: dict[str, dict[str, Any]] = {}
    logit = 1.0 - 1.8 * female - 0.6 * (race > 0)
    for at in range(features):
        kind = KINDS[at % 3]
        name = f"{kind}_{at}"
        stated[name] = {"kind": kind}
        if kind == "numeric":
            effect = random.normal(size=rows)
            columns[name] = (100 * np.exp(effect / 2)).round(9)
        else:
            levels = GRADES if kind == "ordinal" else [f"type {n}" for n in range(3 + at % 10)]
            codes = random.integers(len(levels), size=rows)
            columns[name], effect = (
                _words(levels, codes),
                np.linspace(-1.5, 1.5, len(levels))[codes],
            )
            stated[name] |= {"levels": levels} if kind == "ordinal" else {}
        # As in real data, a few features carry most of the signal.
        logit += 1.2 * effect / (1 + at)
    columns["loan"] = _words(["refused", "granted"], (random.logistic(size=rows) < logit) * 1)
    spec = {
        "target": "loan",
        "favourable": "granted",
        "sensitive": ["sex", "race"],
        "reference": {"sex": "Male", "race": "White"},
        "features": stated,
        "model": {"use_sensitive": True},
    }
    return pd.DataFrame(columns), spec


def _words(levels: list[str], codes: Array) -> Any:
    return pd.array(levels, "str").take(codes)
