"""One rule, with the counts behind it."""

import hashlib
import json
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from ifac.core.arrays import Array
from ifac.core.values import Label
from ifac.data.encoding.schema import Schema

ID_LENGTH = 10
#: Pairs of a column's position and one of its items.
Itemset = tuple[tuple[int, int], ...]


class RuleCounts(NamedTuple):
    """The rows that meet a rule's conditions (cases), and those with its prediction (hits).

    The first two count inside the rule's group, and the others outside it.
    """

    cases: int
    hits: int
    other_cases: int
    other_hits: int


class Rule(Struct, frozen=True, omit_defaults=True):
    """A subgroup that the base model treats differently from others in the same situation.

    Of the `cases` in `group` that meet the `conditions`, the model predicts `prediction` for
    `hits`: that share is the `confidence`. `other_cases` and `other_hits` count the same outside
    the group. `slift` is the difference between the two shares, and `p_value` is from a Z-test of
    it. Under the method `matched`, the evidence is the `odds_ratio`: the odds that the model gives
    the people who fall under the rule, over those of alike people in the reference group.
    A condition of null stands for a missing value. The `source` says whether the rule was mined,
    or added by an expert, who gave the `reason`.
    """

    id: str
    group: dict[str, str | None]
    #: None stands for a missing value.
    conditions: dict[str, str | None]
    prediction: Label
    cases: int
    hits: int
    other_cases: int
    other_hits: int
    #: These three are None for an expert's rule that lacks the cases to measure them.
    confidence: float | None
    slift: float | None
    p_value: float | None
    #: None under the paper's method, or if there were no rows to measure it on.
    odds_ratio: float | None
    source: Literal["mined", "expert"]
    #: Why an expert added the rule.
    reason: str | None = None


def favours(group: Itemset, schema: Schema) -> bool | None:
    """Whether the group's rules are of favouritism or of discrimination; None if it has none."""
    if any(schema.reference[at] != item for at, item in group):
        return False
    return True if len(group) == len(schema.reference) else None


def holds(itemset: Itemset, items: Array) -> Array:
    """Marks the rows that have every item of the set."""
    marks = np.ones(len(items), bool)
    for at, item in itemset:
        marks &= items[:, at] == item
    return marks


def count_cases(
    group: Itemset, conditions: Itemset, items: Array, prediction: Array, schema: Schema
) -> RuleCounts:
    """A rule's counts in these rows. Whoever might be in the group, undisclosed, is on no side."""
    met = holds(conditions, items)
    inside, outside = met & holds(group, items), np.zeros(len(items), bool)
    for at, item in group:
        outside |= met & (items[:, at] != item) & (items[:, at] != schema.columns[at].missing)
    hit = prediction == favours(group, schema)
    return RuleCounts(
        cases=int(inside.sum()),
        hits=int((inside & hit).sum()),
        other_cases=int(outside.sum()),
        other_hits=int((outside & hit).sum()),
    )


def make_rule(
    group: Itemset,
    conditions: Itemset,
    counts: RuleCounts,
    schema: Schema,
    reason: str | None = None,
    odds_ratio: float | None = None,
) -> Rule:
    """A rule with its statistics, and an id that is the same in every fit that finds it.

    With a `reason` it is an expert's rule.
    """
    named_group, named_conditions = (
        {schema.names[at]: schema.columns[at].item_name(item) for at, item in sorted(itemset)}
        for itemset in (group, conditions)
    )
    prediction = schema.labels[bool(favours(group, schema))]
    content = json.dumps([named_group, named_conditions, str(prediction)], sort_keys=True)
    slift = _slift(counts)
    return Rule(
        hashlib.sha256(content.encode()).hexdigest()[:ID_LENGTH],
        named_group,
        named_conditions,
        prediction,
        *counts,
        confidence=counts.hits / counts.cases if counts.cases else None,
        slift=None if slift is None else float(slift),
        p_value=None if slift is None else math.erfc(z_score(*np.array(counts, float)) / 2**0.5),
        odds_ratio=odds_ratio,
        source="mined" if reason is None else "expert",
        reason=reason,
    )


def z_score(cases: Array, hits: Array, other_cases: Array, other_hits: Array) -> Array:
    """The size of the pooled two-proportion Z statistic."""
    pooled = (hits + other_hits) / (cases + other_cases)
    variance = pooled * (1 - pooled) * (1 / cases + 1 / other_cases)
    score: Array = abs(hits / cases - other_hits / other_cases) / np.sqrt(variance + 1e-300)
    return score


def ranked(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """By highest slift, then fewest conditions, then id."""

    def rank(rule: Rule) -> tuple[Fraction, int, str]:
        slift = _slift(rule)
        # A slift lies between -1 and 1, so 2 puts the rules without one last.
        return Fraction(2) if slift is None else -slift, len(rule.conditions), rule.id

    return tuple(sorted(rules, key=rank))


def _slift(counts: RuleCounts | Rule) -> Fraction | None:
    if not counts.cases or not counts.other_cases:
        return None
    return Fraction(counts.hits, counts.cases) - Fraction(counts.other_hits, counts.other_cases)


def phrase(items: dict[str, str | None]) -> str:
    """A group or conditions in words: `sex Female, age 60-69 and occupation Sales`."""
    *first, last = (f"{name} {'missing' if v is None else v}" for name, v in items.items())
    return f"{', '.join(first)} and {last}" if first else last
