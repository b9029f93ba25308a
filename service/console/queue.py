"""The queue's page, and handing a reviewer a case."""

from typing import Any

from msgspec import Struct
from starlette.responses import Response

from service.console.pages import HOME, Pages, link, redirect, render
from service.http.call import Call
from service.names import Cursor, Text
from service.store import reviews
from service.store.history import find_record
from service.store.reviews import Filter, Verdict
from service.store.store import Store

PAGE = 25
AGES = {1.0: "1 hour", 8.0: "8 hours", 24.0: "1 day", 72.0: "3 days", 168.0: "1 week"}
routes = Pages()


class View(Filter):
    """The filter follows a reviewer from case to case."""

    #: The verdict that was just given, to confirm it.
    saved: Cursor = 0

    @property
    def filters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Filter.__struct_fields__}

    def saved_verdict(self, store: Store) -> Verdict | None:
        found = reviews.feed(store, self.saved - 1, 1, None) if self.saved else []
        return found[0] if found and found[0].id == self.saved else None


class QueueView(View):
    after: Cursor = 0
    #: The reviewer asked for a case, and none was free.
    exhausted: bool = False


class Chosen(Struct):
    id: Text


class Skipped(Struct):
    after: Cursor = 0


@routes.page("GET", HOME)
def queue_page(call: Call, query: QueueView) -> Response:
    store, model = call.worker.store, call.worker.model
    cases, after = reviews.open_cases(store, query, query.after, PAGE)
    length, oldest = reviews.backlog(store)
    # Cases of earlier model versions can lead with rules that the served one lacks.
    models = [model, *map(store.model, sorted({case.model for case in cases} - {model.version}))]
    return render(
        call,
        "queue.html",
        view=query,
        saved=query.saved_verdict(store),
        cases=cases,
        after=after,
        length=length,
        oldest=oldest,
        groups=list(dict.fromkeys(group for each in models for group in each.schema.groups)),
        rules={rule.id: rule for each in models for rule in each.rules},
        ages=AGES,
    )


@routes.page("POST", "/console/next")
def take_next(call: Call, query: View, form: Skipped) -> Response:
    return to_next_case(call, query, form.after)


@routes.page("POST", "/console/take")
def take(call: Call, query: View, form: Chosen) -> Response:
    """If another reviewer was quicker, the case's page says so."""
    store = call.worker.store
    reviews.claim(store, call.key.name, find_record(store, form.id, None).key)
    return redirect(link("case", id=form.id, **query.filters))


def to_next_case(call: Call, view: View, after: int, saved: int = 0) -> Response:
    """Goes on from the case with the key `after`, and from the queue's end back to its start."""
    store, reviewer = call.worker.store, call.key.name
    case = reviews.claim_next(store, reviewer, view, after)
    if case is None and after:
        case, left = reviews.claim_next(store, reviewer, view), reviews.case_at(store, after)
        case = None if case and left and case.id == left.id else case
    if case is None:
        return redirect(link(**view.filters, saved=saved, exhausted="true"))
    return redirect(link("case", id=case.id, **view.filters, saved=saved))
