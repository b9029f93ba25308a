"""Keep, flip or abstain from a classifier's predictions, and explain why.

IFAC checks each prediction of a binary classifier twice: against rules that name subgroups which
the classifier treats differently, and against the labels of similar people. It keeps a prediction
that is fair and confident, flips one that is unfair and doubtful, and leaves the rest to a human.

- `IFACClassifier` fits IFAC around a scikit-learn estimator. Its docstring has an example.
- `load` opens a model folder, as `ifac fit` and `IFACClassifier.save` write it.
- `Client` calls a running service.
- `IfacError` is raised for a mistake in a spec, a table or a model folder.

The method is that of Lenders, Pugnana, Pellungrini, Calders, Pedreschi and Giannotti,
"Interpretable and Fair Mechanisms for Abstaining Classifiers" (2024).
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ifac.core.errors import IfacError

if TYPE_CHECKING:
    from ifac.client import Client, ServiceError
    from ifac.estimator import IFACClassifier
    from ifac.model.model import load

# ONNX Runtime reports to Microsoft from the moment it is imported, unless this is set by then.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Client", "IFACClassifier", "IfacError", "ServiceError", "load"]

# Imported on first use, so that the command line starts without NumPy or scikit-learn.
_HOMES = {
    "Client": "ifac.client",
    "ServiceError": "ifac.client",
    "IFACClassifier": "ifac.estimator",
    "load": "ifac.model.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ifac' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
