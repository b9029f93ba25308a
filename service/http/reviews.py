"""Routes of the review queue, verdicts and the pause switch."""

from msgspec import Struct

from service.http.call import Call
from service.http.routing import ANY_KEY, Routes
from service.names import Cursor, LabelText, Note, PageSize
from service.store import reviews
from service.store.reviews import Case, Filter, Verdict

routes = Routes()


class QueuePage(Filter):
    after: Cursor = 0
    limit: PageSize = 100


class Queue(Struct):
    reviews: list[Case]
    #: The value of `after` for the next page.
    next: str | None


class Claim(Struct):
    #: None if no case is free.
    review: Case | None


class NewVerdict(Struct, forbid_unknown_fields=True):
    decision: LabelText
    note: Note = ""
    replaces: Cursor | None = None


class FeedPage(Struct, forbid_unknown_fields=True):
    after: Cursor = 0
    limit: PageSize = 100


class Feed(Struct):
    verdicts: list[Verdict]
    #: The value of `after` for the next call, now or later.
    next: str


class Switch(Struct, forbid_unknown_fields=True):
    paused: bool


class Pause(Struct):
    paused: bool
    #: Who last changed the switch, and when.
    changed: str | None


@routes.add("GET", "/reviews", ("review",))
def list_reviews(call: Call, query: QueuePage) -> Queue:
    """List the open cases, oldest first."""
    cases, after = reviews.open_cases(call.worker.store, query, query.after, query.limit)
    return Queue(cases, None if after is None else str(after))


@routes.add("POST", "/claims", ("review",))
def claim_review(call: Call, query: Filter) -> Claim:
    """Take the oldest case that no other reviewer holds, for 30 minutes."""
    return Claim(reviews.claim_next(call.worker.store, call.key.name, query))


@routes.add("POST", "/reviews/{id:path}", ("review",))
def post_verdict(call: Call, id: str, body: NewVerdict) -> Verdict:
    """Decide a case, or overrule any decision."""
    store, reviewer = call.worker.store, call.key.name
    return reviews.add_verdict(store, id, body.decision, reviewer, body.note, body.replaces)


@routes.add("GET", "/verdicts", ("score", "review"))
def list_verdicts(call: Call, query: FeedPage) -> Feed:
    """Follow the verdicts in the order in which they were given."""
    found = reviews.feed(call.worker.store, query.after, query.limit, call.key.owner)
    return Feed(found, str(found[-1].id if found else query.after))


@routes.add("GET", "/pause", ANY_KEY)
def get_pause(call: Call) -> Pause:
    """Tell whether automated decisions are paused."""
    return Pause(*call.worker.store.pause())


@routes.add("PUT", "/pause", ())
def set_pause(call: Call, body: Switch) -> Pause:
    """Pause or resume automated decisions, on every replica."""
    call.worker.store.set_paused(body.paused, call.key.name)
    return get_pause(call)
