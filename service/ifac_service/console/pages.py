"""What all pages share: the templates, the headers, links and cookies."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from litestar import MediaType, Request, Response
from litestar.types import Method

from ifac_service.api.routing import Roles, Routes
from ifac_service.api.state import app_state
from ifac_service.auth.sessions import SESSION_COOKIE
from ifac_service.console import wording
from ifac_service.console.forms import TOKEN_COOKIE, new_token
from ifac_service.domain.identity import ANYONE
from ifac_service.store.store import Store
from ifac_service.store.verdicts import verdict_numbered

Page = Response[str]
PageRequest = Request[Any, Any, Any]
HOME = "/console"
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    # Addresses hold ids. With `no-referrer`, browsers would also blank the Origin of our own forms.
    "referrer-policy": "same-origin",
}
_RETURNABLE = re.compile(r"/console(/(case|search|overview|rules|reviewers|activity))?(\?[!-~]*)?")
#: What the next page says, once: the number of a verdict that was saved, or a key of `UNDONE`.
_NOTICE_COOKIE = "ifac_notice"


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
_templates.globals.update(link=link, REASONS=wording.REASONS, UNDONE=wording.UNDONE)


class Pages(Routes):
    """A module's pages."""

    def page[Handler: Callable[..., Any]](
        self, method: Method, path: str, roles: Roles = ("review",), **options: Any
    ) -> Callable[[Handler], Handler]:
        """Like `add`, for a route that browsers call."""
        return self.add(method, path, roles, page=True, **options)


def render(
    request: PageRequest, store: Store, template: str, status: int = 200, /, **values: object
) -> Page:
    """A page, with the banner that says when decisions are paused, and any notice that is due."""
    paused, changed = store.pause()
    notice = request.cookies.get(_NOTICE_COOKIE, "")
    saved = verdict_numbered(store, int(notice)) if re.fullmatch("[0-9]{1,18}", notice) else None
    shared = {
        "paused": paused,
        "pause_changed": changed,
        "saved": saved if saved and saved.reviewer == request.user.name else None,
        "undone": wording.UNDONE.get(notice),
    }
    page = render_alone(request, template, status, **shared | values)
    if notice:
        page.delete_cookie(_NOTICE_COOKIE, path=HOME)
    return page


def render_alone(request: PageRequest, template: str, status: int, **values: object) -> Page:
    """A page that needs nothing from the database, which may be down."""
    caller = request.scope.get("user")
    token = request.cookies.get(TOKEN_COOKIE) or new_token()
    shared = {
        "caller": caller,
        "signed_in": caller != ANYONE and bool(request.cookies.get(SESSION_COOKIE)),
        "token": token,
        "product": app_state(request.scope).model.spec.name if caller else None,
        "paused": False,
        "saved": None,
        "undone": None,
        "filters": {},
    }
    html = _templates.get_template(template).render(shared | values)
    page = Response(html, status_code=status, headers=HEADERS, media_type=MediaType.HTML)
    if token != request.cookies.get(TOKEN_COOKIE):
        set_cookie(request, page, TOKEN_COOKIE, token)
    return page


def redirect(address: str, status: int = 303) -> Page:
    """Sends the browser on: with a GET or, if the status is 307, with the same form."""
    headers = HEADERS | {"location": address}
    return Response("", status_code=status, headers=headers, media_type=MediaType.TEXT)


def with_notice(request: PageRequest, page: Page, notice: int | str) -> Page:
    """Has the next page confirm a verdict by its number, or say what was left undone."""
    set_cookie(request, page, _NOTICE_COOKIE, str(notice), 600)
    return page


def own_page(address: str) -> str:
    """The address if it is one of the console's pages, else the queue's."""
    return address if _RETURNABLE.fullmatch(address) else HOME


def is_https(request: PageRequest) -> bool:
    """The browser's own Origin tells of HTTPS, even behind a proxy that does not."""
    headers = (request.headers.get(each, "") for each in ("x-forwarded-proto", "origin"))
    return any(sign.lower().startswith("https") for sign in (request.scope["scheme"], *headers))


def set_cookie(
    request: PageRequest, page: Page, name: str, value: str, seconds: int | None = None
) -> None:
    """Sets a cookie that only the console gets, and no script can read."""
    secure = is_https(request)
    # Lax lets a link in a message open a case. Other sites' forms are refused in any event.
    page.set_cookie(
        name, value, max_age=seconds, path=HOME, secure=secure, httponly=True, samesite="lax"
    )
