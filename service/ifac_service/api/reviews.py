"""Routes of the review queue, verdicts and the pause switch."""

from litestar.params import JSONBody
from msgspec import Struct

from ifac_service.api.routing import ADMIN_ONLY, ANY_KEY, Routes
from ifac_service.api.state import Injected
from ifac_service.domain.field_types import Cursor, LabelText, Note, PageSize
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import Case, QueueFilter, Verdict
from ifac_service.store import reviews
from ifac_service.store.store import Store

routes = Routes()


class QueuePage(QueueFilter):
    """Asks for a page of the open cases."""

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
def list_reviews(params: Injected[QueuePage], store: Injected[Store]) -> Queue:
    """List the open cases, oldest first."""
    cases, after = reviews.open_cases(store, params, params.after, params.limit)
    return Queue(cases, None if after is None else str(after))


@routes.add("POST", "/claims", ("review",))
def claim_review(
    params: Injected[QueueFilter], caller: Injected[Caller], store: Injected[Store]
) -> Claim:
    """Take the oldest case that no other reviewer holds, for 30 minutes."""
    return Claim(reviews.claim_next(store, caller.name, params))


@routes.add("POST", "/reviews/{id}", ("review",))
def post_verdict(
    path_id: Injected[str],
    data: JSONBody[NewVerdict],
    caller: Injected[Caller],
    store: Injected[Store],
) -> Verdict:
    """Decide a case, or overrule any decision."""
    return reviews.add_verdict(store, path_id, data.decision, caller.name, data.note, data.replaces)


@routes.add("GET", "/verdicts", ("score", "review"))
def list_verdicts(
    params: Injected[FeedPage], caller: Injected[Caller], store: Injected[Store]
) -> Feed:
    """Follow the verdicts in the order in which they were given."""
    found = reviews.feed(store, params.after, params.limit, caller.owner)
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
