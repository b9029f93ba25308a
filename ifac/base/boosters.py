"""Converts an XGBoost model that was saved as JSON or UBJ."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from ifac.arrays import Array
from ifac.base.matching import Converted, Matcher, Unstorable, tensor
from ifac.base.wiring import OUTPUT, Wiring
from ifac.encoding.schema import Rows


def convert_booster(classifier: xgboost.XGBClassifier, match: Matcher) -> Converted:
    booster = classifier.get_booster()
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if objective not in ("binary:logistic", "reg:logistic", "multi:softprob"):
        raise Unstorable(f"its objective, {objective}, gives no probability")
    names = booster.feature_names or match.unnamed(booster.num_features())
    wiring = Wiring()
    x = wiring.input(len(names))
    inputs = tensor(x, "float64", *match.matrix(names, _categories(booster)))

    def original(rows: Rows) -> Array:
        matrix = inputs(rows, match.schema)
        return np.asarray(classifier.predict_proba(matrix, validate_features=False))[:, -1]

    classes = classifier.classes_.tolist()
    return Converted(wiring.finish(classifier, x), (inputs,), OUTPUT, classes, original)


def _categories(booster: xgboost.Booster) -> list[Sequence[Any] | None]:
    if "c" not in (booster.feature_types or ()):
        return []
    stored = booster.get_categories(export_to_arrow=True)
    if stored.empty():
        raise Unstorable("it has category codes without their names, which XGBoost 3.1 first saved")
    return [None if levels is None else levels.to_pylist() for _, levels in stored.to_arrow()]
