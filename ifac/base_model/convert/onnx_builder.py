"""Joins converted steps into one ONNX graph that takes 64-bit numbers."""

import copy
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBModel

from ifac.base_model.runtime import Graph

OPSETS = {"": 15, "ai.onnx.ml": 3}
OUTPUT = "probabilities"
_FORESTS = (RandomForestClassifier, ExtraTreesClassifier)
_FUNCTIONS = {np.log: "Log", np.log1p: "Log", np.sqrt: "Sqrt", np.exp: "Exp", np.abs: "Abs"}


class OnnxBuilder:
    """Builds an ONNX graph step by step.

    Values in the graph go by name: each method takes the names of its inputs and, but for `finish`,
    returns the name of its result.
    """

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="base")

    def input(self, width: int) -> str:
        """Adds an input: a matrix of 64-bit numbers with `width` columns."""
        name = f"X{len(self._graph.input)}"
        shape = [None, width]
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape))
        return name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Adds one ONNX operator, such as `Concat`."""
        name = f"n{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def transform(self, step: Any, x: str) -> str:
        """Adds a fitted scikit-learn transformer.

        It computes in 64 bits, as scikit-learn does, or values would cross a tree's splits.
        """
        if isinstance(step, SimpleImputer):
            return self._impute(step, x)
        if isinstance(step, FunctionTransformer) and step.func in _FUNCTIONS:
            # ONNX has no log1p, which is the logarithm of x + 1.
            shift = 1.0 if step.func is np.log1p else 0.0
            shifted = self.op("Add", x, self._constant(shift))
            return self.op(_FUNCTIONS[step.func], shifted)
        inputs = [("X", DoubleTensorType([None, step.n_features_in_]))]
        result = self._append_graph(to_onnx(step, initial_types=inputs, target_opset=OPSETS), x)
        return self.op("Cast", result, to=TensorProto.DOUBLE)

    def finish(self, classifier: Any, x: str, *, sparse: bool = False) -> Graph:
        """Adds the classifier, and returns the whole graph, whose one output is `OUTPUT`.

        `sparse` says that the original pipeline hands its classifier a sparse matrix.
        """
        if isinstance(classifier, XGBClassifier):
            markers = [classifier.missing]
            if sparse:
                # XGBoost takes the zeros that a sparse matrix leaves out for missing values.
                markers.append(0.0)
            for marker in markers:
                x = self.op("Where", self._missing(x, marker), self._constant(np.nan), x)
            model = xgboost_to_onnx(_convertible_copy(classifier))
        else:
            model = _classifier_graph(classifier)
        x = self.op("Cast", x, to=model.graph.input[0].type.tensor_type.elem_type)
        result = self._append_graph(model, x)
        self._graph.node.append(helper.make_node("Cast", [result], [OUTPUT], to=TensorProto.DOUBLE))
        self._graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, None))
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        whole = helper.make_model(self._graph, opset_imports=opsets, ir_version=8)
        return Graph(whole.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _missing(self, x: str, marker: Any) -> str:
        missing = self.op("IsNaN", x)
        if not isinstance(marker, int | float) or np.isnan(marker):
            return missing
        return self.op("Or", missing, self.op("Equal", x, self._constant(float(marker))))

    def _impute(self, step: SimpleImputer, x: str) -> str:
        # ONNX Runtime's own imputer has 32 bits only.
        fill, missing = step.statistics_.astype(float), self._missing(x, step.missing_values)
        filled = self.op("Where", missing, self._constant(fill), x)
        # The imputer drops the columns for which it learned no value.
        kept = np.flatnonzero(~np.isnan(fill))
        parts = [self.op("Gather", filled, self._constant(kept), axis=1)]
        if step.add_indicator and len(step.indicator_.features_):
            flags = self.op("Cast", missing, to=TensorProto.DOUBLE)
            places = self._constant(step.indicator_.features_.astype(np.int64))
            parts.append(self.op("Gather", flags, places, axis=1))
        return self.op("Concat", *parts, axis=1)

    def _append_graph(self, model: onnx.ModelProto, x: str) -> str:
        graph = onnx.compose.add_prefix_graph(model.graph, f"g{len(self._graph.node)}_")
        self._graph.node.append(helper.make_node("Identity", [x], [graph.input[0].name]))
        self._graph.node.extend(graph.node)
        self._graph.initializer.extend(graph.initializer)
        return str(graph.output[-1].name)


def xgboost_to_onnx(estimator: XGBModel) -> onnx.ModelProto:
    """The graph of a model whose features have no names, and whose missing value is NaN."""
    inputs = [("X", BoosterInput([None, estimator.get_booster().num_features()]))]
    model: onnx.ModelProto = convert_xgboost(
        estimator, initial_types=inputs, target_opset=OPSETS[""]
    )
    return model


def _convertible_copy(classifier: XGBClassifier) -> XGBClassifier:
    """A user's classifier as `xgboost_to_onnx` takes it."""
    plain = copy.deepcopy(classifier)
    plain.missing = np.nan
    booster = plain.get_booster()
    booster.feature_names = None
    if booster.feature_types:
        # The converter reads splits from a dump, which rounds those of integer features. So all
        # but the categorical ones ("c") are declared quantitative ("q").
        booster.feature_types = ["c" if kind == "c" else "q" for kind in booster.feature_types]
    return plain


def _classifier_graph(classifier: Any) -> onnx.ModelProto:
    # Of the trees, only these compare 64-bit values.
    wide = isinstance(classifier, HistGradientBoostingClassifier)
    kind = DoubleTensorType if wide else FloatTensorType
    inputs = [("X", kind([None, classifier.n_features_in_]))]
    model: onnx.ModelProto = to_onnx(
        classifier, initial_types=inputs, target_opset=OPSETS, options={"zipmap": False}
    )
    if wide:
        splits = np.concatenate([tree.nodes["num_threshold"] for (tree,) in classifier._predictors])
        _replace_attribute(
            model, "nodes_values", "nodes_values_as_tensor", numpy_helper.from_array(splits)
        )
    elif isinstance(classifier, (*_FORESTS, DecisionTreeClassifier)):
        # The converter sends every missing value to the right.
        trees = classifier.estimators_ if isinstance(classifier, _FORESTS) else [classifier]
        left = np.concatenate([each.tree_.missing_go_to_left == 1 for each in trees])
        name = "nodes_missing_value_tracks_true"
        _replace_attribute(model, name, name, left.astype(int).tolist())
    return model


def _replace_attribute(model: onnx.ModelProto, old: str, new: str, value: Any) -> None:
    """Replaces an attribute of the model's trees."""
    (trees,) = (node for node in model.graph.node if node.op_type == "TreeEnsembleClassifier")
    (attribute,) = (each for each in trees.attribute if each.name == old)
    attribute.CopyFrom(helper.make_attribute(new, value))
