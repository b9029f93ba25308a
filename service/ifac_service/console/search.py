"""Finds decisions by their id or their subject."""

from ifac_service.api.state import Injected
from ifac_service.auth.disclosure import open_decisions
from ifac_service.console.pages import Page, PageRequest, Pages, link, redirect, render
from ifac_service.console.queue import View
from ifac_service.domain.clock import NEVER
from ifac_service.domain.field_types import Cursor, Note
from ifac_service.domain.identity import Caller
from ifac_service.store.history import search
from ifac_service.store.store import Store

PAGE = 25
routes = Pages()


class Search(View):
    """What was typed, and the time before which a page starts."""

    q: Note = ""
    before: Cursor = 0


@routes.page("GET", "/console/search")
def search_page(
    request: PageRequest, params: Injected[Search], caller: Injected[Caller], store: Injected[Store]
) -> Page:
    """Lists the decisions that match, newest first. An id leads straight to its case."""
    found = search(store, params.q, params.before or NEVER, PAGE + 1) if params.q else []
    if len(found) == 1 and found[0].id in (params.q, params.q.strip()):
        return redirect(link("case", id=found[0].id, **params.filters))
    return render(
        request,
        store,
        "search.html",
        filters=params.filters,
        asked=params,
        cases=open_decisions(store, found[:PAGE], caller, "search"),
        before=found[PAGE - 1].timestamp if found[PAGE:] else None,
    )
