"""The text of `/metrics`. An undefined rate is absent, never 0."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ifac.core.rates import FEW_APPROVALS, FEW_REFUSALS, Estimate, GroupRates, Rate
from ifac.core.stages import Stage
from ifac_service.monitoring import counters
from ifac_service.monitoring.fairness import Report, over_window
from ifac_service.monitoring.readiness import Readiness
from ifac_service.store.queue import MOST_COUNTED, backlog, count_overdue
from ifac_service.store.store import Store

_RATES = {
    "pdr": "positive_decision_rate",
    "fnr": "false_negative_rate",
    "fpr": "false_positive_rate",
}
_HELP = {
    "positive_decision_rate": "Share of decisions that are favourable",
    "false_negative_rate": "Share of favourable outcomes that had an unfavourable decision",
    "false_positive_rate": "Share of unfavourable outcomes that had a favourable decision",
    "abstention_rate": "Share of requests that were abstained from",
    "overrule_rate": "Share of verdicts that went against the decision or prediction",
    "coverage": "Share of requests that were kept or flipped",
    "coverage_target": "The coverage that the model was calibrated for",
    "unseen_rate": "Share of requests with a value that the model has never seen",
    "outcome_share": "Share of final decisions that have an outcome",
    "rate_gap": "Largest group's rate less the smallest's",
    "four_fifths_ratio": "Lowest positive decision rate over the highest",
    "rate_gap_groups": "The gap again, with the groups at its two ends",
    "impact_ratio": "A group's positive decision rate over the reference group's",
    "bad_outcome_rate": "Share of the approved with an outcome whose outcome is unfavourable",
    "expected_bad_outcome_rate": "The share of bad outcomes that the model expected among those",
    "outcomes_skewed": "1 if error rates are undefined, as outcomes depend on the decision",
    "column_positive_decision_rate": "Positive decision rate of one sensitive value",
    "column_false_negative_rate": "False negative rate of one sensitive value",
    "column_false_positive_rate": "False positive rate of one sensitive value",
    "column_impact_ratio": "A sensitive value's positive decision rate over the reference value's",
    "drift_score": "Standard errors between a group's automated rate and its baseline",
    "input_drift": "Population stability index of an input against its baseline",
    "rule_hits": "Decisions in the window that the rule matched",
    "review_queue_length": "Open cases",
    "review_queue_age_seconds": "Age of the oldest open case",
    "review_queue_overdue": f"Open cases that are past their due time, up to {MOST_COUNTED:,}",
    "paused": "1 while automated decisions are paused",
    "database_up": "1 if this scrape could read the database",
    "database_writable": "1 if this replica can commit to the database",
    "model_info": "The model version that this replica serves",
}
_COMPANIONS = {
    "": "",
    "_lower": ": lower end of the 95% interval",
    "_upper": ": upper end of the 95% interval",
    "_cases": ": rows that it rests on",
    "_baseline": ": value at fit time",
}


class _Gauges(Collector):
    def __init__(self) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._families.values()

    def set(self, name: str, value: float | None, labels: dict[str, str], suffix: str = "") -> None:
        if value is None:
            return
        if (full := f"ifac_{name}{suffix}") not in self._families:
            self._families[full] = GaugeMetricFamily(full, f"{_HELP[name]}{_COMPANIONS[suffix]}.")
        self._families[full].add_sample(full, labels, value)

    def rate(
        self, name: str, rate: Rate, labels: dict[str, str], baseline: Rate | None = None
    ) -> None:
        then = baseline.value if baseline else None
        values = (rate.value, rate.lower, rate.upper, rate.cases, then)
        for suffix, value in zip(_COMPANIONS, values, strict=True):
            self.set(name, value, labels, suffix)

    def ratio(self, name: str, ratio: Estimate, labels: dict[str, str]) -> None:
        for suffix, value in zip(
            _COMPANIONS, (ratio.value, ratio.lower, ratio.upper), strict=False
        ):
            self.set(name, value, labels, suffix)


def exposition(store: Store, readiness: Readiness, served: str, window_days: int) -> bytes:
    """Every metric, in Prometheus's text format. `served` is this replica's model version."""
    gauges = _Gauges()
    for report in over_window(store, window_days):
        _add_report(gauges, report)
    length, age = backlog(store)
    gauges.set("review_queue_length", length, {})
    gauges.set("review_queue_age_seconds", age, {})
    gauges.set("review_queue_overdue", min(count_overdue(store), MOST_COUNTED), {})
    gauges.set("paused", store.pause()[0], {})
    return _text(gauges, served, up=True, writable=readiness.is_ready())


def outage_exposition(served: str) -> bytes:
    """The metrics that need no database, and that tell an operator of its outage."""
    return _text(_Gauges(), served, up=False, writable=False)


def _text(gauges: _Gauges, served: str, *, up: bool, writable: bool) -> bytes:
    gauges.set("model_info", 1, {"model": served})
    gauges.set("database_up", up, {})
    gauges.set("database_writable", writable, {})
    registry = CollectorRegistry()
    registry.register(gauges)
    registry.register(counters.collector())
    return generate_latest(registry)


def _add_report(gauges: _Gauges, report: Report) -> None:
    origin = {"model": report.model, "source": report.source}
    for name, stage in report.stages.items():
        at_stage = origin | {"stage": name}
        for group, rates in stage.groups.items():
            then: GroupRates | None = report.baseline.get(name, {}).get(group)
            labels = at_stage | {"group": group}
            for field, metric in _RATES.items():
                gauges.rate(metric, getattr(rates, field), labels, getattr(then, field, None))
            gauges.ratio(
                "impact_ratio", rates.impact_ratio, labels | {"reference": stage.reference}
            )
            gauges.rate("bad_outcome_rate", rates.bad_among_approved, labels)
            gauges.set("expected_bad_outcome_rate", rates.expected_bad, labels)
            gauges.set("outcomes_skewed", rates.fnr.reason in (FEW_REFUSALS, FEW_APPROVALS), labels)
            if name == "automated":
                labels = origin | {"group": group}
                baseline = then.abstention if then else None
                gauges.rate("abstention_rate", rates.abstention, labels, baseline)
        _add_comparisons(gauges, stage, at_stage)
    gauges.rate("coverage", report.coverage, origin)
    gauges.set("coverage_target", report.coverage_target, origin)
    gauges.rate("unseen_rate", report.unseen, origin)
    for group, drift in report.drift.items():
        for field, score in vars(drift).items():
            gauges.set("drift_score", score, origin | {"group": group, "rate": field})
    for decision, share in report.outcome_share.items():
        gauges.rate("outcome_share", share, origin | {"decision": decision})
    for group, share in report.overruled.items():
        gauges.rate("overrule_rate", share, origin | {"group": group})
    for rule, hits in report.rules.items():
        gauges.set("rule_hits", hits.hits, origin | {"rule": rule})
    for feature, index in report.input_drift.items():
        gauges.set("input_drift", index, origin | {"feature": feature})


def _add_comparisons(gauges: _Gauges, stage: Stage, at_stage: dict[str, str]) -> None:
    for field, value in stage.gaps.items():
        gauges.set("rate_gap", value, at_stage | {"rate": field})
        if ends := stage.gap_groups[field]:
            gauges.set("rate_gap_groups", value, at_stage | {"rate": field} | vars(ends))
    gauges.set("four_fifths_ratio", stage.four_fifths_ratio, at_stage)
    for column, values in stage.columns.items():
        for level, rates in values.items():
            labels = at_stage | {"column": column, "value": level}
            for field, metric in _RATES.items():
                gauges.rate(f"column_{metric}", getattr(rates, field), labels)
            gauges.ratio("column_impact_ratio", rates.impact_ratio, labels)
