"""Converts a CatBoost model with CatBoost's own exporter."""

import json
import tempfile
from pathlib import Path
from typing import Any

import onnx

from ifac.base_model.convert.errors import ConversionError

_NUMBERED_CLASSES = {
    "class_label_type": "Integer",
    "class_names": [0, 1],
    "class_to_label": [0, 1],
    "classes_count": 0,
}


def refuse_unexportable(classifier: Any) -> None:
    """Raises `ConversionError` for a model with inputs that CatBoost's exporter does not take."""
    if (
        classifier.get_cat_feature_indices()
        or classifier.get_text_feature_indices()
        or classifier.get_embedding_feature_indices()
    ):
        raise ConversionError("CatBoost cannot export categorical, text or embedding features")


def catboost_to_onnx(classifier: Any) -> onnx.ModelProto:
    """The graph, whose last output holds the probability of each class."""
    # The exporter refuses labels that are booleans or floats, and only their order matters here.
    classifier = classifier.copy()
    classifier.get_metadata()["class_params"] = json.dumps(_NUMBERED_CLASSES)
    with tempfile.TemporaryDirectory() as folder:
        classifier.save_model(str(path := Path(folder, "model.onnx")), format="onnx")
        model = onnx.load_model_from_string(path.read_bytes())
    # The last node only turns the probabilities into dictionaries.
    by_class = model.graph.node.pop()
    model.graph.output[-1].name = by_class.input[0]
    return model
