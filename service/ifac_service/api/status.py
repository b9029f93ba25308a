"""Routes that tell of the service: its model, its fairness rates, its metrics and its health."""

import time
from datetime import datetime
from typing import Any

from litestar import Response
from msgspec import Struct, field

from ifac.core.values import Label
from ifac.model.model import Model
from ifac.policy.thresholds import Cutoff, Thresholds
from ifac.rules.rule import Rule
from ifac_service.api.openapi import features_schema
from ifac_service.api.routing import ANY_KEY, PUBLIC, Routes
from ifac_service.api.state import Injected
from ifac_service.decisions.bulkheads import PROBES, SCRAPES
from ifac_service.domain.clock import as_datetime, parse_time
from ifac_service.domain.errors import DatabaseUnavailable, InvalidInput
from ifac_service.domain.field_types import Text
from ifac_service.domain.settings import Settings
from ifac_service.monitoring.exposition import exposition, outage_exposition
from ifac_service.monitoring.fairness import Report, over_period, over_window
from ifac_service.monitoring.readiness import Readiness
from ifac_service.monitoring.window import window_start
from ifac_service.store.periods import count_period
from ifac_service.store.store import Store

routes = Routes()


class ModelCard(Struct):
    """The model that a replica serves."""

    version: str
    #: The product.
    name: str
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
    #: By group, under `parity`, which then has no `thresholds`.
    cutoffs: dict[str, Cutoff]


class Period(Struct, forbid_unknown_fields=True):
    """Chooses a past period, and perhaps one model version."""

    start: Text | None = field(default=None, name="from")
    end: Text | None = field(default=None, name="to")
    model: Text | None = None


class Fairness(Struct):
    """The rates of each model version and source in a period."""

    start: datetime = field(name="from")
    end: datetime = field(name="to")
    reports: list[Report]


class Health(Struct):
    """A probe's answer."""

    status: str


@routes.add("GET", "/model", ANY_KEY)
def get_model(model: Injected[Model]) -> ModelCard:
    """Describe the model that this replica serves."""
    schema, shown = model.schema, model.public_groups
    thresholds, parity = model.policy.thresholds, model.policy.parity
    return ModelCard(
        model.version,
        model.spec.name,
        model.spec.target,
        schema.labels[1],
        schema.labels[0],
        [column.name for column in schema.sensitive],
        schema.groups[schema.reference_group],
        features_schema(model),
        model.spec.policy.model_dump(mode="json"),
        {schema.groups[at]: thresholds[at] for at in shown if thresholds},
        model.rules,
        {schema.groups[at]: parity.cutoffs[at] for at in shown} if parity else {},
    )


@routes.add("GET", "/fairness", ("monitor",))
def get_fairness(
    params: Injected[Period], store: Injected[Store], settings: Injected[Settings]
) -> Fairness:
    """Get each group's rates, over the sliding window or for the decisions of a past period."""
    days = settings.window_days
    end = _time(params.end, "to") if params.end else time.time_ns()
    if params.start or params.end:
        start = _time(params.start, "from") if params.start else min(0, end)
        if start > end:
            raise InvalidInput("`from` is later than `to`.", "from")
        period = count_period(store, start, end)
        start, end, reports = period.start, period.end, over_period(period)
    else:
        start, reports = window_start(days), over_window(store, days)
    chosen = [report for report in reports if params.model in (None, report.model)]
    return Fairness(as_datetime(start), as_datetime(end), chosen)


@routes.add("GET", "/metrics", ("monitor",), bulkhead=SCRAPES, quiet=True, gives=("text/plain",))
async def get_metrics(
    store: Injected[Store],
    model: Injected[Model],
    settings: Injected[Settings],
    readiness: Injected[Readiness],
) -> Response[bytes]:
    """Export the rates and counters for Prometheus."""
    try:
        text = await SCRAPES.run(
            lambda: exposition(store, readiness, model.version, settings.window_days)
        )
    except DatabaseUnavailable:
        text = outage_exposition(model.version)
    return Response(text, media_type="text/plain; version=0.0.4")


@routes.add("GET", "/livez", PUBLIC, bulkhead=PROBES, quiet=True)
async def livez() -> Health:
    """Succeed while the worker answers."""
    return Health("alive")


@routes.add("GET", "/readyz", PUBLIC, bulkhead=PROBES, quiet=True)
def readyz(readiness: Injected[Readiness]) -> Health:
    """Succeed while decisions can be logged."""
    readiness.check()
    return Health("ready")


def _time(text: str, name: str) -> int:
    try:
        return parse_time(text, end=name == "to")
    except ValueError:
        detail = (
            f"`{name}` must be an ISO date or time, such as 2026-03-01 or 2026-03-01T12:00:00Z."
        )
        raise InvalidInput(detail, name) from None
