"""An evaluation's answer to "which policy, at what review load?", in a few sentences."""

from ifac.workflows.evaluation.results import FOLLOWS, RIGHT, Evaluation, Result
from ifac.workflows.gap_wording import impact_in_words


def advice(evaluation: Evaluation) -> list[str]:
    """What the base model does, what the spec's policy changes, and what review would buy."""
    base, kind = evaluation.policies["full"], evaluation.spec.policy.kind
    figures = base.final[FOLLOWS]
    if figures.pooled["pdr_gap"] is None:
        return ["The groups are too small for the policies to be compared by their gaps."]
    impact = impact_in_words(figures.stage)
    sentences = [
        f"The base model alone has {_outcome(base)}." + (f" At worst, {impact}." if impact else "")
    ]
    if kind != "full":
        chosen = evaluation.policies[kind]
        sentences.append(
            f"The spec's policy, {kind}, sends {chosen.reviewed:.1%} to review and flips "
            f"{chosen.flipped:.1%}. If reviewers follow the recommendation, it has "
            f"{_outcome(chosen)}."
        )
    at_five = {name: results[0.05] for name, results in evaluation.review_loads.items()}
    gaps = {name: each.final[FOLLOWS].pooled["pdr_gap"] for name, each in at_five.items()}
    best = min(gaps, key=lambda name: gaps[name] or 0)
    sentences.append(
        f"With a budget of 5% for review, the smallest final gap is that of {best}, which reviews "
        f"{at_five[best].reviewed:.1%} and has {_outcome(at_five[best])}."
    )
    return sentences + _break_even(best, evaluation)


def _outcome(result: Result) -> str:
    pooled = result.final[FOLLOWS].pooled
    gap = (
        "no defined PDR gap"
        if pooled["pdr_gap"] is None
        else f"a PDR gap of {pooled['pdr_gap']:.3f}"
    )
    return gap if pooled["cost"] is None else f"{gap} at a cost of {pooled['cost']:.3f}"


def _break_even(kind: str, evaluation: Evaluation) -> list[str]:
    base = evaluation.policies["full"].final[FOLLOWS].pooled["cost"]
    results = evaluation.review_loads[kind].values()
    costs = [
        (each, cost) for each in results if (cost := each.final[RIGHT].pooled["cost"]) is not None
    ]
    if base is None or not costs:
        return []
    if even := [each.reviewed for each, cost in costs if cost <= base]:
        return [
            f"With reviewers who are right, it costs no more than the base model from "
            f"{min(even):.0%} review on."
        ]
    return [
        "It costs more than the base model at each review load tried, even if reviewers are right."
    ]
