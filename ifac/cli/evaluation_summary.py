"""What `ifac evaluate` prints: final decisions first, and the automated ones after."""

from collections.abc import Mapping

from ifac.cli.rates_summary import print_bad_outcomes
from ifac.cli.terminal import figure, print_table
from ifac.core.rates import LEAST_ROWS, RATES, Estimate, GroupRates, Rate
from ifac.workflows.evaluation.advice import advice
from ifac.workflows.evaluation.figures import FINAL_HEADLINES, HEADLINES, Figures
from ifac.workflows.evaluation.results import FOLLOWS, REVIEWERS, RIGHT, Evaluation, Result
from ifac.workflows.gap_wording import gaps_in_words


def print_evaluation(evaluation: Evaluation) -> None:
    """Prints the conclusion, the policies side by side, the review loads, and rates by group."""
    results = evaluation.policies
    print("Conclusion:", *advice(evaluation))
    print(
        f"\nSplits: {len(evaluation.seeds)}. Held-out decisions, pooled: {evaluation.held_out:,}.\n"
        f"± is the standard deviation across splits; – is undefined, as on under {LEAST_ROWS} rows."
    )
    for reviewer, habit in REVIEWERS.items():
        final = {kind: result.final[reviewer] for kind, result in results.items()}
        _print_headlines(f"Final decisions, if the reviewer {habit}", FINAL_HEADLINES, final)
    _print_review_loads(evaluation)
    _print_headlines("Automated decisions", HEADLINES, {k: r.automated for k, r in results.items()})
    for kind, result in results.items():
        _print_groups(kind, result)
    print_bad_outcomes(results[evaluation.spec.policy.kind].final[FOLLOWS].stage)
    for each in evaluation.notes:
        print(f"\nNote: {each}")


def _print_headlines(title: str, names: Mapping[str, str], policies: dict[str, Figures]) -> None:
    def cell(figures: Figures, name: str) -> str:
        value, spread = figures.pooled[name], figures.spread[name]
        return figure(value) + ("" if value is None or spread is None else f" ±{spread:.3f}")

    print(f"\n{title}:")
    rows = ([text, *(cell(f, name) for f in policies.values())] for name, text in names.items())
    print_table(["", *policies], rows)


def _print_review_loads(evaluation: Evaluation) -> None:
    names = ("cost", "pdr_gap", "fnr_gap", "impact_ratio")
    rows = (
        [
            f"{kind}{' (limits unmet)' * bool(result.unmet)}",
            f"{load:.0%}",
            f"{result.reviewed:.1%}",
            *(
                " / ".join(figure(result.final[r].pooled[name]) for r in (FOLLOWS, RIGHT))
                for name in names
            ),
        ]
        for kind, results in evaluation.review_loads.items()
        for load, result in results.items()
    )
    print(
        "\nFinal decisions by review load, if the reviewer follows the recommendation / is right:"
    )
    print_table(["Policy", "Budget", "Reviewed", *(FINAL_HEADLINES[name] for name in names)], rows)


def _print_groups(kind: str, result: Result) -> None:
    def interval(each: Rate | Estimate) -> str:
        return (
            "–" if each.value is None else f"{each.value:.3f} ({each.lower:.2f}–{each.upper:.2f})"
        )

    def row(name: str, final: GroupRates, automated: GroupRates) -> list[str]:
        rates = *(getattr(final, each) for each in RATES), final.impact_ratio, automated.abstention
        return [name, f"{automated.abstention.cases:,}", *map(interval, rates)]

    final, automated = result.final[FOLLOWS].stage, result.automated.stage
    rows = [row(group, rates, automated.groups[group]) for group, rates in final.groups.items()]
    if len(final.columns) > 1:
        rows += [
            row(f"all of {column}={value}", rates, automated.columns[column][value])
            for column, values in final.columns.items()
            for value, rates in values.items()
        ]
    print(
        f"\nFinal rates under {kind}, with 95% intervals, if reviewers follow the recommendation:"
    )
    print_table(["Group", "Rows", *map(str.upper, RATES), "Impact ratio", "Abstention"], rows)
    for sentence in gaps_in_words(final):
        print(sentence)
