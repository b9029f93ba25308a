"""Converts an XGBoost model that was saved as JSON or UBJ."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from ifac.base_model.convert.alignment import Aligner, ConvertedModel, tensor
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_builder import OUTPUT, OnnxBuilder
from ifac.core.arrays import Array
from ifac.data.encoding.schema import Rows


def convert_booster(classifier: xgboost.XGBClassifier, aligner: Aligner) -> ConvertedModel:
    """Converts a fitted classifier that takes numbers, native categories or one-hot columns."""
    booster = classifier.get_booster()
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if objective not in ("binary:logistic", "reg:logistic", "multi:softprob"):
        raise ConversionError(f"its objective, {objective}, gives no probability")
    names = booster.feature_names or aligner.input_names(booster.num_features())
    builder = OnnxBuilder()
    x = builder.input(len(names))
    inputs = tensor(x, "float64", *aligner.matrix(names, _categories(booster)))

    def original(rows: Rows) -> Array:
        matrix = inputs(rows, aligner.schema)
        return np.asarray(classifier.predict_proba(matrix, validate_features=False))[:, -1]

    classes = classifier.classes_.tolist()
    return ConvertedModel(builder.finish(classifier, x), (inputs,), OUTPUT, classes, original)


def _categories(booster: xgboost.Booster) -> list[Sequence[Any] | None]:
    if "c" not in (booster.feature_types or ()):
        return []
    stored = booster.get_categories(export_to_arrow=True)
    if stored.empty():
        raise ConversionError(
            "it has category codes without their names, which XGBoost 3.1 first saved"
        )
    return [None if levels is None else levels.to_pylist() for _, levels in stored.to_arrow()]
