"""Applies a policy. Every policy is a table of thresholds by group."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from ifac.core.arrays import Array
from ifac.policy.checked import Checked

Action = Literal["keep", "flip", "abstain"]


class Reason(IntEnum):
    """Why a row was kept, flipped or sent to review: the one list of reasons.

    Answers give the names. The numbers are stored in decision logs, and never change.
    """

    fair_certain = 0
    fair_uncertain = 1
    unfair_certain = 2
    unfair_uncertain = 3
    unfair_kept = 4
    unseen_value = 5
    paused = 6

    @property
    def action(self) -> Action:
        """What is done to the prediction for this reason: `keep`, `flip` or `abstain`."""
        if self in (Reason.fair_certain, Reason.unfair_kept):
            return "keep"
        return "flip" if self is Reason.unfair_uncertain else "abstain"


#: What each action makes of an unfavourable prediction (0), a favourable one (1), and none (-1).
_DECISION_BY_ACTION = {"keep": (0, 1, -1), "flip": (1, 0, -1), "abstain": (-1, -1, -1)}
#: By reason and prediction: 1 if the decision is favourable, 0 if not, -1 if there is none.
DECISION = np.array([_DECISION_BY_ACTION[reason.action] for reason in Reason], np.int8)
#: By whether a row is unfair, and whether it reaches the threshold for keeping it.
_UNFLIPPED = np.array(
    [[Reason.fair_uncertain, Reason.fair_certain], [Reason.unfair_certain, Reason.unfair_kept]],
    np.int8,
)


@dataclass(frozen=True)
class Decisions(Checked):
    """Checked rows, each with the number of the `Reason` that a policy gave it."""

    reason: Array
    #: The threshold that the row's confidence was held against; not finite if there was none.
    threshold: Array

    @property
    def decision(self) -> Array:
        """For each row, 1 if the decision is favourable, 0 if not, and -1 for an abstention."""
        decision: Array = DECISION[self.reason, self.prediction]
        return decision

    @property
    def recommendation(self) -> Array:
        """The label that IFAC would give each abstention: the opposite of an unfair prediction.

        Any other prediction is recommended as it is. -1 for a decided row, or one with no score.
        """
        label = np.where(self.unfair, 1 - self.prediction, self.prediction)
        return np.where(self.decision < 0, label, -1)

    @property
    def followed(self) -> Array:
        """The final decision if reviewers follow every recommendation; -1 where there is none."""
        return np.maximum(self.decision, self.recommendation)


@dataclass(frozen=True)
class Thresholds:
    """One group's thresholds on confidence. None is infinite: no row reaches it."""

    #: τ_u: an unfair row below this is flipped.
    flip_below: float
    #: τ_f, for an unfavourable and for a favourable prediction: a row is kept from here up.
    keep_from: tuple[float | None, float | None]
    #: Whether unfair rows that are not flipped can be kept too.
    keeps_unfair: bool


@dataclass(frozen=True)
class Policy:
    """A calibrated policy of any kind, which is nothing but each group's thresholds."""

    #: For each of `Schema.groups`.
    thresholds: tuple[Thresholds, ...]
    #: Whether a row with an unseen value is decided too, if the base model can score it.
    passive: bool = False

    def apply(self, checked: Checked) -> Decisions:
        """Gives each row its reason, by holding its confidence against its group's thresholds."""
        flip_below, keep_from, keeps_unfair = self._tables
        flip = flip_below[checked.group]
        keep = keep_from[checked.group, checked.prediction]
        flipped = checked.unfair & (checked.confidence < flip)
        barred = checked.unfair & ~keeps_unfair[checked.group]
        kept = (checked.confidence >= keep) & ~barred
        reason = _UNFLIPPED[checked.unfair.view(np.int8), kept.view(np.int8)]
        reason[flipped] = Reason.unfair_uncertain.value
        threshold = np.where(flipped | barred, flip, keep)
        unseen = checked.prediction < 0
        reason[unseen] = Reason.unseen_value.value
        threshold[unseen] = np.nan
        return Decisions(**vars(checked), reason=reason, threshold=threshold)

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        keep = np.array([each.keep_from for each in self.thresholds], float)
        return (
            np.array([each.flip_below for each in self.thresholds]),
            np.where(np.isnan(keep), np.inf, keep),
            np.array([each.keeps_unfair for each in self.thresholds]),
        )
