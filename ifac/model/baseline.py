"""What a fit found: for its conclusion, and for monitoring to compare live decisions with."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Diagnostics:
    """How far the reference score can be trusted, and what it shows besides the rules."""

    #: The share of the score's variance that it explains, on held-out rows.
    explained: float
    #: By group, the share of people for whom the reference group has nobody alike.
    not_comparable: dict[str, float]
    #: The odds ratio of each group that the model favours over the reference group.
    favoured: dict[str, float]
    #: The ungrounded features that tell groups apart.
    proxies: list[str]


@dataclass(frozen=True)
class Baseline:
    """What `fit` saw on the rows that it checked."""

    #: A `rates.tally` for the stages `base`, `automated` and, since format 2, `final`. That is
    #: with reviewers who follow the recommendation.
    tallies: dict[str, list[list[list[int]]]]
    #: How often each item of each column occurred, numbered by `Schema.offsets`.
    items: list[int]
    at_risk: int
    unfair: int
    flipped: int
    #: By a rule's id, the unfair predictions whose explanation leads with it.
    unfair_by_rule: dict[str, int] = field(default_factory=dict)
    #: None under the paper's method.
    diagnostics: Diagnostics | None = None
