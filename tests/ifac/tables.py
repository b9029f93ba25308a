"""Seeded random tables with their specs, and ways to compare results."""

import re

import numpy as np
import pandas as pd

from ifac import IfacError
from ifac.core.spec import parse_spec
from ifac.workflows.fit import fit

SCALE = ["low", "mid", "high", "top"]


def random_table(seed, count=1200, kinds=None, method="paper"):
    """A biased table with ties, missing and undisclosed values, unlabelled rows and rare levels."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    def holes(values, share):
        return pd.Series(values, dtype=object).mask(random.random(count) < share, None)

    columns, features, logit = {}, {}, np.zeros(count)
    sensitive = [f"s{at}" for at in range(1 + seed % 3)]
    for name in sensitive:
        values = random.choice(
            list("abcd"), count, p=pick([0.6, 0.4, 0, 0], [0.6, 0.3, 0.098, 0.002])
        )
        logit += np.where(values == "a", 1.4, -1.4) / len(sensitive) ** 0.5
        columns[name] = holes(values, pick(0, 0.1))
    every = ["nominal", "ordinal", "integer", "real", "many", "spike", "constant"]
    for at, kind in enumerate(kinds or [pick(*every[:4]), *random.choice(every, pick(1, 2, 3))]):
        feature = {"kind": "numeric", "weight": pick(1, 1, 0.5, 2.5)}
        codes = random.integers(4, size=count)
        if kind == "nominal":
            feature["kind"] = "nominal"
            values = np.where(random.random(count) < 0.002, "rare", np.array(list("pqrs"))[codes])
        elif kind == "many":
            feature["kind"] = "nominal"
            values = [f"z{v}" for v in np.where(codes < 2, codes, random.integers(150, size=count))]
        elif kind == "ordinal":
            feature |= {"kind": "ordinal", "levels": SCALE}
            values = np.array(SCALE)[codes]
        elif kind == "integer":
            feature |= pick({}, {"bins": [2, 5.5]})
            values = 2 * codes + random.integers(3, size=count)
        elif kind == "real":
            values = (codes + random.normal(size=count)).round(2)
        elif kind == "spike":
            values = np.where(random.random(count) < 0.006, 50, 0)
        else:
            values = np.full(count, 7)
        if at and random.random() < 0.15:
            feature["grounded"] = False
        logit += (codes - 1.5) * 0.7 / (1 + at)
        columns[f"f{at}"] = holes(values, 0 if kind == "constant" else pick(0, 0.002, 0.1))
        features[f"f{at}"] = feature
    cutoff = pick(0.5, 0.5, 0.3, 0.8)
    noisy = logit + random.normal(0, 0.5, count) + np.log(cutoff / (1 - cutoff))
    columns["score"] = (1 / (1 + np.exp(-noisy))).round(pick(1, 2, 4))
    labels = np.where(random.random(count) < 1 / (1 + np.exp(-logit)), "yes", "no")
    columns["y"] = holes(labels, pick(0, 0.2))
    parts = ["train", "rules", "calibration", "test"]
    columns["split"] = random.choice(parts, count, p=[0.45, 0.3, 0.15, 0.1])
    spec = {
        "target": "y",
        "favourable": "yes",
        "sensitive": sensitive,
        "reference": dict.fromkeys(sensitive, "a"),
        "split_column": "split",
        "method": method,
        "features": features,
        "model": {"kind": "external", "score_column": "score", "cutoff": cutoff},
        "rules": {
            "min_support": pick(0.01, 0.05, 0.1),
            "min_confidence": pick(0.7, 0.85, 0.9),
            "min_cases": pick(1, 5, 10),
            "alpha": pick(0.01, 0.1),
            "max_conditions": pick(0, 1, 2, 3, 3, 4),
        },
        "situation_test": {"k": pick(1, 5, 10, 25), "threshold": pick(0, 0.3, 0.3, 0.5)},
        "policy": {
            "kind": pick("standard", "standard", "standard", "uncertainty", "full"),
            "coverage": pick(0.3, 0.7, 0.8, 0.95, 1),
            "unfair_reject_weight": pick(0, 0.1, 0.5, 1),
            "flips": pick(True, True, True, False),
            "max_flip_confidence": pick(0.75, 1),
        },
    }
    if method == "matched":
        del spec["rules"]["min_confidence"], spec["rules"]["alpha"]
        del spec["situation_test"]["threshold"]
        spec["rules"]["max_conditions"] %= 3
    return pd.DataFrame(columns), spec


def fit_at_possible_coverage(frame, spec):
    """If the coverage is refused, puts the one that the refusal names in `spec`. That must work."""
    try:
        return fit(frame, parse_spec(spec))[0]
    except IfacError as error:
        if not (named := re.search(r"policy\.coverage = (\d[.\d]*\d)", str(error))):
            raise
    spec["policy"]["coverage"] = float(named[1])
    return fit(frame, parse_spec(spec))[0]


def records(frame):
    """The rows as dictionaries of plain values, with None for missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def assert_same(left, right):
    """The same decisions, to the last digit, whatever their ids."""
    left, right = (each.drop(columns="id").reset_index(drop=True) for each in (left, right))
    pd.testing.assert_frame_equal(left, right, check_exact=True)
