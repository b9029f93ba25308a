"""What the rates need of a model. It holds no record of a person, and so outlives the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ifac.core.rates import GroupRates
from ifac.core.stages import Grouping
from ifac.core.values import Label
from ifac.model.baseline import Baseline
from ifac.model.model import Model


@dataclass(frozen=True)
class ModelSummary:
    """The names of a model's counters, and their baselines."""

    version: str
    labels: tuple[Label, Label]
    grouping: Grouping
    rule_ids: list[str]
    #: Each column's name, or None for an external score, and where its items start and end.
    columns: list[str | None]
    offsets: list[int]
    coverage_target: float
    baseline: Baseline

    @classmethod
    def of(cls, model: Model) -> Self:
        """The summary of a whole model."""
        schema, policy = model.schema, model.spec.policy
        return cls(
            model.version,
            schema.labels,
            schema.grouping,
            [rule.id for rule in model.rules],
            [None if column.kind == "probability" else column.name for column in schema.columns],
            schema.offsets.tolist(),
            1.0 if policy.passive else policy.coverage,
            model.baseline,
        )

    @cached_property
    def baseline_rates(self) -> dict[str, dict[str, GroupRates]]:
        """The rates at fit time, by stage and then by group."""
        return {name: stage.groups for name, stage in self.baseline.stages(self.grouping).items()}
