"""Reads the console's forms, and has Litestar check their tokens against forgery."""

from litestar.config.csrf import CSRFConfig
from litestar.exceptions import PermissionDeniedException
from litestar.middleware.csrf import CSRFMiddleware, generate_csrf_token
from litestar.types import ASGIApp, Receive, Scope, Send
from litestar.utils.scope.state import ScopeState

from ifac_service.api.requests import StrictRequest, read_form

TOKEN_COOKIE = "ifac_form"
# A form's token must equal the cookie, which no other site can read. Anyone may ask for a token,
# so its signature proves nothing, and a fixed "secret" lets every replica take the others' forms.
_CSRF = CSRFConfig(secret="ifac", cookie_name=TOKEN_COOKIE)


class FormMiddleware:
    """Lets a POST through only as a form whose field `token` is the one in the cookie."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._checked_app = CSRFMiddleware(app, _CSRF)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Reads the form within the usual limits, and leaves it for Litestar to check and bind."""
        if scope.get("method") != "POST":
            await self._app(scope, receive, send)
            return
        fields = dict(await read_form(scope, receive))
        token = fields.pop("token", "")
        if scope["path"] == "/console/sign-out" and b"origin" in dict(scope["headers"]):
            # Other sites have been refused by their Origin, and an older tab has an older token.
            await self._app(scope, receive, send)
            return
        # Litestar's comparison fails on anything but ASCII.
        if not (token + StrictRequest(scope).cookies.get(TOKEN_COOKIE, "")).isascii():
            raise PermissionDeniedException
        ScopeState.from_scope(scope).form = {**fields, "_csrf_token": token}
        await self._checked_app(scope, receive, send)


def new_token() -> str:
    """A token for a browser that has none."""
    return generate_csrf_token(_CSRF.secret)
