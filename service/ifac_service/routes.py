"""Every route that the service has. Nothing else is served."""

from typing import Any

from ifac.model.model import Model
from ifac_service.api import decisions, inference, jobs, reviews, status
from ifac_service.api.openapi import BENTOML_SCHEMA, document
from ifac_service.api.routing import ANY_KEY, Routes
from ifac_service.api.state import Injected
from ifac_service.console import assets, case, oversight, overview, queue, rules, search, sign_in
from ifac_service.decisions.bulkheads import BATCHES, PREDICTIONS, UPLOADS

API = Routes(
    handler for module in (decisions, jobs, reviews, status, inference) for handler in module.routes
)
CONSOLE = Routes(
    handler
    for module in (assets, sign_in, queue, case, search, overview, rules, oversight)
    for handler in module.routes
)


def counted_from_start() -> dict[str, set[int]]:
    """By route, the statuses whose counters exist before their first request."""
    statuses: dict[str, set[int]] = {}
    for handler in API + CONSOLE:
        route = handler.opt["route"]
        own = statuses.setdefault(route.path, {429, 500, 503})
        own.add(303 if route.page and route.method == "POST" else int(handler.status_code or 200))
        if route.bulkhead in (PREDICTIONS, BATCHES, UPLOADS):
            own |= {400, 401, 403, 409, 413, 422}
        if route.takes:
            own.add(507)
    return statuses


@API.add("GET", "/openapi.json", ANY_KEY)
def get_openapi(model: Injected[Model]) -> dict[str, Any]:
    """Get this document."""
    return document(API, model)


@API.add("GET", "/docs.json", ANY_KEY)
def get_docs(model: Injected[Model]) -> dict[str, Any]:
    """Get this document, where BentoML's tools look for it."""
    return get_openapi(model)


@API.add("GET", "/schema.json", ANY_KEY)
async def get_schema() -> dict[str, Any]:
    """Describe `predict` to BentoML's clients."""
    return BENTOML_SCHEMA
