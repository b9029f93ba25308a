"""Converts scikit-learn's `HistGradientBoostingClassifier`, native categories included."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ifac.base_model.convert.onnx_builder import OnnxBuilder
from ifac.base_model.convert.trees import Tree


def categories(classifier: Any) -> list[Sequence[Any] | None]:
    """Each input's categories, or None for one that it takes as a number."""
    if classifier.is_categorical_ is None:
        return [None] * classifier.n_features_in_
    found = iter(classifier._preprocessor.named_transformers_["encoder"].categories_)
    known = ([each for each in levels.tolist() if not pd.isna(each)] for levels in found)
    return [next(known) if categorical else None for categorical in classifier.is_categorical_]


def add_log_odds(builder: OnnxBuilder, classifier: Any, x: str, *, coded: bool) -> str:
    """Adds the classifier. In `x`, a category is its position if `coded`, or else its value."""
    levels = categories(classifier)
    # The trees number the categorical inputs first.
    places = np.argsort([each is None for each in levels], kind="stable").tolist()

    def convert(predictor: Any) -> Tree:
        tree = Tree()

        def add(node: Any) -> int:
            if node["is_leaf"]:
                return tree.leaf(node["value"])
            left, right = (add(predictor.nodes[node[side]]) for side in ("left", "right"))
            place, missing_left = places[node["feature_idx"]], bool(node["missing_go_to_left"])
            if not node["is_categorical"]:
                return tree.split(place, node["num_threshold"], left, right, missing_left)
            bits = predictor.raw_left_cat_bitsets[node["bitset_idx"]]
            goes_left = np.unpackbits(bits.view(np.uint8), bitorder="little")
            # An unknown category goes where a missing one does, so only the other side is listed.
            listed = [
                code if coded else value
                for code, value in enumerate(levels[place])
                if goes_left[code] != missing_left
            ]
            return tree.among(place, listed, *((right, left) if missing_left else (left, right)))

        add(predictor.nodes[0])
        return tree

    total = builder.trees((convert(each) for (each,) in classifier._predictors), x)
    return builder.affine(total, 1.0, classifier._baseline_prediction.item())
