"""Fits a model: the checks, then the policy's thresholds, then the baseline."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.rates import tally
from ifac.core.spec import PolicySpec, Spec
from ifac.data.splitting import CALIBRATION, TEST, split
from ifac.model.baseline import Baseline
from ifac.model.model import Model
from ifac.policy.calibration import CalibrationData
from ifac.policy.kinds import KINDS
from ifac.policy.thresholds import Decisions, Policy, Reason
from ifac.rules.rule import ID_LENGTH
from ifac.workflows.progress import StepProgress, no_progress
from ifac.workflows.study import Study, study

#: A fit is refused if its coverage falls further than this below the target.
COVERAGE_TOLERANCE = 0.02
#: Where the reference score explains less of an external score than this, flips must be asked for.
MIN_EXPLAINED = 0.9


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
    findings = study(split(frame, spec), spec, progress, cross_fitted)
    progress("Calibrating")
    why_no_flips: list[str] = []
    settings = _trusted(findings, spec.policy, why_no_flips)
    notes = findings.notes + why_no_flips
    policy = calibrate(findings, settings, notes)
    decisions = policy.apply(findings.checked_for(policy.passive))
    if not settings.passive:
        _refuse_overspending(findings, decisions, settings, why_no_flips)
    spec = findings.checks.spec.model_copy(update={"policy": settings})
    checks = replace(findings.checks, spec=spec)
    return Model(checks, policy, _baseline(findings, decisions)), notes


def calibrate(findings: Study, settings: PolicySpec, notes: list[str]) -> Policy:
    """The thresholds of one policy. What the user should know about them is added to `notes`."""
    fitted = findings.parts != TEST
    data = CalibrationData(
        findings.checked.take(fitted),
        findings.labels[fitted],
        findings.parts[fitted] == CALIBRATION,
        findings.checks.schema.groups,
        half_at_most=findings.checks.spec.method == "matched",
    )
    return KINDS[settings.kind].calibrate(data, _trusted(findings, settings, notes), notes)


def _trusted(findings: Study, settings: PolicySpec, notes: list[str]) -> PolicySpec:
    """The settings, without flips if a penalty could come from columns that the spec lacks."""
    external, diagnostics = findings.checks.spec.model.kind == "external", findings.diagnostics
    if not external or diagnostics is None or diagnostics.explained >= MIN_EXPLAINED:
        return settings
    if "flips" in settings.model_fields_set or not KINDS[settings.kind].flips:
        return settings
    if findings.checks.index.rules:
        notes.append(
            "Unfair predictions go to review and are not flipped, since the grounded features and "
            f"the groups explain only {math.floor(100 * diagnostics.explained)}% of the score. If "
            "your model reads legitimate columns that the spec lacks, they can look like a "
            "penalty: add them. To flip all the same, set policy.flips = true."
        )
    return settings.model_copy(update={"flips": False})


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
    tallies = {
        stage: tally(decisions.group, decided, findings.labels, len(schema.groups)).tolist()
        for stage, decided in stages.items()
    }
    columns = zip(findings.rows.items.T, schema.columns, strict=True)
    items = np.concatenate([np.bincount(each, minlength=column.size) for each, column in columns])
    leading_rules = Counter(ids[:ID_LENGTH] for ids in decisions.rules[decisions.unfair])
    return Baseline(
        tallies,
        items.tolist(),
        at_risk=int((decisions.rules != "").sum()),
        unfair=int(decisions.unfair.sum()),
        flipped=int((decisions.reason == Reason.unfair_uncertain).sum()),
        unfair_by_rule=dict(sorted(leading_rules.items())),
        diagnostics=findings.diagnostics,
    )
