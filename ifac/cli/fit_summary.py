"""Prints what a fit learned, and each group's rates."""

import sys
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np

from ifac.cli.terminal import figure, print_table
from ifac.core.errors import listed
from ifac.core.rates import LEAST_ROWS, RATES, UNSEEN, GroupRates, detectable_change, gap
from ifac.model.baseline import Diagnostics
from ifac.model.model import Model
from ifac.policy.thresholds import Thresholds
from ifac.workflows.conclusion import conclusion


def print_fit(model: Model) -> None:
    """Prints a model's version, thresholds, and rates by group on the rows outside `train`."""
    baseline = model.baseline
    refused, approved, abstained = np.array(baseline.tallies["automated"]).sum(axis=(0, 2))
    rows = refused + approved + abstained
    print(f"Model {model.version}, method {model.spec.method}, policy {model.spec.policy.kind}")
    print(f"Rules found: {len(model.rules)}")
    print(
        f"Of {rows:,} checked rows: {baseline.at_risk / rows:.1%} at risk, "
        f"{baseline.unfair / rows:.1%} unfair, {baseline.flipped / rows:.1%} flipped, "
        f"{abstained / rows:.1%} abstained from (coverage {1 - abstained / rows:.3f})"
    )
    _print_thresholds(model)
    print_rates(model.baseline_rates, RATES)
    if baseline.diagnostics:
        _print_diagnostics(baseline.diagnostics)
    print("\nThe smallest change that monitoring can tell from each group's baseline:")
    print_table(
        ["Group", "PDR", "FNR"],
        (
            [group, figure(detectable_change(rates.pdr)), figure(detectable_change(rates.fnr))]
            for group, rates in model.baseline_rates["automated"].items()
        ),
    )


def print_rates(stages: Mapping[str, Mapping[str, GroupRates]], names: Sequence[str]) -> None:
    """Prints a table of the named rates, such as `pdr`, for each group before and after IFAC."""
    before, automated = stages["base"], stages["automated"]
    after = stages.get("final", automated)
    last = "final, if reviewers follow the recommendation" if "final" in stages else "automated"

    def change(group: str, name: str) -> str:
        return " → ".join(figure(getattr(stage[group], name).value) for stage in (before, after))

    rows = [
        [
            group,
            f"{rates.abstention.cases:,}",
            *(change(group, name) for name in names),
            figure(rates.abstention.value),
        ]
        for group, rates in automated.items()
    ]
    gaps = [" → ".join(figure(gap(stage, name)) for stage in (before, after)) for name in names]
    print(f"\nRates, base model → {last} (– is undefined, as on under {LEAST_ROWS} rows):")
    header = ["Group", "Rows", *map(str.upper, names), "Abstained"]
    print_table(header, [*rows, ["Gap", "", *gaps, figure(gap(automated, "abstention"))]])


def print_conclusion(model: Model) -> None:
    """Prints what the fit found, in a few sentences."""
    # Wrapped only for a terminal, so that a log has it on one line.
    text = f"Conclusion: {conclusion(model)}"
    print("", textwrap.fill(text, 100) if sys.stdout.isatty() else text, sep="\n")


def _print_diagnostics(diagnostics: Diagnostics) -> None:
    print(
        f"\nThe reference score explains {diagnostics.explained:.1%} of the variance of the "
        "model's log-odds, on held-out rows."
    )
    if diagnostics.proxies:
        print(f"It gives these proxies the reference group's value: {listed(diagnostics.proxies)}.")
    if shares := diagnostics.not_comparable:
        print("\nPeople for whom the reference group has nobody alike:")
        rows = ([group, f"{share:.1%}"] for group, share in shares.items())
        print_table(["Group", "Not compared"], rows)


def _print_thresholds(model: Model) -> None:
    def shown(thresholds: Thresholds) -> list[str]:
        values = (*thresholds.keep_from, thresholds.flip_below)
        return ["infinite" if value is None else f"{value:.10g}" for value in values]

    if len(set(model.policy.thresholds)) == 1:
        keep, keep_approval, flip = shown(model.policy.thresholds[0])
        if keep != keep_approval:
            keep = f"{keep} for a refusal and {keep_approval} for an approval"
        print(f"Thresholds: τ_f = {keep} (keep from here up), τ_u = {flip} (flip below)")
        return
    print("\nThresholds on confidence:")
    header = ["Group", *(f"Keep {label} from" for label in model.schema.labels), "Flip below"]
    named = zip(model.schema.groups, model.policy.thresholds, strict=True)
    # The group `unseen` always goes to review, whatever its thresholds.
    print_table(header, ([group, *shown(each)] for group, each in named if group != UNSEEN))
