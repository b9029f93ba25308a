"""One decision with its evidence, and the verdict on it."""

from msgspec import Struct
from starlette.responses import Response

from service.console.evidence import person, sides
from service.console.pages import Pages, link, redirect, render
from service.console.queue import View, to_next_case
from service.errors import Problem
from service.http.call import Call, from_fields
from service.http.reviews import NewVerdict
from service.names import Cursor, Text
from service.store import reviews
from service.store.history import find_record, history_of
from service.store.reviews import Verdict

routes = Pages()


class CaseView(View, kw_only=True):
    id: Text


class Draft(Struct):
    """As typed. It is checked later, so that a refusal can show it again."""

    decision: str = ""
    note: str = ""
    replaces: Cursor | None = None
    then_next: bool = False


@routes.page("GET", "/console/case")
def case_page(call: Call, query: CaseView) -> Response:
    return _show(call, query, Draft(), None)


@routes.page("POST", "/console/case")
def give_verdict(call: Call, query: CaseView, form: Draft) -> Response:
    # Browsers send CR LF for the line ends that they count as one character.
    form.note = form.note.replace("\r\n", "\n")
    key = find_record(call.worker.store, query.id, None).key
    try:
        verdict = _record(call, query.id, key, form)
    except Problem as problem:
        return _show(call, query, form, problem)
    if form.then_next:
        return to_next_case(call, query, key, verdict.id)
    return redirect(link("case", id=query.id, **query.filters, saved=verdict.id))


def _record(call: Call, id: str, key: int, draft: Draft) -> Verdict:
    store, reviewer = call.worker.store, call.key.name
    new = from_fields({"decision": draft.decision, "note": draft.note}, NewVerdict)
    try:
        return reviews.add_verdict(store, id, new.decision, reviewer, new.note, draft.replaces)
    except Problem:
        # A double click sends the form twice, and the second loses to the first.
        sent = reviewer, draft.decision, draft.note, draft.replaces
        for last in reviews.verdicts_of(store, [key], notes=True)[-1:]:
            if (last.reviewer, str(last.decision), last.note, last.replaces) == sent:
                return last
        raise


def _show(call: Call, view: CaseView, draft: Draft, refusal: Problem | None) -> Response:
    store = call.worker.store
    record = find_record(store, view.id, None)
    history, model = history_of(store, record, call.key), store.model(record.model)
    return render(
        call,
        "case.html",
        refusal.status if refusal else 200,
        view=view,
        saved=view.saved_verdict(store),
        case=history,
        place=record.key,
        queued=reviews.case_at(store, record.key),
        served=call.worker.model.version,
        target=model.spec.target,
        labels=model.schema.labels,
        person=person(model.schema, history),
        sides=sides(model.schema, history),
        draft=draft,
        refusal=refusal,
    )
