"""Converts a pipeline's steps on numbers. They compute in 64 bits, or values would cross splits."""

from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer

from ifac.base_model.convert.errors import converting
from ifac.base_model.convert.onnx_builder import OPSETS, OnnxBuilder

_FUNCTIONS = {np.log: "Log", np.log1p: "Log", np.sqrt: "Sqrt", np.exp: "Exp", np.abs: "Abs"}


def add_transformer(builder: OnnxBuilder, step: Any, x: str) -> str:
    """Adds a fitted scikit-learn transformer to the graph."""
    if isinstance(step, SimpleImputer):
        return _impute(builder, step, x)
    if isinstance(step, SelectorMixin):
        return builder.columns(x, step.get_support(indices=True))
    if isinstance(step, FunctionTransformer) and step.func in _FUNCTIONS:
        # ONNX has no log1p, which is the logarithm of x + 1.
        shifted = builder.affine(x, 1.0, 1.0 if step.func is np.log1p else 0.0)
        return builder.op(_FUNCTIONS[step.func], shifted)
    with converting(step):
        inputs = [("X", DoubleTensorType([None, step.n_features_in_]))]
        return builder.graph(to_onnx(step, initial_types=inputs, target_opset=OPSETS), x)


def _impute(builder: OnnxBuilder, step: SimpleImputer, x: str) -> str:
    # ONNX Runtime's own imputer has 32 bits only.
    fill, missing = step.statistics_.astype(float), builder.is_missing(x, [step.missing_values])
    filled = builder.op("Where", missing, builder.constant(fill), x)
    # The imputer drops the columns for which it learned no value.
    parts = [builder.columns(filled, np.flatnonzero(~np.isnan(fill)))]
    if step.add_indicator and len(step.indicator_.features_):
        flags = builder.op("Cast", missing, to=TensorProto.DOUBLE)
        parts.append(builder.columns(flags, step.indicator_.features_))
    return builder.op("Concat", *parts, axis=1)
