"""Converts the last step of a pipeline, by its library and kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from ifac.base_model.convert import catboost_model, hist_boosting, lightgbm_model, xgboost_model
from ifac.base_model.convert.alignment import Aligner
from ifac.base_model.convert.errors import converting
from ifac.base_model.convert.onnx_builder import OPSETS, OnnxBuilder
from ifac.base_model.wrappers import library_of

_FORESTS = (RandomForestClassifier, ExtraTreesClassifier)


def native_categories(
    classifier: Any, names: Sequence[str], aligner: Aligner
) -> list[Sequence[Any] | None]:
    """For each of its inputs, the categories that it looks up by itself, or None."""
    if isinstance(classifier, XGBClassifier):
        return xgboost_model.categories(classifier.get_booster())
    if isinstance(classifier, HistGradientBoostingClassifier):
        return hist_boosting.categories(classifier)
    if _is_lightgbm(classifier):
        return lightgbm_model.categories(classifier, names, aligner)
    if library_of(classifier) == "catboost":
        catboost_model.refuse_unexportable(classifier)
    return [None] * len(names)


def add_classifier(
    builder: OnnxBuilder, classifier: Any, x: str, *, raw: bool, sparse: bool, coded: bool
) -> str:
    """Adds one column: the probability of the second class or, if `raw`, the `decision_function`.

    `sparse` says that the owner hands it a sparse matrix, and `coded` that `x` holds positions in
    its `native_categories`.
    """
    factor = 1.0
    if isinstance(classifier, HistGradientBoostingClassifier):
        score = hist_boosting.add_log_odds(builder, classifier, x, coded=coded)
    elif _is_lightgbm(classifier):
        score, factor = lightgbm_model.add_raw_score(builder, classifier, x)
    elif hasattr(classifier, "coef_") and (raw or isinstance(classifier, LogisticRegression)):
        score = builder.weighted_sum(x, np.ravel(classifier.coef_))
        score = builder.affine(score, 1.0, classifier.intercept_)
        # Older releases could fit two classes as a softmax, which doubles the log-odds.
        factor = 2.0 if getattr(classifier, "multi_class", None) == "multinomial" else 1.0
    else:
        with converting(classifier):
            return builder.columns(_add_exported(builder, classifier, x, raw, sparse), [-1])
    return score if raw else builder.op("Sigmoid", builder.affine(score, factor))


def _is_lightgbm(classifier: Any) -> bool:
    return library_of(classifier) == "lightgbm" or isinstance(
        classifier, lightgbm_model.LightGBMFile
    )


def _add_exported(builder: OnnxBuilder, classifier: Any, x: str, raw: bool, sparse: bool) -> str:
    if isinstance(classifier, XGBClassifier):
        return xgboost_model.add_probabilities(builder, classifier, x, sparse)
    if library_of(classifier) == "catboost":
        catboost_model.refuse_unexportable(classifier)
        return builder.graph(catboost_model.catboost_to_onnx(classifier), x)
    inputs = [("X", FloatTensorType([None, classifier.n_features_in_]))]
    options = {"zipmap": False, **({"raw_scores": True} if raw else {})}
    model = to_onnx(classifier, initial_types=inputs, target_opset=OPSETS, options=options)
    if isinstance(classifier, (*_FORESTS, DecisionTreeClassifier)):
        _route_missing_values(model, getattr(classifier, "estimators_", [classifier]))
    return builder.graph(model, x)


def _route_missing_values(model: onnx.ModelProto, trees: Sequence[Any]) -> None:
    """The converter sends every missing value to the right."""
    left = np.concatenate([each.tree_.missing_go_to_left == 1 for each in trees])
    (node,) = (node for node in model.graph.node if node.op_type == "TreeEnsembleClassifier")
    (attribute,) = (a for a in node.attribute if a.name == "nodes_missing_value_tracks_true")
    attribute.CopyFrom(helper.make_attribute(attribute.name, left.astype(int).tolist()))
