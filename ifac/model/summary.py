"""Puts the reasoning behind one decision in plain sentences."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ifac.core.spec import PolicySpec, Spec
from ifac.data.encoding.schema import COMBINATION, NOTHING, Schema
from ifac.policy.kinds import KINDS
from ifac.policy.thresholds import Parity, Reason
from ifac.rules.rule import Rule, phrase


class Decision(NamedTuple):
    """One row of `Decisions`, in plain values."""

    reason: int
    decision: int
    recommendation: int
    prediction: int
    probability: float
    confidence: float
    threshold: float
    unseen: int
    rules: str
    unfair: bool
    reference_rate: float
    other_rate: float
    as_reference: float
    group: int


class Summarizer:
    """Writes one model's summaries: what was done, the prediction, and the evidence."""

    def __init__(
        self, spec: Spec, schema: Schema, rules: Sequence[Rule], parity: Parity | None
    ) -> None:
        self._schema, self._labels = schema, schema.labels
        self._cutoff, self._matched = spec.model.cutoff, spec.method == "matched"
        self._whose = "in this group, " if KINDS[spec.policy.kind].per_group else ""
        self._openings = [[self._opening(r, prediction) for prediction in (0, 1)] for r in Reason]
        self._cutoff_text = f"{100 * self._cutoff:.10g}%"
        inclusive = spec.model.cutoff_inclusive
        self._sides = ("below", "at or above") if inclusive else ("not above", "above")
        self._parity = parity
        self._purpose = _purpose(spec.policy, parity.binding) if parity else ""
        self._first_rule = rules[0] if rules else None
        self._rule_sentences: dict[str, str] = {}

    def __call__(self, row: Decision, rule: Rule | None) -> str:
        """`rule` is the one that the explanation leads with."""
        if row.prediction < 0:
            pause = " Automated decisions are also paused." if row.reason == Reason.paused else ""
            return f"Sent to review. {self._never_had(row)}, so there is no prediction.{pause}"
        side = self._sides[row.prediction]
        summary = (
            f"{self._openings[row.reason][row.prediction]} {self._percent(row.probability)} for "
            f"{self._labels[1]}, {side} the cut-off of {self._cutoff_text}."
            f"{self._evidence(row, rule)}"
        )
        if self._parity and row.reason != Reason.paused:
            summary += self._group_cutoff(row, self._parity)
        if row.recommendation >= 0:
            summary += (
                f"{self._why_review(row)} IFAC recommends {self._labels[row.recommendation]}."
            )
        return summary

    def _opening(self, reason: Reason, prediction: int) -> str:
        lead = {
            Reason.fair_certain: "Kept.",
            Reason.fair_uncertain: "Sent to review as uncertain.",
            Reason.unfair_certain: "Sent to review as possibly unfair.",
            Reason.unfair_uncertain: f"Flipped to {self._labels[1 - prediction]} as likely unfair.",
            Reason.group_cutoff: f"Flipped to {self._labels[1 - prediction]} by a group cut-off.",
            Reason.unfair_kept: "Kept, though possibly unfair.",
        }.get(reason, "Sent to review: automated decisions are paused.")
        return f"{lead} The model predicts {self._labels[prediction]}: it gives this person"

    def _evidence(self, row: Decision, rule: Rule | None) -> str:
        if row.unseen != NOTHING:
            return f" {self._never_had(row)}, so the prediction was not checked."
        if rule is None:
            # Under `matched`, only refusals are checked.
            checked = not self._matched or row.prediction == 0
            return " No rule of unequal treatment applies." if checked else ""
        if rule.id not in self._rule_sentences:
            self._rule_sentences[rule.id] = self._describe(rule)
        test = self._matched_test(row) if self._matched else self._paper_test(row)
        return f" {self._rule_sentences[rule.id]} {test}"

    def _describe(self, rule: Rule) -> str:
        if not self._matched:
            return _describe_counts(rule)
        reference = f"alike people in the reference group ({self._schema.reference_name})"
        if rule.odds_ratio is None:
            people = f"people with {phrase(rule.group | rule.conditions)}"
            return f"An expert's rule compares refusals of {people} with {reference}."
        start = f"Among people with {phrase(rule.conditions)}, it" if rule.conditions else "It"
        # The odds are those of the people who fall under this very rule.
        rest = "" if rule is self._first_rule else ", where no earlier rule applies,"
        odds = f"{rule.odds_ratio:.2g} times the odds"
        return f"{start} gives people with {phrase(rule.group)}{rest} {odds} of {reference}."

    def _matched_test(self, row: Decision) -> str:
        text = f"As one of them, this person would get about {self._percent(row.as_reference, 0)}"
        if row.as_reference <= self._cutoff:
            return f"{text}, so the refusal would stand anyway."
        if math.isnan(row.other_rate):
            return f"{text}, which would pass."
        rates = (
            f"{percent(row.reference_rate, row.other_rate, 0)} on average in the reference "
            f"group, and {percent(row.other_rate, row.reference_rate, 0)} in this person's own"
        )
        agree = (
            "Similar people bear that out"
            if row.unfair
            else "But similar people fare no better there"
        )
        return f"{text}, which would pass. {agree}: the nearest get {rates}."

    def _paper_test(self, row: Decision) -> str:
        text = (
            f"Among similar people, {row.reference_rate:.0%} of the reference group had "
            f"{self._labels[1]}, against {row.other_rate:.0%} of the rest"
        )
        return f"{text}." if row.unfair else f"{text}: too small a difference to call unfair."

    def _group_cutoff(self, row: Decision, parity: Parity) -> str:
        """The cut-off, the limit that it serves, and why the row is reviewed if it is."""
        own = parity.cutoffs[row.group]
        lifted = parity.by_reference and row.unfair and not math.isnan(row.as_reference)
        score = row.as_reference if lifted else row.probability
        low, cutoff, high = (percent(max(v, 0), score) for v in (own.low, own.cutoff, own.high))
        text = f" The cut-off for {self._schema.groups[row.group]} is {cutoff}"
        text += ", as the model's." if own.cutoff == self._cutoff else f", {self._purpose}."
        if lifted:
            text += " It is held against this person's score as one of the reference group."
        if own.low < score <= own.high:
            return f"{text} Scores from {low} to {high} need a reviewer."
        if row.recommendation >= 0:
            return f"{text} That would change the prediction, which here only a reviewer may do."
        return text

    def _why_review(self, row: Decision) -> str:
        """For an uncertain prediction, how far from the cut-off it would have had to be."""
        if row.reason != Reason.fair_uncertain or self._parity:
            return ""
        kind = "an approval" if row.prediction else "a refusal"
        start = f"{self._whose}{kind}".capitalize()
        if math.isinf(row.threshold):
            return f" {start} always needs a reviewer."
        # The probability at which the confidence reaches the threshold.
        sure = row.threshold if row.prediction else 1 - row.threshold
        edge = sure * self._cutoff / (sure * self._cutoff + (1 - sure) * (1 - self._cutoff))
        side = "below" if row.prediction else "above"
        return f" {start} needs a reviewer {side} {percent(edge, row.probability)}."

    def _never_had(self, row: Decision) -> str:
        if row.unseen == COMBINATION:
            return "The training rows never had this combination of sensitive values"
        return f"The training rows never had this value of {self._schema.names[row.unseen]}"

    def _percent(self, probability: float, digits: int = 1) -> str:
        return percent(probability, self._cutoff, digits)


def describe_limits(settings: PolicySpec) -> dict[str, str]:
    """Each of parity's limits that is on, in words, by its key."""
    limits = {
        "max_pdr_gap": f"the gap in approval rates (PDR) within {settings.max_pdr_gap:g}",
        "max_fnr_gap": f"the gap in false negative rates (FNR) within {settings.max_fnr_gap:g}",
    }
    limits = {key: words for key, words in limits.items() if getattr(settings, key) < 1}
    if ratio := settings.min_impact_ratio:
        limits["min_impact_ratio"] = f"each group's impact ratio at {ratio:g} or more"
    return limits


def _purpose(settings: PolicySpec, binding: Sequence[str]) -> str:
    limits = describe_limits(settings)
    if named := [words for key, words in limits.items() if key in binding]:
        return f"which keeps {' and '.join(named)}"
    return "which gives the lowest cost" + (
        f" that keeps {' and '.join(limits.values())}" if limits else ""
    )


def percent(value: float, other: float, digits: int = 1) -> str:
    """A probability, with as many more digits as it takes to tell it from `other`, 0 and 1."""
    if abs(value - other) > 0.01 and 0.01 < value < 0.99:
        return f"{value:.{digits}%}"
    distance = min(round(abs(value - other), 15) or 1, value or 1, 1 - value or 1)
    while distance < 0.01 / 10**digits and digits < 6:
        digits += 1
    return f"{value:.{digits}%}"


def _describe_counts(rule: Rule) -> str:
    people = f"people with {phrase(rule.group | rule.conditions)}"
    if rule.slift is None:
        return f"An expert's rule marks the prediction {rule.prediction} for {people}."
    others = "the others in that situation" if rule.conditions else "everyone else"
    return (
        f"It predicts {rule.prediction} for {rule.hits / rule.cases:.0%} of {people}, against "
        f"{rule.other_hits / rule.other_cases:.0%} of {others}."
    )
