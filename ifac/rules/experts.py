"""Rules that experts add or disable in the spec."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ifac.core.arrays import Array
from ifac.core.errors import IfacError, listed
from ifac.core.spec import ExpertRule, Method, Spec
from ifac.core.values import Label, Spellings
from ifac.data.encoding.schema import Schema
from ifac.rules.rule import Itemset, Rule, RuleCounts, count_cases, favours, make_rule

#: Stands in the console's lines that disable a rule, for the expert to replace.
WHY = "Say here why this rule should not apply"


@dataclass(frozen=True)
class StatedRule:
    """An expert's rule in the schema's terms."""

    group: Itemset
    conditions: Itemset
    reason: str

    def measure(self, items: Array, prediction: Array, schema: Schema) -> Rule:
        """The rule with its counts in these rows."""
        counts = count_cases(self.group, self.conditions, items, prediction, schema)
        return make_rule(self.group, self.conditions, counts, schema, self.reason)

    def unmeasured(self, schema: Schema) -> Rule:
        """The rule with its id and names, and no counts."""
        return make_rule(self.group, self.conditions, RuleCounts(0, 0, 0, 0), schema, self.reason)


def refuse_placeholders(spec: Spec) -> None:
    """Raises `IfacError` for an entry whose reason is still the one that it was pasted with."""
    for table, entries in (("add", spec.rules.add), ("disable", spec.rules.disable)):
        for stated in entries:
            if WHY.lower() in stated.reason.lower():
                content = stated.group | stated.conditions
                raise IfacError(
                    f"spec, rules.{table}: {content} needs your own reason, not {WHY!r}"
                )


def amend(
    mined: list[Rule], items: Array, prediction: Array, schema: Schema, spec: Spec, notes: list[str]
) -> list[Rule]:
    """Under the paper's method: the mined rules less the disabled ones, plus the added ones."""
    rules = {rule.id: rule for rule in mined}
    for stated in disabled_rules(schema, spec, notes):
        rule = stated.measure(items, prediction, schema)
        if rules.pop(rule.id, None) is None:
            notes.append(f"rules.disable: {rule.group | rule.conditions} matches no mined rule.")
    for stated in added_rules(schema, spec):
        rule = stated.measure(items, prediction, schema)
        rules[rule.id] = rule
    return list(rules.values())


def added_rules(schema: Schema, spec: Spec) -> list[StatedRule]:
    """The spec's `rules.add`. Raises `IfacError` for one that cannot be a rule."""
    try:
        return [resolve(stated, schema, spec.method) for stated in spec.rules.add]
    except IfacError as error:
        raise IfacError(f"spec, rules.add: {error}") from None


def disabled_rules(schema: Schema, spec: Spec, notes: list[str]) -> list[StatedRule]:
    """The spec's `rules.disable`. One that cannot be a rule, as after new bins, gets a note."""
    found = []
    for stated in spec.rules.disable:
        try:
            found.append(resolve(stated, schema, spec.method))
        except IfacError as error:
            content = stated.group | stated.conditions
            notes.append(f"rules.disable: {content} matches no mined rule: {error}.")
    return found


def resolve(stated: ExpertRule, schema: Schema, method: Method) -> StatedRule:
    """Finds the rule's columns and items, or raises `IfacError`."""
    group = _itemset(stated.group, range(len(schema.sensitive)), schema)
    conditions = _itemset(stated.conditions, schema.grounded, schema)
    if any(item == schema.columns[at].missing for at, item in group):
        raise IfacError("a rule's group cannot be undisclosed")
    if (favoured := favours(group, schema)) is None:
        raise IfacError(f"{stated.group} contains the reference group, and so has no rules")
    if favoured and method == "matched":
        raise IfacError(
            f'{stated.group} is the reference group, which has rules only with method = "paper"'
        )
    if stated.prediction is not None and schema.label_spellings.find(stated.prediction) != favoured:
        raise IfacError(f"a rule for {stated.group} has the prediction {schema.labels[favoured]!r}")
    return StatedRule(group, conditions, stated.reason)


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
    return tuple(sorted(pairs))
