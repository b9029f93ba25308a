"""Counters that belong to one replica. Its workers and its job runner add up to one series."""

import collections
import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ifac.model.model import Model
from ifac.policy.thresholds import Decisions, Reason

_REGISTRY = CollectorRegistry()
_DECISIONS = Counter(
    "ifac_decisions",
    "Decisions that this replica logged.",
    ["model", "source", "group", "action", "reason"],
    registry=_REGISTRY,
)
_REQUESTS = Counter(
    "ifac_requests", "HTTP requests answered.", ["route", "status"], registry=_REGISTRY
)
_DURATION = Histogram(
    "ifac_request_duration_seconds",
    "Time from a request's headers to the start of its answer.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60),
    registry=_REGISTRY,
)


def collector() -> Collector:
    """The counters of all of a server's processes or, without a server, of this one."""
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        return MultiProcessCollector(None)  # type: ignore[no-untyped-call]
    return _REGISTRY


def count_decisions(model: Model, source: str, decisions: Decisions) -> None:
    """Counts decisions that have been committed."""
    kinds = collections.Counter(
        zip(decisions.group.tolist(), decisions.reason.tolist(), strict=True)
    )
    groups = model.schema.groups
    for (group, reason), count in kinds.items():
        _decisions(model.version, source, groups[group], reason).inc(count)


def count_request(route: str, status: int, seconds: float) -> None:
    """Counts a request. `route` is a pattern, not a path, so that callers cannot create labels."""
    requests, duration = _requests(route, status)
    requests.inc()
    duration.observe(seconds)


@cache
def _decisions(model: str, source: str, group: str, reason: int) -> Counter:
    return _DECISIONS.labels(model, source, group, Reason(reason).action, Reason(reason).name)


@cache
def _requests(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _DURATION.labels(route)
