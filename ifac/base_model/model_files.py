"""Reads a user's model from a file, without running any code that the file holds."""

import zipfile
from pathlib import Path
from typing import Any

import onnx
import xgboost
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ifac.base_model.convert.errors import ConversionError
from ifac.core.errors import IfacError, listed

#: Every pickle of protocol 2 or later starts with this byte.
_PICKLE_START = b"\x80"
#: What skops may build beside its own list. All are data, or compute on it; none runs other code.
TRUSTED = (
    "numpy.dtype",
    "numpy.number",
    "builtins.object",
    "pandas._libs.missing.NAType",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
)


def read_model_file(path: Path) -> Any:
    """The ONNX graph, XGBoost classifier or scikit-learn estimator in a file, by its suffix.

    Raises `IfacError` for a pickle, a file that cannot be read, or a skops file with types outside
    `TRUSTED`.
    """
    if not path.is_file():
        raise IfacError("no such file (model.path)")
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        pickled = file.read(1) == _PICKLE_START
    if pickled or suffix in (".pkl", ".pickle", ".joblib"):
        raise IfacError(
            "a pickle can run any code, so it is never opened. Where you trust it, convert it: "
            "skops.io.dump(joblib.load(path), 'model.skops')"
        )
    try:
        if suffix == ".onnx":
            return onnx.load_model_from_string(path.read_bytes())
        if suffix in (".json", ".ubj"):
            return _read_booster(path)
        if suffix == ".skops":
            return _read_skops(path)
    except IfacError:
        raise
    except (DecodeError, zipfile.BadZipFile, ValueError, KeyError, AttributeError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise IfacError(f"it cannot be read as a {suffix} model: {cause}") from None
    raise IfacError("the name must end in .onnx, .skops, or XGBoost's .json or .ubj")


def _read_booster(path: Path) -> xgboost.XGBClassifier:
    classifier = xgboost.XGBClassifier()
    try:
        classifier.load_model(path)
    except TypeError:
        raise ConversionError("it is no classifier") from None
    return classifier


def _read_skops(path: Path) -> Any:
    import skops.io

    data = path.read_bytes()
    needed = skops.io.get_untrusted_types(data=data)
    if foreign := [name for name in needed if name not in TRUSTED]:
        raise ConversionError(f"it holds {listed(foreign, 3)}, which could run any code")
    return skops.io.loads(data, trusted=needed)
