"""Keep, flip or abstain from a classifier's predictions, and explain why.

The method is that of Lenders, Pugnana, Pellungrini, Calders, Pedreschi and Giannotti,
"Interpretable and Fair Mechanisms for Abstaining Classifiers" (2024).
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ifac.errors import IfacError

if TYPE_CHECKING:
    from ifac.estimator import IFACClassifier
    from ifac.folder import load

# ONNX Runtime reports to Microsoft from the moment it is imported, unless this is set by then.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["IFACClassifier", "IfacError", "load"]

# Imported on first use, so that the command line starts without NumPy or scikit-learn.
_HOMES = {"IFACClassifier": "ifac.estimator", "load": "ifac.folder"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ifac' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
