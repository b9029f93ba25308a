"""The queue's page, and handing a reviewer a case."""

import time
from typing import Any

from litestar.params import URLEncodedBody
from msgspec import Struct
from msgspec.structs import replace

from ifac.model.model import Model
from ifac_service.api.state import Injected
from ifac_service.auth.disclosure import check_filter, shown_case
from ifac_service.console.pages import HOME, Page, PageRequest, Pages, link, redirect, render
from ifac_service.domain.field_types import Cursor, Text
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import DecisionRecord, QueueFilter
from ifac_service.monitoring.workload import workload
from ifac_service.store import queue
from ifac_service.store.decision_log import find_record
from ifac_service.store.store import Store

PAGE = 25
AGES = {1.0: "1 hour", 8.0: "8 hours", 24.0: "1 day", 72.0: "3 days", 168.0: "1 week"}
routes = Pages()


class View(QueueFilter, forbid_unknown_fields=False):
    """The filter, and how far a reviewer has skipped. Both follow them from case to case."""

    any_rule: bool = True
    #: The place in the queue up to which cases are passed over, but for those that joined since.
    skipped: Cursor = 0
    since: Cursor = 0

    @property
    def filters(self) -> dict[str, Any]:
        """The filter's fields that are set, to pass on in a link."""
        names = "reason", "group", "rule", "min_age_hours"
        return {name: value for name in names if (value := getattr(self, name))}

    @property
    def onward(self) -> dict[str, Any]:
        """The same, for a link that goes on through the queue."""
        return self.filters | {"skipped": self.skipped, "since": self.since}

    def past(self, store: Store, case: DecisionRecord) -> View:
        """The view of a reviewer who skips this case."""
        place = case.timestamp + store.deadlines.allowance(case.reason)
        if place <= self.skipped:
            return replace(self, since=max(self.since, case.timestamp))
        return replace(self, skipped=place, since=time.time_ns())


class QueueView(View):
    """The query of the queue's page."""

    after: Cursor = 0
    #: The reviewer asked for a case, and none was free.
    exhausted: bool = False


class Chosen(Struct):
    """The form that takes one case."""

    id: Text


class Next(Struct):
    """The form that asks for the next case."""

    #: The id of the case that the reviewer leaves open.
    skip: Text | None = None


@routes.page("GET", HOME)
def queue_page(
    request: PageRequest,
    params: Injected[QueueView],
    caller: Injected[Caller],
    store: Injected[Store],
    model: Injected[Model],
) -> Page:
    """Lists the open cases that match the filter, as they fall due."""
    check_filter(params, caller)
    cases, after = queue.open_cases(store, params, queue.Span(params.after), PAGE)
    # Cases of earlier model versions can lead with rules that the served one lacks.
    models = [model, *map(store.model, sorted({case.model for case in cases} - {model.version}))]
    return render(
        request,
        store,
        "queue.html",
        view=params,
        filters=params.filters,
        matching=params.filters and queue.count_cases(store, params),
        cases=[shown_case(case, caller) for case in cases],
        after=after,
        workload=workload(store),
        groups=list(dict.fromkeys(group for each in models for group in each.schema.groups)),
        rules={rule.id: rule for each in models for rule in each.rules},
        ages=AGES,
    )


@routes.page("POST", "/console/next")
def take_next(
    params: Injected[View],
    data: URLEncodedBody[Next],
    caller: Injected[Caller],
    store: Injected[Store],
) -> Page:
    """Takes the next free case."""
    view = params.past(store, find_record(store, data.skip, None)) if data.skip else params
    return to_next_case(store, caller, view, data.skip)


@routes.page("POST", "/console/take")
def take(
    params: Injected[View],
    data: URLEncodedBody[Chosen],
    caller: Injected[Caller],
    store: Injected[Store],
) -> Page:
    """Takes the chosen case. If another reviewer was quicker, the case's page says so."""
    queue.claim(store, caller.name, find_record(store, data.id, None).timestamp)
    return redirect(link("case", id=data.id, **params.onward))


def to_next_case(store: Store, caller: Caller, view: View, skipped: str | None = None) -> Page:
    """Goes on past what was skipped, and from the queue's end back to its start."""
    check_filter(view, caller)
    rest = queue.Span(view.skipped, or_since=view.since)
    if view.skipped and (case := queue.claim_next(store, caller.name, view, rest)):
        return redirect(link("case", id=case.id, **view.onward))
    if (case := queue.claim_next(store, caller.name, view)) and case.id != skipped:
        return redirect(link("case", id=case.id, **view.filters))
    queue.release(store, caller.name)
    return redirect(link(**view.filters, exhausted="true"))
