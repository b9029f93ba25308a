"""Routes that tell of the service: its model, its fairness rates, its metrics and its health."""

import time
from datetime import datetime
from typing import Any

from msgspec import Struct, field
from starlette.responses import Response

from ifac.policy.thresholds import Thresholds
from ifac.rules.rule import Rule
from ifac.values import Label
from service.errors import Problem
from service.http.call import Call
from service.http.lanes import MONITORING, PROBES
from service.http.openapi import features_schema
from service.http.routing import ANY_KEY, PUBLIC, Routes
from service.monitoring.exposition import exposition
from service.monitoring.fairness import Report, over_period, over_window, window_start
from service.names import Text
from service.store.store import as_datetime, parse_time

routes = Routes()


class ModelCard(Struct):
    version: str
    target: str
    favourable: Label
    unfavourable: Label
    sensitive: list[str]
    reference_group: str
    #: The JSON Schema of a request's `features`.
    input_schema: dict[str, Any]
    policy: dict[str, Any]
    #: By group.
    thresholds: dict[str, Thresholds]
    rules: tuple[Rule, ...]


class Period(Struct, forbid_unknown_fields=True):
    start: Text | None = field(default=None, name="from")
    end: Text | None = field(default=None, name="to")
    model: Text | None = None


class Fairness(Struct):
    start: datetime = field(name="from")
    end: datetime = field(name="to")
    reports: list[Report]


class Health(Struct):
    status: str


@routes.add("GET", "/model", ANY_KEY)
def get_model(call: Call) -> ModelCard:
    """Describe the model that this replica serves."""
    model = call.worker.model
    schema = model.schema
    return ModelCard(
        model.version,
        model.spec.target,
        schema.labels[1],
        schema.labels[0],
        [column.name for column in schema.sensitive],
        schema.groups[schema.reference_group],
        features_schema(schema),
        model.spec.policy.model_dump(mode="json"),
        dict(zip(schema.groups[:-1], model.policy.thresholds, strict=False)),
        model.rules,
    )


@routes.add("GET", "/fairness", ("monitor",))
def get_fairness(call: Call, query: Period) -> Fairness:
    """Get each group's rates, over the sliding window or for the decisions of a past period."""
    store, days = call.worker.store, call.worker.settings.window_days
    end = _time(query.end, "to") if query.end else time.time_ns()
    if query.start or query.end:
        start = _time(query.start, "from") if query.start else min(0, end)
        if start > end:
            raise Problem(422, "`from` is later than `to`.", "from")
        reports = over_period(store, start, end)
    else:
        start, reports = window_start(days), over_window(store, days)
    chosen = [report for report in reports if query.model in (None, report.model)]
    return Fairness(as_datetime(start), as_datetime(end), chosen)


@routes.add("GET", "/metrics", ("monitor",), lane=MONITORING, quiet=True, gives=("text/plain",))
def get_metrics(call: Call) -> Response:
    """Export the rates and counters for Prometheus."""
    worker = call.worker
    text = exposition(worker.store, worker.model.version, worker.settings.window_days)
    return Response(text, media_type="text/plain; version=0.0.4")


@routes.add("GET", "/livez", PUBLIC, lane=PROBES, quiet=True)
async def livez(call: Call) -> Health:
    """Succeed while the worker answers."""
    return Health("alive")


@routes.add("GET", "/readyz", PUBLIC, lane=PROBES, quiet=True)
def readyz(call: Call) -> Health:
    """Succeed while decisions can be logged."""
    call.worker.readiness.check()
    return Health("ready")


def _time(text: str, name: str) -> int:
    try:
        return parse_time(text, end=name == "to")
    except ValueError:
        detail = (
            f"`{name}` must be an ISO date or time, such as 2026-03-01 or 2026-03-01T12:00:00Z."
        )
        raise Problem(422, detail, name) from None
