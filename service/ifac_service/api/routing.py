"""Declares Litestar's route handlers, each with its roles and its limits."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from litestar.handlers import HTTPRouteHandler
from litestar.types import Method, Scope

from ifac_service.decisions.bulkheads import QUERIES, Bulkhead
from ifac_service.domain.identity import Role

#: The roles that may call a route besides `admin`, or None if it needs no key.
Roles = tuple[Role, ...] | None
ANY_KEY: Roles = ("score", "review", "monitor")
ADMIN_ONLY: Roles = ()
PUBLIC: Roles = None
SMALL_BODY = 256 << 10
LARGE_BODY = 32 << 20


@dataclass(frozen=True)
class Route:
    """Who may call a route, and within which limits."""

    method: Method
    #: The pattern, such as `/jobs/{id}`. It stands for the path in logs and metrics.
    path: str
    roles: Roles
    bulkhead: Bulkhead = QUERIES
    #: In bytes.
    body_limit: int = SMALL_BODY
    #: Whether a success is left out of the process's log.
    quiet: bool = False
    #: Whether it is for browsers, and so also takes a session's cookie.
    page: bool = False
    #: The media types of a body, and of an answer, that are not JSON.
    takes: tuple[str, ...] = ()
    gives: tuple[str, ...] = ()


class Routes(list[HTTPRouteHandler]):
    """A module's handlers. One that is not async runs on its bulkhead's threads."""

    def add[Handler: Callable[..., Any]](
        self, method: Method, path: str, roles: Roles, *, status: int = 200, **options: Any
    ) -> Callable[[Handler], Handler]:
        """A decorator, which leaves the function as it is. `options` are fields of `Route`."""
        route = Route(method, path, roles, **options)

        def register(function: Handler) -> Handler:
            handler = HTTPRouteHandler(
                path.replace("}", ":str}"),
                http_method=method,
                status_code=status,
                operation_id=function.__name__ + ("_of_version" if "{version}" in path else ""),
                summary=inspect.getdoc(function),
                opt={"route": route},
            )
            is_async = inspect.iscoroutinefunction(function)
            self.append(handler(function if is_async else _threaded(function, route.bulkhead)))
            return function

        return register


def route_of(scope: Scope) -> Route | None:
    """The request's route, once the router has found one."""
    handler = scope.get("route_handler")
    return handler.opt.get("route") if handler else None


def _threaded(function: Callable[..., Any], bulkhead: Bulkhead) -> Callable[..., Awaitable[Any]]:
    @functools.wraps(function)
    async def run(**arguments: Any) -> Any:
        return await bulkhead.run(functools.partial(function, **arguments))

    return run
