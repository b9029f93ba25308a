"""Counters that belong to one replica. Its workers and its job runner add up to one series."""

import collections
import os
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ifac.core.rates import UNSEEN
from ifac.model.model import Model
from ifac.policy.thresholds import Decisions, Reason
from ifac_service.domain.records import Source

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


def start_at_zero(model: Model, routes: Mapping[str, Iterable[int]]) -> None:
    """Creates the series that alerts watch, since Prometheus sees no rise from an absent one.

    `routes` has each route's statuses. A group that could point to a few people appears only once
    it has a decision.
    """
    groups = [*(model.schema.groups[at] for at in model.public_groups), UNSEEN]
    for source, group, reason in product(get_args(Source), groups, Reason):
        _decisions(model.version, source, group, reason.value)
    for route, statuses in routes.items():
        for status in statuses:
            _requests(route, status)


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
    # Refusals take no time, and would hide how slow the other answers are.
    if status != 429:
        duration.observe(seconds)


@cache
def _decisions(model: str, source: str, group: str, reason: int) -> Counter:
    return _DECISIONS.labels(model, source, group, Reason(reason).action, Reason(reason).name)


@cache
def _requests(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _DURATION.labels(route)
