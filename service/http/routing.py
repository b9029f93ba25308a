"""The table of routes, from which both the gate and the OpenAPI document work.

A handler takes a `Call` and any of `id` (from the path), `query`, `body` (JSON) and `form`. Their
annotations say how to read them. It returns a Starlette response, or something to send as JSON. A
handler that is not async runs on its lane's threads.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

import msgspec
from starlette.responses import Response
from starlette.routing import compile_path

from service.errors import Problem
from service.http.call import Call
from service.http.lanes import QUERIES, Lane
from service.keys import Role
from service.names import Text

Handler = TypeVar("Handler", bound=Callable[..., Any])
ANY_KEY: tuple[Role, ...] = ("score", "review", "monitor")
#: For `Route.roles`: no key is needed.
PUBLIC = None
SMALL_BODY = 256 << 10
LARGE_BODY = 32 << 20


@dataclass(frozen=True)
class Route:
    method: str
    pattern: str
    #: The roles that may call it besides `admin`.
    roles: tuple[Role, ...] | None
    handler: Callable[..., Any]
    status: int = 200
    limit: int = SMALL_BODY
    lane: Lane = QUERIES
    #: Whether a success is left out of the process's log.
    quiet: bool = False
    #: The media types of a body, and of an answer, that are not JSON.
    takes: tuple[str, ...] = ()
    gives: tuple[str, ...] = ()
    #: A page for browsers, which takes a session's cookie, has this to show its errors.
    error_page: Callable[[Call, Problem], Response] | None = None

    @cached_property
    def path(self) -> str:
        return compile_path(self.pattern)[1]

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    @cached_property
    def decoder(self) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(self.types["body"])

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.handler)


class Routes(list[Route]):
    def add(
        self, method: str, pattern: str, roles: tuple[Role, ...] | None, **options: Any
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(Route(method, pattern, roles, handler, **options))
            return handler

        return register


class Router:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._patterns: list[tuple[re.Pattern[str], Route]] = []
        self._fixed: dict[tuple[str, str], Route] = {}
        for route in routes:
            self._patterns.append((compile_path(route.pattern)[0], route))
            if "{" not in route.pattern:
                self._fixed[route.method, route.pattern] = route

    def find(self, method: str, path: str) -> tuple[Route, str | None]:
        """The route, and the id in its path."""
        if route := self._fixed.get((method, path)):
            return route, None
        matches = {r.method: (r, m) for rule, r in self._patterns if (m := rule.fullmatch(path))}
        if not matches:
            raise Problem(404, "There is no such route. /openapi.json lists them.")
        if method not in matches:
            allowed = ", ".join(matches)
            raise Problem(405, f"This route takes {allowed}.", allow=allowed)
        route, match = matches[method]
        try:
            return route, msgspec.convert(match["id"], Text)
        except msgspec.ValidationError:
            raise Problem(404, "Nothing has this id.", "id") from None
