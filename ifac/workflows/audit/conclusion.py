"""An audit's findings in plain sentences, and whether they keep within the user's limits."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from scipy.stats import norm

from ifac.core.rates import DRIFT, FOUR_FIFTHS, LEAST_ROWS, Estimate
from ifac.reference.comparison import MIN_EXPLAINED
from ifac.reference.odds_ratio import highest
from ifac.rules.rule import phrase
from ifac.workflows.audit.results import Audit, GroupAudit, Limit, Period

#: An odds ratio must surely be under this to be called unequal treatment. Scores have no noise, so
#: the slightest difference is significant.
MATERIAL = 0.95
#: The chance of naming a group wrongly, shared among all the groups that are tested.
ALPHA = 0.05
MOST_NAMED = 3
PROBABILITIES = (
    "The figures for {columns} are estimated from probabilities, by regressing the decisions on "
    "them. That assumes that they are calibrated for these people, and that what they were made "
    "from, such as a surname or a postcode, tells nothing more about a decision once the group is "
    "known. Where it does, the true gap is usually smaller, and lies between this estimate and the "
    "weighted one{weighted}. No subgroups are searched by {columns}."
)


def conclude(audit: Audit, limits: Mapping[str, float | None]) -> Audit:
    """The audit with its conclusion. `limits` are the least values of fields of `GroupAudit`."""
    checked = [_check(audit, name, limit) for name, limit in limits.items() if limit is not None]
    unit = "decisions" if audit.period else "people"
    paragraphs = [
        f"This audit of {audit.rows:,} {unit} covers {audit.subject}.",
        _impact(audit),
        _treatment(audit),
        _other_versions(audit),
        _features(audit),
        _thin_data(audit),
        _probabilities(audit),
        _period(audit, audit.period) if audit.period else "",
        *map(_limit_in_words, checked),
    ]
    return replace(audit, conclusion=[each for each in paragraphs if each], limits=checked)


def _impact(audit: Audit) -> str:
    measured = _measured(audit, "impact_ratio")
    if not measured:
        return "The data is too thin to compare any group's approval rate with the reference's."
    level = ALPHA / len(measured)
    lower = {
        name: group
        for name, group in measured.items()
        if _value(group.impact_ratio) < 1 and group.p_value is not None and group.p_value < level
    }
    adverse = {n: g for n, g in lower.items() if _value(g.impact_ratio) < FOUR_FIFTHS}
    named = _listed(
        f"{name} is approved {_in_words(group.impact_ratio)} times as often as "
        f"{_reference_of(name, audit)}"
        for name, group in _alone_first(adverse or lower, audit)
    )
    if adverse:
        return f"The impact is unequal, and fails the four-fifths rule: {named}."
    if lower:
        return f"The impact is unequal, though within the four-fifths rule: {named}."
    return (
        "No unequal impact was found: no group is approved significantly less often than its "
        "reference."
    )


def _treatment(audit: Audit) -> str:
    measured = _measured(audit, "odds_ratio")
    if not measured:
        cause = (
            "that takes scores, or each person's own sensitive values"
            if audit.probable and not audit.has_scores
            else "there are too few alike people on the two sides"
        )
        return f"Whether alike people are treated alike cannot be told: {cause}."
    errors = _errors_for(len(measured))
    penalised = {n: g for n, g in measured.items() if highest(g.odds_ratio, errors) < MATERIAL}
    if not penalised and not audit.subgroups:
        return _no_penalty(audit, measured)
    sentences = []
    if penalised:
        named = _listed(
            f"{name} gets {_in_words(group.odds_ratio)} times the odds of "
            f"{_reference_of(name, audit)}"
            for name, group in _alone_first(penalised, audit)
        )
        sentences.append(f"The treatment is unequal. With the same grounded features, {named}.")
    else:
        sentences.append("No whole group is treated worse, but the treatment is unequal in parts.")
    if narrow := [rule for rule in audit.subgroups if rule.conditions or not penalised]:
        named = _listed(
            f"people with {phrase(rule.group | rule.conditions)} ({rule.odds_ratio:.2g} times the "
            "odds)"
            for rule in narrow
        )
        sentences.append(f"The clearest penalties fall on {named}.")
    if not audit.has_scores:
        sentences.append("Legitimate grounds that the spec lacks would look like a penalty too.")
    elif audit.explained is not None and audit.explained < MIN_EXPLAINED:
        sentences.append(
            "The grounded features and the groups explain only "
            f"{math.floor(100 * audit.explained)}% "
            "of the score, so some of this may come from other columns that the model reads."
        )
    return " ".join(sentences)


def _no_penalty(audit: Audit, measured: Mapping[str, GroupAudit]) -> str:
    text = (
        "No unequal treatment was found: with the same grounded features, no group gets clearly "
        "lower odds than its reference."
    )
    if unsure := [n for n, g in measured.items() if (g.odds_ratio.lower or 0) < FOUR_FIFTHS]:
        return (
            f"{text} But the data is too thin to rule out a penalty of a fifth for "
            f"{_listed(unsure)}."
        )
    if any(_value(g.impact_ratio, 1) < FOUR_FIFTHS for g in measured.values()):
        return f"{text} The gap comes from the features, which then need a business justification."
    return text


def _other_versions(audit: Audit) -> str:
    if not audit.other_versions:
        return ""
    ratios = {(v, name): r for v, each in audit.other_versions.items() for name, r in each.items()}
    errors = _errors_for(max(len(ratios), 1))
    named = _listed(
        f"{version} gives {name} {_in_words(ratio)} times the odds"
        for (version, name), ratio in sorted(ratios.items(), key=lambda each: _value(each[1]))
        if highest(ratio, errors) < MATERIAL
    )
    others = (
        f"The treatment is unequal in others: {named}."
        if named
        else "No other shows a clear penalty."
    )
    return f"That is for {audit.version}, the version with the most decisions. {others}"


def _features(audit: Audit) -> str:
    sentences = []
    worst = min(audit.gaps, key=lambda parts: parts.gap, default=None)
    if worst and worst.gap < 0 and (large := {n: s for n, s in worst.shares.items() if s >= 0.1}):
        named = _listed(f"{name} ({share:.0%})" for name, share in large.items())
        rest = (
            f"; {worst.unexplained:.0%} is explained by no column"
            if worst.unexplained >= 0.2
            else ""
        )
        sentences.append(
            f"Of the gap for {worst.column}={worst.value}, these carry most: {named}{rest}."
        )
    if audit.proxies:
        strongest = {proxy.feature: proxy for proxy in reversed(audit.proxies)}
        named = _listed(
            f"{each.feature} for {each.column}={each.value} (AUC {each.auc:.2f})"
            for each in sorted(strongest.values(), key=lambda proxy: -proxy.auc)
        )
        sentences.append(f"Features that can act as proxies: {named}.")
    return " ".join(sentences)


def _thin_data(audit: Audit) -> str:
    groups, sentences = dict(audit.compared()), []
    if small := sum(group.pdr.value is None for group in groups.values()):
        groups_are = "1 group is" if small == 1 else f"{small} groups are"
        sentences.append(
            f"{groups_are} too small to measure, with under {LEAST_ROWS} known decisions."
        )
    for column, values in audit.columns.items():
        if (count := audit.undisclosed[column]) >= 0.05 * audit.rows:
            sentences.append(f"{column} is unknown for {count / audit.rows:.0%} of the people.")
        reference = values.get(audit.reference[column])
        if values and (reference is None or reference.pdr.value is None):
            sentences.append(
                f"Too few have the reference value of {column}, {audit.reference[column]}."
            )
    ratios = {name: group.impact_ratio for name, group in _measured(audit, "impact_ratio").items()}
    if unsure := [
        n for n, r in ratios.items() if (r.lower or 0) < FOUR_FIFTHS < 1 <= (r.upper or 0)
    ]:
        sentences.append(
            f"The data is too thin to apply the four-fifths rule to {_listed(unsure)}."
        )
    shares = {name: group.not_comparable or 0 for name, group in groups.items()}
    if apart := [f"{share:.0%} of {name}" for name, share in shares.items() if share >= 0.1]:
        sentences.append(
            f"The reference group has nobody alike for {_listed(apart)}, so a penalty on them may "
            "go unseen."
        )
    return " ".join(sentences)


def _probabilities(audit: Audit) -> str:
    if not audit.probable:
        return ""
    measured = _alone_first(_measured(audit, "impact_ratio"), audit)
    weighted = (
        f" ({g.weighted_impact_ratio:.2f} for {n})" for n, g in measured if g.weighted_impact_ratio
    )
    return PROBABILITIES.format(columns=" and ".join(audit.probable), weighted=next(weighted, ""))


def _period(audit: Audit, period: Period) -> str:
    sentences = [
        "Approval rates are those of final decisions; odds ratios are those of the base model's "
        "scores."
    ]
    if undecided := period.reviews.undecided:
        waiting = f"{undecided:,} ({undecided / audit.rows:.1%})"
        sentences.append(
            f"Abstentions that have no verdict, and are in no approval rate: {waiting}."
        )
    if period.deleted != 0:
        count = "some" if period.deleted is None else f"{period.deleted:,}"
        sentences.append(f"Decisions that were erased or purged, and are not counted: {count}.")
    if pauses := sum(switch.paused for switch in period.pauses):
        times = "once" if pauses == 1 else f"{pauses} times"
        sentences.append(f"Automated decisions were paused {times}.")
    moved = (
        g for each in period.drift for g, (*_, score) in each.pdr.items() if abs(score) >= DRIFT
    )
    if drifted := list(dict.fromkeys(moved)):
        sentences.append(f"The approval rate has drifted since the fit for {_listed(drifted)}.")
    return " ".join(sentences)


def _check(audit: Audit, name: str, limit: float) -> Limit:
    """A group breaks a limit if its estimate is below it, and chance does not explain its gap."""
    measured = {group: getattr(found, name) for group, found in _measured(audit, name).items()}
    if name == "odds_ratio":
        for version, ratios in audit.other_versions.items():
            measured |= {f"{group} under {version}": each for group, each in ratios.items()}
    broken = [group for group, each in measured.items() if each.value < limit and each.upper < 1]
    return Limit(name, limit, bool(measured) and not broken, broken)


def _limit_in_words(limit: Limit) -> str:
    name = f"The limit of {limit.limit:g} on the {limit.name.replace('_', ' ')}"
    if limit.met:
        return f"{name} is met."
    if limit.broken_by:
        return f"{name} is broken by {_listed(limit.broken_by)}."
    return f"{name} is not met, since no group could be measured."


def _measured(audit: Audit, name: str) -> dict[str, GroupAudit]:
    """The groups that have this ratio, from the lowest up."""
    found = [each for each in audit.compared() if getattr(each[1], name).value is not None]
    return dict(sorted(found, key=lambda each: getattr(each[1], name).value))


def _alone_first(groups: Mapping[str, GroupAudit], audit: Audit) -> list[tuple[str, GroupAudit]]:
    return sorted(groups.items(), key=lambda each: each[0] in audit.groups)


def _reference_of(name: str, audit: Audit) -> str:
    if name in audit.groups:
        return audit.reference_group
    return next(value for column, value in audit.reference.items() if name.startswith(f"{column}="))


def _errors_for(tests: int) -> float:
    """The standard errors from which one of so many findings is no chance."""
    return float(norm.isf(ALPHA / 2 / tests))


def _value(estimate: Estimate, otherwise: float = 0) -> float:
    return otherwise if estimate.value is None else estimate.value


def _in_words(ratio: Estimate) -> str:
    return f"{ratio.value:.2f} ({ratio.lower:.2f} to {ratio.upper:.2f})"


def _listed(items: Iterable[str]) -> str:
    items = list(items)
    more = f"; and {len(items) - MOST_NAMED} more" if items[MOST_NAMED:] else ""
    return "; ".join(items[:MOST_NAMED]) + more
