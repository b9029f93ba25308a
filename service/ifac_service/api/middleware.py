"""The app's outermost layer."""

import asyncio
import re
import time
from typing import Any
from urllib.parse import quote

from litestar.types import ASGIApp, Receive, Scope, Send

from ifac_service.api.request_log import COMMON_HEADERS, RequestLog
from ifac_service.api.routing import route_of
from ifac_service.decisions.bulkheads import LoadShedder

_PATH_WITH_DECISION_ID = re.compile(r"(?s)(/decisions/|/reviews/)(.+)")
_REASONS = "/reasons"


class RequestMiddleware:
    """Wraps the router too, and so also sees the requests that match no route."""

    def __init__(self, app: ASGIApp, log: RequestLog, shedder: LoadShedder) -> None:
        self._app = app
        self._log = log
        self._shedder = shedder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Passes the request on, and does its own work when the answer starts."""
        started = time.perf_counter()
        if found := _PATH_WITH_DECISION_ID.match(scope["path"]):
            scope["path"] = _with_escaped_id(found[1], found[2], scope["raw_path"])

        async def finish_and_send(message: Any) -> None:
            if message["type"] == "http.response.start":
                status, error = message["status"], scope["state"].get("error")
                request = route_of(scope), dict(scope["headers"]), scope.get("user")
                request_id = self._log.record(
                    *request, status, error, time.perf_counter() - started
                )
                added = *COMMON_HEADERS, (b"x-request-id", request_id)
                message["headers"] = [*message["headers"], *added]
                if status == 429:
                    self._shedder.refuse((turn := asyncio.Event()).set)
                    await turn.wait()
            await send(message)

        await self._app(scope, receive, finish_and_send)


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
