"""Fits a model: split, base model, rules, situation test, calibration."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from ifac.arrays import Array, blocks, in_parallel
from ifac.base.runtime import Base, External, Graph
from ifac.base.supplied import open_model, scored_label
from ifac.base.training import train
from ifac.checks import BLOCK, Checked, Checks, predict
from ifac.encoding.learning import learn_schema
from ifac.encoding.schema import NOTHING, Rows, Schema
from ifac.encoding.series import refuse
from ifac.errors import IfacError, listed
from ifac.model import Baseline, Model
from ifac.policy import calibration
from ifac.policy.parity import parity
from ifac.policy.thresholds import Policy, Reason
from ifac.rates import tally
from ifac.rules.experts import amend
from ifac.rules.index import RuleIndex
from ifac.rules.mining import mine, refuse_explosion
from ifac.rules.rule import ranked
from ifac.situation.testing import SituationTest
from ifac.spec import PolicySpec, Spec
from ifac.splitting import CALIBRATION, RULES, TEST, TRAIN, Split, split

Progress = Callable[[str], object]
HELD_OUT = (
    "These rows must be ones that your model was not trained on, or its thresholds will be wrong. "
    "Give held-out rows, or mark its training rows 'train' in a `split_column`."
)


@dataclass(frozen=True)
class Study:
    """The fitted checks, and their findings on the rows outside `train`. Policies share one."""

    checks: Checks
    rows: Rows
    checked: Checked
    labels: Array
    parts: Array
    #: What the user should know about this fit.
    notes: list[str]


def fit(frame: pd.DataFrame, spec: Spec, progress: Progress = str) -> tuple[Model, list[str]]:
    """The model, and notes for the user."""
    findings = study(split(frame, spec), spec, progress)
    progress("Calibrating")
    notes = list(findings.notes)
    policy = calibrate(findings, spec.policy, notes)
    return Model(findings.checks, policy, _baseline(findings, policy)), notes


def study(data: Split, spec: Spec, progress: Progress = str) -> Study:
    notes: list[str] = []
    progress("Encoding")
    training = data.parts == TRAIN
    schema = learn_schema(data.frame[training], spec, data.label_names, notes)
    refuse_explosion(schema, spec.rules)
    rows, errors = schema.encode_frame(data.frame)
    refuse(errors, data.frame.index)
    _refuse_unlisted_levels(rows, data, schema)
    training_rows, training_labels = rows.take(training), data.labels[training]
    rows, labels, parts = rows.take(~training), data.labels[~training], data.parts[~training]

    progress("Indexing similar people")
    situation = SituationTest.build(training_rows, training_labels, schema, spec)
    progress("Fitting the base model")
    base = _base(training_rows, training_labels, schema, spec, notes)
    del training_rows
    progress("Mining rules")
    index = _rules(rows.take(parts == RULES), base, schema, spec, notes)
    progress("Running situation tests")
    checks = Checks(spec, schema, base, index, situation)
    checked = checks.run(rows, parallel=True)
    if not spec.model.trained:
        _refuse_backward_scores(checked.probability, np.where(parts == TEST, -1, labels), schema)
    return Study(checks, rows, checked, labels, parts, notes)


def calibrate(findings: Study, settings: PolicySpec, notes: list[str]) -> Policy:
    checked = findings.checked.take(findings.parts == CALIBRATION)
    groups = len(findings.checks.schema.groups)
    if settings.kind == "full":
        return Policy((calibration.FULL,) * groups)
    if settings.kind == "parity":
        shared = calibration.standard(checked, settings.model_copy(update={"kind": "standard"}))
        pooled = findings.parts != TEST
        rows, labels = findings.checked.take(pooled), findings.labels[pooled]
        return parity(rows, labels, findings.checks.schema.groups, shared, settings, notes)
    method = calibration.uncertainty if settings.kind == "uncertainty" else calibration.standard
    policy = Policy((method(checked, settings),) * groups)
    abstained = int((policy.apply(checked).decision < 0).sum())
    if abstained > calibration.budget(len(checked), settings):
        notes.append(
            f"Coverage is {1 - abstained / len(checked):.3f}, below the target of "
            f"{settings.coverage}: unseen values, and unfair predictions too confident to flip "
            "(policy.max_flip_confidence), overspend the budget for abstentions."
        )
    return policy


def _base(rows: Rows, labels: Array, schema: Schema, spec: Spec, notes: list[str]) -> Base:
    if spec.model.trained:
        labelled = labels >= 0
        return train(
            rows if labelled.all() else rows.take(labelled), labels[labelled], schema, spec
        )
    if not spec.split_column:
        notes.append(HELD_OUT)
    if spec.model.kind == "file" and spec.model.path:
        return open_model(spec.model.path, rows, schema, spec, notes)
    return Base(External(reversed=scored_label(schema, spec.model.score_label) == 0), Graph(b""))


def _rules(rows: Rows, base: Base, schema: Schema, spec: Spec, notes: list[str]) -> RuleIndex:
    group = schema.group_of(rows)
    usable = (base.unseen_in(rows, schema, group) == NOTHING) & (group < len(schema.cells))
    rows, cutoff = rows.take(usable), spec.model.cutoff

    def favourable(block: slice) -> Array:
        part = rows.take(block)
        return predict(part, np.ones(len(part), bool), base, schema, cutoff) > cutoff

    prediction = np.concatenate(list(in_parallel(favourable, blocks(len(rows), BLOCK))))
    mined = mine(rows.items, group[usable], prediction, schema, spec.rules)
    rules = amend(mined, rows.items, prediction, schema, spec.rules, notes)
    return RuleIndex.build(ranked(rules), schema)


def _baseline(findings: Study, policy: Policy) -> Baseline:
    schema = findings.checks.schema
    decisions = policy.apply(findings.checked)
    stages = {"base": decisions.prediction, "automated": decisions.decision}
    tallies = {
        stage: tally(decisions.group, decided, findings.labels, len(schema.groups)).tolist()
        for stage, decided in stages.items()
    }
    items = (findings.rows.items + schema.offsets[:-1]).ravel()
    return Baseline(
        tallies,
        np.bincount(items, minlength=schema.offsets[-1]).tolist(),
        at_risk=int((decisions.rules != "").sum()),
        unfair=int(decisions.unfair.sum()),
        flipped=int((decisions.reason == Reason.unfair_uncertain).sum()),
    )


def _refuse_unlisted_levels(rows: Rows, data: Split, schema: Schema) -> None:
    for at, column in enumerate(schema.columns):
        unlisted = (rows.items[:, at] == column.other) & (data.parts != TEST)
        if column.kind == "ordinal" and unlisted.any():
            cell = data.frame[column.name][unlisted]
            raise IfacError(
                f"row {cell.index[0]}, column {column.name!r}: {cell.iloc[0]!r} is not among the "
                f"spec's levels, {listed(column.levels)}"
            )


def _refuse_backward_scores(probability: Array, labels: Array, schema: Schema) -> None:
    good, bad = (probability[(labels == label) & ~np.isnan(probability)] for label in (1, 0))
    if not len(good) or not len(bad):
        return
    test = mannwhitneyu(good, bad, alternative="less", method="asymptotic")
    if test.pvalue < 0.025:
        raise IfacError(
            f"the scores rank the labels backwards (AUC {test.statistic / len(good) / len(bad):.2f}"
            f" for {schema.labels[1]!r}). Set model.score_label to the label whose probability "
            f"they give: {listed(schema.labels)}"
        )
