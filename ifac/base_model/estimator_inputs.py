"""Takes `X`, `y` and weights in the forms that scikit-learn's estimators do."""

from typing import Any

import numpy as np
import pandas as pd

from ifac.base_model.wrappers import library_of
from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.data.frames import as_arrow


def as_series(X: pd.DataFrame, values: Any, name: str) -> pd.Series:
    """Values by position, as scikit-learn takes them, on X's index."""
    if np.shape(values) != (len(X),):
        raise IfacError(f"{name} needs one value for each of {len(X)} rows, not {np.shape(values)}")
    values = values.to_pandas() if library_of(values) == "polars" else values
    return pd.Series(values).set_axis(X.index)


def as_numpy_frame(X: Any) -> pd.DataFrame:
    """In NumPy's types, as estimators take them."""
    if isinstance(X, pd.DataFrame):
        return X
    frame: pd.DataFrame = as_arrow(X).to_pandas()
    return frame


def as_weights(X: pd.DataFrame, sample_weight: Any) -> Array:
    """Weights by position. Raises `IfacError` unless they are numbers from 0 up."""
    weights = pd.to_numeric(as_series(X, sample_weight, "sample_weight"), errors="coerce")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise IfacError("sample_weight must hold numbers from 0 up")
    return weights.to_numpy(float)
