"""Lets a request in: the one place that applies keys, roles and bulkheads."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from litestar.connection import ASGIConnection
from litestar.middleware import ASGIMiddleware
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from ifac_service.api.requests import read_form
from ifac_service.api.routing import Route, route_of
from ifac_service.api.state import AppState, app_state
from ifac_service.auth import access
from ifac_service.auth.access import Headers
from ifac_service.auth.sessions import SESSION_COOKIE
from ifac_service.decisions.bulkheads import QUERIES
from ifac_service.domain.errors import DatabaseUnavailable, NotAuthenticated, RequestError
from ifac_service.domain.identity import ANYONE, Caller

#: One end of a connection: a host and a port.
type Address = tuple[str, int | None] | None


class AccessMiddleware(ASGIMiddleware):
    """Runs after routing, and before the body is read."""

    async def handle(self, scope: Scope, receive: Receive, send: Send, next_app: ASGIApp) -> None:
        """Authorizes the request, and holds its place in the bulkhead until the answer starts."""
        if (route := route_of(scope)) is None:
            # Litestar's own answer to OPTIONS, which only lists the methods.
            await next_app(scope, receive, send)
            return
        try:
            await _authorize(app_state(scope), route, scope)
        except NotAuthenticated, DatabaseUnavailable:
            if route.page and route.method == "POST":
                # So that the page which says so can give back what was typed.
                with suppress(RequestError), route.bulkhead.place(None):
                    await read_form(scope, receive)
            raise
        with ExitStack() as place:
            place.enter_context(route.bulkhead.place(scope.get("user")))

            async def leave_and_send(message: Message) -> None:
                place.close()
                await send(message)

            await next_app(scope, receive, leave_and_send)


async def _authorize(state: AppState, route: Route, scope: Scope) -> None:
    """Puts the caller in `scope["user"]`, unless the route is public; or refuses the request."""
    headers = dict(scope["headers"])
    caller = identify(state, route, headers, scope["server"], scope["client"])
    if route.roles is None:
        return
    if caller is None and route.page:
        caller = await _signed_in(state, scope)
    if caller is None:
        raise NotAuthenticated("Send a valid key as `Authorization: Bearer`.", "Authorization")
    if state.settings.hide_sensitive and caller.role == "review":
        caller = replace(caller, blind=True)
    scope["user"] = caller
    access.require_role(caller, route.roles)


def identify(
    state: AppState, route: Route, headers: Headers, server: Address, client: Address
) -> Caller | None:
    """Whose key this is, if anyone's. Refuses a request that may not come from where it does."""
    auth_off, public = state.settings.auth != "on", route.roles is None
    if route.page or (auth_off and not public):
        # Here a browser needs no secret to be let in, so another site's page could use it.
        access.refuse_other_sites(headers, allow_links=route.page and route.method == "GET")
        if auth_off:
            address = server[0] if server else "localhost"
            access.refuse_other_hosts(headers, address, state.settings.allowed_hosts)
        if state.settings.auth == "local":
            access.refuse_remote(headers, client[0] if client else "localhost")
    return ANYONE if auth_off else access.bearer(headers, state.keyring)


async def _signed_in(state: AppState, scope: Scope) -> Caller | None:
    if not (token := ASGIConnection(scope).cookies.get(SESSION_COOKIE)):
        return None
    with QUERIES.place(None):
        return await QUERIES.run(lambda: state.sessions.caller(token))
