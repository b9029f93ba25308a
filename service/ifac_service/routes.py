"""Every route that the service has. Nothing else is served."""

from typing import Any

from ifac.model.model import Model
from ifac_service.api import decisions, jobs, reviews, status
from ifac_service.api.openapi import BENTOML_SCHEMA, document
from ifac_service.api.routing import ANY_KEY, Routes
from ifac_service.api.state import Injected
from ifac_service.console import assets, case, overview, queue, rules, sign_in

API = Routes([*decisions.routes, *jobs.routes, *reviews.routes, *status.routes])
CONSOLE = Routes(
    handler
    for module in (assets, sign_in, queue, case, overview, rules)
    for handler in module.routes
)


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
