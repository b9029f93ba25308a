"""What all pages share: the templates, the headers, links, and the page for errors."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse, Response

from service.console import wording
from service.errors import Problem
from service.http.access import form_token, session_token
from service.http.call import Call
from service.http.routing import Handler, Routes
from service.keys import Role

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
    """An id goes in the query, since a browser would resolve one such as `..` in a path."""
    query = urlencode({name: value for name, value in fields.items() if value})
    return HOME + (page and f"/{page}") + (query and f"?{query}")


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
    def page(
        self, method: str, path: str, roles: tuple[Role, ...] | None = ("review",), **options: Any
    ) -> Callable[[Handler], Handler]:
        return self.add(method, path, roles, error_page=error_page, **options)


def render(call: Call, template: str, status: int = 200, **values: object) -> Response:
    paused, changed = call.worker.store.pause()
    return _html(call, template, status, paused=paused, pause_changed=changed, **values)


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, HEADERS)


def own_page(address: str) -> str:
    """The address if it is one of the console's pages, else the queue's."""
    return address if _RETURNABLE.fullmatch(address) else HOME


def sign_in_page(call: Call, status: int, back: str, refusal: str | None = None) -> Response:
    return _html(call, "sign_in.html", status, back=own_page(back), refusal=refusal)


def error_page(call: Call, problem: Problem) -> Response:
    """Reads nothing from the database, which may be what failed."""
    query = call.scope["query_string"].decode("latin-1")
    here = call.scope["path"] + (query and f"?{query}")
    if problem.status == 401:
        return sign_in_page(call, 401, here)
    back = own_page(here) if call.scope["method"] == "POST" else HOME
    return _html(call, "error.html", problem.status, problem=problem.document, back=back)


def _html(call: Call, template: str, status: int, **values: object) -> Response:
    shared = {
        "key": getattr(call, "key", None),
        "signed_in": call.worker.settings.auth != "off" and bool(session_token(call)),
        "token": form_token(call),
        "paused": False,
    }
    return HTMLResponse(_templates.get_template(template).render(shared | values), status, HEADERS)
