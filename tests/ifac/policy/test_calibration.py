"""What the policies with shared thresholds promise."""

import numpy as np
import pytest
from scipy.special import expit, logit

from harness.applicants import applicants, fitted
from ifac import IfacError, load

EXTERNAL = {"kind": "external", "score_column": "score"}
OPPOSITE = {"granted": "refused", "refused": "granted"}


def test_an_abstention_with_a_score_carries_a_recommendation(model):
    frame = applicants(seed=1)
    frame.loc[:9, "job"] = "Pilot"
    by_reason = dict(iter(model.decide(frame).groupby("reason")))
    unfair, uncertain = by_reason.pop("unfair_certain"), by_reason.pop("fair_uncertain")
    assert unfair.recommendation.tolist() == unfair.prediction.map(OPPOSITE).tolist()
    assert uncertain.recommendation.tolist() == uncertain.prediction.tolist()
    assert set(by_reason) == {"fair_certain", "unfair_uncertain", "unseen_value"}
    assert all(rows.recommendation.isna().all() for rows in by_reason.values())


def test_under_matched_an_approval_is_never_unfair(model):
    result = model.decide(applicants(seed=1))
    assert set(result.reason[result.prediction == "granted"]) == {"fair_certain", "fair_uncertain"}


@pytest.mark.parametrize("kind", ["standard", "uncertainty"])
def test_uncertainty_holds_at_most_half_of_a_weak_models_approvals(kind):
    frame = applicants()
    frame["score"] = expit((frame.income - 58) / 20)
    reviewed = {}
    for method in ("paper", "matched"):
        model = fitted(frame, method=method, model=EXTERNAL, policy={"kind": kind})
        result = model.decide(frame)
        assert (result.action == "abstain").mean() == pytest.approx(0.2, abs=0.03)
        reviewed[method] = (result.action[result.prediction == "granted"] == "abstain").mean()
    assert reviewed["paper"] > 0.7
    assert reviewed["matched"] == pytest.approx(0.495, abs=0.005)


@pytest.mark.parametrize("method", ["matched", "paper"])
def test_a_coverage_out_of_reach_is_refused_with_the_one_that_is_possible(method):
    policy = {"coverage": 0.99, "flips": False}
    with pytest.raises(IfacError, match=r"0\.99 cannot be reached.*flips = true") as refusal:
        fitted(method=method, policy=policy)
    possible = float(str(refusal.value).split("policy.coverage = ")[1].split(". ")[0])
    model = fitted(method=method, policy=policy | {"coverage": possible})
    decided = model.decide(applicants(20_000, seed=1)).action != "abstain"
    assert decided.mean() == pytest.approx(possible, abs=0.03)


def test_the_refusal_says_why_flips_are_off_if_the_spec_did_not_turn_them_off():
    frame = applicants()
    frame["score"] = expit(logit(frame.score) + np.random.default_rng(5).normal(0, 1, len(frame)))
    with pytest.raises(IfacError, match=r"cannot be reached.*explain only \d\d% of the score"):
        fitted(frame, model=EXTERNAL, policy={"coverage": 0.95})


@pytest.mark.parametrize("base", [EXTERNAL, {"kind": "logistic"}], ids=lambda base: base["kind"])
def test_full_keeps_whatever_the_base_model_can_score(base, tmp_path):
    fitted(model=base, policy={"kind": "full"}).save(tmp_path / "model")
    model, frame = load(tmp_path / "model"), applicants(200, seed=1)
    usual, new_race = model.decide(frame), model.decide(frame.assign(race="Sami"))
    assert set(usual.action) == set(new_race.action) == {"keep"}
    assert new_race.decision.equals(usual.decision)
    new_job = model.decide(frame.assign(job="Pilot"))
    assert set(new_job.action) == {"keep" if base is EXTERNAL else "abstain"}
    answer = model.explain(frame.iloc[0].to_dict() | {"race": "Sami"})
    assert "never had this value of race" in answer["explanation"]["summary"]
