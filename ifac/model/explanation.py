"""The answer for one row, with its evidence and a summary."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct

from ifac.core.values import Label
from ifac.model.checks import Checks
from ifac.model.summary import Decision, Summarizer
from ifac.policy.thresholds import Action, Decisions, Policy, Reason
from ifac.rules.rule import Rule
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

    Under the method `matched`, `as_reference` is the probability that the base model gives alike
    people in the reference group. Only if that passes the cut-off are neighbours searched: the two
    rates are then the model's mean probabilities for the `k` nearest in the reference group and in
    the person's own, and the refusal is unfair if their difference, the `score`, is above 0.

    Under `paper`, the rates are the shares of favourable labels among the `k` nearest inside and
    outside the reference group, and a prediction is unfair if the `score` reaches `threshold`.

    Only reviewers are shown the `neighbours`.
    """

    score: float | None
    threshold: float | None
    k: int
    reference_rate: float | None
    other_rate: float | None
    as_reference: float | None
    #: Other people's records, and so only for reviewers.
    neighbours: dict[str, list[Neighbour]] | None = None


class Explanation(Struct, gc=False):
    """Why IFAC kept, flipped or abstained.

    `summary` gives the reasoning in plain sentences. `threshold` is what the confidence was held
    against or, under `parity`, the group's cut-off; it is null if there was none. `rules` holds the
    rule that a refusal falls under or, with the paper's method, up to 20 that match.
    `situation_test` is null if there is none.
    """

    summary: str
    threshold: float | None
    rules: tuple[Rule, ...]
    situation_test: Situation | None


class Answer(Struct, gc=False):
    """The decision for one person, with its explanation.

    `id` identifies the decision, and `model` is the version that made it. `decision` is the label
    to act on, or null if the `action` is to abstain. `reason` names the case that applied, such as
    `fair_certain`. `base` is null if a value that the training rows never had left no prediction.
    `recommendation` is the label that IFAC suggests for an abstention that has a prediction.
    """

    id: str | None
    model: str
    action: Action
    decision: Label | None
    reason: str
    recommendation: Label | None
    base: Prediction | None
    explanation: Explanation


#: By a reason's number. A list is quicker to read for each request than the enum's properties.
_REASONS = [(reason.name, reason.action) for reason in Reason]


class Explainer:
    """Writes the answers for one model's decisions. `version` is the one that they name."""

    def __init__(self, checks: Checks, policy: Policy, version: str) -> None:
        self.schema = checks.schema
        self._index = checks.index
        self._version = version
        self._summarizer = Summarizer(
            checks.spec, checks.schema, checks.index.entries, policy.parity
        )
        settings = checks.spec.situation_test
        self._k = settings.k
        self._test_threshold = settings.threshold if checks.spec.method == "paper" else None
        # With None last, where the -1 of no label finds it.
        self._labels = (*checks.schema.labels, None)
        self._rules: Callable[[str], tuple[Rule, ...]] = lru_cache(4096)(self._lookup)

    def answers(self, ids: Iterable[str | None], decisions: Decisions) -> list[Answer]:
        """An answer for each row of `decisions`, under the id at the same position."""
        columns = (getattr(decisions, name).tolist() for name in Decision._fields)
        rows = map(Decision._make, zip(*columns, strict=True))
        return list(map(self._answer, ids, rows, strict=True))

    def _answer(self, id: str | None, row: Decision) -> Answer:
        reason, action = _REASONS[row.reason]
        base = situation = None
        rules = self._rules(row.rules)
        if row.prediction >= 0:
            base = Prediction(self.schema.labels[row.prediction], row.probability, row.confidence)
        if rules:
            situation = Situation(
                _finite(round(row.reference_rate - row.other_rate, 9)),
                self._test_threshold,
                self._k,
                _finite(row.reference_rate),
                _finite(row.other_rate),
                _finite(row.as_reference),
            )
        summary = self._summarizer(row, rules[0] if rules else None)
        explanation = Explanation(summary, _finite(row.threshold), rules, situation)
        decision, recommendation = self._labels[row.decision], self._labels[row.recommendation]
        return Answer(
            id, self._version, action, decision, reason, recommendation, base, explanation
        )

    def _lookup(self, ids: str) -> tuple[Rule, ...]:
        return tuple(self._index.rules[at] for at in self._index.positions(ids))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
