"""The base model and the two checks: all that is known of a row before the policy acts."""

from dataclasses import dataclass

import numpy as np

from ifac.base_model.runtime import BaseModel
from ifac.core.arrays import WORTH_MERGING, Array, blocks, distinct, in_parallel
from ifac.core.spec import Spec
from ifac.data.encoding.schema import NOTHING, Rows, Schema
from ifac.policy.checked import Checked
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

    def run(self, rows: Rows, *, parallel: bool = False) -> Checked:
        """Predicts each row, matches it with the rules, and tests those at risk.

        Among many rows, each distinct one is checked once. `parallel` spreads them over all cores.
        """
        if len(rows) < WORTH_MERGING:
            return self._run(rows)
        copies = inverse = np.arange(len(rows))
        # Rows with equal values may still differ in the spelling of a pooled level.
        if not self.schema.spelled:
            copies, inverse = distinct(rows.values)
        parts = (rows.take(copies[block]) for block in blocks(len(copies), BLOCK))
        spread = parallel and len(copies) > BLOCK
        results = in_parallel(self._run, parts) if spread else map(self._run, parts)
        return Checked.join(results).take(inverse)

    def _run(self, rows: Rows) -> Checked:
        group = self.schema.group_of(rows)
        unseen = self.base.unseen_in(rows, self.schema, group)
        known = unseen == NOTHING
        cutoff = self.spec.model.cutoff
        probability = predict(rows, known, self.base, self.schema, cutoff)
        favourable = (probability > cutoff).astype(np.int8)
        at_risk, rules = self.index.match(rows.items + self.schema.offsets[:-1], favourable)
        rules[~known] = ""
        at_risk &= known
        rates = np.full((len(rows), 2), np.nan)
        if at_risk.any():
            rates[at_risk] = self.situation.rates(rows.take(at_risk))
        reference, other = rates.T
        threshold = self.spec.situation_test.threshold
        # A threshold of 0 turns the situation test off, even for rows whose score is negative.
        unfair = at_risk if threshold == 0 else reference - other >= threshold - 1e-8
        prediction = np.where(known, favourable, np.int8(-1))
        certainty = confidence(probability, cutoff)
        return Checked(
            group, unseen, prediction, probability, certainty, rules, reference, other, unfair
        )


def predict(rows: Rows, known: Array, base: BaseModel, schema: Schema, cutoff: float) -> Array:
    """The probability of the favourable label. Rows that are not known never reach the model."""
    if len(rows) and known.all():
        return base.probability(rows, schema, cutoff)
    probability = np.full(len(rows), np.nan)
    if known.any():
        probability[known] = base.probability(rows.take(known), schema, cutoff)
    return probability


def confidence(probability: Array, cutoff: float) -> Array:
    """`max(q, 1 - q)`, where q is the probability with its odds divided by the cutoff's."""
    favourable, unfavourable = probability * (1 - cutoff), (1 - probability) * cutoff
    # Rounded, so that scores of 0.43 and 0.57 are equally confident.
    result: Array = (np.maximum(favourable, unfavourable) / (favourable + unfavourable)).round(12)
    return result
