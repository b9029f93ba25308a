"""Converts a model that IFAC trained itself, on one matrix of 32-bit numbers."""

from typing import Any

import onnx
from skl2onnx import to_onnx
from xgboost import XGBModel

from ifac.base_model.convert.onnx_builder import OPSETS
from ifac.base_model.convert.xgboost_model import xgboost_to_onnx
from ifac.base_model.runtime import Graph
from ifac.core.arrays import Array


def convert_trained(estimator: Any, example: Array) -> Graph:
    """The graph of a fitted classifier. `example` is one row of its training matrix."""
    if isinstance(estimator, XGBModel):
        return convert_trained_xgboost(estimator)
    return _reproducible(
        to_onnx(estimator, example, target_opset=OPSETS, options={"zipmap": False})
    )


def convert_trained_xgboost(estimator: XGBModel) -> Graph:
    """The graph of a fitted XGBoost classifier or regressor."""
    return _reproducible(xgboost_to_onnx(estimator))


def _reproducible(model: onnx.ModelProto) -> Graph:
    """Without what varies between conversions, so that the same fit gets the same version."""
    model.graph.name = "base"
    imports = sorted({(each.domain, each.version) for each in model.opset_import})
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*each) for each in imports)
    return Graph(model.SerializeToString())
