"""The types of the service's answers, which are plain dictionaries. The HTTP API has each field."""

from typing import Any, NotRequired, TypedDict

Label = bool | int | float | str


class Problem(TypedDict):
    """Why one row or outcome was refused."""

    status: int
    detail: str
    field: NotRequired[str]


class Failure(TypedDict):
    """In a batch, what a bad row gets in place of its answer."""

    error: Problem


class Prediction(TypedDict):
    """What the base model said."""

    prediction: Label
    probability: float
    confidence: float


class Explanation(TypedDict):
    """Why IFAC kept, flipped or abstained."""

    summary: str
    threshold: float | None
    rules: list[dict[str, Any]]
    situation_test: dict[str, Any] | None


class Answer(TypedDict):
    """The decision for one person. `decision` is None for an abstention."""

    id: str
    model: str
    action: str
    decision: Label | None
    reason: str
    recommendation: Label | None
    base: Prediction | None
    explanation: Explanation


class Verdict(TypedDict):
    """A reviewer's decision. Its `id` is the cursor of the feed."""

    id: int
    decision_id: str
    decision: Label
    reviewer: str
    time: str
    replaces: int | None


class Decision(Answer):
    """A logged decision, with all that came after it."""

    time: str
    source: str
    caller: str
    subject: str | None
    metadata: dict[str, Any] | None
    group: str
    review: Verdict | None
    outcome: Label | None
    observed_at: str | None
    final_decision: Label | None


class Reasons(TypedDict):
    """The features that most lowered a refused person's score."""

    reasons: list[dict[str, Any]]
    summary: str


class Rejected(TypedDict):
    """An outcome that was not recorded, with its position among those sent."""

    id: str
    index: int
    error: Problem


class Receipt(TypedDict):
    """What became of some outcomes."""

    recorded: int
    rejected: list[Rejected]


class Job(TypedDict):
    """A job's status and progress. `failed` counts its bad rows."""

    id: str
    status: str
    model: str
    rows: int
    done: int
    failed: int
    paused: bool
    stages: dict[str, Any]
    unseen: list[dict[str, Any]]
