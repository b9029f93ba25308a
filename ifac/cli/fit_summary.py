"""Prints what a fit learned, and each group's rates."""

import math
import sys
import textwrap

import numpy as np

from ifac.cli.rates_summary import print_rates
from ifac.cli.terminal import figure, print_table
from ifac.core.errors import listed
from ifac.core.rates import (
    RATES,
    UNSEEN,
    Estimate,
    Rate,
    comparable,
    detectable_change,
)
from ifac.core.spec import PolicySpec
from ifac.core.stages import Stage
from ifac.model.baseline import Baseline, Diagnostics, Price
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
    stages = baseline.stages(model.schema.grouping)
    print_rates(stages, "final", RATES)
    if baseline.price and not model.policy.passive:
        _print_price(baseline.price, baseline)
    if model.policy.parity:
        _print_margins(stages["final"], model.spec.policy)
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

    if not model.policy.parity:
        keep, keep_approval, flip = shown(model.policy.thresholds[0])
        if keep != keep_approval:
            keep = f"{keep} for a refusal and {keep_approval} for an approval"
        print(f"Thresholds: τ_f = {keep} (keep from here up), τ_u = {flip} (flip below)")
        return
    print(f"\nCut-offs on the probability of {model.schema.labels[1]}:")
    named = zip(model.schema.groups, model.policy.parity.cutoffs, strict=True)
    # The group `unseen` always goes to review.
    rows = (
        [g, *(f"{max(v, 0):.6g}" for v in vars(each).values())] for g, each in named if g != UNSEEN
    )
    print_table(["Group", "Review from", "Cut-off", "Review up to"], rows)


def _print_price(price: Price, baseline: Baseline) -> None:
    before, after = (
        int(np.sum(baseline.tallies[stage], axis=(0, 2))[1]) for stage in ("base", "final")
    )
    print(
        f"\nThe price: the {'expected ' * price.from_scores}cost of errors for each row goes from "
        f"{price.base_cost:.4f} to {price.followed_cost:.4f} if reviewers follow the "
        f"recommendation, and to {price.right_cost:.4f} if they are right. Approvals go from "
        f"{before:,} to {after:,} ({after - before:+,}). {price.flipped_to_favourable:,} refusals "
        f"are flipped to approvals, and {price.flipped_to_unfavourable:,} approvals to refusals."
    )


def _print_margins(final: Stage, settings: PolicySpec) -> None:
    """How far each limit may be off on new rows: by the noise of the two least certain groups."""

    def reach(rate: Rate | Estimate) -> float:
        return ((rate.upper or 0) - (rate.lower or 0)) / 2

    print("\nOn new rows, by the 95% intervals of the least certain groups:")
    for name, limit in (("pdr", settings.max_pdr_gap), ("fnr", settings.max_fnr_gap)):
        reaches = {g: reach(getattr(final.groups[g], name)) for g in comparable(final.groups, name)}
        if limit < 1 and len(reaches) > 1:
            first, second, *_ = sorted(reaches, key=reaches.__getitem__, reverse=True)
            off = math.hypot(reaches[first], reaches[second])
            print(
                f"The {name.upper()} gap may be off its limit of {limit:g} by {off:.3f} "
                f"({first}; {second})."
            )
    ratios = {g: reach(final.groups[g].impact_ratio) for g in comparable(final.groups, "pdr")}
    if settings.min_impact_ratio and ratios:
        widest = max(ratios, key=ratios.__getitem__)
        print(
            f"The impact ratio may be off its limit of {settings.min_impact_ratio:g} by "
            f"{ratios[widest]:.3f} ({widest})."
        )
