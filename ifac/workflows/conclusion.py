"""What a fit found, in a few sentences."""

import numpy as np

from ifac.core.rates import UNDISCLOSED, UNSEEN
from ifac.model.baseline import Diagnostics
from ifac.model.model import Model
from ifac.rules.rule import Rule, phrase

#: The rules, and the groups, that are named. The others are counted.
MOST_NAMED = 3
#: A share of a group that could not be compared is worth a word from here up.
WORTH_SAYING = 0.05


def conclusion(model: Model) -> str:
    """Who is penalised, by how much and how many they are; or else which gaps remain."""
    diagnostics = model.baseline.diagnostics
    sentences = _penalties(model) if model.rules else _no_penalty(model)
    if diagnostics:
        sentences += _caveats(diagnostics)
    return " ".join([*sentences, _remaining_gap(model)]).strip()


def _penalties(model: Model) -> list[str]:
    baseline = model.baseline
    rows = int(np.sum(baseline.tallies["base"]))
    affected = f"{baseline.unfair:,} of {rows:,} people ({baseline.unfair / rows:.1%})"
    rules = list(model.rules)
    if model.spec.method == "paper":
        rules.sort(key=lambda rule: -baseline.unfair_by_rule.get(rule.id, 0))
    # Under `matched`, a rule covers only the people whom the earlier ones leave.
    joint = "; " if model.spec.method == "paper" else "; of the rest, "
    named = joint.join(_who(rule, model) for rule in rules[:MOST_NAMED])
    if more := len(rules[MOST_NAMED:]):
        named += f"; and `ifac rules` lists {more:,} more"
    if model.spec.method == "paper":
        return [
            f"The model treats some subgroups differently: {named}.",
            f"{affected} get a prediction that is found unfair.",
        ]
    return [
        "The model treats groups unequally. Against alike people in the reference group "
        f"({model.schema.reference_name}), it gives {named}.",
        f"{affected} are refused who would pass in the reference group.",
    ]


def _who(rule: Rule, model: Model) -> str:
    people = f"people with {phrase(rule.group | rule.conditions)}"
    count = model.baseline.unfair_by_rule.get(rule.id, 0)
    if model.spec.method == "paper":
        return f"{people} get {rule.prediction} ({count:,} unfairly)"
    odds = "unmeasured odds" if rule.odds_ratio is None else f"{rule.odds_ratio:.2g} times the odds"
    return f"{odds} to {people} ({count:,} refused unfairly)"


def _no_penalty(model: Model) -> list[str]:
    if model.spec.method == "paper":
        return ["No rule of unequal treatment was found."]
    return [
        "No unequal treatment was found: nowhere does the model give a group clearly lower odds "
        "than reference people with the same grounded features."
    ]


def _caveats(diagnostics: Diagnostics) -> list[str]:
    sentences = []
    if favoured := diagnostics.favoured:
        named = _largest(
            {f"{group} ({odds:.2g} times the odds)": odds for group, odds in favoured.items()}
        )
        sentences.append(f"It favours {named} over the reference group.")
    shares = {
        group: share for group, share in diagnostics.not_comparable.items() if share >= WORTH_SAYING
    }
    if shares:
        named = _largest({f"{share:.0%} of {group}": share for group, share in shares.items()})
        sentences.append(
            f"The reference group has nobody alike for {named}, so a penalty on them may go unseen."
        )
    return sentences


def _remaining_gap(model: Model) -> str:
    groups = model.baseline_rates["base"]
    rates = {
        group: each.pdr.value
        for group, each in groups.items()
        if each.pdr.value is not None and group not in (UNDISCLOSED, UNSEEN)
    }
    if len(rates) < 2:
        return "The groups are too small for their approval rates to be compared."
    lowest, highest = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
    gap = f"{rates[lowest]:.1%} of {lowest}, against {rates[highest]:.1%} of {highest}"
    if model.rules:
        return f"In all, the model approves {gap}."
    return f"Its impact can still be unequal: it approves {gap}."


def _largest(sizes: dict[str, float]) -> str:
    names = sorted(sizes, key=lambda name: -sizes[name])
    more = f"; and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
    return "; ".join(names[:MOST_NAMED]) + more
