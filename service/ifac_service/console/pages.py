"""What all pages share: the templates, the headers, links, and the page for errors."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from litestar import MediaType, Request, Response
from litestar.types import Method

from ifac_service.api.errors import as_problem, headers_for
from ifac_service.api.routing import Handler, Roles, Routes
from ifac_service.api.state import app_state
from ifac_service.auth.sessions import SESSION_COOKIE
from ifac_service.console import wording
from ifac_service.console.forms import TOKEN_COOKIE, new_token
from ifac_service.domain.identity import ANYONE
from ifac_service.store.store import Store

Page = Response[str]
PageRequest = Request[Any, Any, Any]
HOME = "/console"
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    # Addresses hold ids. With `no-referrer`, browsers would also blank the Origin of our own forms.
    "referrer-policy": "same-origin",
}
_RETURNABLE = re.compile(r"/console(/(case|overview|rules))?(\?[!-~]*)?")


def link(page: str = "", /, **fields: object) -> str:
    """A page's address. An id goes in the query, since a browser would resolve `..` in a path."""
    query = urlencode({name: value for name, value in fields.items() if value})
    path = f"{HOME}/{page}" if page else HOME
    return f"{path}?{query}" if query else path


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(wording.FILTERS)
_templates.globals.update(link=link, REASONS=wording.REASONS)


class Pages(Routes):
    """A module's pages."""

    def page(
        self, method: Method, path: str, roles: Roles = ("review",), **options: Any
    ) -> Callable[[Handler], Handler]:
        """Like `add`, for a route that browsers call."""
        return self.add(method, path, roles, page=True, **options)


def render(
    request: PageRequest, store: Store, template: str, status: int = 200, **values: object
) -> Page:
    """A page, with the banner that says when decisions are paused."""
    paused, changed = store.pause()
    return _html(request, template, status, paused=paused, pause_changed=changed, **values)


def redirect(address: str) -> Page:
    """Sends the browser on, with a GET."""
    headers = HEADERS | {"location": address}
    return Response("", status_code=303, headers=headers, media_type=MediaType.TEXT)


def own_page(address: str) -> str:
    """The address if it is one of the console's pages, else the queue's."""
    return address if _RETURNABLE.fullmatch(address) else HOME


def sign_in_page(request: PageRequest, status: int, back: str, refusal: str | None = None) -> Page:
    """The form that asks for a key, and then leads to `back`."""
    return _html(request, "sign_in.html", status, back=own_page(back), refusal=refusal)


def error_page(request: PageRequest, error: Exception) -> Page:
    """The console's exception handler. It reads nothing from the database, which may be down."""
    problem = as_problem(error)
    query = request.scope["query_string"].decode("latin-1")
    here = f"{request.scope['path']}?{query}" if query else request.scope["path"]
    if problem.status == 401:
        page = sign_in_page(request, 401, here)
    else:
        back = own_page(here) if request.method == "POST" else HOME
        page = _html(request, "error.html", problem.status, problem=problem, back=back)
    page.headers.update(headers_for(error))
    return page


def set_cookie(
    request: PageRequest, page: Page, name: str, value: str, seconds: int | None = None
) -> None:
    """Sets a cookie that only the console gets, and no script can read."""
    # The browser's own Origin tells of HTTPS, even behind a proxy that does not.
    headers = (request.headers.get(each, "") for each in ("x-forwarded-proto", "origin"))
    secure = any(sign.lower().startswith("https") for sign in (request.scope["scheme"], *headers))
    # Lax lets a link in a message open a case. Other sites' forms are refused in any event.
    page.set_cookie(
        name, value, max_age=seconds, path=HOME, secure=secure, httponly=True, samesite="lax"
    )


def _html(request: PageRequest, template: str, status: int, **values: object) -> Page:
    caller = request.scope.get("user")
    token = request.cookies.get(TOKEN_COOKIE) or new_token()
    shared = {
        "caller": caller,
        "signed_in": caller != ANYONE and bool(request.cookies.get(SESSION_COOKIE)),
        "token": token,
        "paused": False,
        "product": app_state(request.scope).model.spec.name if caller else None,
    }
    html = _templates.get_template(template).render(shared | values)
    page = Response(html, status_code=status, headers=HEADERS, media_type=MediaType.HTML)
    if token != request.cookies.get(TOKEN_COOKIE):
        set_cookie(request, page, TOKEN_COOKIE, token)
    return page
