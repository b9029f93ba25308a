"""Prints each group's rates before and after IFAC."""

from collections.abc import Mapping, Sequence

from ifac.cli.terminal import change, figure, print_table
from ifac.core.rates import LEAST_ROWS, GroupRates
from ifac.core.stages import Stage, on_common_groups
from ifac.workflows.gap_wording import gaps_in_words, impact_in_words, missing_outcomes


def print_rates(stages: Mapping[str, Stage], last: str, names: Sequence[str]) -> None:
    """Prints the named rates, such as `pdr`, at the stage `base` and at the stage `last`."""
    before, after = on_common_groups({name: stages[name] for name in ("base", last)}).values()
    reviewed = stages["automated"]

    def rows(
        then: Mapping[str, GroupRates],
        now: Mapping[str, GroupRates],
        auto: Mapping[str, GroupRates],
    ) -> dict[str, list[str]]:
        return {
            group: [
                f"{rates.abstention.cases:,}",
                *(
                    change(*(getattr(each[group], name).value for each in (then, now)))
                    for name in shown
                ),
                figure(rates.abstention.value),
            ]
            for group, rates in auto.items()
        }

    shown = [*names, "impact_ratio"]
    header = ["Rows", *map(str.upper, names), "Impact ratio", "Abstained"]
    table = rows(before.groups, after.groups, reviewed.groups)
    table["Gap"] = ["", *(change(before.gaps[name], after.gaps[name]) for name in names), "", ""]
    stage = last if last == "automated" else "final, if reviewers follow the recommendation"
    print(f"\nRates, base model → {stage} (– is undefined, as on under {LEAST_ROWS} rows):")
    print_table(["Group", *header], ([group, *cells] for group, cells in table.items()))
    if impact := impact_in_words(after):
        print(f"At worst, {impact}.")
    for sentence in gaps_in_words(after):
        print(sentence)
    if len(after.columns) > 1:
        print("\nBy each sensitive column alone:")
        alone = (
            [f"{column}={value}", *cells]
            for column, values in after.columns.items()
            for value, cells in rows(
                before.columns[column], values, reviewed.columns[column]
            ).items()
        )
        print_table(["Value", *header], alone)
    if reason := missing_outcomes(before, after):
        print(f"\n{reason}")
    print_bad_outcomes(after)


def print_bad_outcomes(stage: Stage) -> None:
    """Prints what labels for approved people alone can show, if any group has enough."""
    rows = [
        [
            group,
            f"{bad.cases:,}",
            f"{bad.value:.3f} ({bad.lower:.2f}–{bad.upper:.2f})",
            figure(rates.expected_bad),
        ]
        for group, rates in stage.groups.items()
        if (bad := rates.bad_among_approved).value is not None
    ]
    if rows:
        print("\nBad outcomes among the approved, with 95% intervals:")
        print_table(["Group", "With a label", "Share", "The model expected"], rows)
