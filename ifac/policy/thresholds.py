"""Applies a policy. Every policy is a table of thresholds or cut-offs by group."""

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
    group_cutoff = 7

    @property
    def action(self) -> Action:
        """What is done to the prediction for this reason: `keep`, `flip` or `abstain`."""
        if self in (Reason.fair_certain, Reason.unfair_kept):
            return "keep"
        return "flip" if self in (Reason.unfair_uncertain, Reason.group_cutoff) else "abstain"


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
    #: The threshold that the row's confidence was held against, or its group's cut-off. It is not
    #: finite if there was none.
    threshold: Array
    #: What `Policy.leaning` gives.
    leaning: Array

    @property
    def decision(self) -> Array:
        """For each row, 1 if the decision is favourable, 0 if not, and -1 for an abstention."""
        decision: Array = DECISION[self.reason, self.prediction]
        return decision

    @property
    def recommendation(self) -> Array:
        """The label that IFAC would give each abstention; -1 if it is decided, or has no score."""
        return np.where(self.decision < 0, self.leaning, -1)

    @property
    def flipped(self) -> Array:
        """Marks the automated decisions that differ from the prediction."""
        marks: Array = (self.decision >= 0) & (self.decision != self.prediction)
        return marks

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
class Cutoff:
    """One group's cut-off on the score under `parity`, and the band around it that is reviewed."""

    #: A score up to `low` is refused, and one above `high` is approved.
    low: float
    #: In between, a score above this is recommended for approval.
    cutoff: float
    high: float


@dataclass(frozen=True)
class Parity:
    """What `parity` sets in place of thresholds on confidence."""

    #: For each of `Schema.groups`.
    cutoffs: tuple[Cutoff, ...]
    #: A change to a prediction at least this confident goes to review. None is infinite.
    flip_cap: float | None
    #: Whether an unfair row's score is its reference score.
    by_reference: bool
    #: The limits that decided the cut-offs, by their keys in `[policy]`.
    binding: tuple[str, ...]

    @cached_property
    def table(self) -> Array:
        """The three rows `low`, `cutoff` and `high`, with a column for each group."""
        return np.array([[each.low, each.cutoff, each.high] for each in self.cutoffs]).T


def ranking_score(checked: Checked, by_reference: bool) -> Array:
    """What `parity` ranks rows by: the probability, or an unfair row's reference score."""
    lifted = checked.unfair & ~np.isnan(checked.as_reference) & by_reference
    return np.where(lifted, checked.as_reference, checked.probability)


@dataclass(frozen=True)
class Policy:
    """A calibrated policy of any kind: each group's thresholds, or else each group's cut-off."""

    #: For each of `Schema.groups`, unless there is `parity`.
    thresholds: tuple[Thresholds, ...]
    #: Whether a row with an unseen value is decided too, if the base model can score it.
    passive: bool = False
    #: A model folder of format 1 has thresholds for this kind too.
    parity: Parity | None = None

    def apply(self, checked: Checked) -> Decisions:
        """Gives each row its reason."""
        leaning = self.leaning(checked)
        if self.parity:
            reason, threshold = _by_cutoffs(checked, self.parity, leaning)
        else:
            reason, threshold = self._by_thresholds(checked)
        unseen = checked.prediction < 0
        reason[unseen] = Reason.unseen_value.value
        threshold[unseen] = np.nan
        return Decisions(**vars(checked), reason=reason, threshold=threshold, leaning=leaning)

    def leaning(self, checked: Checked) -> Array:
        """The label that the policy would give each row if nobody reviewed; -1 with no score.

        That is the group's cut-off's verdict, or else the prediction, turned round if it is unfair.
        """
        if not self.parity:
            return np.where(checked.unfair, 1 - checked.prediction, checked.prediction)
        above = (
            ranking_score(checked, self.parity.by_reference) > self.parity.table[1, checked.group]
        )
        return np.where(checked.prediction < 0, checked.prediction, above)

    def _by_thresholds(self, checked: Checked) -> tuple[Array, Array]:
        flip_below, keep_from, keeps_unfair = self._tables
        flip = flip_below[checked.group]
        keep = keep_from[checked.group, checked.prediction]
        flipped = checked.unfair & (checked.confidence < flip)
        barred = checked.unfair & ~keeps_unfair[checked.group]
        kept = (checked.confidence >= keep) & ~barred
        reason = _UNFLIPPED[checked.unfair.view(np.int8), kept.view(np.int8)]
        reason[flipped] = Reason.unfair_uncertain.value
        return reason, np.where(flipped | barred, flip, keep)

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        keep = np.array([each.keep_from for each in self.thresholds], float)
        return (
            np.array([each.flip_below for each in self.thresholds]),
            np.where(np.isnan(keep), np.inf, keep),
            np.array([each.keeps_unfair for each in self.thresholds]),
        )


def _by_cutoffs(checked: Checked, parity: Parity, leaning: Array) -> tuple[Array, Array]:
    low, cutoff, high = parity.table[:, checked.group]
    score = ranking_score(checked, parity.by_reference)
    outside, changed = (score <= low) | (score > high), leaning != checked.prediction
    reason = _UNFLIPPED[checked.unfair.view(np.int8), (outside & ~changed).view(np.int8)]
    may_flip = checked.confidence < (parity.flip_cap or np.inf)
    reason[outside & changed & may_flip] = Reason.group_cutoff.value
    return reason, cutoff
