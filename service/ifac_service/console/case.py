"""One decision with its evidence, and the verdict on it."""

from litestar.params import URLEncodedBody
from msgspec import Struct

from ifac.model.model import Model
from ifac_service.api.errors import ProblemDocument, as_problem
from ifac_service.api.requests import convert_fields
from ifac_service.api.reviews import NewVerdict
from ifac_service.api.state import Injected
from ifac_service.auth.disclosure import check_filter, open_decision, open_reasons
from ifac_service.console.evidence import person, sides
from ifac_service.console.pages import (
    Page,
    PageRequest,
    Pages,
    link,
    redirect,
    render,
    render_alone,
    with_notice,
)
from ifac_service.console.queue import View, to_next_case
from ifac_service.domain.errors import RequestError
from ifac_service.domain.field_types import Cursor, Text
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import DecisionRecord, Verdict
from ifac_service.store import queue
from ifac_service.store.decision_log import find_record
from ifac_service.store.store import Store
from ifac_service.store.verdicts import add_verdict, verdicts_of

routes = Pages()


class CaseView(View, kw_only=True):
    """The query of a case's page."""

    id: Text


class Draft(Struct):
    """As typed. It is checked later, so that a refusal can show it again."""

    decision: str = ""
    note: str = ""
    replaces: Cursor | None = None
    then_next: bool = False
    #: Whom the form was made for. Someone else may have signed in since.
    reviewer: str | None = None
    #: Only puts the draft back in the form, after a sign-in or an error.
    restore: bool = False


@routes.page("GET", "/console/case")
def case_page(
    request: PageRequest, params: Injected[CaseView], store: Injected[Store], model: Injected[Model]
) -> Page:
    """Shows a decision with its evidence, and the form for a verdict."""
    return _show(request, store, model, params, Draft(), None)


@routes.page("POST", "/console/case")
def give_verdict(
    request: PageRequest,
    params: Injected[CaseView],
    data: URLEncodedBody[Draft],
    caller: Injected[Caller],
    store: Injected[Store],
    model: Injected[Model],
) -> Page:
    """Saves a verdict. If it is refused, the page shows why, and keeps the note."""
    check_filter(params, caller)
    here = redirect(link("case", id=params.id, **params.onward))
    if data.reviewer not in (None, caller.name):
        return with_notice(request, here, "case")
    # Browsers send CR LF for the line ends that they count as one character.
    data.note = data.note.replace("\r\n", "\n")
    if data.restore:
        return _show(request, store, model, params, data, None)
    record = find_record(store, params.id, None)
    try:
        verdict = _save(store, record, caller.name, data)
    except RequestError as error:
        return _show(request, store, model, params, data, as_problem(error))
    page = to_next_case(store, caller, params) if data.then_next else here
    return with_notice(request, page, verdict.id)


@routes.page("GET", "/console/hold", quiet=True)
def hold(request: PageRequest, params: Injected[CaseView], store: Injected[Store]) -> Page:
    """Tells an open page who holds its case by now."""
    case = queue.case_at(store, find_record(store, params.id, None).timestamp)
    return render_alone(request, "hold.html", 200, view=params, queued=case)


def _save(store: Store, record: DecisionRecord, reviewer: str, draft: Draft) -> Verdict:
    new = convert_fields({"decision": draft.decision, "note": draft.note}, NewVerdict)
    try:
        return add_verdict(store, record.id, new.decision, reviewer, new.note, draft.replaces)
    except RequestError:
        # A double click sends the form twice, and the second loses to the first.
        sent = reviewer, draft.decision, draft.note, draft.replaces
        for last in verdicts_of(store, [record.timestamp], notes=True)[-1:]:
            if (last.reviewer, str(last.decision), last.note, last.replaces) == sent:
                return last
        raise


def _show(
    request: PageRequest,
    store: Store,
    served: Model,
    view: CaseView,
    draft: Draft,
    refusal: ProblemDocument | None,
) -> Page:
    caller, record = request.user, find_record(store, view.id, None)
    check_filter(view, caller)
    history, model = open_decision(store, record, caller, "console"), store.model(record.model)
    parity = None if caller.blind else model.policy.parity
    return render(
        request,
        store,
        "case.html",
        refusal.status if refusal else 200,
        view=view,
        filters=view.filters,
        matching=view.filters and queue.count_cases(store, view),
        rules={rule.id: rule for rule in model.rules if rule.id == view.rule},
        case=history,
        queued=queue.case_at(store, record.timestamp),
        served=served.version,
        target=model.spec.target,
        cutoff=model.spec.model.cutoff,
        group_cutoff=parity and parity.cutoffs[record.group].cutoff,
        matched=model.spec.method == "matched",
        labels=model.schema.labels,
        person=person(model.schema, history),
        sides=sides(model.schema, history),
        reasons=open_reasons(store, record, caller, "console") if record.prediction == 0 else None,
        draft=draft,
        refusal=refusal,
    )
