"""Fits a model: split, base model, rules, situation test, calibration."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from ifac.base_model.class_mapping import scored_label
from ifac.base_model.convert.supplied_model import convert_supplied
from ifac.base_model.model_files import read_model_file
from ifac.base_model.runtime import BaseModel, External, Graph
from ifac.base_model.training import train
from ifac.core.arrays import Array, blocks, in_parallel
from ifac.core.errors import IfacError, listed
from ifac.core.rates import tally
from ifac.core.spec import PolicySpec, Spec
from ifac.data.encoding.learning import learn_schema
from ifac.data.encoding.schema import NOTHING, Rows, Schema
from ifac.data.encoding.series import raise_first_error
from ifac.data.splitting import CALIBRATION, RULES, TEST, TRAIN, Split, split
from ifac.model.baseline import Baseline
from ifac.model.checks import BLOCK, Checks, predict
from ifac.model.model import Model
from ifac.policy.calibration import CalibrationData
from ifac.policy.checked import Checked
from ifac.policy.kinds import KINDS
from ifac.policy.thresholds import Policy, Reason
from ifac.rules.experts import amend
from ifac.rules.index import RuleIndex
from ifac.rules.mining import mine, refuse_explosion
from ifac.rules.rule import ranked
from ifac.situation.situation_test import SituationTest
from ifac.workflows.progress import StepProgress, no_progress

#: The note for a user's own model, when no `split_column` says which rows it was trained on.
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


def fit(
    frame: pd.DataFrame, spec: Spec, progress: StepProgress = no_progress
) -> tuple[Model, list[str]]:
    """Fits a model on a labelled table, and returns it with notes for the user.

    `progress` is told the name of each step. Raises `IfacError` for a mistake in the table or the
    spec.
    """
    findings = study(split(frame, spec), spec, progress)
    progress("Calibrating")
    notes = list(findings.notes)
    policy = calibrate(findings, spec.policy, notes)
    return Model(findings.checks, policy, _baseline(findings, policy)), notes


def study(data: Split, spec: Spec, progress: StepProgress = no_progress) -> Study:
    """Fits all but the policy: the schema, the situation test, the base model and the rules.

    It then runs those checks on the rows outside `train`, for `calibrate` to set thresholds on.
    """
    notes: list[str] = []
    progress("Encoding")
    training = data.parts == TRAIN
    schema = learn_schema(data.frame[training], spec, data.label_names, notes)
    refuse_explosion(schema, spec.rules)
    rows, errors = schema.encode_frame(data.frame)
    raise_first_error(errors, data.frame.index)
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
    """The thresholds of one policy. What the user should know about them is added to `notes`."""
    fitted = findings.parts != TEST
    data = CalibrationData(
        findings.checked.take(fitted),
        findings.labels[fitted],
        findings.parts[fitted] == CALIBRATION,
        findings.checks.schema.groups,
    )
    return KINDS[settings.kind].calibrate(data, settings, notes)


def _base(rows: Rows, labels: Array, schema: Schema, spec: Spec, notes: list[str]) -> BaseModel:
    if spec.model.trained:
        labelled = labels >= 0
        return train(
            rows if labelled.all() else rows.take(labelled), labels[labelled], schema, spec
        )
    if not spec.split_column:
        notes.append(HELD_OUT)
    if spec.model.kind == "file" and spec.model.path:
        try:
            return convert_supplied(read_model_file(spec.model.path), rows, schema, spec, notes)
        except IfacError as error:
            raise IfacError(f"{spec.model.path}: {error}") from None
    scores_unfavourable = scored_label(schema, spec.model.score_label) == 0
    return BaseModel(External(reversed=scores_unfavourable), Graph(b""))


def _rules(rows: Rows, base: BaseModel, schema: Schema, spec: Spec, notes: list[str]) -> RuleIndex:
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
