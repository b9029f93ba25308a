"""The one table of the kinds of policy. `PolicySpec.kind` takes its keys."""

from collections.abc import Callable
from dataclasses import dataclass

from ifac.core.spec import PolicySpec
from ifac.policy import calibration
from ifac.policy.calibration import CalibrationData
from ifac.policy.thresholds import Policy


@dataclass(frozen=True)
class PolicyKind:
    """How one kind of policy is calibrated, and what explanations and reports need to know."""

    #: Sets the thresholds, and adds what the user should know about them to a list of notes.
    calibrate: Callable[[CalibrationData, PolicySpec, list[str]], Policy]
    #: A sentence for reports, in which `{settings}` stands for the `PolicySpec`.
    purpose: str
    #: Whether it may flip a prediction.
    flips: bool = False
    #: Whether groups get thresholds of their own.
    per_group: bool = False


def _parity(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    # It needs scikit-learn, and serving a fitted model must not.
    from ifac.policy.parity import parity

    return parity(data, settings, notes)


#: From the least intervention to the most, which is also their order in reports.
KINDS = {
    "full": PolicyKind(calibration.full, "The base model, unchanged."),
    "uncertainty": PolicyKind(
        calibration.uncertainty, "Abstains from the least confident predictions."
    ),
    "standard": PolicyKind(
        calibration.standard,
        "Abstains from or flips unfair predictions first, then abstains from uncertain ones.",
        flips=True,
    ),
    "parity": PolicyKind(
        _parity,
        "Gives each group a cut-off, for a final PDR gap of {settings.max_pdr_gap} and an FNR gap "
        "of {settings.max_fnr_gap}.",
        flips=True,
        per_group=True,
    ),
}
