"""Joins converted steps into one ONNX graph that takes 64-bit numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ifac.base_model.convert.trees import Tree, sum_of_trees
from ifac.base_model.runtime import Graph

OPSETS = {"": 15, "ai.onnx.ml": 3}
OUTPUT = "probabilities"


class OnnxBuilder:
    """Builds an ONNX graph step by step.

    Values in the graph go by name: each method takes the names of its inputs and, but for `finish`,
    returns the name of its result. Each is a matrix of 64-bit numbers, with a row for each person.
    """

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="base")

    def input(self, width: int) -> str:
        """Adds an input with `width` columns."""
        name = f"X{len(self._graph.input)}"
        shape = [None, width]
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape))
        return name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Adds one ONNX operator, such as `Concat`."""
        name = f"n{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value: Any, dtype: type = np.float64) -> str:
        """Adds a number or an array."""
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def affine(self, x: str, factor: Any, offset: Any = 0.0) -> str:
        """Adds `factor * x + offset`."""
        if np.any(factor != 1):
            x = self.op("Mul", x, self.constant(factor))
        return self.op("Add", x, self.constant(offset)) if np.any(offset != 0) else x

    def weighted_sum(self, x: str, weights: Any) -> str:
        """Adds one column: the sum of the columns, each times its weight."""
        return self.op("ReduceSum", self.affine(x, weights), self.constant([1], np.int64))

    def columns(self, x: str, places: Any) -> str:
        """Adds the columns at these places."""
        return self.op("Gather", x, self.constant(places, np.int64), axis=1)

    def is_missing(self, x: str, markers: Iterable[Any]) -> str:
        """Adds booleans that mark NaN, and each of the markers that is a number."""
        missing = self.op("IsNaN", x)
        for marker in markers:
            if isinstance(marker, int | float | np.number) and not np.isnan(marker):
                missing = self.op("Or", missing, self.op("Equal", x, self.constant(marker)))
        return missing

    def trees(self, trees: Iterable[Tree], x: str) -> str:
        """Adds one column: the sum of the trees' scores."""
        total = self.op("TreeEnsembleRegressor", x, domain="ai.onnx.ml", **sum_of_trees(trees))
        return self.op("Cast", total, to=TensorProto.DOUBLE)

    def graph(self, model: onnx.ModelProto, x: str) -> str:
        """Adds another library's graph of one input, and gives its last output."""
        graph = onnx.compose.add_prefix_graph(model.graph, f"g{len(self._graph.node)}_")
        (source,) = graph.input
        kind = source.type.tensor_type.elem_type
        self._graph.node.append(helper.make_node("Cast", [x], [source.name], to=kind))
        self._graph.node.extend(graph.node)
        self._graph.initializer.extend(graph.initializer)
        return self.op("Cast", graph.output[-1].name, to=TensorProto.DOUBLE)

    def finish(self, probability: str) -> Graph:
        """The whole graph, whose one output is `OUTPUT`."""
        # 32 bits hide the last digit of a sum or an exponential, which can depend on the batch.
        cast = helper.make_node("Cast", [probability], [OUTPUT], to=TensorProto.FLOAT)
        self._graph.node.append(cast)
        self._graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, None))
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        whole = helper.make_model(self._graph, opset_imports=opsets, ir_version=8)
        return Graph(whole.SerializeToString())
