"""Takes over the threshold at which a user's model turns a probability into a prediction."""

from typing import Any

import numpy as np
from scipy.special import expit

from ifac.base_model.runtime import TOLERANCE
from ifac.base_model.wrappers import THRESHOLD_WRAPPERS, flatten, library_of
from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.spec import BaseSpec


def with_own_cutoff(
    settings: BaseSpec, estimator: Any, second_is_favourable: bool, notes: list[str]
) -> BaseSpec:
    """The settings under which the base model predicts as `estimator` does, ties included.

    A cutoff that the user stated stands.
    """
    threshold, tie_is_second = _threshold(estimator)
    cutoff = round(threshold if second_is_favourable else 1 - threshold, 12)
    if states_cutoff(settings):
        if cutoff not in (0.5, settings.cutoff):
            notes.append(
                f"Your model's own cut-off is {cutoff:g}, and is overruled by {settings.cutoff:g}."
            )
        return settings
    if not 0 < cutoff < 1:
        raise IfacError(f"the model's own cut-off is {cutoff:g}; set a cutoff between 0 and 1")
    if cutoff != 0.5:
        notes.append(f"The cut-off is your model's own, {cutoff:g}.")
    inclusive = tie_is_second == second_is_favourable
    if "cutoff_inclusive" in settings.model_fields_set:
        inclusive = settings.cutoff_inclusive
    return settings.model_copy(update={"cutoff": cutoff, "cutoff_inclusive": inclusive})


def states_cutoff(settings: BaseSpec) -> bool:
    """Whether the user chose the cutoff, so that the model's own predictions do not count."""
    return "cutoff" in settings.model_fields_set


def refuse_other_predictions(favourable: Array, probability: Array, cutoff: float) -> None:
    """Raises `IfacError` unless the model's own predictions are its probabilities at the cutoff."""
    differ = (favourable != (probability > cutoff)) & (abs(probability - cutoff) > TOLERANCE)
    if not differ.any():
        return
    low, high = probability[~favourable].max(initial=0), probability[favourable].min(initial=1)
    seen = f" It seems to decide between {low:.4f} and {high:.4f}." if low < high else ""
    raise IfacError(
        f"the model's `predict` differs from its probabilities at {cutoff:g} on {differ.mean():.1%}"
        f" of the rows.{seen} State the `cutoff` for the favourable label's probability"
    )


def _threshold(estimator: Any) -> tuple[float, bool]:
    """The probability above which it predicts its second class, and whether it does so on a tie."""
    last = flatten(estimator, keep_thresholds=True)[-1]
    if library_of(last) == "catboost":
        return float(last.get_probability_threshold()), False
    if not isinstance(last, THRESHOLD_WRAPPERS):
        return 0.5, False
    on_log_odds = last.response_method == "decision_function"
    threshold = getattr(last, "best_threshold_", None)
    threshold = last.threshold if threshold is None else threshold
    if threshold == "auto":
        threshold = 0.0 if on_log_odds else 0.5
    probability = float(expit(threshold) if on_log_odds else threshold)
    positive = _positive(last)
    for_second = positive is None or bool(np.asarray(last.classes_)[1] == positive)
    return (probability, True) if for_second else (1 - probability, False)


def _positive(wrapper: Any) -> Any:
    """The class whose probability is held against the threshold; None stands for the second."""
    if hasattr(wrapper, "pos_label"):
        return wrapper.pos_label
    scorer = getattr(wrapper, "_curve_scorer", None)
    return None if scorer is None else scorer._get_pos_label()
