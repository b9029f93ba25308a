"""A fitted model, and the one path by which every row is decided."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ifac.checks import Checks
from ifac.encoding.schema import Rows, Schema
from ifac.explanation import Explainer
from ifac.policy.thresholds import Decisions, Policy
from ifac.rates import GroupRates, group_rates
from ifac.rules.rule import Rule
from ifac.spec import Spec

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Baseline:
    """What `fit` saw on the rules and calibration rows together."""

    #: A `rates.tally` for the stages `base` and `automated`.
    tallies: dict[str, list[list[list[int]]]]
    #: How often each item of each column occurred, numbered by `Schema.offsets`.
    items: list[int]
    at_risk: int
    unfair: int
    flipped: int


@dataclass(frozen=True)
class Model:
    checks: Checks
    policy: Policy
    baseline: Baseline

    @property
    def spec(self) -> Spec:
        return self.checks.spec

    @property
    def schema(self) -> Schema:
        return self.checks.schema

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.checks.index.rules

    @cached_property
    def version(self) -> str:
        """The target's name and a hash of the model folder's content: `income:4f9c1a7e`."""
        from ifac.folder import pack, read_manifest

        return read_manifest(pack(self)).version

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.checks, self.version)

    @cached_property
    def baseline_rates(self) -> dict[str, dict[str, GroupRates]]:
        """By stage, then by group."""
        tallies = self.baseline.tallies.items()
        return {stage: group_rates(self.schema.groups, np.array(t)) for stage, t in tallies}

    def decide_rows(self, rows: Rows, *, parallel: bool = False) -> Decisions:
        return self.policy.apply(self.checks.run(rows, parallel=parallel))

    def decide(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """One decision for each row, on the frame's index. A bad value raises `IfacError`."""
        from ifac.results import decide_frame

        return decide_frame(self, frame)

    def explain(self, row: "Mapping[str, Any] | pd.Series | pd.DataFrame") -> dict[str, Any]:
        """The answer for one row, as `POST /predict` gives it."""
        from ifac.results import as_record, id_of

        record = as_record(row)
        decisions = self.decide_rows(self.schema.encode_record(record))
        (answer,) = self.explainer.answers([id_of(record, self.spec)], decisions)
        explained: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(answer))
        return explained

    def save(self, folder: str | Path) -> None:
        from ifac.folder import save

        save(self, Path(folder))
