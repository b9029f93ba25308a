"""Converts an XGBoost model."""

import copy
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from xgboost import Booster, XGBClassifier, XGBModel

from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_builder import OPSETS, OnnxBuilder


def categories(booster: Booster) -> list[Sequence[Any] | None]:
    """Each input's native categories, or None for one that it takes as a number."""
    if "c" not in (booster.feature_types or ()):
        return [None] * booster.num_features()
    stored = booster.get_categories(export_to_arrow=True)
    if stored.empty():
        raise ConversionError(
            "it has category codes without their names, which XGBoost 3.1 first saved"
        )
    return [None if levels is None else levels.to_pylist() for _, levels in stored.to_arrow()]


def refuse_unconvertible(booster: Booster) -> None:
    """Raises `ConversionError` unless the booster is made of trees, and gives probabilities."""
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    if objective not in ("binary:logistic", "reg:logistic", "multi:softprob"):
        raise ConversionError(f"its objective, {objective}, gives no probability")
    if learner["gradient_booster"]["name"] == "gblinear":
        raise ConversionError("IFAC has no converter for XGBoost's linear booster, gblinear")


def add_probabilities(builder: OnnxBuilder, classifier: XGBClassifier, x: str, sparse: bool) -> str:
    """Adds a column for each class. `sparse` says that its owner hands it a sparse matrix."""
    refuse_unconvertible(classifier.get_booster())
    # XGBoost takes the zeros that a sparse matrix leaves out for missing values.
    missing = builder.is_missing(x, [classifier.missing, 0.0 if sparse else None])
    x = builder.op("Where", missing, builder.constant(np.nan), x)
    return builder.graph(xgboost_to_onnx(_convertible_copy(classifier)), x)


def xgboost_to_onnx(estimator: XGBModel) -> onnx.ModelProto:
    """The graph of a model whose features have no names, and whose missing value is NaN."""
    inputs = [("X", FloatTensorType([None, estimator.get_booster().num_features()]))]
    model: onnx.ModelProto = convert_xgboost(
        estimator, initial_types=inputs, target_opset=OPSETS[""]
    )
    return model


def _convertible_copy(classifier: XGBClassifier) -> XGBClassifier:
    """A user's classifier as `xgboost_to_onnx` takes it."""
    plain = copy.deepcopy(classifier)
    plain.missing = np.nan
    if without := _without_dropout(classifier.get_booster()):
        plain = XGBClassifier()
        plain.load_model(without)
    booster = plain.get_booster()
    booster.feature_names = None
    if booster.feature_types:
        # The converter reads splits from a dump, which rounds those of integer features. So all
        # but the categorical ones ("c") are declared quantitative ("q").
        booster.feature_types = ["c" if kind == "c" else "q" for kind in booster.feature_types]
    return plain


def _without_dropout(booster: Booster) -> bytearray | None:
    """If the trees have weights, as under dart: the same model, with those in its leaves."""
    model = json.loads(booster.save_raw("json"))
    ensemble = model["learner"]["gradient_booster"]["model"]
    if not (weights := ensemble.pop("weight_drop", None)):
        return None
    for tree, weight in zip(ensemble["trees"], weights, strict=True):
        # A leaf has no children, and holds its score in place of a threshold.
        nodes = zip(tree["split_conditions"], tree["left_children"], strict=True)
        tree["split_conditions"] = [value * weight if left < 0 else value for value, left in nodes]
    return bytearray(json.dumps(model).encode())
