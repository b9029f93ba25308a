"""Routes that make decisions, look them up and take their outcomes."""

from typing import Any

import msgspec
from msgspec import Struct

from ifac.explanation import Answer
from service.desk import Entry, Request
from service.errors import Problem
from service.http.call import Call, from_json
from service.http.lanes import BULK, SINGLE
from service.http.routing import LARGE_BODY, SMALL_BODY, Routes
from service.names import Cursor, PageSize, Text
from service.store.history import History, find_record, history_of, of_subject
from service.store.outcomes import Outcome, Receipt, record_outcomes

MOST_ROWS = 10_000
routes = Routes()
_request = msgspec.json.Decoder(Request)


class Batch(Struct, forbid_unknown_fields=True):
    #: Each is read by itself, so that a bad one spoils no other.
    rows: list[msgspec.Raw]


class Answers(Struct):
    #: An `Answer` for each row, or `{"error": problem}`.
    decisions: list[Any]


class Outcomes(Struct, forbid_unknown_fields=True):
    outcomes: list[Outcome]


class Subject(Struct, forbid_unknown_fields=True):
    subject: Text
    after: Cursor = 0
    limit: PageSize = 100


class Histories(Struct):
    decisions: list[History]
    #: The value of `after` for the next page.
    next: str | None


@routes.add("POST", "/predict", ("score",), lane=SINGLE, quiet=True)
async def predict(call: Call, body: Request) -> Answer:
    """Decide about one person."""
    worker = call.worker
    return await worker.batcher.submit(worker.desk.admit(body, call.key.name))


@routes.add("POST", "/predict/batch", ("score",), lane=BULK, limit=LARGE_BODY)
def predict_batch(call: Call, body: Batch) -> Answers:
    """Decide up to 10,000 rows. A bad row gets its own error."""
    _refuse_many(len(body.rows), "rows")
    desk, caller = call.worker.desk, call.key.name

    def admit(row: msgspec.Raw) -> Entry | Problem:
        if len(row) > SMALL_BODY:
            return Problem(413, f"The row is over the limit of {SMALL_BODY:,} bytes.")
        try:
            return desk.admit(from_json(row, _request), caller)
        except Problem as problem:
            return problem.with_traceback(None)

    rows = list(map(admit, body.rows))
    entries = [row for row in rows if isinstance(row, Entry)]
    decided = iter(desk.decide(entries) if entries else ())
    results = (next(decided) if isinstance(row, Entry) else row for row in rows)
    return Answers(
        [each if isinstance(each, Answer) else {"error": each.document} for each in results]
    )


@routes.add("POST", "/outcomes", ("score",), lane=BULK, limit=LARGE_BODY)
def post_outcomes(call: Call, body: Outcomes) -> Receipt:
    """Record up to 10,000 true labels. A correction replaces the old label."""
    _refuse_many(len(body.outcomes), "outcomes")
    return record_outcomes(call.worker.store, body.outcomes, call.key.owner)


@routes.add("GET", "/decisions", ("score", "review"))
def find_decisions(call: Call, query: Subject) -> Histories:
    """List a subject's decisions, oldest first."""
    subject = query.subject.strip()
    found, after = of_subject(call.worker.store, subject, call.key, query.after, query.limit)
    return Histories(found, None if after is None else str(after))


@routes.add("GET", "/decisions/{id:path}", ("score", "review"))
def get_decision(call: Call, id: str) -> History:
    """Get a decision with its verdict and outcome; for reviewers, also its evidence."""
    store = call.worker.store
    return history_of(store, find_record(store, id, call.key.owner), call.key)


def _refuse_many(count: int, field: str) -> None:
    if count > MOST_ROWS:
        raise Problem(413, f"A request takes at most {MOST_ROWS:,} {field}, not {count:,}.", field)
