"""Routes that make decisions, look them up and take their outcomes."""

from typing import Any

import msgspec
from litestar.params import JSONBody
from msgspec import Struct

from ifac.model.explanation import Answer
from ifac.model.reasons import Reasons
from ifac_service.api.errors import ProblemDocument, as_problem
from ifac_service.api.requests import decode_json
from ifac_service.api.routing import LARGE_BODY, SMALL_BODY, Routes
from ifac_service.api.state import Injected
from ifac_service.auth.disclosure import open_decision, open_decisions, open_reasons
from ifac_service.decisions.batcher import Batcher
from ifac_service.decisions.bulkheads import BATCHES, PREDICTIONS, REASONS
from ifac_service.decisions.service import DecisionService
from ifac_service.decisions.validation import ValidatedRequest, row_key
from ifac_service.domain.errors import RequestError, TooLarge
from ifac_service.domain.field_types import MAX_TEXT_LENGTH, Cursor, PageSize, Text
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import History, Outcome, PredictRequest
from ifac_service.store.decision_log import find_record
from ifac_service.store.history import of_subject
from ifac_service.store.outcomes import record_outcomes
from ifac_service.store.store import Store

routes = Routes()


class Batch(Struct, forbid_unknown_fields=True):
    """Several requests."""

    #: Each is read by itself, so that a bad one spoils no other.
    rows: list[msgspec.Raw]


class Answers(Struct):
    """The answers to a batch, in the order of its rows."""

    #: An `Answer` for each row, or `{"error": problem}`.
    decisions: list[Any]


class Outcomes(Struct, forbid_unknown_fields=True):
    """True labels to record."""

    #: Each is read by itself, so that a bad one spoils no other.
    outcomes: list[msgspec.Raw]


class Rejected(Struct):
    """An outcome that was not recorded, and why."""

    #: Its `id`, or else its `subject`; and its position in the list.
    id: str
    index: int
    error: ProblemDocument


class _Keys(Struct):
    id: Any = None
    subject: Any = None


class Receipt(Struct):
    """What became of the outcomes."""

    #: The outcomes that are now on record, whether or not they were before.
    recorded: int
    rejected: list[Rejected]


class SubjectQuery(Struct, forbid_unknown_fields=True):
    """Asks for a page of one subject's decisions."""

    subject: Text
    after: Cursor = 0
    limit: PageSize = 100


class Histories(Struct):
    """A page of decisions."""

    decisions: list[History]
    #: The value of `after` for the next page.
    next: str | None


@routes.add("POST", "/predict", ("score",), bulkhead=PREDICTIONS, quiet=True)
async def predict(
    data: JSONBody[PredictRequest],
    caller: Injected[Caller],
    idempotency_key: Injected[str | None],
    decision_service: Injected[DecisionService],
    batcher: Injected[Batcher],
) -> Answer:
    """Decide about one person. An `id` or an Idempotency-Key header makes a retry safe."""
    return await batcher.submit(decision_service.validate(data, caller.name, idempotency_key))


@routes.add("POST", "/predict/batch", ("score",), bulkhead=BATCHES, body_limit=LARGE_BODY)
def predict_batch(
    data: JSONBody[Batch],
    caller: Injected[Caller],
    idempotency_key: Injected[str | None],
    decision_service: Injected[DecisionService],
) -> Answers:
    """Decide up to 10,000 rows. A bad row gets its own error."""

    def validate(at: int, row: msgspec.Raw) -> ValidatedRequest | RequestError:
        key = row_key(idempotency_key, at)
        try:
            return decision_service.validate(_decode_entry(row, PredictRequest), caller.name, key)
        except RequestError as error:
            # A copy, since the tracebacks would keep every bad row in memory.
            return type(error)(error.detail, error.field)

    rows = [validate(at, row) for at, row in enumerate(data.rows)]
    valid = [row for row in rows if isinstance(row, ValidatedRequest)]
    decided = iter(decision_service.decide(valid) if valid else ())
    results = (next(decided) if isinstance(row, ValidatedRequest) else row for row in rows)
    return Answers(
        [each if isinstance(each, Answer) else {"error": as_problem(each)} for each in results]
    )


@routes.add("POST", "/outcomes", ("score",), bulkhead=BATCHES, body_limit=LARGE_BODY)
def post_outcomes(
    data: JSONBody[Outcomes], caller: Injected[Caller], store: Injected[Store]
) -> Receipt:
    """Record up to 10,000 true labels. A correction replaces the old label."""
    valid: dict[int, Outcome] = {}
    problems: dict[int, ProblemDocument] = {}
    for at, entry in enumerate(data.outcomes):
        try:
            valid[at] = _decode_entry(entry, Outcome)
        except RequestError as error:
            problems[at] = as_problem(error)
    result, positions = record_outcomes(store, list(valid.values()), caller.owner), list(valid)
    problems |= {positions[each.position]: as_problem(each.error) for each in result.rejected}
    rejected = [Rejected(_key_of(data.outcomes[at]), at, problems[at]) for at in sorted(problems)]
    return Receipt(result.recorded, rejected)


@routes.add("GET", "/decisions", ("score", "review"))
def find_decisions(
    params: Injected[SubjectQuery], caller: Injected[Caller], store: Injected[Store]
) -> Histories:
    """List a subject's decisions, oldest first."""
    subject = params.subject.strip()
    records, after = of_subject(store, subject, caller.owner, params.after, params.limit)
    return Histories(
        open_decisions(store, records, caller, "API"), None if after is None else str(after)
    )


@routes.add("GET", "/decisions/{id}", ("score", "review"))
def get_decision(
    path_id: Injected[str], caller: Injected[Caller], store: Injected[Store]
) -> History:
    """Get a decision with its verdict and outcome; for reviewers, also its evidence."""
    return open_decision(store, find_record(store, path_id, caller.owner), caller, "API")


@routes.add("GET", "/decisions/{id}/reasons", ("score", "review"), bulkhead=REASONS)
def get_reasons(
    path_id: Injected[str], caller: Injected[Caller], store: Injected[Store]
) -> Reasons:
    """Get the features that most lowered a refused person's score."""
    return open_reasons(store, find_record(store, path_id, caller.owner), caller, "API")


def _decode_entry[T](entry: msgspec.Raw, kind: type[T]) -> T:
    if len(entry) > SMALL_BODY:
        raise TooLarge(f"The row is over the limit of {SMALL_BODY:,} bytes.")
    return decode_json(entry, kind)


def _key_of(outcome: msgspec.Raw) -> str:
    """What the caller knows a rejected outcome by; empty if it is unreadable."""
    try:
        keys = _decode_entry(outcome, _Keys)
    except RequestError:
        return ""
    return next(
        (str(key)[:MAX_TEXT_LENGTH] for key in (keys.id, keys.subject) if key is not None), ""
    )
