"""Each group's rates at the three stages, over the sliding window or any past period."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ifac.core.arrays import Array
from ifac.core.rates import (
    LEAST_ROWS,
    GroupRates,
    Outcomes,
    Rate,
    drift,
    rate,
)
from ifac.core.stages import Counts, Stage
from ifac_service.domain.clock import HOUR
from ifac_service.monitoring.window import Window, window_start, windows
from ifac_service.store import rollups
from ifac_service.store.model_summary import ModelSummary
from ifac_service.store.periods import Period
from ifac_service.store.rollups import LABELS, MILLIONTHS, STAGES, Rollup
from ifac_service.store.store import Store

_automated = STAGES["automated"]
_verdict = np.broadcast_to(LABELS, _automated.shape)
#: What a reviewer was shown: the decision or, for an abstention, the prediction.
_proposed = np.where(_automated >= 0, _automated, STAGES["base"])


@dataclass(frozen=True)
class Drift:
    """Standard errors from the baseline, at the stage `automated`."""

    pdr: float | None
    fnr: float | None
    #: Of the latest decisions alone, in which a fresh change is not diluted by the window.
    #: None until the group has `window.RECENT` of them.
    recent_pdr: float | None


@dataclass(frozen=True)
class RuleHits:
    """How many decisions a rule matched, and what reviewers made of them."""

    hits: int
    reviewed: int
    #: The reviewed cases in which the verdict went against the prediction, as the rule suggests.
    agreed: int


@dataclass(frozen=True)
class Report:
    """One model version's decisions from one source."""

    model: str
    source: str
    decisions: int
    coverage: Rate
    coverage_target: float
    #: The share of requests with a value that the model has never seen.
    unseen: Rate
    stages: dict[str, Stage]
    baseline: dict[str, dict[str, GroupRates]]
    drift: dict[str, Drift]
    #: The share of favourable and of unfavourable final decisions that have an outcome.
    outcome_share: dict[str, Rate]
    #: By group, the share of verdicts that went against what the reviewer was shown.
    overruled: dict[str, Rate]
    rules: dict[str, RuleHits]
    #: Each input's population stability index against the baseline.
    input_drift: dict[str, float]


def over_window(store: Store, days: int) -> list[Report]:
    """One for each model and source."""
    return [report_on(store, window, days) for window in windows(store, days)]


def report_on(store: Store, window: Window, days: int) -> Report:
    """Error rates count the outcomes that arrived in the window, however old their decisions."""
    earlier = _earlier(store, window, window_start(days) // HOUR)
    return _report(window.source, window.decided, window.arrived, window.recent(), earlier)


def _earlier(store: Store, window: Window, first: int) -> Rollup | None:
    """A model's decisions before the window's first hour, if outcomes for such have arrived."""
    if window.arrived.cube[..., :2].sum() <= window.decided.cube[..., :2].sum():
        return None
    return _before(store, window.decided.model.version, window.source, first)


@lru_cache(64)
def _before(store: Store, version: str, source: str, hour: int) -> Rollup:
    """These hours are over, so they are summed once for each hour by which the window moves."""
    total = Rollup.zeros(store.summary(version))
    for bucket, stored in rollups.hourly(store, "decided", 0, hour, version):
        if bucket.source == source:
            total.add_stored(stored)
    return total


def over_period(period: Period) -> list[Report]:
    """The decisions made in the period, with every outcome that they have by now."""
    totals = sorted(period.totals.items())
    return [_report(source, counts, counts, {}) for (_, source), counts in totals]


def _report(
    source: str,
    decided: Rollup,
    outcomes: Rollup,
    recent: Mapping[str, Rate],
    earlier: Rollup | None = None,
) -> Report:
    """`earlier` holds the decisions before `decided`, if some of the `outcomes` are theirs."""
    model, cube = decided.model, decided.cube
    groups = model.grouping.groups
    stages = {name: _stage(name, decided, outcomes, earlier) for name in STAGES}
    rates = {name: stage.groups for name, stage in stages.items()}
    final = _tally(cube, "final").sum(axis=0)
    judged = cube[:, (_verdict >= 0) & (_proposed >= 0)].sum(axis=(1, 2))
    against = cube[:, (_verdict >= 0) & (_proposed == 1 - _verdict)].sum(axis=(1, 2))
    return Report(
        model.version,
        source,
        decisions=int(cube.sum()),
        coverage=rate(cube[:, _automated >= 0].sum(), cube.sum()),
        coverage_target=model.coverage_target,
        unseen=rate(decided.unseen, cube.sum()),
        stages=stages,
        baseline=_shown_baseline(model, rates["base"]),
        drift=_drift(rates["automated"], recent, model.baseline_rates["automated"]),
        outcome_share={
            name: rate(final[at, :2].sum(), final[at].sum())
            for at, name in enumerate(("unfavourable", "favourable"))
        },
        overruled={g: rate(a, n) for g, a, n in zip(groups, against, judged, strict=True) if n},
        rules={
            rule: rule_hits(*counts)
            for rule, counts in zip(model.rule_ids, decided.rules.tolist(), strict=True)
            if any(counts)
        },
        input_drift=_input_drift(model, decided.items),
    )


def rule_hits(unreviewed: int, upheld: int, agreed: int) -> RuleHits:
    """From a row of `Rollup.rules`."""
    return RuleHits(unreviewed + upheld + agreed, upheld + agreed, agreed)


def _tally(cube: Array, stage: str) -> Array:
    """A `rates.tally`: by group, the stage's decision, and outcome."""
    return np.stack([cube[:, STAGES[stage] == label].sum(axis=1) for label in LABELS], axis=1)


def _counts(rollup: Rollup, stage: str) -> Counts:
    return rollup.model.grouping.counts(_tally(np.vstack([rollup.cube, rollup.value_cube]), stage))


def _stage(name: str, decided: Rollup, outcomes: Rollup, earlier: Rollup | None) -> Stage:
    counts, labelled = _counts(decided, name), _counts(outcomes, name).tallies
    cohort = counts.tallies.sum(axis=2)
    if earlier:
        # Late outcomes are a sample of earlier decisions, whose share of refusals may be another.
        on_time = counts.tallies[:, :2, :2].sum(axis=(1, 2))
        late = np.maximum(labelled[:, :2, :2].sum(axis=(1, 2)) - on_time, 0)
        before = _counts(earlier, name).tallies.sum(axis=2)
        cohort = _scaled(cohort, on_time) + _scaled(before, late)
    sums = decided.model.grouping.complete(outcomes.expected[:, list(STAGES).index(name)])
    known, approved = sums[:, 0], labelled[:, 1, :2].sum(axis=1)
    # The first release summed no probabilities, and a row with an unseen value has none.
    nearly_all = (known >= 0.95 * approved) & (known <= approved)
    expected = np.where(
        nearly_all, sums[:, 1] / MILLIONTHS * approved / np.maximum(known, 1), np.nan
    )
    return counts.stage(Outcomes(labelled, cohort, expected))


def _scaled(decisions: Array, size: Array) -> Array:
    """Each row's refusals and approvals, in their proportion but adding up to its `size`."""
    return np.asarray(
        decisions[:, :2] * (size / np.maximum(decisions[:, :2].sum(axis=1), 1))[:, None]
    )


def _drift(
    now: Mapping[str, GroupRates],
    recent: Mapping[str, Rate],
    baseline: Mapping[str, GroupRates],
) -> dict[str, Drift]:
    return {
        group: Drift(
            drift(now[group].pdr, then.pdr),
            drift(now[group].fnr, then.fnr),
            drift(recent[group], then.pdr) if group in recent else None,
        )
        for group, then in baseline.items()
        if group in now
    }


def _shown_baseline(
    model: ModelSummary, decided: Collection[str]
) -> dict[str, dict[str, GroupRates]]:
    """Without the groups that only a few training rows have, whose names could point to people."""
    return {
        stage: {g: r for g, r in rates.items() if g in decided or r.abstention.cases >= LEAST_ROWS}
        for stage, rates in model.baseline_rates.items()
    }


def _input_drift(model: ModelSummary, items: Array) -> dict[str, float]:
    both = np.split(np.array([items, model.baseline.items]), model.offsets[1:-1], axis=1)
    indices = {}
    for column, counts in zip(model.columns, both, strict=True):
        if column and counts[0].sum() >= LEAST_ROWS:
            counts = counts[:, counts.any(axis=0)]
            # One more row, spread as both sides are together, keeps an empty level finite.
            padded = counts + counts.sum(axis=0) / counts.sum()
            now, then = np.maximum(padded / padded.sum(axis=1, keepdims=True), 1e-4)
            indices[column] = float(((now - then) * np.log(now / then)).sum())
    return indices
