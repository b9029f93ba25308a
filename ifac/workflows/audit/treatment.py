"""Whether alike people are treated alike: odds ratios and penalised subgroups, from the sample."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from ifac.core.arrays import Array, in_parallel
from ifac.core.rates import LEAST_ROWS, Estimate
from ifac.core.spec import MATCHED_DEFAULTS, BaseSpec, RulesSpec, Spec
from ifac.core.values import Label
from ifac.data.encoding.column import Column
from ifac.data.encoding.learning import learn_column
from ifac.data.encoding.schema import Rows, Schema
from ifac.reference.basis import linear_basis
from ifac.reference.comparison import compare
from ifac.reference.odds_ratio import (
    highest,
    logistic_weights,
    odds_ratio,
    odds_ratios_from_chances,
)
from ifac.reference.overlap import find_overlap
from ifac.reference.regression import held_out_reference_score
from ifac.reference.score import MAX_LOG_ODDS
from ifac.rules.itemsets import refuse_explosion
from ifac.rules.penalty_mining import MIN_PENALTY, STANDARD_ERRORS, mine_penalties
from ifac.rules.rule import Rule, count_cases, holds, make_rule
from ifac.rules.rule_list import build_rule_list
from ifac.workflows.audit.people import Sample
from ifac.workflows.group_sums import Groups, chances_in
from ifac.workflows.membership import Grouper, Membership

#: A score has no noise, so this many people of each side are enough. Decisions take all.
SCORED_ROWS = 10_000
#: More reference people than this many for each of the group's add nothing, unless they are few.
REFERENCE_RATIO, LEAST_REFERENCE_ROWS = 10, 3000


@dataclass(frozen=True)
class Subgroups:
    """Where a penalty is concentrated, and how far that can be told."""

    rules: list[Rule]
    #: Marks the rows for which the reference group has somebody alike.
    comparable: Array
    explained: float | None


@dataclass(frozen=True)
class Regressions:
    """The sample, encoded and shuffled. In a probable column, all count as the reference."""

    grouper: Grouper
    spec: Spec
    schema: Schema
    rows: Rows
    membership: Membership
    #: The log-odds less the cut-off's or, if `binary`, the decision.
    outcome: Array
    binary: bool

    @classmethod
    def of(
        cls, sample: Sample, grouper: Grouper, spec: Spec, labels: tuple[Label, Label]
    ) -> Self | None:
        """From the sample's people who have an outcome, with the spec's features; None if few."""
        features, membership, received = sample.finish()
        binary = bool(np.isnan(received.log_odds).all())
        outcome = (
            np.where(received.final < 0, np.nan, received.final) if binary else received.log_odds
        )
        if (usable := ~np.isnan(outcome)).sum() < 2 * LEAST_ROWS:
            return None
        features, membership, outcome = features[usable], membership.take(usable), outcome[usable]
        spec = _plain(spec, grouper)
        sensitive, items, reference = _sensitive(grouper, membership)
        columns = [learn_column(features[name], spec, []) for name in spec.features]
        own, _ = Schema(tuple(columns), labels, (), ()).encode_frame(features)
        combinations = {reference, *map(tuple, np.unique(items, axis=0).tolist())}
        schema = Schema((*sensitive, *columns), labels, reference, tuple(sorted(combinations)))
        rows = schema.rows(np.c_[items, own.values], own.spellings)
        order = np.random.default_rng(0).permutation(rows.order_by_content(outcome=outcome))
        people = rows.take(order), membership.take(order), outcome[order]
        return cls(grouper, spec, schema, *people, binary)

    def odds_ratios(self, groups: Groups) -> list[Estimate]:
        """Each group's, controlling for the grounded features and the other sensitive columns."""
        found = [Estimate()] * len(groups.names)
        if groups.reference is None or (self.binary and not groups.exact):
            return found
        chances = np.column_stack([self.chances(groups, at) for at in range(len(found))])
        # Far from the cut-off, no penalty changes a decision, and a score may stand at its limit.
        chances[abs(self._reference_score) > MAX_LOG_ODDS] = 0
        enough = chances.sum(axis=0) * groups.precision >= LEAST_ROWS
        if not enough[groups.reference]:
            return found
        controls = self._controls(groups)
        if groups.exact:
            reference = np.flatnonzero(chances[:, groups.reference])

            def against_reference(at: int) -> Estimate:
                if not enough[at] or at == groups.reference:
                    return Estimate()
                return self._odds_ratio(controls, np.flatnonzero(chances[:, at]), reference)

            found = list(in_parallel(against_reference, range(len(found))))
        else:
            known = chances.any(axis=1)
            parts = controls[known], self.outcome[known], chances[known], groups.reference
            ratios = odds_ratios_from_chances(*parts)
            found = [each if ok else Estimate() for each, ok in zip(ratios, enough, strict=True)]
        found[groups.reference] = Estimate(1.0, 1.0, 1.0)
        return found

    def chances(self, groups: Groups, at: int) -> Array:
        """Each person's chance of being in one of the groups."""
        return chances_in(self.grouper, groups, at, self.membership)

    def subgroups(self) -> Subgroups | None:
        """The rules that `fit` would mine, without any expert's changes; None on too few rows."""
        schema, rows = self.schema, self.rows
        in_reference = schema.group_of(rows) == schema.reference_group
        if min(in_reference.sum(), (~in_reference).sum()) < LEAST_ROWS:
            return None
        refuse_explosion(schema, self.spec.rules)
        if self.binary:
            return self._subgroups_of_decisions(in_reference)
        comparison = compare(rows, expit(self.outcome), schema, 0.5)
        index = build_rule_list(
            rows.items, self.outcome > 0, comparison.penalty, schema, self.spec, []
        )
        return Subgroups(list(index.rules), comparison.comparable, comparison.explained)

    def _subgroups_of_decisions(self, in_reference: Array) -> Subgroups | None:
        """A row's penalty is one step of a logistic regression from its reference probability.

        That only finds candidates. Each must hold against the reference people of its conditions.
        """
        schema, items, decision = self.schema, self.rows.items, self.outcome
        if not np.ptp(decision):
            return None
        overlap = find_overlap(self.rows, decision, schema)
        free = overlap.comparable & ~overlap.explained_by_features & ~in_reference
        expected = expit(self._log_odds_as_reference())[free]
        penalty = (expected - decision[free]) / (expected * (1 - expected)).sum() * free.sum()
        rules = []
        for group, conditions in list(
            mine_penalties(items[free], penalty, schema, self.spec.rules)
        ):
            under = free & holds(group + conditions, items)
            alike = np.flatnonzero(in_reference & holds(conditions, items))
            if len(alike) < LEAST_ROWS:
                continue
            ratio = self._odds_ratio(self._grounded, np.flatnonzero(under), alike)
            if highest(ratio, STANDARD_ERRORS) <= math.exp(-MIN_PENALTY):
                counts = count_cases(group, conditions, items, decision > 0, schema)
                rules.append(make_rule(group, conditions, counts, schema, None, ratio.value))
                free &= ~under
        return Subgroups(rules, overlap.comparable, None)

    def _log_odds_as_reference(self) -> Array:
        group = self.schema.group_of(self.rows)
        others = np.setdiff1d(
            np.flatnonzero(np.bincount(group) >= LEAST_ROWS), self.schema.reference_group
        )
        controls = np.c_[self._grounded, np.ones(len(group))]
        weights = logistic_weights(np.c_[controls, 10 * (group[:, None] == others)], self.outcome)
        log_odds: Array = controls @ weights[: controls.shape[1]]
        return log_odds

    def _odds_ratio(self, controls: Array, members: Array, reference: Array) -> Estimate:
        most = None if self.binary else SCORED_ROWS
        members = members[:most]
        reference = reference[: max(REFERENCE_RATIO * len(members), LEAST_REFERENCE_ROWS)][:most]
        both = np.r_[members, reference]
        member = np.arange(len(both)) < len(members)
        return odds_ratio(controls[both], self.outcome[both], member, binary=self.binary)

    def _controls(self, groups: Groups) -> Array:
        others = [at for at, c in enumerate(self.schema.sensitive) if c.name not in groups.columns]
        basis = linear_basis(self.rows, self.schema, others)
        return np.hstack([self._grounded, basis.in_blocks(self.rows)])

    @cached_property
    def _grounded(self) -> Array:
        basis = linear_basis(self.rows, self.schema, self.schema.grounded)
        matrix: Array = np.c_[basis.in_blocks(self.rows), self._reference_score]
        return matrix

    @cached_property
    def _reference_score(self) -> Array:
        return held_out_reference_score(self.rows, self.outcome, self.schema)


def features_to_control(spec: Spec, grouper: Grouper) -> list[str]:
    """The spec's features but for any that is sensitive, there or in the audit."""
    return [
        name for name in spec.features if name not in (*spec.sensitive, *grouper.spec.sensitive)
    ]


def _plain(spec: Spec, grouper: Grouper) -> Spec:
    """The spec with only its features, and the limits of the method `matched` for rules."""
    limits = spec.rules.model_dump(include={"min_support", "min_cases", "max_conditions"})
    if spec.method != "matched":
        limits = MATCHED_DEFAULTS["rules"]
    limits = limits | {"min_cases": max(limits["min_cases"], LEAST_ROWS)}
    features = {name: spec.features[name] for name in features_to_control(spec, grouper)}
    changes = {"features": features, "model": BaseSpec(), "rules": RulesSpec(**limits)}
    return spec.model_copy(
        update=changes | {"method": "matched", "sensitive": grouper.spec.sensitive}
    )


def _sensitive(grouper: Grouper, people: Membership) -> tuple[list[Column], Array, tuple[int, ...]]:
    """The sensitive columns for a schema, each person's items, and the reference group's."""
    columns, reference = [], []
    items = np.zeros((len(people), len(grouper.spec.sensitive)), np.int32)
    for at, name in enumerate(grouper.spec.sensitive):
        own = grouper.reference(name)
        if name in grouper.known and own is not None:
            column = Column(name, "nominal", tuple(grouper.values(name)))
            stated = people.items[:, grouper.known.index(name)]
            items[:, at] = np.where(stated < 0, column.missing, stated)
        else:
            column, own = Column(name, "nominal", (str(grouper.spec.reference[name]),)), 0
        columns.append(replace(column, unseen=(column.other,)))
        reference.append(own)
    return columns, items, tuple(reference)
