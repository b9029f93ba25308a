"""Reads a user's model from a file, without running any code that the file holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import xgboost

from ifac.base_model.convert.lightgbm_model import LightGBMFile
from ifac.core.errors import IfacError

#: Every pickle of protocol 2 or later starts with this byte.
_PICKLE_START = b"\x80"


def read_model_file(path: Path) -> Any:
    """The ONNX graph, XGBoost booster or other classifier in a file, by its suffix.

    Raises `IfacError` for a pickle, a file that cannot be read, or one that holds code.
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
    if suffix not in _READERS:
        raise IfacError(
            "the name must end in .onnx, .skops, XGBoost's .json or .ubj, LightGBM's .txt, or "
            "CatBoost's .cbm"
        )
    try:
        return _READERS[suffix](path)
    except IfacError:
        raise
    except ModuleNotFoundError as error:
        raise IfacError(
            f"it needs {error.name}: install IFAC with the extra of that name"
        ) from None
    except Exception as error:
        # The libraries raise errors of many kinds, with no common base.
        cause = str(error).strip().partition("\n")[0][:200]
        raise IfacError(f"it cannot be read as a {suffix} model: {cause}") from None


def _read_xgboost(path: Path) -> xgboost.Booster:
    content = path.read_bytes()
    if b'"oblivious_trees"' in content or b'"tree_structure"' in content:
        raise IfacError("save CatBoost's model as .cbm, and LightGBM's as .txt, with `save_model`")
    return xgboost.Booster(model_file=path)


def _read_lightgbm(path: Path) -> Any:
    import lightgbm

    # As text, since Windows' line ends would end the process, as would a file that is cut short.
    content = path.read_text("utf-8-sig")
    if not content.startswith("tree\n") or "\nend of parameters\n" not in content:
        raise ValueError("it is not a whole model from LightGBM's `save_model`")
    return LightGBMFile(lightgbm.Booster(model_str=content))


def _read_catboost(path: Path) -> Any:
    import catboost

    return catboost.CatBoostClassifier().load_model(blob=path.read_bytes())


def _read_skops(path: Path) -> Any:
    from ifac.base_model.skops_file import read_skops

    return read_skops(path.read_bytes())


_READERS: dict[str, Callable[[Path], Any]] = {
    ".onnx": lambda path: onnx.load_model_from_string(path.read_bytes()),
    ".skops": _read_skops,
    ".json": _read_xgboost,
    ".ubj": _read_xgboost,
    ".txt": _read_lightgbm,
    ".lgb": _read_lightgbm,
    ".cbm": _read_catboost,
}
