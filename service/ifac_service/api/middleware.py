"""The outermost layer: every request gets an id, the common headers, a log line and a count."""

import itertools
import logging
import re
import secrets
import time
from typing import Any
from urllib.parse import quote

from litestar.types import ASGIApp, Receive, Scope, Send

from ifac_service.api.routing import route_of
from ifac_service.decisions.bulkheads import LoadShedder
from ifac_service.domain.errors import DatabaseError, DatabaseUnavailable
from ifac_service.monitoring.counters import count_request
from ifac_service.monitoring.readiness import Readiness

log = logging.getLogger(__name__)
_REQUEST_ID = re.compile(rb"[\w.:=-]{1,128}")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_PATH_WITH_DECISION_ID = re.compile(r"(?s)(/decisions/|/reviews/)(.+)")
_REASONS = "/reasons"


class RequestMiddleware:
    """Wraps the router too, and so also sees the requests that match no route."""

    def __init__(self, app: ASGIApp, readiness: Readiness) -> None:
        self._app = app
        self._readiness = readiness
        self._shedder = LoadShedder()
        prefix = secrets.token_hex(4).encode()
        self._request_ids = (b"%s-%x" % (prefix, number) for number in itertools.count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Passes the request on, and does its own work when the answer starts."""
        started = time.perf_counter()
        if found := _PATH_WITH_DECISION_ID.match(scope["path"]):
            scope["path"] = _with_escaped_id(found[1], found[2], scope["raw_path"])

        async def finish_and_send(message: Any) -> None:
            if message["type"] == "http.response.start":
                request_id, status = self._request_id(scope), message["status"]
                message["headers"] = [*message["headers"], *_HEADERS, (b"x-request-id", request_id)]
                self._report(scope, request_id, status, time.perf_counter() - started)
                if status == 429:
                    await self._shedder.pace()
            await send(message)

        await self._app(scope, receive, finish_and_send)

    def _request_id(self, scope: Scope) -> bytes:
        for name, value in scope["headers"]:
            if name == b"x-request-id" and _REQUEST_ID.fullmatch(value):
                return value
        return next(self._request_ids)

    def _report(self, scope: Scope, request_id: bytes, status: int, seconds: float) -> None:
        route, error = route_of(scope), scope["state"].get("error")
        count_request(route.path if route else "other", status, seconds)
        if isinstance(error, DatabaseUnavailable):
            self._readiness.note_failure()
        if status == 429 or (route and route.quiet and not error):
            return
        caller = scope.get("user")
        fields = {
            "request_id": request_id.decode(),
            # The pattern stands for the path, which may hold an id or a subject.
            "route": f"{route.method} {route.path}" if route else None,
            "status": status,
            "milliseconds": round(1000 * seconds, 1),
            "key": caller.name if caller else None,
        }
        if isinstance(error, DatabaseError):
            trace = error if status == 500 else None
            log.error("The request failed: %s", error, exc_info=trace, extra={"fields": fields})
        elif status == 500:
            log.error("The request failed", exc_info=error, extra={"fields": fields})
        else:
            log.info("Request", extra={"fields": fields})


def _with_escaped_id(route: str, rest: str, raw_path: bytes) -> str:
    """The router would tidy the id `a//b/` into `a/b`, which is another decision's."""
    # An id that itself ends in `/reasons` comes with that slash escaped.
    asks_reasons = (
        route == "/decisions/" and rest.endswith(_REASONS) and raw_path.endswith(b"/reasons")
    )
    suffix = _REASONS if asks_reasons else ""
    return route + quote(rest.removesuffix(suffix), safe="") + suffix


async def remember_error(error: Exception, scope: Scope) -> None:
    """Litestar's `after_exception` hook. It keeps the error for the request's log line."""
    scope["state"]["error"] = error
