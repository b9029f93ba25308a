"""Rules that experts add or disable in the spec."""

from collections.abc import Mapping, Sequence

import numpy as np

from ifac.core.arrays import Array
from ifac.core.errors import IfacError, listed
from ifac.core.spec import ExpertRule, RulesSpec
from ifac.core.values import Label, Spellings
from ifac.data.encoding.schema import Schema
from ifac.rules.rule import Itemset, Rule, RuleCounts, favours, make_rule


def amend(
    mined: list[Rule],
    items: Array,
    prediction: Array,
    schema: Schema,
    spec: RulesSpec,
    notes: list[str],
) -> list[Rule]:
    """The mined rules less the disabled ones, plus the added ones measured on the same rows."""
    rules = {rule.id: rule for rule in mined}
    for stated in spec.disable:
        try:
            rules.pop(_measure(stated, items, prediction, schema).id)
        except (IfacError, KeyError) as error:
            cause = f": {error}" if isinstance(error, IfacError) else ""
            content = stated.group | stated.conditions
            notes.append(f"rules.disable: {content} matches no mined rule{cause}.")
    for stated in spec.add:
        try:
            rule = _measure(stated, items, prediction, schema)
        except IfacError as error:
            raise IfacError(f"spec, rules.add: {error}") from None
        rules[rule.id] = rule
    return list(rules.values())


def _measure(stated: ExpertRule, items: Array, prediction: Array, schema: Schema) -> Rule:
    group = _itemset(stated.group, range(len(schema.sensitive)), schema)
    conditions = _itemset(stated.conditions, schema.grounded, schema)
    if any(item == schema.columns[at].missing for at, item in group):
        raise IfacError("a rule's group cannot be undisclosed")
    if (favoured := favours(group, schema)) is None:
        raise IfacError(f"{stated.group} contains the reference group, and so has no rules")
    if stated.prediction is not None and schema.label_spellings.find(stated.prediction) != favoured:
        raise IfacError(f"a rule for {stated.group} has the prediction {schema.labels[favoured]!r}")
    inside, met = _holds(group, items), _holds(conditions, items)
    hit = met & (prediction == favoured)
    counts = RuleCounts(
        cases=int((met & inside).sum()),
        hits=int((hit & inside).sum()),
        other_cases=int((met & ~inside).sum()),
        other_hits=int((hit & ~inside).sum()),
    )
    return make_rule(group, conditions, counts, schema, stated.reason)


def _itemset(stated: Mapping[str, Label], allowed: Sequence[int], schema: Schema) -> Itemset:
    names = Spellings({schema.names[at]: at for at in allowed})
    pairs: list[tuple[int, int]] = []
    for name, value in stated.items():
        if (at := names.find(name)) is None:
            raise IfacError(f"{name!r} is not one of {listed(names.exact)}")
        if (item := schema.columns[at].item_named(value)) is None:
            raise IfacError(f"{name!r} has no {value!r}, only {listed(schema.columns[at].levels)}")
        if at in dict(pairs):
            raise IfacError(f"{name!r} is named twice")
        pairs.append((at, item))
    return tuple(pairs)


def _holds(itemset: Itemset, items: Array) -> Array:
    holds = np.ones(len(items), bool)
    for at, item in itemset:
        holds &= items[:, at] == item
    return holds
