"""Synthetic loan applicants, and a model of them."""

import json

import numpy as np
import pandas as pd

from ifac.core.spec import parse_spec
from ifac.workflows.fit import fit

FEATURES = ["sex", "race", "income", "education", "job"]
SPEC = {
    "target": "loan",
    "favourable": "granted",
    "sensitive": ["sex", "race"],
    "reference": {"sex": "Male", "race": "White"},
    "features": {
        "income": {"kind": "numeric"},
        "education": {"kind": "ordinal", "levels": ["School", "College", "Degree"]},
        "job": {"kind": "nominal", "weight": 0.5},
    },
    "model": {"kind": "logistic", "use_sensitive": True},
    "policy": {"unfair_reject_weight": 0.2},
}


def applicants(count=4000, seed=0):
    """Made-up loan applicants, whose labels favour men. `score` is the true probability."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "sex": random.choice(["Male", "Female"], count),
            "race": random.choice(["White", "Black"], count, p=[0.7, 0.3]),
            "income": random.normal(40, 12, count).round(1),
            "education": random.choice(["School", "College", "Degree"], count),
            "job": random.choice(["Sales", "Care", "Trade", "Office"], count),
        }
    )
    rank = frame.education.map({"School": -1, "College": 0, "Degree": 1})
    logit = (frame.income - 40) / 12 + 0.7 * rank + 2 * (frame.sex == "Male") - 1.2
    frame["score"] = (1 / (1 + np.exp(0.4 * (frame.race == "Black") - logit))).round(4)
    frame["loan"] = np.where(random.random(count) < frame.score, "granted", "refused")
    return frame


def fitted(frame=None, **changes):
    """A model of the applicants, with tables or keys of `SPEC` replaced."""
    return fit(applicants() if frame is None else frame, parse_spec(SPEC | changes))[0]


def records(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def people(count, seed=1):
    """The features of made-up applicants, as requests hold them."""
    return records(applicants(count, seed)[FEATURES])


def tensors(many):
    """People's features as the inputs of the Open Inference Protocol, in JSON."""
    return [
        {
            "name": name,
            "shape": [len(many)],
            "datatype": "BYTES" if any(isinstance(each[name], str) for each in many) else "FP64",
            "data": [each[name] for each in many],
        }
        for name in many[0]
    ]
