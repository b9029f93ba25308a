"""A valid `POST /predict`, without ASGI and Litestar, which would take a third of its time.

It makes the checks that the route makes. If one fails, it has done nothing, and leaves the request
to the app, which words the error.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from ifac.model.explanation import Answer
from ifac_service.api.access import Address, identify
from ifac_service.api.errors import PROBLEM_JSON, as_problem, headers_for
from ifac_service.api.request_log import COMMON_HEADERS, RequestLog
from ifac_service.api.requests import decode_json, idempotency_key_in, require_json
from ifac_service.api.routing import Route
from ifac_service.api.state import AppState
from ifac_service.auth.access import Headers, require_role
from ifac_service.decisions.bulkheads import OVERLOADED, LoadShedder
from ifac_service.domain.errors import Overloaded
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import PredictRequest

#: Takes an answer: its status, its header lines, and its body.
type Reply = Callable[[int, bytes, bytes], None]
_encode = msgspec.json.Encoder().encode


def header_lines(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """As HTTP/1.1 writes them."""
    return b"".join([b"%b: %b\r\n" % each for each in headers])


def _rendered(error: Exception) -> tuple[int, bytes, bytes]:
    problem, headers = as_problem(error), headers_for(error) | {"content-type": PROBLEM_JSON}
    own = [(name.encode(), value.encode()) for name, value in headers.items()]
    return problem.status, header_lines(own + COMMON_HEADERS), _encode(problem)


_SUCCESS = header_lines([(b"content-type", b"application/json"), *COMMON_HEADERS])
_REFUSAL = _rendered(Overloaded(OVERLOADED))


class PredictFastPath:
    """For a server that can hand over a whole request: see `bento/http_protocol.py`."""

    def __init__(
        self, state: AppState, route: Route, log: RequestLog, shedder: LoadShedder
    ) -> None:
        self._state = state
        self._route = route
        self._log = log
        self._shedder = shedder

    def take(
        self, headers: Headers, body: bytes, server: Address, client: Address, reply: Reply
    ) -> bool:
        """Whether it has taken the request. If so it calls `reply`, now or later."""
        started, state, route = time.perf_counter(), self._state, self._route
        try:
            if (caller := identify(state, route, headers, server, client)) is None:
                return False
            require_role(caller, route.roles or ())
            if route.bulkhead.is_full(caller):
                self._refuse(headers, caller, started, reply)
                return True
            require_json(headers)
            data, key = decode_json(body, PredictRequest), idempotency_key_in(headers)
            request = state.decision_service.validate(data, caller.name, key)
        except Exception:
            return False
        route.bulkhead.enter(caller)
        answer = state.batcher.submit(request)
        answer.add_done_callback(partial(self._finish, headers, caller, started, reply))
        return True

    def _finish(
        self,
        headers: Headers,
        caller: Caller,
        started: float,
        reply: Reply,
        answer: asyncio.Future[Answer],
    ) -> None:
        self._route.bulkhead.leave(caller)
        failure = None
        try:
            status, lines, body = 200, _SUCCESS, _encode(answer.result())
        except Exception as error:
            failure, (status, lines, body) = error, _rendered(error)
        reply(status, lines + self._record(headers, caller, status, failure, started), body)

    def _refuse(self, headers: Headers, caller: Caller, started: float, reply: Reply) -> None:
        status, lines, body = _REFUSAL
        lines += self._record(headers, caller, status, None, started)
        self._shedder.refuse(partial(reply, status, lines, body))

    def _record(
        self, headers: Headers, caller: Caller, status: int, error: Exception | None, started: float
    ) -> bytes:
        seconds = time.perf_counter() - started
        request_id = self._log.record(self._route, headers, caller, status, error, seconds)
        return b"x-request-id: %b\r\n" % request_id
