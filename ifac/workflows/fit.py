"""Fits a model: the checks, then the policy's thresholds, then the baseline."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.rates import cost, has_fair_sample, tally
from ifac.core.spec import PolicySpec, Spec
from ifac.data.splitting import CALIBRATION, TEST, split
from ifac.model import just_passing
from ifac.model.baseline import Baseline, Price
from ifac.model.model import Model
from ifac.policy.calibration import CalibrationData
from ifac.policy.kinds import KINDS
from ifac.policy.thresholds import Decisions, Policy, Reason
from ifac.reference.comparison import MIN_EXPLAINED
from ifac.rules.experts import refuse_placeholders
from ifac.rules.rule import ID_LENGTH
from ifac.workflows.progress import StepProgress, no_progress
from ifac.workflows.study import Study, study

#: A fit is refused if its coverage falls further than this below the target.
COVERAGE_TOLERANCE = 0.02


def fit(
    frame: pd.DataFrame,
    spec: Spec,
    progress: StepProgress = no_progress,
    cross_fitted: Array | None = None,
) -> tuple[Model, list[str]]:
    """Fits a model on a table, and returns it with notes for the user.

    `progress` is told the name of each step; for `cross_fitted`, see `study`. Raises `IfacError`
    for a mistake in the table or the spec, or a coverage that cannot be reached.
    """
    refuse_placeholders(spec)
    findings = study(split(frame, spec), spec, progress, cross_fitted)
    progress("Calibrating")
    notes = list(findings.notes)
    settings, why_no_flips = _trusted(findings, spec.policy)
    policy = calibrate(findings, spec.policy, notes)
    decisions = policy.apply(findings.checked_for(policy.passive))
    if not settings.passive:
        _refuse_overspending(findings, decisions, settings, why_no_flips)
    spec = findings.checks.spec.model_copy(update={"policy": settings})
    checks = replace(findings.checks, spec=spec)
    passing = None
    if spec.model.kind != "external":
        passing = just_passing.of_base_model(checks, findings.rows.take(decisions.prediction == 1))
    return Model(checks, policy, _baseline(findings, decisions), passing), notes


def calibrate(findings: Study, settings: PolicySpec, notes: list[str]) -> Policy:
    """The thresholds of one policy. What the user should know about them is added to `notes`."""
    fitted = findings.parts != TEST
    data = CalibrationData(
        findings.checked.take(fitted),
        findings.labels[fitted],
        findings.parts[fitted] == CALIBRATION,
        findings.checks.schema.groups,
        half_at_most=findings.checks.spec.method == "matched",
        cutoff=findings.checks.spec.model.cutoff,
        reference=findings.checks.schema.reference_group,
        trusts_reference=_trusts_reference(findings, settings),
    )
    settings, remarks = _trusted(findings, settings)
    notes += remarks
    return KINDS[settings.kind].calibrate(data, settings, notes)


def _trusts_reference(findings: Study, settings: PolicySpec) -> bool:
    """False if a penalty could come from columns that the spec lacks, unless the user overrules."""
    external, diagnostics = findings.checks.spec.model.kind == "external", findings.diagnostics
    explained = not external or diagnostics is None or diagnostics.explained >= MIN_EXPLAINED
    return explained or "flips" in settings.model_fields_set


def _trusted(findings: Study, settings: PolicySpec) -> tuple[PolicySpec, list[str]]:
    """The settings, without flips that would rest on a doubtful penalty; and a note if so."""
    kind = KINDS[settings.kind]
    if _trusts_reference(findings, settings) or not kind.flips or not findings.diagnostics:
        return settings, []
    effect = (
        "are ranked by their own score, and not by the reference score"
        if kind.per_group
        else "go to review and are not flipped"
    )
    note = (
        f"Unfair predictions {effect}, since the grounded features and the groups explain only "
        f"{math.floor(100 * findings.diagnostics.explained)}% of the score. If your model reads "
        "legitimate columns that the spec lacks, they can look like a penalty: add them. To flip "
        "all the same, set policy.flips = true."
    )
    # A group's cut-off rests on its rates, and not on any penalty.
    cautious = settings if kind.per_group else settings.model_copy(update={"flips": False})
    return cautious, [note] if findings.checks.index.rules else []


def _refuse_overspending(
    findings: Study, decisions: Decisions, settings: PolicySpec, why_no_flips: list[str]
) -> None:
    if not KINDS[settings.kind].per_group:
        decisions = decisions.take(findings.parts == CALIBRATION)
    coverage = float((decisions.decision >= 0).mean())
    if coverage >= settings.coverage - COVERAGE_TOLERANCE - 1e-9:
        return
    unseen = float((decisions.prediction < 0).mean())
    unfair = float((decisions.reason == Reason.unfair_certain).mean())
    message = (
        f"a coverage of {settings.coverage:g} cannot be reached: {unfair:.1%} of the rows are "
        f"unfair and may not be flipped, and {unseen:.1%} have a value that the model cannot take. "
        f"What is possible is policy.coverage = {math.floor(1000 * coverage) / 1000:g}"
    )
    if why_no_flips:
        message += f". {why_no_flips[0].removesuffix('.')}"
    elif unfair and KINDS[settings.kind].flips:
        more = "raise policy.max_flip_confidence" if settings.flips else "set policy.flips = true"
        message += f". Accept that, or {more}"
    raise IfacError(message)


def _baseline(findings: Study, decisions: Decisions) -> Baseline:
    schema = findings.checks.schema
    stages = {
        "base": decisions.prediction,
        "automated": decisions.decision,
        "final": decisions.followed,
    }
    grouping, group, labels = schema.grouping, decisions.group, findings.labels
    tallies, expected = {}, {}
    for stage, decided in stages.items():
        tallies[stage] = grouping.tally(group, findings.rows.items, decided, labels).tolist()
        counted = (decided == 1) & (labels >= 0)
        sums = grouping.expected(group, findings.rows.items, counted, decisions.probability)
        expected[stage] = sums.round(6).tolist()
    columns = zip(findings.rows.items.T, schema.columns, strict=True)
    items = np.concatenate([np.bincount(each, minlength=column.size) for each, column in columns])
    leading_rules = Counter(ids[:ID_LENGTH] for ids in decisions.rules[decisions.unfair])
    return Baseline(
        {stage: rows[: len(schema.groups)] for stage, rows in tallies.items()},
        items.tolist(),
        at_risk=int((decisions.rules != "").sum()),
        unfair=int(decisions.unfair.sum()),
        flipped=int(decisions.flipped.sum()),
        unfair_by_rule=dict(sorted(leading_rules.items())),
        diagnostics=findings.diagnostics,
        value_tallies={stage: rows[len(schema.groups) :] for stage, rows in tallies.items()},
        expected=expected,
        price=_price(findings, decisions),
    )


def _price(findings: Study, decisions: Decisions) -> Price:
    known, cutoff = decisions.prediction >= 0, findings.checks.spec.model.cutoff
    rows, labels = decisions.take(known), findings.labels[known]
    from_scores = not has_fair_sample(tally(np.zeros(len(rows)), rows.prediction, labels, 1)[0])
    good, counted = (rows.probability, slice(None)) if from_scores else (labels, labels >= 0)

    def mean_cost(decision: Array) -> float:
        """A row without a decision costs nothing, as under a reviewer who is right."""
        errors = ((decision == 1) * (1 - good))[counted], ((decision == 0) * good)[counted]
        return round(float(cost(errors[0].mean(), errors[1].mean(), cutoff)), 6)

    base, followed, right = map(mean_cost, (rows.prediction, rows.followed, rows.decision))
    up, down = (int((rows.flipped & (rows.decision == label)).sum()) for label in (1, 0))
    return Price(base, followed, right, from_scores, up, down)
