"""The base model and the two checks: all that is known of a row before the policy acts."""

from dataclasses import dataclass

import numpy as np

from ifac.base_model.runtime import BaseModel
from ifac.core.arrays import WORTH_MERGING, Array, blocks, distinct, in_parallel
from ifac.core.spec import BaseSpec, Spec
from ifac.data.encoding.schema import NOTHING, Rows, Schema
from ifac.policy.checked import Checked
from ifac.reference.score import Regression, as_probability
from ifac.rules.index import RuleIndex
from ifac.situation.situation_test import SituationTest

#: Many rows are checked in blocks of this size, which bounds memory and spreads over threads.
BLOCK = 2048


@dataclass(frozen=True)
class Checks:
    """The fitted base model, rules and situation test, which every kind of policy shares."""

    spec: Spec
    schema: Schema
    base: BaseModel
    index: RuleIndex
    situation: SituationTest
    #: None under the paper's method.
    reference_score: Regression | None = None

    def run(self, rows: Rows, *, parallel: bool = False, passive: bool = False) -> Checked:
        """Predicts each row, matches it with the rules, and tests those at risk.

        Among many rows, each distinct one is checked once. `parallel` spreads them over all cores.
        If `passive`, a row with an unseen value is predicted too where the base model can take it.
        """
        if len(rows) < WORTH_MERGING:
            return self._run(rows, passive)
        copies = inverse = np.arange(len(rows))
        # Rows with equal values may still differ in the spelling of a pooled level.
        if not self.schema.spelled:
            copies, inverse = distinct(rows.values)

        def run_block(block: slice) -> Checked:
            return self._run(rows.take(copies[block]), passive)

        mapping = in_parallel if parallel and len(copies) > BLOCK else map
        return Checked.join(mapping(run_block, blocks(len(copies), BLOCK))).take(inverse)

    def run_on_scores(self, rows: Rows, probability: Array) -> Checked:
        """Like `run`, for rows whose probability is known. NaN is that of a row with no score."""

        def run_block(block: slice) -> Checked:
            part = rows.take(block)
            group = self.schema.group_of(part)
            unseen = self.base.unseen_in(part, self.schema, group)
            return self._check(part, group, unseen, probability[block])

        return Checked.join(in_parallel(run_block, blocks(len(rows), BLOCK)))

    def _run(self, rows: Rows, passive: bool) -> Checked:
        group = self.schema.group_of(rows)
        unseen = self.base.unseen_in(rows, self.schema, group)
        scorable = self.base.can_score(rows, self.schema) if passive else unseen == NOTHING
        probability = predict(rows, scorable, self.base, self.schema, self.spec.model)
        return self._check(rows, group, unseen, probability)

    def _check(self, rows: Rows, group: Array, unseen: Array, probability: Array) -> Checked:
        cutoff = self.spec.model.cutoff
        favourable = (probability > cutoff).astype(np.int8)
        at_risk, rules = self.index.match(rows.items + self.schema.offsets[:-1], favourable)
        known = unseen == NOTHING
        rules[~known] = ""
        at_risk &= known
        as_reference, tested = np.full(len(rows), np.nan), at_risk
        if self.reference_score and at_risk.any():
            as_reference[at_risk] = as_probability(self.reference_score(rows.take(at_risk)), cutoff)
            tested = as_reference > cutoff
        rates = np.full((len(rows), 2), np.nan)
        if tested.any():
            rates[tested] = self.situation.rates(rows.take(tested))
        reference, other = rates.T
        return Checked(
            group=group,
            unseen=unseen,
            prediction=np.where(np.isnan(probability), np.int8(-1), favourable),
            probability=probability,
            confidence=confidence(probability, cutoff),
            rules=rules,
            reference_rate=reference,
            other_rate=other,
            unfair=tested & self._neighbours_agree(reference, other),
            as_reference=as_reference,
        )

    def _neighbours_agree(self, reference: Array, other: Array) -> Array | bool:
        if self.spec.method == "matched":
            # Where the person's own group has no records, nothing speaks against the regression.
            return ~(other >= reference)
        threshold = self.spec.situation_test.threshold
        # A threshold of 0 turns the situation test off, even for rows whose score is negative.
        return threshold == 0 or reference - other >= threshold - 1e-8


def predict(
    rows: Rows, chosen: Array, base: BaseModel, schema: Schema, settings: BaseSpec
) -> Array:
    """The probability of the favourable label. Other rows never reach the model, and get NaN."""
    if len(rows) and chosen.all():
        return base.probability(rows, schema, settings)
    probability = np.full(len(rows), np.nan)
    if chosen.any():
        probability[chosen] = base.probability(rows.take(chosen), schema, settings)
    return probability


def confidence(probability: Array, cutoff: float) -> Array:
    """`max(q, 1 - q)`, where q is the probability with its odds divided by the cutoff's."""
    favourable, unfavourable = probability * (1 - cutoff), (1 - probability) * cutoff
    # Rounded, so that scores of 0.43 and 0.57 are equally confident.
    result: Array = (np.maximum(favourable, unfavourable) / (favourable + unfavourable)).round(12)
    return result
