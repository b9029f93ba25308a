"""Reads a skops file, less what was needed only for fitting, and builds only known types."""

import io
import json
import zipfile
from typing import Any

import skops.io

from ifac.base_model.convert.errors import ConversionError
from ifac.core.errors import listed

#: What skops may build beside its own list. All are data, or compute on it; none runs other code.
TRUSTED = (
    "builtins.object",
    "catboost.core.CatBoostClassifier",
    "collections.OrderedDict",
    # skops checks the function inside it too.
    "functools.partial",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "numpy.dtype",
    "numpy.number",
    "pandas._libs.missing.NAType",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
)
#: Attributes that no prediction reads. They often hold the owner's own functions.
_FOR_FITTING = frozenset(
    {
        *("scoring", "scorer_", "_scorer", "score_func", "eval_metric", "callbacks"),
        *("cv", "_checked_cv_orig", "cv_results_", "best_params_", "memory"),
        *("param_grid", "param_distributions", "_metadata_request"),
    }
)
#: Functions of two arrays. A tuned threshold is for the class that its metric takes as positive.
_METRICS = "sklearn.metrics._classification"
_SAMPLERS = ("over_sampling", "under_sampling", "combine", "base")
_LIBRARIES = (
    "sklearn",
    "imblearn",
    "scipy",
    "xgboost",
    "lightgbm",
    "catboost",
    "category_encoders",
)


def read_skops(data: bytes) -> Any:
    """The estimator in the file. Raises `ConversionError` if it needs a type outside `TRUSTED`."""
    data = _for_predicting(data)
    needed = skops.io.get_untrusted_types(data=data)
    foreign = [name for name in needed if name not in TRUSTED and not name.startswith(_METRICS)]
    if own := [name for name in foreign if name.partition(".")[0] not in _LIBRARIES]:
        raise ConversionError(f"it holds {listed(own, 3)}, and code in a model file is never run")
    if foreign:
        raise ConversionError(f"IFAC has no converter for its {listed(foreign, 3)}")
    return skops.io.loads(data, trusted=needed)


def _for_predicting(data: bytes) -> bytes:
    """The same archive, with `_prune` applied to each object that it describes."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=_prune)).encode()
            target.writestr(name, content)
    return result.getvalue()


def _prune(node: dict[str, Any]) -> dict[str, Any]:
    if node.get("__loader__") != "ObjectNode":
        return node
    package, _, module = node["__module__"].partition(".")
    if package == "imblearn" and module.startswith(_SAMPLERS):
        # A pipeline skips a step that is None.
        return _constant(None)
    if package == "imblearn" and module == "pipeline":
        node["__module__"] = "sklearn.pipeline"
    state = node.get("content", {})
    if state.get("__loader__") == "DictNode":
        attributes = state["content"]
        attributes |= {name: _constant(None) for name in _FOR_FITTING & attributes.keys()}
        if attributes.get("refit", {}).get("__loader__") == "FunctionNode":
            attributes["refit"] = _constant(True)
        if attributes.get("_score_func", {}).get("__module__", _METRICS) != _METRICS:
            plain = {"__class__": "accuracy_score", "__module__": _METRICS}
            attributes["_score_func"] = plain | {"__loader__": "FunctionNode"}
    return node


def _constant(value: object) -> dict[str, Any]:
    described = {"__class__": "str", "__module__": "builtins", "__loader__": "JsonNode"}
    return described | {"content": json.dumps(value), "is_json": True}
