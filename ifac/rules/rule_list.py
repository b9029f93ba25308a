"""The rules of the method `matched`: a list, in which a person falls under the first match."""

import math

import numpy as np

from ifac.core.arrays import Array
from ifac.core.spec import Spec
from ifac.data.encoding.schema import Schema
from ifac.rules.experts import StatedRule, added_rules, disabled_rules
from ifac.rules.index import RuleIndex
from ifac.rules.penalty_mining import mine_penalties
from ifac.rules.rule import Itemset, count_cases, holds, make_rule

_Content = tuple[Itemset, Itemset]


def build_rule_list(
    items: Array, prediction: Array, penalty: Array, schema: Schema, spec: Spec, notes: list[str]
) -> RuleIndex:
    """The experts' rules, then the mined ones. Rows whose penalty is NaN are not mined.

    A disabled rule keeps its place in the list, and exempts the people who fall under it. One that
    mining does not find comes before all that it does.
    """
    added, disabled = (
        _by_content(added_rules(schema, spec)),
        _by_content(disabled_rules(schema, spec, notes)),
    )
    measured = ~np.isnan(penalty)
    order = list(added)
    while True:
        free = measured.copy()
        for group, conditions in order:
            free &= ~holds(group + conditions, items)
        mined = list(mine_penalties(items[free], penalty[free], schema, spec.rules))
        if not (not_found := [each for each in disabled if each not in order + mined]):
            break
        order += not_found
    rules, exempt, free = [], [], measured.copy()
    for content in order + mined:
        group, conditions = content
        under = free & holds(group + conditions, items)
        free &= ~under
        odds_ratio = round(math.exp(-penalty[under].mean()), 6) if under.any() else None
        counts = count_cases(group, conditions, items, prediction, schema)
        reason = added[content].reason if content in added else None
        rules.append(make_rule(group, conditions, counts, schema, reason, odds_ratio))
        exempt.append(content in disabled and content not in added)
        if exempt[-1] and content not in mined:
            notes.append(
                f"rules.disable: {rules[-1].group | rules[-1].conditions} matches no mined rule. "
                "Its people are exempt all the same."
            )
    return RuleIndex.build(tuple(rules), schema, exempt=np.array(exempt, bool))


def _by_content(rules: list[StatedRule]) -> dict[_Content, StatedRule]:
    return {(rule.group, rule.conditions): rule for rule in rules}
