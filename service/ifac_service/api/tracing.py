"""OpenTelemetry traces, if the standard variables name an endpoint. Otherwise nothing is loaded.

A span holds a route's pattern and a status: never a path, a query, a body or an error's text.
"""

import logging
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from litestar.types import ASGIApp, Receive, Scope, Send

from ifac_service.api.routing import route_of

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

log = logging.getLogger(__name__)
#: Probes and scrapes would fill a backend with traces that nobody asked for.
_UNTRACED = ("/livez", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready")


def tracer_provider() -> TracerProvider | None:
    """One that exports as the `OTEL_*` variables say; None if they ask for no traces."""
    exporters = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or "otlp" not in exporters
    if disabled or not _setting("ENDPOINT"):
        return None
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    transport = "grpc" if _setting("PROTOCOL") == "grpc" else "http"
    try:
        module = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
    except ImportError:
        # A platform may set these variables for every pod, and decisions must go on.
        log.warning(
            "No traces are sent: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or install "
            "opentelemetry-exporter-otlp-proto-grpc"
        )
        return None
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "ifac"}))
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(module.OTLPSpanExporter()))
    return provider


class TracingMiddleware:
    """Gives each request a span, which continues the caller's trace."""

    def __init__(self, app: ASGIApp, provider: TracerProvider, model_version: str) -> None:
        from opentelemetry import propagate, trace

        self._app, self._model_version = app, model_version
        self._tracer, self._trace, self._extract = (
            provider.get_tracer("ifac"),
            trace,
            propagate.extract,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Passes the request on, and ends its span when the answer has left."""
        if scope["path"] in _UNTRACED:
            await self._app(scope, receive, send)
            return
        headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        attributes = {"ifac.model": self._model_version}
        span = self._tracer.start_span(
            "HTTP", self._extract(headers), self._trace.SpanKind.SERVER, attributes
        )

        async def describe_and_send(message: Any) -> None:
            if message["type"] == "http.response.start":
                if route := route_of(scope):
                    span.update_name(f"{route.method} {route.path}")
                    span.set_attributes(
                        {"http.request.method": route.method, "http.route": route.path}
                    )
                span.set_attribute("http.response.status_code", message["status"])
                if message["status"] >= 500:
                    span.set_status(self._trace.StatusCode.ERROR)
            await send(message)

        try:
            await self._app(scope, receive, describe_and_send)
        finally:
            span.end()


def _setting(name: str) -> str | None:
    names = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return os.environ.get(names[0]) or os.environ.get(names[1])
