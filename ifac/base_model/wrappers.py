"""Looks through the wrappers around a user's estimator: pipelines, searches and thresholds."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from ifac.core.values import Spellings, fold

THRESHOLD_WRAPPERS = (FixedThresholdClassifier, TunedThresholdClassifierCV)


def flatten(step: Any, *, keep_thresholds: bool = False) -> list[Any]:
    """The steps that act on a row when it is predicted, without their wrappers."""
    if isinstance(step, Pipeline):
        inner = [each for _, each in step.steps]
    elif isinstance(step, FrozenEstimator):
        inner = [step.estimator]
    elif isinstance(step, THRESHOLD_WRAPPERS) and not keep_thresholds:
        inner = [getattr(step, "estimator_", step.estimator)]
    elif hasattr(step, "best_estimator_"):
        inner = [step.best_estimator_]
    else:
        idle = isinstance(step, FunctionTransformer) and step.func is None
        # A sampler changes only the rows that are fitted on.
        sampler = hasattr(step, "fit_resample")
        return [] if idle or sampler or step is None or isinstance(step, str) else [step]
    return [leaf for each in inner for leaf in flatten(each, keep_thresholds=keep_thresholds)]


def library_of(estimator: Any) -> str:
    """The top package of its class, such as `lightgbm`, which need not be imported to ask."""
    return type(estimator).__module__.partition(".")[0]


def input_names(estimator: Any) -> list[str] | None:
    """The columns that it was fitted on, or None if that was a bare matrix."""
    for step in (estimator, *flatten(estimator)[:1]):
        # CatBoost keeps them under the second name.
        names = getattr(step, "feature_names_in_", getattr(step, "feature_names_", None))
        if names is not None:
            numbered = [name.removeprefix("Column_") for name in names]
            return None if numbered == list(map(str, range(len(names)))) else list(map(str, names))
    return None


def name_finder(names: Sequence[str]) -> Callable[[str], int | None]:
    """A look-up from what a model calls one of the names to its position."""
    spellings = Spellings.of(name.strip() for name in names)
    counts = Counter(map(_bare, names))
    bare = {_bare(name): at for at, name in enumerate(names) if counts[_bare(name)] == 1}

    def find(name: str) -> int | None:
        at = spellings.find(name)
        return bare.get(_bare(name)) if at is None else at

    return find


def _bare(name: str) -> str:
    # LightGBM and converters to ONNX put underscores in place of spaces and punctuation.
    return re.sub(r"\W", "_", fold(name)).lstrip("_")
