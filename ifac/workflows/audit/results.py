"""What an audit finds. `ifac audit --json` prints an `Audit` as it stands."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ifac.core.rates import Estimate, Rate
from ifac.core.values import Label
from ifac.rules.rule import Rule


@dataclass(frozen=True)
class Calibration:
    """Among the people with a label and a score: the favourable share, and their mean score."""

    observed: Rate
    expected: float | None


@dataclass(frozen=True)
class Oversight:
    """What became of a group's predictions in a log."""

    #: The base model's own approval rate and impact ratio, before the policy and the reviewers.
    base_pdr: Rate
    base_impact_ratio: Estimate
    #: The share of all its people who still wait for a decision, and so are in no other rate.
    undecided: Rate
    #: The shares of its verdicts that went against the decision or prediction, in each direction.
    overridden_to_approval: Rate
    overridden_to_refusal: Rate


@dataclass(frozen=True)
class GroupAudit:
    """One group against the reference group of the same columns."""

    rows: int
    pdr: Rate
    pdr_difference: Estimate
    impact_ratio: Estimate
    #: Of the difference: Fisher's exact test or, from probabilities, a Z-test.
    p_value: float | None
    #: The difference of the mean scores, in pooled standard deviations.
    score_difference: Estimate
    fnr: Rate
    fpr: Rate
    bad_among_approved: Rate
    expected_bad: float | None
    calibration: Calibration
    #: Only from probabilities: the ratio with them as weights, which understates a gap.
    weighted_impact_ratio: float | None
    #: Only from a log.
    oversight: Oversight | None
    #: After controlling for the grounded features and the other sensitive columns.
    odds_ratio: Estimate = field(default_factory=Estimate)
    #: The share of its people for whom the reference group has nobody alike.
    not_comparable: float | None = None

    @property
    def has_labels(self) -> bool:
        """Whether any figure that needs labels is defined."""
        rates = self.fnr, self.fpr, self.bad_among_approved, self.calibration.observed
        return any(each.value is not None for each in rates)


@dataclass(frozen=True)
class GapParts:
    """How one value's gap to the reference value divides among the columns.

    It is the gap in mean log-odds or, for a column of decisions, in the approval rate.
    """

    column: str
    value: str
    gap: float
    #: By feature or other sensitive column, the largest first: its share of the gap.
    shares: dict[str, float]
    #: The share that is left: the value itself, and whatever the spec lacks.
    unexplained: float

    @property
    def largest(self) -> dict[str, float]:
        """The `shares` of a twentieth or more, either way."""
        return {name: share for name, share in self.shares.items() if abs(share) >= 0.05}


@dataclass(frozen=True)
class Proxy:
    """A feature that by itself tells a sensitive value from the reference value."""

    feature: str
    column: str
    value: str
    #: The area under the ROC curve: 0.5 tells nothing, and 1 everything.
    auc: float
    grounded: bool


@dataclass(frozen=True)
class Version:
    """A model version that decided in the period."""

    model: str
    method: str
    policy: dict[str, Any]
    cutoff: float
    first: datetime
    last: datetime
    decisions: int


@dataclass(frozen=True)
class Switch:
    """One turn of the pause switch."""

    time: datetime
    paused: bool
    by: str


@dataclass(frozen=True)
class Reviews:
    """The review load of the period's decisions."""

    abstentions: int
    #: The decisions with a verdict, abstentions or not; and the abstentions without one.
    reviewed: int
    undecided: int
    #: From a decision to its first verdict.
    median_hours: float | None
    hours_for_nine_in_ten: float | None


@dataclass(frozen=True)
class Drift:
    """One version's decisions from one source, against what it saw when it was fitted."""

    model: str
    source: str
    #: By group, its automated approval rate then and now, and the standard errors between them.
    pdr: dict[str, tuple[float, float, float]]
    #: By column, the population stability index.
    inputs: dict[str, float]


@dataclass(frozen=True)
class Period:
    """What a log tells besides its rates."""

    start: datetime
    end: datetime
    #: The period's decisions that have been erased or purged, and are in no figure but the drift.
    #: Null if some have been, in an hour that the period holds only a part of.
    deleted: int | None
    versions: list[Version]
    #: The turns in the period, after the pause that was on when it began, if one was.
    pauses: list[Switch]
    paused_decisions: int
    reviews: Reviews
    drift: list[Drift]


@dataclass(frozen=True)
class Limit:
    """A limit that the user set, and the groups that break it."""

    name: str
    limit: float
    #: False too if no group could be measured.
    met: bool
    broken_by: list[str]


@dataclass(frozen=True)
class Audit:
    """All findings. The `conclusion` puts the main ones in paragraphs of plain sentences."""

    conclusion: list[str]
    #: What was audited, in words.
    subject: str
    rows: int
    favourable: Label
    #: The reference value by column, and the reference group's name.
    reference: dict[str, str]
    reference_group: str
    #: By sensitive column and value; and by intersection, if there are several columns.
    columns: dict[str, dict[str, GroupAudit]]
    groups: dict[str, GroupAudit]
    #: By column, the people who are in none of its groups.
    undisclosed: dict[str, int]
    #: The columns whose figures are estimated from probabilities.
    probable: list[str]
    #: False for a column of decisions.
    has_scores: bool
    #: In a log, the version with the most decisions. Odds ratios, subgroups, gaps and proxies are
    #: its own; each other version has the odds ratios of the columns alone.
    version: str | None
    other_versions: dict[str, dict[str, Estimate]]
    #: The features that were controlled for, and the rows that this rests on.
    grounded: list[str]
    sample_rows: int
    #: The share of the scores' variance that those and the groups explain.
    explained: float | None
    subgroups: list[Rule]
    gaps: list[GapParts]
    proxies: list[Proxy]
    notes: list[str]
    limits: list[Limit] = field(default_factory=list)
    period: Period | None = None

    def every_group(self) -> Iterator[tuple[str, GroupAudit, bool]]:
        """Each by a name such as `race=Black`, and whether it is the reference of its columns."""
        for column, values in self.columns.items():
            for value, group in values.items():
                yield f"{column}={value}", group, value == self.reference[column]
        for name, group in self.groups.items():
            yield name, group, name == self.reference_group

    def compared(self) -> Iterator[tuple[str, GroupAudit]]:
        """Each group but the reference ones."""
        return ((name, group) for name, group, reference in self.every_group() if not reference)
