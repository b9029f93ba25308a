"""The paper's protocol: in each split, all policies share a base model and a pair of checks."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ifac.core.rates import RATES, UNDISCLOSED, UNSEEN
from ifac.core.spec import PolicySpec, Spec
from ifac.data.splitting import TEST, split
from ifac.policy.kinds import KINDS
from ifac.policy.parity import UnmetGaps
from ifac.policy.parity_search import Gaps
from ifac.policy.thresholds import Policy, Reason
from ifac.rules.rule import Rule
from ifac.workflows.evaluation.examples import Example, examples
from ifac.workflows.evaluation.figures import Figures, GroupTallies, count
from ifac.workflows.fit import calibrate
from ifac.workflows.progress import StepProgress, no_progress
from ifac.workflows.study import Study, study

#: The reviewers who stand in for real ones at the `final` stage.
REVIEWERS = {"always_right": "is always right", "follows_model": "always follows the model"}
#: The coverages and unfair-reject weights of the paper's Figure 5.
COVERAGES = (0.6, 0.7, 0.8, 0.9, 0.99)
WEIGHTS = (0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Result:
    """What one policy did to the held-out rows."""

    automated: Figures
    #: By reviewer.
    final: dict[str, Figures]
    #: The share of rows with each reason.
    reasons: dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    """How each kind of policy did on held-out rows: all that `ifac evaluate` prints or reports."""

    spec: Spec
    seeds: list[int]
    rows: int
    #: Over all splits, so a row counts each time that it is held out.
    held_out: int
    policies: dict[str, Result]
    #: By seed, the gaps that `parity` used where it could not meet the spec's.
    unmet: dict[int, Gaps]
    #: Each rule as the first split to find it measured it, and how many splits found it.
    rules: list[tuple[Rule, int]]
    notes: list[str]
    #: Only for a report: curves by unfair-reject weight (None is `uncertainty`), and examples.
    sweep: dict[float | None, list[Figures]]
    examples: list[Example]

    @property
    def groups(self) -> list[str]:
        """The groups that have held-out rows."""
        return list(self.policies["full"].automated.groups)

    def as_json(self) -> dict[str, Any]:
        """The document that `ifac evaluate --json` prints."""

        def stage(figures: Figures) -> dict[str, Any]:
            groups = {name: asdict(rates) for name, rates in figures.groups.items()}
            return {**figures.pooled, "spread": figures.spread, "groups": groups}

        policies = {
            kind: stage(result.automated)
            | {"reasons": result.reasons, "final": {r: stage(f) for r, f in result.final.items()}}
            for kind, result in self.policies.items()
        }
        policies["parity"]["unmet"] = [
            {"seed": seed, "max_pdr_gap": gaps.pdr, "max_fnr_gap": gaps.fnr}
            for seed, gaps in self.unmet.items()
        ]
        sizes = {"seeds": self.seeds, "rows": self.rows, "held_out": self.held_out}
        return {"policies": policies, **sizes, "notes": self.notes}


@dataclass
class _PolicyTallies:
    """What the splits so far have given, for one setting of one policy."""

    stages: dict[str, list[GroupTallies]] = field(default_factory=lambda: defaultdict(list))
    reasons: Counter[str] = field(default_factory=Counter)

    def add(self, findings: Study, policy: Policy) -> None:
        test = findings.parts == TEST
        rows, labels = (
            policy.apply(findings.checked_for(policy.passive).take(test)),
            findings.labels[test],
        )
        verdicts = {"automated": -1, "always_right": labels, "follows_model": rows.prediction}
        for stage, verdict in verdicts.items():
            decision = np.where(rows.decision < 0, verdict, rows.decision)
            counts = count(findings.checks.schema.groups, rows.group, decision, labels)
            self.stages[stage].append(counts)
        self.reasons.update(
            {Reason(at).name: int(n) for at, n in enumerate(np.bincount(rows.reason))}
        )

    def result(self, copies: float) -> Result:
        stages = {stage: Figures.pool(splits, copies) for stage, splits in self.stages.items()}
        total = self.reasons.total()
        shares = {r.name: self.reasons[r.name] / total for r in Reason if r != Reason.paused}
        return Result(stages.pop("automated"), stages, shares)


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
    curves = {weight: _curve(weight) for weight in (None, *WEIGHTS)} if report else {}
    # The spec's own policy is first, to be the first source of examples.
    every = [spec.policy, *reversed(main.values()), *(s for c in curves.values() for s in c)]
    tallies = {settings: _PolicyTallies() for settings in every}
    times_held_out = np.zeros(len(frame), np.int64)
    unmet: dict[int, Gaps] = {}
    rules: dict[str, list[Rule]] = defaultdict(list)
    worked: dict[Reason, Example] = {}
    notes: list[str] = []
    for number, seed in enumerate(seeds, 1):
        progress(f"Split {number} of {len(seeds)}")
        seeded = spec.model_copy(update={"seed": seed})
        data = split(frame, seeded, hold_out=True)
        times_held_out += data.parts == TEST
        findings = study(data, seeded)
        as_used = spec.model_copy(update={"model": findings.checks.spec.model})
        for rule in findings.checks.index.rules:
            rules[rule.id].append(rule)
        split_notes = list(findings.notes)
        for settings, counted in tallies.items():
            policy, gaps = _calibrate(
                findings, settings, split_notes if settings in main.values() else []
            )
            counted.add(findings, policy)
            if gaps:
                unmet[seed] = gaps
            if report and number == 1:
                held_out = findings.checked.take(findings.parts == TEST)
                worked = examples(findings.checks, held_out, settings, policy) | worked
        if number == 1:
            notes = list(dict.fromkeys(split_notes))
    # The splits overlap, so the pooled counts hold a row several times. Intervals are widened by
    # Kish's design effect, which assumes that a row fares alike in every split.
    copies = float((times_held_out**2).sum() / times_held_out.sum())
    results = {settings: counted.result(copies) for settings, counted in tallies.items()}
    policies = {kind: results[settings] for kind, settings in main.items()}
    return Evaluation(
        as_used,
        seeds,
        len(frame),
        int(times_held_out.sum()),
        policies,
        unmet,
        sorted(((found[0], len(found)) for found in rules.values()), key=_by_splits_then_strength),
        _notes(spec, len(seeds), unmet, notes) + _left_out(policies),
        {weight: [results[s].automated for s in curve] for weight, curve in curves.items()},
        [worked[reason] for reason in sorted(worked)],
    )


def _calibrate(
    findings: Study, settings: PolicySpec, notes: list[str]
) -> tuple[Policy, Gaps | None]:
    """The policy, and the gaps that it fell back on if the settings' own could not be met."""
    try:
        return calibrate(findings, settings, notes), None
    except UnmetGaps as error:
        gaps = {"max_pdr_gap": error.nearest.pdr, "max_fnr_gap": error.nearest.fnr}
        return calibrate(findings, settings.model_copy(update=gaps), notes), error.nearest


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
    """A gap can shrink only because a policy left a group too few rows for a rate."""
    notes = []
    for name in RATES:
        kinds = defaultdict(list)
        for kind, result in policies.items():
            for group, rates in result.automated.groups.items():
                if getattr(rates, name).value is None and group not in (UNDISCLOSED, UNSEEN):
                    kinds[group].append(kind)
        groups = "; ".join(
            group if len(under) == len(policies) else f"{group} (under {', '.join(under)} only)"
            for group, under in kinds.items()
        )
        if groups:
            notes.append(f"The {name.upper()} gap leaves out groups with too few rows: {groups}.")
    return notes


def _notes(spec: Spec, splits: int, unmet: dict[int, Gaps], first: list[str]) -> list[str]:
    notes = []
    if spec.split_column:
        notes.append(
            f"The column {spec.split_column!r} fixes the split, so there is one, with no spread. "
            "Remove `split_column` from the spec for repeated splits."
        )
    if unmet:
        pdr, fnr = map(max, zip(*unmet.values(), strict=True))
        notes.append(
            f"In {len(unmet)} of {splits} splits parity could not meet a PDR gap of "
            f"{spec.policy.max_pdr_gap:g} and an FNR gap of {spec.policy.max_fnr_gap:g}, and "
            f"a fit would refuse. They count with the nearest gaps that could be met: at most "
            f"{pdr:g} and {fnr:g}."
        )
    return notes + [f"First split: {note}" if splits > 1 else note for note in first]
