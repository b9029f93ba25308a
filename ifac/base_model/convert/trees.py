"""Writes boosted trees as one ONNX operator that compares 64-bit numbers, as their libraries do."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper


class _Node(NamedTuple):
    mode: str
    feature: int = 0
    #: A split's threshold, or a leaf's score.
    value: float = 0.0
    if_true: int = 0
    if_false: int = 0
    missing_is_true: bool = False


class Tree:
    """A tree that is built from its leaves up. Each method returns the number of its new node."""

    def __init__(self) -> None:
        self.nodes: list[_Node] = []

    def leaf(self, score: float) -> int:
        """Adds a leaf."""
        return self._add(_Node("LEAF", value=score))

    def split(self, feature: int, at: float, left: int, right: int, missing_left: bool) -> int:
        """Adds a node that sends values up to `at` to the left."""
        return self._add(_Node("BRANCH_LEQ", feature, at, left, right, missing_left))

    def among(self, feature: int, values: Iterable[float], inside: int, outside: int) -> int:
        """Adds a test for each of the values. A missing value goes `outside`."""
        for value in list(values) or [math.nan]:
            outside = self._add(_Node("BRANCH_EQ", feature, value, inside, outside))
        return outside

    def _add(self, node: _Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


def sum_of_trees(trees: Iterable[Tree]) -> dict[str, Any]:
    """The attributes of a `TreeEnsembleRegressor` that adds up the trees' scores."""
    # ONNX Runtime takes a tree's first node for its root, so the nodes are numbered backwards.
    rows = [
        (number, len(tree.nodes) - 1, at, node)
        for number, tree in enumerate(trees)
        for at, node in enumerate(reversed(tree.nodes))
    ]
    leaves = [(number, at, node) for number, _, at, node in rows if node.mode == "LEAF"]
    return {
        "n_targets": 1,
        "nodes_treeids": [number for number, *_ in rows],
        "nodes_nodeids": [at for _, _, at, _ in rows],
        "nodes_modes": [node.mode for *_, node in rows],
        "nodes_featureids": [int(node.feature) for *_, node in rows],
        "nodes_values_as_tensor": _tensor([node.value for *_, node in rows]),
        "nodes_truenodeids": [root - node.if_true for _, root, _, node in rows],
        "nodes_falsenodeids": [root - node.if_false for _, root, _, node in rows],
        "nodes_missing_value_tracks_true": [int(node.missing_is_true) for *_, node in rows],
        "target_treeids": [number for number, _, _ in leaves],
        "target_nodeids": [at for _, at, _ in leaves],
        "target_ids": [0] * len(leaves),
        "target_weights_as_tensor": _tensor([node.value for *_, node in leaves]),
    }


def _tensor(values: list[float]) -> Any:
    return numpy_helper.from_array(np.array(values, np.float64))
