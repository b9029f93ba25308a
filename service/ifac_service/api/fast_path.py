"""`POST /predict` without Litestar's routing and binding, which would cost a tenth of its time."""

import msgspec
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send

from ifac_service.api.access import authorize
from ifac_service.api.decisions import predict
from ifac_service.api.errors import problem_response
from ifac_service.api.middleware import remember_error
from ifac_service.api.requests import StrictRequest, decode_json, idempotency_key_in, read_json
from ifac_service.api.routing import Route
from ifac_service.api.state import AppState
from ifac_service.domain.records import PredictRequest

_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


class PredictFastPath:
    """Calls what Litestar would: the same access check, limits, handler and errors."""

    def __init__(self, app: ASGIApp, state: AppState, handler: HTTPRouteHandler) -> None:
        self._app = app
        self._state = state
        self._handler = handler
        self._route: Route = handler.opt["route"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers the one route, and passes on every other request."""
        state, route = self._state, self._route
        if scope["path"] != route.path or scope.get("method") != route.method:
            await self._app(scope, receive, send)
            return
        scope["route_handler"], headers = self._handler, dict(scope["headers"])
        try:
            await authorize(state, route, scope, headers)
            route.bulkhead.enter(caller := scope["user"])
            try:
                body = await read_json(headers, receive, route.body_limit)
                data = decode_json(body, PredictRequest)
                key = idempotency_key_in(headers)
                answer = await predict(data, caller, key, state.decision_service, state.batcher)
            finally:
                route.bulkhead.leave(caller)
            body = _encode(answer)
        except Exception as error:
            await remember_error(error, scope)
            request = StrictRequest(scope)
            response = problem_response(request, error).to_asgi_response(None, request)
            await response(scope, receive, send)
            return
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": 200, "headers": [_JSON, length]})
        await send({"type": "http.response.body", "body": body, "more_body": False})
