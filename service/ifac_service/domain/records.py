"""The records that the layers pass to one another. Times are as in `clock`, labels 1 or 0."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from ifac.core.rates import GroupRates
from ifac.core.stages import Stage
from ifac.core.values import Label
from ifac.model.explanation import Answer
from ifac.policy.thresholds import Reason
from ifac.workflows.unseen import Unseen
from ifac_service.domain.field_types import Id, LabelText, Metadata, Text

#: Where a decision came from: a request, or a row of a job.
Source = Literal["online", "job"]
EventKind = Literal["open", "pause", "resume", "export", "erase", "purge"]
JobStatus = Literal["queued", "running", "done", "failed", "cancelled"]
ReasonName = Literal[*Reason.__members__]  # type: ignore[valid-type]


class PredictRequest(Struct, forbid_unknown_fields=True, gc=False):
    """One person to decide about."""

    features: dict[str, Any]
    #: Names the decision, and makes retries safe.
    id: Id | None = None
    #: The caller's key for the person, for look-up and erasure.
    subject: Id | None = None
    #: Stored, exported and erased with the decision. It has no part in deciding.
    metadata: Metadata | None = None


class DecisionRecord(NamedTuple):
    """A row of the table `decisions`, where `tables.py` describes the fields."""

    timestamp: int
    id: str
    model: str
    source: Source
    caller: str
    subject: str | None
    row_id: str | None
    features: str
    group: int
    unseen: int
    prediction: int
    probability: float | None
    confidence: float | None
    rules: str
    reference_rate: float | None
    other_rate: float | None
    unfair: int
    reason: int
    threshold: float | None
    as_reference: float | None
    verdict: int | None
    outcome: int | None
    observed: int | None
    value_rows: str | None
    arrived: int | None
    metadata: str | None


class Event(NamedTuple):
    """A row of the table `events`."""

    time: int
    kind: EventKind
    actor: str
    detail: str | None = None


class Outcome(Struct, forbid_unknown_fields=True, kw_only=True):
    """The true label of a decision, which `id` or `subject` names, or both together."""

    #: The decision's id or, if none has it, a job row's value in the spec's `id_column`.
    id: Id | None = None
    subject: Id | None = None
    #: Looks only among this job's rows.
    job: Text | None = None
    outcome: LabelText
    #: An ISO date or time.
    observed_at: str | None = None


class QueueFilter(Struct, forbid_unknown_fields=True):
    """Chooses among the open cases. A case must match every field that is given."""

    reason: ReasonName | None = None
    group: Annotated[str, Meta(pattern=r"^[^\x00]*$")] | None = None
    #: The id of the rule that the explanation leads with or, with `any_rule`, lists anywhere.
    rule: Text | None = None
    any_rule: bool = False
    min_age_hours: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Case(Struct):
    """A decision that waits for a reviewer."""

    id: str
    time: datetime
    model: str
    action: str
    reason: str
    group: str
    rule: str | None
    #: The reviewer who holds the case.
    claimed_by: str | None
    claimed_until: datetime | None
    due: datetime


class Verdict(Struct, omit_defaults=True):
    """A reviewer's decision on a case."""

    #: The verdict's own number: the feed's cursor, and what `replaces` names.
    id: int
    decision_id: str
    decision: Label
    reviewer: str
    time: datetime
    replaces: int | None
    #: For reviewers only.
    note: str | None = None


class History(Answer, omit_defaults=True):
    """A logged decision, with all that came after it."""

    time: datetime
    source: str
    caller: str
    subject: str | None
    metadata: dict[str, Any] | None
    group: str
    #: The latest verdict.
    review: Verdict | None
    outcome: Label | None
    observed_at: datetime | None
    #: The verdict if there is one, else the automated decision: what the person received.
    final_decision: Label | None
    #: For reviewers only, as are the verdicts that the latest replaced.
    features: dict[str, Any] | None = None
    earlier_reviews: list[Verdict] | None = None


#: By a column's position: how many of a job's rows are `unseen_value` for it, and the first one.
UnseenRows = dict[int, tuple[int, int]]


class JobRecord(NamedTuple):
    """A row of the table `jobs`, where `tables.py` describes the fields."""

    id: str
    caller: str
    idempotency_key: str | None
    sha256: str
    model: str
    review: bool
    named_rows: bool
    status: JobStatus
    rows: int
    done: int
    failed: int
    tallies: bytes
    created: int
    finished: int | None
    leased_until: int
    unseen: str | None


class Job(Struct):
    """A job's status and progress, as its caller sees them."""

    id: str
    status: JobStatus
    model: str
    rows: int
    #: The rows dealt with so far, and how many of these were bad.
    done: int
    failed: int
    created: datetime
    finished: datetime | None
    #: By stage (`base` and `automated`), then by group.
    rates: dict[str, dict[str, GroupRates]]
    #: Those rates with their gaps and ratios, and for `followed`, where reviewers follow IFAC.
    stages: dict[str, Stage]
    #: Whether it is waiting for automated decisions to be resumed.
    paused: bool
    #: Once the job is done: the columns and values behind its `unseen_value` rows.
    unseen: list[Unseen]
