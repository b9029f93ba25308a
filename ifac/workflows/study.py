"""Fits all of a model but its policy: the schema, the base model and the two checks."""

from dataclasses import dataclass

import numpy as np

from ifac.base_model.runtime import BaseModel
from ifac.base_model.training import held_out_probability, train
from ifac.core.arrays import Array
from ifac.core.errors import IfacError, listed
from ifac.core.spec import Spec
from ifac.data.encoding.learning import learn_schema
from ifac.data.encoding.schema import NOTHING, Rows, Schema
from ifac.data.encoding.series import raise_first_error
from ifac.data.splitting import RULES, TEST, TRAIN, Split
from ifac.model.baseline import Diagnostics
from ifac.model.checks import Checks
from ifac.policy.checked import Checked
from ifac.reference.comparison import compare
from ifac.rules.experts import amend
from ifac.rules.index import RuleIndex
from ifac.rules.itemsets import refuse_explosion
from ifac.rules.paper_mining import mine
from ifac.rules.rule import ranked
from ifac.rules.rule_list import build_rule_list
from ifac.situation.situation_test import SituationTest
from ifac.workflows.base_scores import checked_scores, own_model, score_rows
from ifac.workflows.diagnostics import diagnose
from ifac.workflows.progress import StepProgress, no_progress
from ifac.workflows.ranking import check_ranking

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
    diagnostics: Diagnostics | None = None

    def checked_for(self, passive: bool) -> Checked:
        """The findings as a policy gets them. A passive one has scores for more of the rows."""
        unseen = self.checked.unseen != NOTHING
        if not passive or not unseen.any():
            return self.checked
        again = self.checks.run(self.rows.take(unseen), parallel=True, passive=True)
        position = np.where(unseen, len(unseen) + unseen.cumsum() - 1, np.arange(len(unseen)))
        return Checked.join([self.checked, again]).take(position)


def study(
    data: Split,
    spec: Spec,
    progress: StepProgress = no_progress,
    cross_fitted: Array | None = None,
) -> Study:
    """Fits the checks by the spec's method, and runs them, for `calibrate` to set thresholds on.

    Under `matched`, `cross_fitted` takes the place of the base model's probabilities for the rows.
    """
    notes: list[str] = []
    progress("Encoding")
    schema = learn_schema(data.frame[data.training(spec)], spec, data.label_names, notes)
    refuse_explosion(schema, spec.rules)
    rows, errors = schema.encode_frame(data.frame)
    raise_first_error(errors, data.frame.index)
    _refuse_unlisted_levels(rows, data, schema)
    table = _Table(rows, data.labels, data.parts, cross_fitted, checked_scores(data.frame, spec))
    del rows
    if spec.method == "paper":
        findings = _paper(table, schema, spec, notes, progress)
    else:
        table = table.take(_shuffle(table))
        findings = _matched(table, schema, spec, notes, progress)
    held_out = (findings.parts != TEST) & (findings.labels >= 0)
    check_ranking(
        findings.checked.probability[held_out], findings.labels[held_out], schema, spec, notes
    )
    return findings


@dataclass(frozen=True)
class _Table:
    """Encoded rows, each with its label, its part and perhaps its cross-fitted probability."""

    rows: Rows
    labels: Array
    parts: Array
    cross_fitted: Array | None
    #: The values of the spec's `model.check_column`.
    own: Array | None

    def take(self, chosen: Array) -> _Table:
        if chosen.dtype == bool and chosen.all():
            return self
        scores = None if self.cross_fitted is None else self.cross_fitted[chosen]
        own = None if self.own is None else self.own[chosen]
        return _Table(self.rows.take(chosen), self.labels[chosen], self.parts[chosen], scores, own)


def _shuffle(table: _Table) -> Array:
    """An order that depends on neither the file's nor the seed. It puts the test rows last."""
    by_content = table.rows.order_by_content(label=table.labels, part=table.parts)
    fitted = by_content[table.parts[by_content] != TEST]
    test = np.flatnonzero(table.parts == TEST)
    return np.concatenate([np.random.default_rng(0).permutation(fitted), test])


def _matched(
    table: _Table, schema: Schema, spec: Spec, notes: list[str], progress: StepProgress
) -> Study:
    test, table = table.take(table.parts == TEST), table.take(table.parts != TEST)
    progress("Fitting the base model")
    base, spec = _base(table, schema, spec, notes)
    if table.cross_fitted is None and not spec.model.trained:
        probability = score_rows(table.rows, base, schema, spec)
        # A row that the model refuses has no score, and still counts against the coverage.
        counted = table.parts != TRAIN
    else:
        if table.cross_fitted is None:
            probability = held_out_probability(table.rows, table.labels, schema, spec)
        else:
            probability = table.cross_fitted
        # On a large table, only some rows are cross-fitted.
        counted = (table.parts != TRAIN) & ~np.isnan(probability)
    scored = ~np.isnan(probability)
    rows, scores = table.take(scored).rows, probability[scored]

    progress("Indexing similar people")
    situation = SituationTest.build(rows, scores, schema, spec)
    progress("Comparing with the reference group")
    comparison = compare(rows, scores, schema, spec.model.cutoff)
    progress("Mining rules")
    prediction = scores > spec.model.cutoff
    index = build_rule_list(rows.items, prediction, comparison.penalty, schema, spec, notes)
    diagnostics = diagnose(comparison, schema.group_of(rows), schema)
    progress("Running situation tests")
    checks = Checks(spec, schema, base, index, situation, comparison.reference_score)
    table = table.take(counted)
    checked = checks.run_on_scores(table.rows, probability[counted])
    if not len(test.rows):
        return Study(checks, table.rows, checked, table.labels, table.parts, notes, diagnostics)
    return Study(
        checks,
        Rows.join([table.rows, test.rows]),
        Checked.join([checked, checks.run(test.rows, parallel=True)]),
        np.r_[table.labels, test.labels],
        np.r_[table.parts, test.parts],
        notes,
        diagnostics,
    )


def _paper(
    table: _Table, schema: Schema, spec: Spec, notes: list[str], progress: StepProgress
) -> Study:
    training, table = table.take(table.parts == TRAIN), table.take(table.parts != TRAIN)
    progress("Indexing similar people")
    situation = SituationTest.build(training.rows, training.labels, schema, spec)
    progress("Fitting the base model")
    base, spec = _base(training, schema, spec, notes)
    del training
    progress("Mining rules")
    rows = table.rows.take(table.parts == RULES)
    probability, group = score_rows(rows, base, schema, spec), schema.group_of(rows)
    usable = ~np.isnan(probability) & (group < len(schema.cells))
    items, prediction = rows.items[usable], probability[usable] > spec.model.cutoff
    mined = mine(items, group[usable], prediction, schema, spec.rules)
    index = RuleIndex.build(ranked(amend(mined, items, prediction, schema, spec, notes)), schema)
    progress("Running situation tests")
    checks = Checks(spec, schema, base, index, situation)
    checked = checks.run(table.rows, parallel=True)
    return Study(checks, table.rows, checked, table.labels, table.parts, notes)


def _base(table: _Table, schema: Schema, spec: Spec, notes: list[str]) -> tuple[BaseModel, Spec]:
    """The base model, and the spec with any cutoff that a user's model brings."""
    if spec.model.trained:
        return train(table.rows, table.labels, schema, spec), spec
    if not spec.split_column:
        notes.append(HELD_OUT)
    return own_model(table.rows, table.own, schema, spec, notes)


def _refuse_unlisted_levels(rows: Rows, data: Split, schema: Schema) -> None:
    for at, column in enumerate(schema.columns):
        unlisted = (rows.items[:, at] == column.other) & (data.parts != TEST)
        if column.kind == "ordinal" and unlisted.any():
            cell = data.frame[column.name][unlisted]
            raise IfacError(
                f"row {cell.index[0]}, column {column.name!r}: {cell.iloc[0]!r} is not among the "
                f"spec's levels, {listed(column.levels)}"
            )
