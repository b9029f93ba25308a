"""The paper's protocol: in each split, all policies share a base model and a pair of checks."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ifac.core.rates import FEW_ROWS, RATES, UNDISCLOSED, UNSEEN
from ifac.core.spec import PolicySpec, Spec
from ifac.core.stages import Counts, common_groups
from ifac.data.splitting import TEST, split
from ifac.policy.kinds import KINDS
from ifac.policy.parity import UnmetLimits
from ifac.policy.thresholds import Policy, Reason
from ifac.rules.rule import Rule
from ifac.workflows.evaluation.examples import Example, examples
from ifac.workflows.evaluation.figures import Figures, Pool
from ifac.workflows.evaluation.results import FOLLOWS, REVIEWERS, Evaluation, Result
from ifac.workflows.fit import calibrate
from ifac.workflows.gap_wording import missing_outcomes
from ifac.workflows.progress import StepProgress, no_progress
from ifac.workflows.study import Study, study

#: The shares of rows for review at which the policies are compared.
REVIEW_LOADS = (0.0, 0.02, 0.05, 0.1, 0.2)
#: The coverages and unfair-reject weights of the paper's Figure 5.
COVERAGES = (0.6, 0.7, 0.8, 0.9, 0.99)
WEIGHTS = (0.25, 0.5, 0.75, 1.0)


@dataclass
class _Tallies:
    """What the splits so far have given, for one setting of one policy."""

    stages: dict[str, list[Counts]] = field(default_factory=lambda: defaultdict(list))
    reasons: Counter[int] = field(default_factory=Counter)
    unmet: dict[int, dict[str, float]] = field(default_factory=dict)

    def add(self, findings: Study, policy: Policy) -> None:
        test, grouping = findings.parts == TEST, findings.checks.schema.grouping
        rows = policy.apply(findings.checked_for(policy.passive).take(test))
        labels, items = findings.labels[test], findings.rows.items[test]
        # Where there is no label, nobody can say what is right, and the recommendation stands.
        right = np.where(labels < 0, rows.leaning, labels)
        verdicts = rows.decision, rows.leaning, right, rows.prediction
        for stage, verdict in zip(("automated", *REVIEWERS), verdicts, strict=True):
            decision = np.where(rows.decision < 0, verdict, rows.decision)
            approved = (decision == 1) & (labels >= 0)
            expected = grouping.expected(rows.group, items, approved, rows.probability)
            stored = grouping.tally(rows.group, items, decision, labels)
            self.stages[stage].append(grouping.counts(stored, expected))
        self.reasons.update(dict(enumerate(np.bincount(rows.reason).tolist())))


def evaluate(
    frame: pd.DataFrame,
    spec: Spec,
    repeats: int,
    progress: StepProgress = no_progress,
    *,
    report: bool = False,
) -> Evaluation:
    """Runs `repeats` splits, seeded from the spec's seed up; or the one that the spec states."""
    seeds = list(range(spec.seed, spec.seed + (1 if spec.split_column else repeats)))
    main = {kind: spec.policy.model_copy(update={"kind": kind}) for kind in KINDS}
    loads = {
        kind: {
            load: each.model_copy(update={"coverage": round(1 - load, 9)}) for load in REVIEW_LOADS
        }
        for kind, each in main.items()
        if not each.passive
    }
    at_loads = [settings for curve in loads.values() for settings in curve.values()]
    curves = {weight: _curve(weight) for weight in (None, *WEIGHTS)} if report else {}
    swept = [settings for curve in curves.values() for settings in curve]
    # The spec's own policy is first, to be the first source of examples.
    tallies = {
        each: _Tallies() for each in [spec.policy, *reversed(main.values()), *at_loads, *swept]
    }
    times_held_out = np.zeros(len(frame), np.int64)
    rules: dict[str, list[Rule]] = defaultdict(list)
    worked: dict[Reason, Example] = {}
    notes: list[str] = []
    for number, seed in enumerate(seeds, 1):
        progress(f"Split {number} of {len(seeds)}")
        seeded = spec.model_copy(update={"seed": seed})
        data = split(frame, seeded, hold_out=True)
        times_held_out += data.parts == TEST
        findings = study(data, seeded)
        for rule in findings.checks.index.rules:
            rules[rule.id].append(rule)
        notes += findings.notes if number == 1 else []
        for settings, counted in tallies.items():
            noted = notes if number == 1 and settings in main.values() else []
            policy = _calibrate(findings, settings, noted, counted.unmet)
            counted.add(findings, policy)
            if report and number == 1:
                held_out = findings.checked.take(findings.parts == TEST)
                worked = examples(findings.checks, held_out, settings, policy) | worked
    spec = spec.model_copy(update={"model": findings.checks.spec.model})
    # The splits overlap, so the pooled counts hold a row several times. Intervals are widened by
    # Kish's design effect, which assumes that a row fares alike in every split.
    copies = float((times_held_out**2).sum() / times_held_out.sum())

    def compared(chosen: list[PolicySpec], *, spread: bool) -> dict[PolicySpec, Result]:
        return _results({each: tallies[each] for each in chosen}, copies, spec.model.cutoff, spread)

    results = compared(list(main.values()), spread=True)
    policies = {kind: results[settings] for kind, settings in main.items()}
    by_load = compared([*main.values(), *at_loads], spread=False)
    by_weight = compared([*main.values(), *swept], spread=False)
    first = [f"First split: {note}" if len(seeds) > 1 else note for note in dict.fromkeys(notes)]
    return Evaluation(
        spec,
        seeds,
        len(frame),
        int(times_held_out.sum()),
        policies,
        {kind: {load: by_load[each] for load, each in c.items()} for kind, c in loads.items()},
        sorted(((found[0], len(found)) for found in rules.values()), key=_by_splits_then_strength),
        [*_notes(spec, len(seeds), policies), *first, *_left_out(policies)],
        {weight: [by_weight[each].automated for each in curve] for weight, curve in curves.items()},
        [worked[reason] for reason in sorted(worked)],
    )


def _results(
    tallies: Mapping[PolicySpec, _Tallies], copies: float, cutoff: float, spread: bool
) -> dict[PolicySpec, Result]:
    """Each stage's gaps are over the groups that have the rate under all of these policies."""
    figures: dict[PolicySpec, dict[str, Figures]] = defaultdict(dict)
    for stage in ("automated", *REVIEWERS):
        pools = {each: Pool(own.stages[stage], copies, cutoff) for each, own in tallies.items()}
        among = common_groups(pool.stage() for pool in pools.values())
        for settings, pool in pools.items():
            figures[settings][stage] = Figures.of(pool, among, spread=spread)
    results = {}
    for settings, own in tallies.items():
        shares = {
            r.name: own.reasons[r] / own.reasons.total() for r in Reason if r != Reason.paused
        }
        stages = figures[settings]
        results[settings] = Result(stages.pop("automated"), stages, shares, own.unmet)
    return results


def _calibrate(
    findings: Study, settings: PolicySpec, notes: list[str], unmet: dict[int, dict[str, float]]
) -> Policy:
    """The policy. If it had to fall back on wider limits, they are put in `unmet`."""
    try:
        return calibrate(findings, settings, notes)
    except UnmetLimits as error:
        unmet[findings.checks.spec.seed] = error.nearest
        return error.policy


def _curve(weight: float | None) -> list[PolicySpec]:
    if weight is None:
        return [PolicySpec(kind="uncertainty", coverage=coverage) for coverage in COVERAGES]
    # The paper has no cap on flips.
    return [
        PolicySpec(
            coverage=coverage, unfair_reject_weight=weight, flips=True, max_flip_confidence=1
        )
        for coverage in COVERAGES
    ]


def _by_splits_then_strength(entry: tuple[Rule, int]) -> tuple[int, float]:
    rule, splits = entry
    return -splits, -(rule.slift or 0) if rule.odds_ratio is None else rule.odds_ratio


def _left_out(policies: dict[str, Result]) -> list[str]:
    """A gap could shrink only because a policy left a group too few rows for a rate."""
    notes = []
    for name in RATES:
        automated, final = (
            dict.fromkeys(
                group
                for figures in stage
                for group, rates in figures.groups.items()
                if getattr(rates, name).reason == FEW_ROWS and group not in (UNDISCLOSED, UNSEEN)
            )
            for stage in (
                [result.automated for result in policies.values()],
                [result.final[FOLLOWS] for result in policies.values()],
            )
        )
        named = (g if g in final else f"{g} (in automated decisions)" for g in final | automated)
        if groups := "; ".join(named):
            notes.append(f"The {name.upper()} gap leaves out groups with too few rows: {groups}.")
    return notes


def _notes(spec: Spec, splits: int, policies: dict[str, Result]) -> list[str]:
    notes = []
    if spec.split_column:
        notes.append(
            f"The column {spec.split_column!r} fixes the split, so there is one, with no spread. "
            "Remove `split_column` from the spec for repeated splits."
        )
    if unmet := policies["parity"].unmet:
        notes.append(
            f"In {len(unmet)} of {splits} splits parity could not meet its limits with so few "
            "flips, and a fit would refuse. They count with the nearest that could be met."
        )
    if reason := missing_outcomes(*(result.final[FOLLOWS].stage for result in policies.values())):
        notes.append(reason)
    return notes
