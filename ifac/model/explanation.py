"""The answer for one row, with its evidence and a plain sentence."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from ifac.core.values import Label
from ifac.data.encoding.schema import COMBINATION
from ifac.model.checks import Checks
from ifac.policy.kinds import KINDS
from ifac.policy.thresholds import Decisions, Reason
from ifac.rules.rule import Rule, phrase
from ifac.situation.situation_test import Neighbour


class Prediction(Struct, gc=False):
    """What the base model said, before IFAC checked it.

    `probability` is that of the favourable label. `confidence` runs from 0.5, at the model's
    cutoff, to 1.
    """

    prediction: Label
    #: Of the favourable label.
    probability: float
    confidence: float


class Situation(Struct, omit_defaults=True, gc=False):
    """The situation test: how similar people inside and outside the reference group fared.

    `reference_rate` and `other_rate` are the shares of favourable labels among the `k` nearest
    training rows on each side. `score` is the first minus the second, and the prediction is unfair
    if it reaches `threshold`, or if that is 0. Only reviewers are shown the `neighbours`.
    """

    score: float
    threshold: float
    k: int
    reference_rate: float
    other_rate: float
    #: Other people's records, and so only for reviewers.
    neighbours: dict[str, list[Neighbour]] | None = None


class Explanation(Struct, gc=False):
    """Why IFAC kept, flipped or abstained.

    `summary` gives the reasoning in plain sentences. `threshold` is what the confidence was held
    against, or null if nothing was. `rules` are the matching rules: at most 20, by highest slift.
    `situation_test` is null if no rule matches.
    """

    summary: str
    threshold: float | None
    rules: tuple[Rule, ...]
    situation_test: Situation | None


class Answer(Struct, gc=False):
    """The decision for one person, with its explanation.

    `id` identifies the decision, and `model` is the version that made it. `decision` is the label
    to act on, or null if the `action` is to abstain. `reason` names the case that applied, such as
    `fair_certain`. `base` is null if the person has a value that the training rows never had.
    """

    id: str | None
    model: str
    action: Literal["keep", "flip", "abstain"]
    decision: Label | None
    reason: str
    base: Prediction | None
    explanation: Explanation


#: By a reason's number. A list is quicker to read for each request than the enum's properties.
_REASONS = [(reason.name, reason.action, reason.found_fair) for reason in Reason]


class Explainer:
    """Writes the answers for one model's decisions. `version` is the one that they name."""

    def __init__(self, checks: Checks, version: str) -> None:
        self._checks = checks
        self._version = version
        self.schema = checks.schema
        self._labels = checks.schema.labels
        self._per_group = KINDS[checks.spec.policy.kind].per_group
        self._rules: Callable[[str], tuple[tuple[Rule, ...], str]] = lru_cache(4096)(self._lookup)
        self._openings = [[self._opening(r, prediction) for prediction in (0, 1)] for r in Reason]

    def answers(self, ids: Iterable[str | None], decisions: Decisions) -> list[Answer]:
        """An answer for each row of `decisions`, under the id at the same position."""
        d = decisions
        fields = (d.reason, d.decision, d.prediction, d.probability, d.confidence, d.threshold)
        evidence = (d.unseen, d.rules, d.reference_rate, d.other_rate)
        return list(map(self._answer, ids, *(field.tolist() for field in fields + evidence)))

    def _answer(
        self,
        id: str | None,
        reason: int,
        decision: int,
        prediction: int,
        probability: float,
        confidence: float,
        threshold: float,
        unseen: int,
        rule_ids: str,
        reference: float,
        other: float,
    ) -> Answer:
        name, action, found_fair = _REASONS[reason]
        base = situation = None
        rules: tuple[Rule, ...] = ()
        limit = threshold if math.isfinite(threshold) else None
        if prediction < 0:
            summary = self._unseen(reason, unseen)
        else:
            base = Prediction(self._labels[prediction], probability, confidence)
            summary = f"{self._openings[reason][prediction]} with confidence {confidence:.3f}"
            summary += self._comparison(confidence, limit)
            if rule_ids:
                rules, sentence = self._rules(rule_ids)
                settings = self._checks.spec.situation_test
                score = round(reference - other, 9)
                situation = Situation(score, settings.threshold, settings.k, reference, other)
                summary += (
                    f"{sentence} Among similar people, {reference:.0%} of the reference group had "
                    f"{self._labels[1]}, against {other:.0%} of the rest"
                    f"{': too small a difference to call unfair.' if found_fair else '.'}"
                )
            else:
                summary += " No rule of unequal treatment matches."
        label = None if decision < 0 else self._labels[decision]
        explanation = Explanation(summary, limit, rules, situation)
        return Answer(id, self._version, action, label, name, base, explanation)  # type: ignore[arg-type]

    def _opening(self, reason: Reason, prediction: int) -> str:
        lead = {
            Reason.fair_certain: "Kept.",
            Reason.fair_uncertain: "Sent to review as uncertain.",
            Reason.unfair_certain: "Sent to review as possibly unfair.",
            Reason.unfair_uncertain: f"Flipped to {self._labels[1 - prediction]} as likely unfair.",
            Reason.unfair_kept: "Kept, though possibly unfair.",
        }.get(reason, "Sent to review: automated decisions are paused.")
        return f"{lead} The model predicts {self._labels[prediction]}"

    def _comparison(self, confidence: float, limit: float | None) -> str:
        if limit is None and self._per_group:
            return ", and this group's threshold for that prediction is infinite."
        # No confidence is below 0.5, so a shared threshold of 0.5 is not worth a mention.
        if limit is None or (limit <= 0.5 and not self._per_group):
            return "."
        side = "below" if confidence < limit else "at or above"
        whose = "this group's" if self._per_group else "the"
        return f", {side} {whose} threshold of {limit:.3f}."

    def _unseen(self, reason: int, column: int) -> str:
        if column == COMBINATION:
            what = "this combination of sensitive values"
        else:
            what = f"this value of {self.schema.names[column]}"
        pause = " Automated decisions are also paused." if reason == Reason.paused else ""
        return (
            f"Sent to review. The training rows never had {what}, so there is no prediction.{pause}"
        )

    def _lookup(self, ids: str) -> tuple[tuple[Rule, ...], str]:
        index = self._checks.index
        rules = tuple(index.rules[at] for at in index.positions(ids))
        return rules, " " + describe(rules[0])


def describe(rule: Rule) -> str:
    """A rule as one sentence of an explanation's summary."""
    people = f"people with {phrase(rule.group | rule.conditions)}"
    if rule.slift is None:
        return f"An expert's rule marks the prediction {rule.prediction} for {people}."
    others = "the others in that situation" if rule.conditions else "everyone else"
    return (
        f"It predicts {rule.prediction} for {rule.hits / rule.cases:.0%} of {people}, against "
        f"{rule.other_hits / rule.other_cases:.0%} of {others}."
    )
