"""The outermost ASGI layer. Every request passes here, for its key, its limits and its errors."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Iterable
from typing import Any

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from service.errors import Problem
from service.http.access import admit, check_form_token
from service.http.call import Call, fields_of, from_fields, from_json
from service.http.lanes import Refusals
from service.http.routing import Route, Router
from service.monitoring.counters import count_request
from service.store.database import Unreachable
from service.worker import Worker

log = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode
_REQUEST_ID = re.compile(rb"[\w.:=-]{1,128}")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_JSON = (b"content-type", b"application/json")


class Gate:
    def __init__(self, worker: Worker, routes: Iterable[Route]) -> None:
        self._worker = worker
        self._router = Router(routes)
        self._refusals = Refusals()
        prefix = secrets.token_hex(4).encode()
        self._request_ids = (b"%s-%x" % (prefix, number) for number in itertools.count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        call, route = Call(self._worker, scope, receive), None
        request_id = call.headers.get(b"x-request-id")
        if not request_id or not _REQUEST_ID.fullmatch(request_id):
            request_id = next(self._request_ids)
        failure = None
        try:
            route, id = self._router.find(scope["method"], scope["path"])
            await admit(call, route)
            with route.lane:
                result = await _handle(call, route, id)
        except Exception as error:
            result, failure = self._refusal(call, route, error), error
        status = route.status if route and isinstance(result, bytes) else result.status_code
        seconds = time.perf_counter() - started
        if status == 429:
            await self._refusals.pace()
        elif failure or not route or not route.quiet:
            _log(call, route, status, seconds, request_id, failure)
        headers = [*_HEADERS, (b"x-request-id", request_id)]
        try:
            if isinstance(result, bytes):
                headers += _JSON, (b"content-length", b"%d" % len(result))
                await send({"type": "http.response.start", "status": status, "headers": headers})
                await send({"type": "http.response.body", "body": result})
            else:
                result.raw_headers += headers
                await result(scope, receive, send)
        finally:
            count_request(route.path if route else "other", status, seconds)

    def _refusal(self, call: Call, route: Route | None, error: Exception) -> Response:
        if isinstance(error, Unreachable):
            self._worker.readiness.doubt()
            detail = "The decision log cannot be reached or written. Try again shortly."
            error = Problem(503, detail, retry_after="1")
        problem = (
            error if isinstance(error, Problem) else Problem(500, "This is a fault of IFAC's.")
        )
        if route and route.error_page:
            response = route.error_page(call, problem)
        else:
            response = Response(_encode(problem.document), media_type="application/problem+json")
        response.status_code = problem.status
        response.headers.update(problem.headers)
        return response


async def _handle(call: Call, route: Route, id: str | None) -> Any:
    """A response, or the bytes of a JSON one."""
    types = route.types
    given: dict[str, Any] = {} if id is None else {"id": id}
    if "query" in types:
        given["query"] = from_fields(fields_of(call.scope["query_string"]), types["query"])
    if route.error_page and route.method == "POST":
        call.media_type("application/x-www-form-urlencoded")
        fields = fields_of(await call.body(route.limit))
        check_form_token(call, fields.pop("token", ""))
        if "form" in types:
            given["form"] = from_fields(fields, types["form"])
    body = None
    if "body" in types:
        if call.headers.get(b"content-type") != b"application/json":
            call.media_type("application/json")
        body = (await call.body(route.limit)).removeprefix(b"\xef\xbb\xbf")

    def start() -> Any:
        if body is not None:
            given["body"] = from_json(body, route.decoder)
        return route.handler(call, **given)

    if route.is_async:
        return _rendered(await start())
    return await route.lane.run(lambda: _rendered(start()))


def _rendered(result: object) -> Response | bytes:
    return result if isinstance(result, Response) else _encode(result)


def _log(
    call: Call, route: Route | None, status: int, seconds: float, id: bytes, error: Exception | None
) -> None:
    """The route's pattern stands for its path, which may hold an id or a subject."""
    key = getattr(call, "key", None)
    fields = {
        "request_id": id.decode(),
        "route": f"{route.method} {route.path}" if route else None,
        "status": status,
        "milliseconds": round(1000 * seconds, 1),
        "key": key and key.name,
    }
    if status == 500:
        log.error("The request failed", exc_info=error, extra={"fields": fields})
    elif isinstance(error, Unreachable):
        log.error("The request failed: %s", error, extra={"fields": fields})
    else:
        log.info("Request", extra={"fields": fields})
