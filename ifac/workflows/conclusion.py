"""What a fit found, in a few sentences."""

import numpy as np

from ifac.core.stages import on_common_groups
from ifac.model.baseline import Diagnostics
from ifac.model.model import Model
from ifac.rules.rule import Rule, phrase
from ifac.workflows.gap_wording import impact_in_words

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
    stages = on_common_groups(
        {
            name: stage
            for name, stage in model.baseline.stages(model.schema.grouping).items()
            if name != "automated"
        }
    )
    base, final = stages["base"], stages.get("final")
    if (ends := base.gap_groups["pdr"]) is None:
        return "The groups are too small for their approval rates to be compared."
    lowest, highest = (base.groups[group].pdr.value for group in (ends.lowest, ends.highest))
    gap = f"{lowest:.1%} of {ends.lowest}, against {highest:.1%} of {ends.highest}"
    lead = (
        "In all, the model approves"
        if model.rules
        else "Its impact can still be unequal: it approves"
    )
    impact = final and impact_in_words(final)
    return f"{lead} {gap}." + (f" In final decisions, {impact}." if impact else "")


def _largest(sizes: dict[str, float]) -> str:
    names = sorted(sizes, key=lambda name: -sizes[name])
    more = f"; and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
    return "; ".join(names[:MOST_NAMED]) + more
