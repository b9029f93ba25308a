"""The reasons for a refusal: the features that lowered a score, against people who just pass.

An effect is a Shapley value in log-odds. Each person who just passes is turned into this one, a
feature at a time, in one random order and in its reverse. That is exact unless three or more
features interact, and the effects always add up to the whole difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from ifac.core.arrays import Array, blocks
from ifac.core.errors import listed
from ifac.core.values import text
from ifac.data.encoding.column import Column
from ifac.data.encoding.schema import Rows, Schema
from ifac.model.checks import Checks
from ifac.policy.thresholds import Decisions

#: Base models compute in 32 bits, so nearer to 0 or 1 than this their log-odds are noise.
EDGE = 1e-6
#: A smaller effect is rounding.
LEAST_EFFECT = 1e-3
#: The base model is given about this many values at a time.
BLOCK_CELLS = 200_000
#: Given the refused people's positions, a function that scores mixes of them and of the people who
#: just pass. That takes the row that each value comes from, numbered with the latter first.
MixScorer = Callable[[Array], Callable[[Array], Array]]

EXTERNAL = (
    "The score comes from an external model, which IFAC cannot run, so it cannot tell which "
    "features lowered it. Ask that model's owner, or fit with the model's file."
)
NOT_STORED = "This model folder holds no people who just pass. Fit it again to get reasons."
NOBODY_PASSES = "The model approved nobody when it was fitted, so there is nobody to compare with."


class FeatureEffect(Struct):
    """How far one of the person's values lowered the base model's score.

    `effect` is in log-odds, and negative: at -0.7, this value halves the odds. `value` is null if
    it is missing. `sensitive` marks a sensitive column.
    """

    feature: str
    value: str | float | None
    effect: float
    sensitive: bool


class Reasons(Struct):
    """The reasons for a refusal, the most harmful first. If there are none, `summary` says why."""

    reasons: list[FeatureEffect]
    summary: str


@dataclass(frozen=True)
class ReasonFinder:
    """Finds the reasons for one base model's refusals."""

    schema: Schema
    #: The positions of the columns that the model reads.
    inputs: Sequence[int]
    #: The number of people who just pass.
    passing: int

    def find(
        self, rows: Rows, cells: Sequence[Sequence[Any]], decisions: Decisions, scorer: MixScorer
    ) -> list[Reasons]:
        """For each row. `cells` are the rows' values as they were given."""
        if not self.passing:
            return [Reasons([], NOBODY_PASSES)] * len(rows)
        refused = np.flatnonzero(decisions.prediction == 0)
        steps = self._steps()
        size = max(1, BLOCK_CELLS // steps.size)
        effects: dict[int, Array] = {}
        for chosen in (refused[block] for block in blocks(len(refused), size) if len(refused)):
            found = self._effects(steps, len(chosen), scorer(chosen))
            effects |= dict(zip(chosen.tolist(), found, strict=True))
        labels = zip(decisions.prediction.tolist(), decisions.followed.tolist(), strict=True)
        return [
            self._reasons(effects[at], rows.values[at], cells[at], followed)
            if at in effects
            else Reasons([], _not_refused(prediction, followed))
            for at, (prediction, followed) in enumerate(labels)
        ]

    def _steps(self) -> Array:
        """By direction, passing person, step and column: whether the value is the refused one's."""
        count = len(self.inputs)
        turns = np.full((self.passing, len(self.schema.columns)), count)
        in_order = np.tile(np.arange(count), (self.passing, 1))
        turns[:, self.inputs] = np.random.default_rng(0).permuted(in_order, axis=1)
        both = np.stack([turns, np.where(turns < count, count - 1 - turns, count)])
        steps: Array = both[:, :, None, :] < np.arange(count + 1)[:, None]
        return steps

    def _effects(self, steps: Array, people: int, score: Callable[[Array], Array]) -> Array:
        """By person and column."""
        own = self.passing + np.arange(people).reshape(-1, 1, 1, 1, 1)
        sources = np.where(steps, own, np.arange(self.passing)[:, None, None])
        probability = score(sources.reshape(-1, steps.shape[-1])).clip(EDGE, 1 - EDGE)
        log_odds = np.log(probability / (1 - probability)).reshape(sources.shape[:-1])
        changed = steps[:, :, 1:] != steps[:, :, :-1]
        sums = np.einsum("pdbs,dbsc->pc", np.diff(log_odds), changed.astype(float))
        effects: Array = (sums / (2 * self.passing)).round(4)
        return effects

    def _reasons(
        self, effects: Array, values: Array, cells: Sequence[Any], followed: int
    ) -> Reasons:
        schema = self.schema
        found = [
            FeatureEffect(
                schema.names[at],
                _shown(schema.columns[at], float(values[at]), cells[at]),
                float(effects[at]),
                sensitive=at < len(schema.sensitive),
            )
            for at in np.argsort(effects, kind="stable").tolist()
            if effects[at] <= -LEAST_EFFECT
        ]
        summary = lowered_most_by(found)
        if sensitive := [each.feature for each in found if each.sensitive]:
            summary += f" The reasons include a sensitive column: {listed(sensitive)}."
        if found and followed == 1:
            summary += " IFAC does not follow the model's refusal."
        return Reasons(found, summary)


def lowered_most_by(found: Sequence[FeatureEffect]) -> str:
    """A sentence that names the first few."""
    if not found:
        return "No feature sets this person apart from people who just pass."
    *first, last = (each.feature for each in found[:4])
    named = f"{', '.join(first)} and {last}" if first else last
    return f"Against people who just pass, this score was lowered most by {named}."


def stored_model_scorer(checks: Checks, passing: Rows, rows: Rows) -> MixScorer:
    """A `MixScorer` that runs the stored base model."""
    schema = checks.schema
    columns, spelled = np.arange(len(schema.columns)), list(schema.spelled)

    def scorer(chosen: Array) -> Callable[[Array], Array]:
        pool = Rows.join([passing, rows.take(chosen)])

        def score(sources: Array) -> Array:
            spellings = pool.spellings[sources[:, spelled], np.arange(len(spelled))]
            mixed = Rows(pool.values[sources, columns], pool.items[sources, columns], spellings)
            return checks.base.probability(mixed, schema, checks.spec.model)

        return score

    return scorer


def _shown(column: Column, value: float, cell: object) -> str | float | None:
    return text(cell) if column.categorical and value == column.other else column.decode(value)


def _not_refused(prediction: int, followed: int) -> str:
    if prediction < 0:
        return "The model could not score this person, so no feature lowered a score."
    if followed == 0:
        return (
            "The model approves this person. IFAC's policy turns that into a refusal because of "
            "their group, so the reason is a sensitive column, and no feature."
        )
    return "The model approves this person, so it has no reasons for a refusal."
