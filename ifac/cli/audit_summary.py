"""What `ifac audit` prints: the conclusion, and then the figures behind it."""

from ifac.cli.terminal import figure, interval, print_paragraphs, print_table
from ifac.core.rates import LEAST_ROWS
from ifac.rules.rule import phrase
from ifac.workflows.audit.results import Audit, Period
from ifac.workflows.gap_wording import hours_in_words, p_in_words


def print_audit(audit: Audit) -> None:
    """Prints it all."""
    print_paragraphs([*audit.conclusion, *(f"Note: {each}" for each in audit.notes)])
    _print_groups(audit)
    _print_errors(audit)
    if audit.subgroups:
        print("\nSubgroups with a penalty, each of the people whom the earlier ones leave:")
        rows = (
            [phrase(rule.group | rule.conditions), f"{rule.cases:,}", figure(rule.odds_ratio)]
            for rule in audit.subgroups
        )
        print_table(["People with", "Rows", "Odds ratio"], rows)
    if audit.gaps:
        print(f"\nWhat carries each gap in {'log-odds' if audit.has_scores else 'approval rate'}:")
        rows = (
            [
                f"{each.column}={each.value}",
                ", ".join(f"{name} {share:.0%}" for name, share in each.largest.items()),
                f"{each.unexplained:.0%}",
                f"{each.gap:+.2f}",
            ]
            for each in audit.gaps
        )
        print_table(["Value", "Columns", "Unexplained", "Gap"], rows, left=2)
    if audit.period:
        _print_period(audit.period)


def _print_groups(audit: Audit) -> None:
    print(f"With 95% intervals (– is undefined, as on under {LEAST_ROWS} people):")
    header = ["Group", "Rows", "Approved", "Impact ratio", "p", "Score difference", "Odds ratio"]
    rows = (
        [
            name,
            f"{group.rows:,}",
            interval(group.pdr),
            *(
                ["reference", "", "", ""]
                if is_reference
                else [
                    interval(group.impact_ratio),
                    p_in_words(group.p_value),
                    interval(group.score_difference),
                    interval(group.odds_ratio),
                ]
            ),
        ]
        for name, group, is_reference in audit.every_group()
    )
    print_table(header, rows)


def _print_errors(audit: Audit) -> None:
    rows = [
        [
            name,
            *map(
                interval,
                (group.fnr, group.fpr, group.bad_among_approved, group.calibration.observed),
            ),
            figure(group.calibration.expected),
        ]
        for name, group, _ in audit.every_group()
        if name not in audit.groups and group.has_labels
    ]
    if rows:
        print("\nAgainst the labels:")
        header = ["Value", "FNR", "FPR", "Bad among approved", "Favourable labels", "Mean score"]
        print_table(header, rows)


def _print_period(period: Period) -> None:
    print("\nVersions that served:")
    rows = (
        [
            v.model,
            v.policy["kind"],
            f"{v.first:%Y-%m-%d %H:%M}",
            f"{v.last:%Y-%m-%d %H:%M}",
            f"{v.decisions:,}",
        ]
        for v in period.versions
    )
    print_table(["Model", "Policy", "From (UTC)", "To", "Decisions"], rows, left=4)
    for switch in period.pauses:
        print(
            f"{'Paused' if switch.paused else 'Resumed'} by {switch.by}, "
            f"{switch.time:%Y-%m-%d %H:%M} UTC."
        )
    reviews = period.reviews
    print(
        f"\nAbstentions: {reviews.abstentions:,}. Decisions with a verdict: {reviews.reviewed:,}. "
        f"Median turnaround: {hours_in_words(reviews.median_hours)}."
    )
    print("--report adds each group's overrides, and the drift.")
