"""What the overview leads with. The limits are those of the alerts in `monitoring/alerts.yml`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ifac.core.rates import DRIFT, FOUR_FIFTHS, LEAST_ROWS, Rate, comparable
from ifac.workflows.gap_wording import impact_in_words
from ifac_service.console import wording
from ifac_service.console.pages import link
from ifac_service.monitoring.fairness import Report
from ifac_service.monitoring.oversight import Reviewer
from ifac_service.monitoring.workload import Workload

#: The latest decisions have a lower limit of drift, for falls only.
RECENT_FALL = 3.2
COVERAGE_SLACK, MOST_UNSEEN = 0.05, 0.02
#: A ratio that moves by less has not moved, as it is shown.
_SAME = 0.005


@dataclass(frozen=True)
class Finding:
    """A sentence or two, and where to read more."""

    text: str
    address: str
    urgent: bool


def about_groups(report: Report, recent: Mapping[str, Rate]) -> Iterator[Finding]:
    """The worst group, what has changed since the fit, and what reviews do to the gap."""
    yield _worst_group(report)
    yield from list(_drifts(report, recent)) or _no_drift(report)
    yield from _reviews(report)
    if (report.unseen.lower or 0) > MOST_UNSEEN:
        text = f"{report.unseen.value:.1%} of requests hold a value that the model has never seen."
        yield Finding(text, link(reason="unseen_value"), True)
    coverage, target = report.coverage, report.coverage_target
    if coverage.lower is None or coverage.upper is None:
        return
    if not coverage.lower - COVERAGE_SLACK <= target <= coverage.upper + COVERAGE_SLACK:
        text = f"{coverage.value:.1%} were decided without a reviewer; the target is {target:.0%}."
        yield Finding(text, "#review", True)


def about_reviewers(workload: Workload, reviewers: Sequence[Reviewer]) -> Iterator[Finding]:
    """Overdue cases, and flagged reviewers."""
    if workload.overdue:
        yield Finding(f"Overdue for review: {wording.cases(workload.overdue)}.", link(), True)
    for reviewer in reviewers:
        if groups := "; ".join(map(wording.group, reviewer.flagged)):
            text = f"{reviewer.name} refuses more often than colleagues on like cases: {groups}."
            yield Finding(text, link("reviewers"), True)


def _worst_group(report: Report) -> Finding:
    final = report.stages["final"]
    if (worst := impact_in_words(final)) is None:
        needs = f"{LEAST_ROWS} final decisions, as does the reference group"
        return Finding(f"No group can be compared yet: each needs {needs}.", "#pdr", False)
    ratios = (final.groups[group].impact_ratio for group in comparable(final.groups, "pdr"))
    below = sum((ratio.upper or 1) < FOUR_FIFTHS for ratio in ratios)
    surely = f" Surely below four fifths: {wording.counted(below, 'group')}." if below else ""
    return Finding(f"In the end, {wording.group(worst)}.{surely}", "#pdr", bool(below))


def _drifts(report: Report, recent: Mapping[str, Rate]) -> Iterator[Finding]:
    now, then = report.stages["automated"].groups, report.baseline["automated"]
    for group, drift in sorted(report.drift.items(), key=lambda each: each[1].pdr or 0):
        name = wording.group(group)
        approvals = f"The positive decision rate of {name}"
        if drift.pdr and abs(drift.pdr) > DRIFT:
            yield _moved(approvals, then[group].pdr, now[group].pdr, drift.pdr, "#trend")
        elif drift.recent_pdr and drift.recent_pdr < -RECENT_FALL:
            lately = f"{approvals}, in its latest {recent[group].cases:,} decisions,"
            yield _moved(lately, then[group].pdr, recent[group], drift.recent_pdr, "#trend")
        if drift.fnr and abs(drift.fnr) > DRIFT:
            misses = f"The false negative rate of {name}"
            yield _moved(misses, then[group].fnr, now[group].fnr, drift.fnr, "#fnr")


def _moved(what: str, then: Rate, now: Rate, score: float, address: str) -> Finding:
    change = (
        f"{'rose' if score > 0 else 'fell'} from {then.value:.1%} at the fit to {now.value:.1%}"
    )
    return Finding(f"{what} {change} (drift score {wording.signed(score)}).", address, True)


def _no_drift(report: Report) -> Iterator[Finding]:
    if any(drift.pdr is not None for drift in report.drift.values()):
        text = "No group's rates have moved since the fit by more than chance allows."
        yield Finding(text, "#trend", False)


def _reviews(report: Report) -> Iterator[Finding]:
    """For the worst group among those with enough verdicts to tell."""
    final = report.stages["final"]
    rates = comparable(final.groups, "pdr").items()
    judged = {g: rate.cases for g, rate in report.overruled.items() if rate.value is not None}
    others = [(pdr, group) for group, pdr in rates if group in judged and group != final.reference]
    if not others:
        if report.coverage.value != 1:
            text = (
                f"Whether reviews narrow the gap will show once a group has {LEAST_ROWS} verdicts."
            )
            yield Finding(f"{text} The final rates leave out whoever is waiting.", link(), False)
        return
    _, worst = min(others)
    base, before, after = (s.groups[worst].impact_ratio.value for s in report.stages.values())
    if base is None or before is None or after is None:
        return
    change = abs(1 - after) - abs(1 - before)
    effect = "do not change" if abs(change) < _SAME else "widen" if change > 0 else "narrow"
    text = (
        f"Reviews {effect} the gap for {wording.group(worst)}: its impact ratio is {base:.2f} for "
        f"the base model, {before:.2f} among automated decisions, and {after:.2f} with its "
        f"{judged[worst]:,} verdicts."
    )
    surely_wider = (final.groups[worst].impact_ratio.upper or 1) < min(before, 1)
    yield Finding(text, "#review", surely_wider)
