"""Prints what a fit learned, and each group's rates."""

from collections.abc import Mapping, Sequence

import numpy as np

from ifac.cli.terminal import figure, print_table
from ifac.core.rates import LEAST_ROWS, RATES, UNSEEN, GroupRates, detectable_change, gap
from ifac.model.model import Model
from ifac.policy.thresholds import Thresholds


def print_fit(model: Model) -> None:
    """Prints a model's version, thresholds, and rates by group on the rows outside `train`."""
    baseline = model.baseline
    refused, approved, abstained = np.array(baseline.tallies["automated"]).sum(axis=(0, 2))
    rows = refused + approved + abstained
    print(f"Model {model.version}, policy {model.spec.policy.kind}")
    print(f"Rules found: {len(model.rules)}")
    print(
        f"Of {rows:,} held-out rows: {baseline.at_risk / rows:.1%} at risk, "
        f"{baseline.unfair / rows:.1%} unfair, {baseline.flipped / rows:.1%} flipped, "
        f"{abstained / rows:.1%} abstained from (coverage {1 - abstained / rows:.3f})"
    )
    _print_thresholds(model)
    print_rates(model.baseline_rates["base"], model.baseline_rates["automated"], RATES)
    print("\nThe smallest change that monitoring can tell from each group's baseline:")
    print_table(
        ["Group", "PDR", "FNR"],
        (
            [group, figure(detectable_change(rates.pdr)), figure(detectable_change(rates.fnr))]
            for group, rates in model.baseline_rates["automated"].items()
        ),
    )


def print_rates(
    before: Mapping[str, GroupRates], after: Mapping[str, GroupRates], names: Sequence[str]
) -> None:
    """Prints a table of the named rates, such as `pdr`, for each group before and after IFAC."""

    def change(group: str, name: str) -> str:
        return " → ".join(figure(getattr(stage[group], name).value) for stage in (before, after))

    rows = [
        [
            group,
            f"{rates.abstention.cases:,}",
            *(change(group, name) for name in names),
            figure(rates.abstention.value),
        ]
        for group, rates in after.items()
    ]
    gaps = [" → ".join(figure(gap(stage, name)) for stage in (before, after)) for name in names]
    print(f"\nRates before → after IFAC (– is undefined, as on under {LEAST_ROWS} rows):")
    header = ["Group", "Rows", *map(str.upper, names), "Abstained"]
    print_table(header, [*rows, ["Gap", "", *gaps, figure(gap(after, "abstention"))]])


def _print_thresholds(model: Model) -> None:
    def shown(thresholds: Thresholds) -> list[str]:
        values = (*thresholds.keep_from, thresholds.flip_below)
        return ["infinite" if value is None else f"{value:.10g}" for value in values]

    if len(set(model.policy.thresholds)) == 1:
        keep, _, flip = shown(model.policy.thresholds[0])
        print(f"Thresholds: τ_f = {keep} (keep from here up), τ_u = {flip} (flip below)")
        return
    print("\nThresholds on confidence:")
    header = ["Group", *(f"Keep {label} from" for label in model.schema.labels), "Flip below"]
    named = zip(model.schema.groups, model.policy.thresholds, strict=True)
    # The group `unseen` always goes to review, whatever its thresholds.
    print_table(header, ([group, *shown(each)] for group, each in named if group != UNSEEN))
