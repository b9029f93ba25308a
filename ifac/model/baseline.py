"""What a fit found: for its conclusion, and for monitoring to compare live decisions with."""

from dataclasses import dataclass, field

import numpy as np

from ifac.core.stages import Grouping, Stage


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
class Price:
    """What a policy changes against the base model, on the rows that have a prediction."""

    #: The cost for each row: of the base model, and of final decisions if reviewers follow the
    #: recommendation, and if they are right.
    base_cost: float
    followed_cost: float
    right_cost: float
    #: Whether the scores stood in for the labels.
    from_scores: bool
    flipped_to_favourable: int
    flipped_to_unfavourable: int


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
    #: By stage, the rest of a `Grouping.tally`, and what `Grouping.expected` gives.
    value_tallies: dict[str, list[list[list[int]]]] = field(default_factory=dict)
    expected: dict[str, list[float]] = field(default_factory=dict)
    price: Price | None = None

    def stages(self, grouping: Grouping) -> dict[str, Stage]:
        """The rates at each stage."""
        found = {}
        for stage, groups in self.tallies.items():
            stored = np.array(groups + self.value_tallies.get(stage, []))
            expected = np.array(self.expected[stage]) if self.expected else None
            found[stage] = grouping.counts(stored, expected).stage()
        return found
