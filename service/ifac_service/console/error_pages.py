"""The pages for errors. They say what was not done, and give back what was typed."""

from typing import Any

from litestar import Response
from litestar.exceptions import MethodNotAllowedException, NotFoundException

from ifac_service.api.errors import ProblemDocument, as_problem, headers_for, problem_response
from ifac_service.api.requests import sent_form
from ifac_service.api.state import app_state
from ifac_service.console.pages import (
    HOME,
    Page,
    PageRequest,
    link,
    own_page,
    render_alone,
    with_notice,
)
from ifac_service.console.wording import UNDONE

_NO_ROUTE = NotFoundException, MethodNotAllowedException
_DRAFT = "decision", "note", "replaces", "then_next", "reviewer"


def page_or_problem(request: PageRequest, error: Exception) -> Response[Any]:
    """The handler for errors outside the console's routes, as when someone mistypes an address."""
    browses = "text/html" in request.headers.get("accept", "")
    if isinstance(error, _NO_ROUTE) and (browses or request.scope["path"].startswith(HOME)):
        return error_page(request, error)
    return problem_response(request, error)


def error_page(request: PageRequest, error: Exception) -> Page:
    """The console's exception handler. It reads nothing from the database, which may be down."""
    problem = as_problem(error)
    action, back = _attempt(request)
    if problem.status == 401:
        page = sign_in_page(request, 401, back, action)
        if action:
            with_notice(request, page, action)
    else:
        page = render_alone(
            request,
            "error.html",
            problem.status,
            status_code=problem.status,
            detail=_in_plain_words(request, error, problem),
            back=back if action or problem.status >= 429 else HOME,
            failed=UNDONE.get(action),
            draft=_draft(request, action),
        )
    page.headers.update(headers_for(error))
    return page


def sign_in_page(
    request: PageRequest, status: int, back: str, action: str, refusal: str | None = None
) -> Page:
    """Asks who is there, and then leads to `back`. `action` is what the sign-in has interrupted."""
    return render_alone(
        request,
        "sign_in.html",
        status,
        back=own_page(back),
        refusal=refusal,
        action=action,
        failed=UNDONE.get(action),
        draft=_draft(request, action),
        single_sign_on=app_state(request.scope).single_sign_on is not None,
    )


def _attempt(request: PageRequest) -> tuple[str, str]:
    """The key in `UNDONE` of what the request was to do, if any, and the page that it came from."""
    query = request.scope["query_string"].decode("latin-1")
    page = request.scope["path"].removeprefix(HOME).strip("/")
    action = page if request.method == "POST" and page in UNDONE else ""
    if action == "pause":
        resumed = sent_form(request.scope).get("paused") == "false"
        return "resume" if resumed else "pause", link("overview")
    path = HOME if action in ("take", "next") else request.scope["path"]
    return action, own_page(f"{path}?{query}" if query else path)


def _draft(request: PageRequest, action: str) -> dict[str, str]:
    sent = sent_form(request.scope) if action == "case" else {}
    return {name: sent[name] for name in _DRAFT if name in sent}


def _in_plain_words(request: PageRequest, error: Exception, problem: ProblemDocument) -> str:
    if isinstance(error, _NO_ROUTE):
        return "There is no page at this address."
    if problem.status in (400, 422):
        whole = "form" if request.method == "POST" else "address"
        part = f"The part “{problem.field}”" if problem.field else "A part"
        return f"{part} of this {whole} is missing or cannot be used."
    return problem.detail
