"""Whom `matched` finds, where the truth is planted."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from harness.applicants import SPEC, applicants, fitted
from ifac.workflows.conclusion import conclusion
from tests.ifac.tables import assert_same

OBSERVING = {"kind": "full"}


def planted(count=6000, seed=0, odds=0.5, cutoff=0.5, apart=0):
    """Applicants among whom women with a degree get `odds` times their fair odds."""
    frame, random = applicants(count, seed), np.random.default_rng(seed + 100)
    frame["income"] -= apart * 12 * (frame.sex == "Female")
    fair = (frame.income - 40) / 10 + 0.5 * (frame.job == "Trade") + logit(cutoff)
    harmed = (frame.sex == "Female") & (frame.education == "Degree")
    frame["score"] = expit(fair + np.log(odds) * harmed)
    frame["loan"] = np.where(random.random(count) < frame.score, "granted", "refused")
    return frame.assign(victim=(fair > logit(cutoff)) & (frame.score <= cutoff))


def observer(frame, cutoff=0.5, **changes):
    scores = {"kind": "external", "score_column": "score", "cutoff": cutoff}
    return fitted(frame, model=scores, **{"policy": OBSERVING} | changes)


def f1(model, frame):
    flagged = model.decide(frame).reason == "unfair_kept"
    return 2 * (flagged & frame.victim).sum() / (flagged.sum() + frame.victim.sum())


def test_the_planted_subgroup_is_the_one_rule_and_the_conclusion_names_it():
    frame = planted()
    model = observer(frame)
    (rule,) = model.rules
    assert (rule.group, rule.conditions) == ({"sex": "Female"}, {"education": "Degree"})
    assert rule.odds_ratio == pytest.approx(0.5, abs=0.02)
    assert f1(model, planted(seed=1)) > 0.95
    flagged = (model.decide(frame).reason == "unfair_kept").sum()
    assert "0.5 times the odds to people with sex Female and education Degree" in conclusion(model)
    assert f"{flagged} of 6,000 people" in conclusion(model)


def test_labels_for_approved_rows_only_change_nothing():
    frame = planted()
    hidden = frame.assign(loan=frame.loan.where(frame.score > 0.5))
    assert f1(observer(hidden), planted(seed=1)) > 0.95


def test_a_cutoff_of_98_percent():
    assert f1(observer(planted(cutoff=0.98), 0.98), planted(seed=1, cutoff=0.98)) > 0.95


def test_half_of_the_sensitive_values_undisclosed():
    random = np.random.default_rng(2)
    past, new = (
        each.assign(
            **{name: each[name].mask(random.random(len(each)) < 0.5) for name in ("sex", "race")}
        )
        for each in (planted(), planted(seed=1))
    )
    assert f1(observer(past), new[new.sex.notna()]) > 0.9


def test_a_group_of_three_is_found_under_the_rule_that_it_shares():
    frame = planted()
    three = frame.index[frame.victim][:3]
    frame.loc[three, "race"] = "Sami"
    model = observer(frame)
    assert [rule.group for rule in model.rules] == [{"sex": "Female"}]
    assert set(model.decide(frame.loc[three]).reason) == {"unfair_kept"}


@pytest.mark.parametrize(("count", "apart"), [(1000, 0), (6000, 0), (6000, 2), (1000, 4)])
def test_fair_scores_give_no_rule_however_far_apart_the_groups_lie(count, apart):
    model = observer(planted(count, odds=1, apart=apart))
    said = conclusion(model)
    assert model.rules == ()
    assert said.startswith("No unequal treatment was found")
    assert "Its impact can still be unequal" in said
    assert ("nobody alike" in said) == (apart > 0)


def test_a_favoured_group_gets_no_rule_and_is_named():
    frame = planted(odds=1)
    frame["score"] = expit(logit(frame.score) + np.log(2) * (frame.race == "Black"))
    model = observer(frame)
    assert model.rules == ()
    assert "sex=Male,race=Black (2 times the odds)" in conclusion(model)


def test_a_penalty_through_an_ungrounded_proxy_is_found():
    def with_proxy(seed):
        frame, random = planted(seed=seed, odds=1), np.random.default_rng(seed + 200)
        women, fair = frame.sex == "Female", frame.score
        frame["magazine"] = women ^ (random.random(len(frame)) < 0.1)
        frame["score"] = expit(logit(fair) - frame.magazine)
        return frame.assign(victim=women & (fair > 0.5) & (frame.score <= 0.5))

    features = SPEC["features"] | {"magazine": {"kind": "nominal", "grounded": False}}
    model = observer(with_proxy(0), features=features)
    assert model.baseline.diagnostics.proxies == ["magazine"]
    assert f1(model, with_proxy(1)) > 0.9


def test_with_a_supplied_model_neither_the_seed_nor_the_order_changes_a_decision():
    frame, new, policy = planted(), planted(seed=1), {"coverage": 0.99}
    first = observer(frame, policy=policy).decide(new)
    second = observer(frame.sample(frac=1, random_state=1), seed=7, policy=policy).decide(new)
    assert set(first.action) == {"keep", "flip", "abstain"}
    assert_same(first, second)


@pytest.mark.parametrize(("stated", "flips"), [({}, False), ({"flips": True}, True)])
def test_a_score_that_the_spec_does_not_explain_is_flipped_only_on_request(stated, flips):
    frame = planted(odds=0.3)
    omitted = pd.Series(np.random.default_rng(5).normal(0, 1, len(frame)))
    frame["score"] = expit(logit(frame.score) + omitted)
    model = observer(frame, policy={"unfair_reject_weight": 0} | stated)
    reasons = set(model.decide(frame).reason)
    assert model.baseline.diagnostics.explained < 0.9
    assert "unfair_certain" in reasons
    assert ("unfair_uncertain" in reasons) == flips
