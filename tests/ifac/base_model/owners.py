"""Data and pipelines as their owners have them."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from harness.applicants import SPEC, applicants

FEATURES = SPEC["features"] | {
    "years worked": {"kind": "numeric"},
    "owner": {"kind": "nominal"},
    "branch": {"kind": "nominal"},
    "postcode": {"kind": "nominal", "grounded": False},
}
COLUMNS = ["sex", *FEATURES]


def customers(count=2000, seed=0, holes=True):
    frame, random = applicants(count, seed), np.random.default_rng(seed + 100)
    frame["income"] += random.random(count) / 10
    frame["years worked"] = random.integers(20, size=count)
    frame["owner"] = random.random(count) < 0.4
    frame["branch"] = random.choice([3, 10, 25], count)
    frame["postcode"] = [f"P{code}" for code in random.integers(150, size=count)]
    frame["job"] = " " + frame.job
    if holes:
        frame.loc[::13, "income"] = np.nan
        frame.loc[::11, "job"] = np.nan
    return frame


def pipeline(classifier, sparse=False, unknown="ignore"):
    one_hot = OneHotEncoder(handle_unknown=unknown, sparse_output=sparse)
    steps = [
        ("numbers", make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["income"]),
        (
            "words",
            make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot),
            ["job", "sex", "postcode"],
        ),
        ("ranks", OrdinalEncoder(categories=[["School", "College", "Degree"]]), ["education"]),
        ("codes", OneHotEncoder(drop="first"), ["branch"]),
    ]
    return make_pipeline(ColumnTransformer(steps, remainder="passthrough"), classifier)


def one_hot(frame, **options):
    return pd.get_dummies(frame[COLUMNS].drop(columns="postcode"), **options)
