"""What an evaluation found."""

from dataclasses import asdict, dataclass
from typing import Any

from ifac.core.spec import Spec
from ifac.rules.rule import Rule
from ifac.workflows.evaluation.examples import Example
from ifac.workflows.evaluation.figures import Figures

#: The reviewers who stand in for real ones at the `final` stage. The first gives the headlines.
REVIEWERS = {
    "follows_recommendation": "follows the recommendation",
    "always_right": "is always right",
    "follows_model": "always follows the model",
}
FOLLOWS, RIGHT, _ = REVIEWERS


@dataclass(frozen=True)
class Result:
    """What one policy did to the held-out rows."""

    automated: Figures
    #: By reviewer.
    final: dict[str, Figures]
    #: The share of rows with each reason.
    reasons: dict[str, float]
    #: By seed, the limits that `parity` used where it could not meet the spec's.
    unmet: dict[int, dict[str, float]]

    @property
    def reviewed(self) -> float:
        """The share of rows that went to review."""
        return sum(
            self.reasons[name] for name in ("fair_uncertain", "unfair_certain", "unseen_value")
        )

    @property
    def flipped(self) -> float:
        """The share of rows whose prediction was flipped."""
        return self.reasons["unfair_uncertain"] + self.reasons["group_cutoff"]


@dataclass(frozen=True)
class Evaluation:
    """How each kind of policy did on held-out rows: all that `ifac evaluate` prints or reports."""

    spec: Spec
    seeds: list[int]
    rows: int
    #: Over all splits, so a row counts each time that it is held out.
    held_out: int
    policies: dict[str, Result]
    #: By kind of policy, and then by the share of rows that may go to review.
    review_loads: dict[str, dict[float, Result]]
    #: Each rule as the first split to find it measured it, and how many splits found it.
    rules: list[tuple[Rule, int]]
    notes: list[str]
    #: Only for a report: curves by unfair-reject weight (None is `uncertainty`), and examples.
    sweep: dict[float | None, list[Figures]]
    examples: list[Example]

    @property
    def groups(self) -> list[str]:
        """The groups that have held-out rows."""
        return list(self.policies["full"].automated.groups)

    def as_json(self) -> dict[str, Any]:
        """The document that `ifac evaluate --json` prints."""

        def stage(figures: Figures) -> dict[str, Any]:
            found = asdict(figures.stage)
            named = ("groups", "columns", "gap_groups", "impact_group", "reference")
            return {
                **figures.pooled,
                "spread": figures.spread,
                **{key: found[key] for key in named},
            }

        policies = {
            kind: stage(result.automated)
            | {"reasons": result.reasons, "final": {r: stage(f) for r, f in result.final.items()}}
            for kind, result in self.policies.items()
        }
        asked = {key: getattr(self.spec.policy, key) for key in ("max_pdr_gap", "max_fnr_gap")}
        unmet = self.policies["parity"].unmet.items()
        policies["parity"]["unmet"] = [{"seed": seed} | asked | limits for seed, limits in unmet]
        loads = {
            kind: [
                {"budget": load, "reviewed": result.reviewed, "unmet": len(result.unmet)}
                | {reviewer: figures.pooled for reviewer, figures in result.final.items()}
                for load, result in results.items()
            ]
            for kind, results in self.review_loads.items()
        }
        sizes = {"seeds": self.seeds, "rows": self.rows, "held_out": self.held_out}
        return {"policies": policies, "review_loads": loads, **sizes, "notes": self.notes}
