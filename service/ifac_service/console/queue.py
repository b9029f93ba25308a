"""The queue's page, and handing a reviewer a case."""

from typing import Any

from litestar.params import URLEncodedBody
from msgspec import Struct

from ifac.model.model import Model
from ifac_service.api.state import Injected
from ifac_service.console.pages import HOME, Page, PageRequest, Pages, link, redirect, render
from ifac_service.domain.field_types import Cursor, Text
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import QueueFilter, Verdict
from ifac_service.store import reviews
from ifac_service.store.decision_log import find_record
from ifac_service.store.store import Store

PAGE = 25
AGES = {1.0: "1 hour", 8.0: "8 hours", 24.0: "1 day", 72.0: "3 days", 168.0: "1 week"}
routes = Pages()


class View(QueueFilter):
    """The filter follows a reviewer from case to case."""

    #: The verdict that was just given, to confirm it.
    saved: Cursor = 0

    @property
    def filters(self) -> dict[str, Any]:
        """The filter's fields, to pass on in a link."""
        return {name: getattr(self, name) for name in QueueFilter.__struct_fields__}

    def saved_verdict(self, store: Store) -> Verdict | None:
        """The verdict to confirm, if there is one."""
        found = reviews.feed(store, self.saved - 1, 1, None) if self.saved else []
        return found[0] if found and found[0].id == self.saved else None


class QueueView(View):
    """The query of the queue's page."""

    after: Cursor = 0
    #: The reviewer asked for a case, and none was free.
    exhausted: bool = False


class Chosen(Struct):
    """The form that takes one case."""

    id: Text


class Skipped(Struct):
    """The form that asks for the next case, after the one with this timestamp."""

    after: Cursor = 0


@routes.page("GET", HOME)
def queue_page(
    request: PageRequest,
    params: Injected[QueueView],
    store: Injected[Store],
    model: Injected[Model],
) -> Page:
    """Lists the open cases that match the filter."""
    cases, after = reviews.open_cases(store, params, params.after, PAGE)
    length, oldest = reviews.backlog(store)
    # Cases of earlier model versions can lead with rules that the served one lacks.
    models = [model, *map(store.model, sorted({case.model for case in cases} - {model.version}))]
    return render(
        request,
        store,
        "queue.html",
        view=params,
        saved=params.saved_verdict(store),
        cases=cases,
        after=after,
        length=length,
        oldest=oldest,
        groups=list(dict.fromkeys(group for each in models for group in each.schema.groups)),
        rules={rule.id: rule for each in models for rule in each.rules},
        ages=AGES,
    )


@routes.page("POST", "/console/next")
def take_next(
    params: Injected[View],
    data: URLEncodedBody[Skipped],
    caller: Injected[Caller],
    store: Injected[Store],
) -> Page:
    """Takes the next free case."""
    return to_next_case(store, caller.name, params, data.after)


@routes.page("POST", "/console/take")
def take(
    params: Injected[View],
    data: URLEncodedBody[Chosen],
    caller: Injected[Caller],
    store: Injected[Store],
) -> Page:
    """Takes the chosen case. If another reviewer was quicker, the case's page says so."""
    reviews.claim(store, caller.name, find_record(store, data.id, None).timestamp)
    return redirect(link("case", id=data.id, **params.filters))


def to_next_case(store: Store, reviewer: str, view: View, after: int, saved: int = 0) -> Page:
    """Goes on from the timestamp `after`, and from the queue's end back to its start."""
    case = reviews.claim_next(store, reviewer, view, after)
    if case is None and after:
        case = reviews.claim_next(store, reviewer, view)
        skipped = reviews.case_at(store, after)
        if case and skipped and case.id == skipped.id:
            case = None
    if case is None:
        return redirect(link(**view.filters, saved=saved, exhausted="true"))
    return redirect(link("case", id=case.id, **view.filters, saved=saved))
