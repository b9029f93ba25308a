"""Every route that the service has. Nothing else is served."""

from typing import Any

from service import console
from service.http import decisions, jobs, reviews, status
from service.http.call import Call
from service.http.openapi import document
from service.http.routing import ANY_KEY, Routes

ROUTES = Routes([*decisions.routes, *jobs.routes, *reviews.routes, *status.routes, *console.routes])


@ROUTES.add("GET", "/openapi.json", ANY_KEY)
def get_openapi(call: Call) -> dict[str, Any]:
    """Get this document."""
    return document(ROUTES, call.worker.model)


@ROUTES.add("GET", "/docs.json", ANY_KEY)
def get_docs(call: Call) -> dict[str, Any]:
    """Get this document, where BentoML's tools look for it."""
    return get_openapi(call)


@ROUTES.add("GET", "/schema.json", ANY_KEY)
def get_schema(call: Call) -> dict[str, Any]:
    """Describe `predict` to BentoML's clients."""
    return call.worker.client_schema
