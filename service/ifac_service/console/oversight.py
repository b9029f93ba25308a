"""The admins' pages: how reviewers decide, and who did what."""

from typing import Annotated, get_args

from msgspec import Meta, Struct

from ifac.core.rates import LEAST_ROWS
from ifac_service.api.routing import ADMIN_ONLY
from ifac_service.api.state import Injected
from ifac_service.console.pages import Page, PageRequest, Pages, render
from ifac_service.domain.clock import NEVER
from ifac_service.domain.field_types import Cursor, Note
from ifac_service.domain.records import EventKind
from ifac_service.monitoring.oversight import MONTHS, reviewers
from ifac_service.monitoring.workload import workload
from ifac_service.store import events
from ifac_service.store.history import search
from ifac_service.store.store import Store

PAGE = 50
#: A subject's events are those of so many of their latest decisions.
MOST_DECISIONS = 1000
routes = Pages()


class Period(Struct):
    """How many calendar months to count, this one included."""

    months: Annotated[int, Meta(ge=1, le=1200)] = MONTHS


class Wanted(Struct):
    """Which events to list."""

    kind: EventKind | None = None
    actor: Note = ""
    #: A decision's id, or a subject.
    about: Note = ""
    before: Cursor = 0


@routes.page("GET", "/console/reviewers", ADMIN_ONLY)
def reviewers_page(request: PageRequest, params: Injected[Period], store: Injected[Store]) -> Page:
    """Sets each reviewer against colleagues, by group."""
    return render(
        request,
        store,
        "reviewers.html",
        months=params.months,
        reviewers=reviewers(store, params.months),
        workload=workload(store),
        least=LEAST_ROWS,
    )


@routes.page("GET", "/console/activity", ADMIN_ONLY)
def activity_page(request: PageRequest, params: Injected[Wanted], store: Injected[Store]) -> Page:
    """Lists who opened which case, and each pause, export and erasure, newest first."""
    timestamps = None
    if params.about:
        timestamps = [each.timestamp for each in search(store, params.about, NEVER, MOST_DECISIONS)]
    actor, before = params.actor.strip(), params.before or NEVER
    found = events.latest(store, params.kind, actor, timestamps, before, PAGE + 1)
    return render(
        request,
        store,
        "activity.html",
        wanted=params,
        kinds=get_args(EventKind),
        entries=found[:PAGE],
        before=found[PAGE - 1].event.time if found[PAGE:] else None,
    )
