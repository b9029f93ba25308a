"""Routes of the review queue, verdicts and the pause switch."""

from typing import Literal

from litestar.params import JSONBody
from msgspec import Struct

from ifac_service.api.routing import ADMIN_ONLY, ANY_KEY, Routes
from ifac_service.api.state import Injected
from ifac_service.auth.disclosure import check_filter, shown_case
from ifac_service.domain.field_types import Cursor, LabelText, Note, PageSize
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import Case, QueueFilter, Verdict
from ifac_service.store import queue, verdicts
from ifac_service.store.store import Store

routes = Routes()


class QueuePage(QueueFilter):
    """Asks for a page of the open cases."""

    #: The oldest first, or those that are due first.
    order: Literal["age", "due"] = "age"
    after: Cursor = 0
    limit: PageSize = 100


class Queue(Struct):
    """A page of the open cases."""

    reviews: list[Case]
    #: The value of `after` for the next page.
    next: str | None


class Claim(Struct):
    """The case that a reviewer now holds."""

    #: None if no case is free.
    review: Case | None


class NewVerdict(Struct, forbid_unknown_fields=True):
    """A reviewer's decision. `replaces` must name the case's latest verdict, if it has one."""

    decision: LabelText
    note: Note = ""
    replaces: Cursor | None = None


class FeedPage(Struct, forbid_unknown_fields=True):
    """Asks for the verdicts that follow a cursor."""

    after: Cursor = 0
    limit: PageSize = 100


class Feed(Struct):
    """Verdicts, in the order in which they were given."""

    verdicts: list[Verdict]
    #: The value of `after` for the next call, now or later.
    next: str


class Switch(Struct, forbid_unknown_fields=True):
    """Where to turn the pause switch."""

    paused: bool


class Pause(Struct):
    """The state of the pause switch."""

    paused: bool
    #: Who last changed the switch, and when.
    changed: str | None


@routes.add("GET", "/reviews", ("review",))
def list_reviews(
    params: Injected[QueuePage], caller: Injected[Caller], store: Injected[Store]
) -> Queue:
    """List the open cases."""
    check_filter(params, caller)
    span = queue.Span(params.after, by_due=params.order == "due")
    cases, after = queue.open_cases(store, params, span, params.limit)
    return Queue(
        [shown_case(case, caller) for case in cases], None if after is None else str(after)
    )


@routes.add("POST", "/claims", ("review",))
def claim_review(
    params: Injected[QueueFilter], caller: Injected[Caller], store: Injected[Store]
) -> Claim:
    """Take the free case that is due first, for 30 minutes."""
    check_filter(params, caller)
    case = queue.claim_next(store, caller.name, params)
    return Claim(case and shown_case(case, caller))


@routes.add("POST", "/reviews/{id}", ("review",))
def post_verdict(
    path_id: Injected[str],
    data: JSONBody[NewVerdict],
    caller: Injected[Caller],
    store: Injected[Store],
) -> Verdict:
    """Decide a case, or overrule any decision."""
    return verdicts.add_verdict(
        store, path_id, data.decision, caller.name, data.note, data.replaces
    )


@routes.add("GET", "/verdicts", ("score", "review"))
def list_verdicts(
    params: Injected[FeedPage], caller: Injected[Caller], store: Injected[Store]
) -> Feed:
    """Follow the verdicts in the order in which they were given."""
    found = verdicts.feed(store, params.after, params.limit, caller.owner)
    return Feed(found, str(found[-1].id if found else params.after))


@routes.add("GET", "/pause", ANY_KEY)
def get_pause(store: Injected[Store]) -> Pause:
    """Tell whether automated decisions are paused."""
    return Pause(*store.pause())


@routes.add("PUT", "/pause", ADMIN_ONLY)
def set_pause(data: JSONBody[Switch], caller: Injected[Caller], store: Injected[Store]) -> Pause:
    """Pause or resume automated decisions, on every replica."""
    store.set_paused(data.paused, caller.name)
    return get_pause(store)
