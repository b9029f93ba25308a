"""Converts a LightGBM model. Its splits lie between 64-bit numbers, which 32 bits would round."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ifac.base_model.convert.alignment import Aligner
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_builder import OnnxBuilder
from ifac.base_model.convert.trees import Tree
from ifac.core.arrays import Array


class LightGBMFile:
    """A bare booster, with as much of `LGBMClassifier` as converting it needs."""

    classes_ = np.array([0, 1])

    def __init__(self, booster: Any) -> None:
        self.booster_ = booster
        self.feature_names_in_ = booster.feature_name()
        self.n_features_in_ = booster.num_feature()

    def predict_proba(self, table: pd.DataFrame) -> Array:
        """The probability of each class."""
        second = self.booster_.predict(table, num_threads=1)
        return np.column_stack([1 - second, second])


def categories(
    classifier: Any, names: Sequence[str], aligner: Aligner
) -> list[Sequence[Any] | None]:
    """Each input's pandas categories, or None for one that it takes as a number."""
    stored = classifier.booster_.pandas_categorical or []
    if not stored:
        return [None] * len(names)
    # The file lists the categories in order, and does not say which columns they belong to.
    stated = re.search(
        r"\[categorical_feature: ([0-9,]+)\]", classifier.booster_.model_to_string(1)
    )
    native = list(map(int, stated[1].split(","))) if stated else []
    words = [place for place, name in enumerate(names) if aligner.holds_words(name)]
    for places in (sorted({*native, *words}), words):
        if len(places) == len(stored):
            own = dict(zip(places, stored, strict=True))
            return [own.get(place) for place in range(len(names))]
    raise ConversionError(
        f"it has categories for {len(stored)} of its inputs, and does not show for which"
    )


def add_raw_score(builder: OnnxBuilder, classifier: Any, x: str) -> tuple[str, float]:
    """Adds the trees' sum. Returns it with the factor that turns it into log-odds."""
    model = classifier.booster_.dump_model()
    objective = model.get("objective", "a custom one")
    if not (known := re.fullmatch(r"binary sigmoid:(\S+)|cross_entropy", objective)):
        raise ConversionError(f"its objective, {objective}, gives no probability of two classes")
    trees = [_convert(each["tree_structure"]) for each in model["tree_info"]]
    factor = float(known[1] or 1) / (len(trees) if model["average_output"] else 1)
    return builder.trees(trees, x), factor


def _convert(root: dict[str, Any]) -> Tree:
    tree = Tree()

    def add(node: dict[str, Any]) -> int:
        if "leaf_coeff" in node:
            raise ConversionError("it has linear trees (linear_tree)")
        if "leaf_value" in node:
            return tree.leaf(node["leaf_value"])
        left, right = add(node["left_child"]), add(node["right_child"])
        feature, threshold = node["split_feature"], node["threshold"]
        if node["decision_type"] == "==":
            return tree.among(feature, map(float, str(threshold).split("||")), left, right)
        if node["missing_type"] == "None":
            # It saw no missing value in this feature, and takes one for 0.
            return tree.split(feature, threshold, left, right, missing_left=threshold >= 0)
        split = tree.split(feature, threshold, left, right, node["default_left"])
        if node["missing_type"] == "Zero":
            return tree.among(feature, [0.0], left if node["default_left"] else right, split)
        return split

    add(root)
    return tree
