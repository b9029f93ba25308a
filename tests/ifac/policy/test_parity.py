import pickle
import re

import numpy as np
import pandas as pd
import pytest

from harness.applicants import SPEC, applicants, fitted
from ifac import IfacError, load
from ifac.core.rates import gap
from ifac.core.spec import PolicySpec, parse_spec
from ifac.data.splitting import split
from ifac.policy.parity import UnmetGaps
from ifac.policy.parity_candidates import candidates
from ifac.policy.thresholds import Policy
from ifac.workflows.fit import calibrate, fit
from ifac.workflows.study import study
from tests.ifac.tables import random_table

PARITY = {"kind": "parity", "max_pdr_gap": 0.15, "max_fnr_gap": 0.15}


@pytest.fixture(scope="module")
def parity():
    return fitted(applicants(12_000), policy=PARITY)


def measured(frame, decisions):
    """Coverage, recall and the two gaps, without the library's own rates."""
    decided = frame.assign(yes=decisions == "granted")[decisions.notna()]
    good = decided[decided.loan == "granted"]
    pdr, tpr = (np.ptp(rows.groupby(["sex", "race"]).yes.mean()) for rows in (decided, good))
    return len(decided) / len(frame), good.yes.mean(), pdr, tpr


def test_the_limits_hold_for_new_people(parity):
    frame = applicants(40_000, seed=1)
    scored = parity.decide(frame)
    _, base_recall, base_pdr, base_fnr = measured(frame, scored.prediction)
    coverage, recall, pdr, fnr = measured(frame, scored.decision)
    assert min(base_pdr, base_fnr) > 0.4
    assert coverage == pytest.approx(0.8, abs=0.015)
    # The margins are about two standard errors of the rows that the thresholds were fitted on.
    assert recall > base_recall - 0.02
    assert max(pdr, fnr) < 0.15 + 0.04


def test_a_flip_needs_a_rule_a_failed_test_and_low_confidence(parity):
    scored = parity.decide(applicants(seed=1))
    flips = scored[scored.action == "flip"]
    assert len(flips) > 50
    assert flips.rule.notna().all()
    assert (flips.situation_score > 0).all()
    assert flips.probability.between(0.1, 0.9).all()


def test_an_explanation_shows_the_threshold_of_the_group(parity):
    seen = set()
    for row in applicants(150, seed=2).to_dict("records"):
        answer = parity.explain(row)
        group = parity.schema.groups.index(f"sex={row['sex']},race={row['race']}")
        own = parity.policy.thresholds[group]
        keep = own.keep_from[answer["base"]["prediction"] == "granted"]
        expected = own.flip_below if answer["action"] == "flip" else keep
        assert answer["explanation"]["threshold"] == expected
        if answer["reason"] == "fair_uncertain":
            assert "In this group, " in answer["explanation"]["summary"]
        seen.add(expected)
    assert len(seen) > 4


def test_a_second_fit_and_a_saved_model_are_the_same(parity, tmp_path):
    assert fitted(applicants(12_000), policy=PARITY).version == parity.version
    parity.save(tmp_path / "model")
    frame = applicants(500, seed=3)
    pd.testing.assert_frame_equal(load(tmp_path / "model").decide(frame), parity.decide(frame))


def test_a_refusal_names_gaps_that_then_work():
    policy = PARITY | {"flips": False, "coverage": 0.95}
    with pytest.raises(IfacError, match=r"cannot meet a PDR gap of 0\.15") as refusal:
        fitted(policy=policy)
    message = str(pickle.loads(pickle.dumps(refusal.value)))
    named = {k: float(v) for k, v in re.findall(r"policy\.(max_..._gap) = (\d[.\d]*\d)", message)}
    model = fitted(policy=policy | named)
    reached = gap(model.baseline_rates["automated"], "pdr")
    assert named["max_pdr_gap"] - 0.02 < reached <= named["max_pdr_gap"]
    assert model.baseline.flipped == 0


def test_small_groups_and_undisclosed_rows_get_the_standard_thresholds():
    frame = applicants()
    frame.loc[:19, ["sex", "race"]] = "Female", "Sami"
    frame.loc[40:199, "race"] = None
    model, notes = fit(frame, parse_spec(SPEC | {"policy": PARITY | {"max_fnr_gap": 0.3}}))
    standard = fitted(frame, policy={}).policy.thresholds[0]
    named = zip(model.schema.groups, model.policy.thresholds, strict=True)
    shared = [group for group, thresholds in named if thresholds == standard]
    assert shared == ["sex=Female,race=Sami", "undisclosed", "unseen"]
    assert any("sex=Female,race=Sami; undisclosed" in note for note in notes)


def test_with_labels_only_for_the_approved_only_the_pdr_is_bounded():
    frame = applicants()
    frame.loc[frame.score <= 0.5, "loan"] = None
    changes = {"model": {"kind": "external", "score_column": "score"}}
    policy = {"kind": "parity", "max_pdr_gap": 0.4, "max_fnr_gap": 0}
    model, notes = fit(frame, parse_spec(SPEC | changes | {"policy": policy}))
    assert gap(model.baseline_rates["automated"], "pdr") <= 0.4
    assert any("bounds only the PDR" in note for note in notes)


def test_each_candidate_counts_what_its_thresholds_decide(model):
    rows = model.checks.run(model.schema.encode_frame(applicants(600, seed=4))[0])
    weights = np.column_stack([np.ones(len(rows)), 1 - rows.probability, rows.probability])
    found = candidates(rows, weights, 0.9, 200)
    assert found.decided.min() == 400
    for at in range(0, len(found), 37):
        decision = Policy((found.chosen(at),) * len(model.schema.groups)).apply(rows).decision
        counts = [weights[decision == label].sum(axis=0) for label in (0, 1)]
        np.testing.assert_allclose(found.counts[at], counts, atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_on_any_table_the_limits_hold_on_the_fitted_rows_or_the_notes_say_why(seed):
    frame, keys = random_table(seed)
    spec = parse_spec(keys)
    findings = study(split(frame, spec), spec)
    settings, notes = PolicySpec(**keys["policy"] | {"kind": "parity"}), []
    try:
        policy = calibrate(findings, settings, notes)
    except UnmetGaps as error:
        gaps = {"max_pdr_gap": error.nearest.pdr, "max_fnr_gap": error.nearest.fnr}
        settings = settings.model_copy(update=gaps)
        policy = calibrate(findings, settings, notes)
    rows = policy.apply(findings.checked)
    overspent = any("below the target" in note for note in notes)
    assert ((rows.decision >= 0).mean() < settings.coverage) == overspent
    pdr = []
    for at in range(len(findings.checks.schema.cells)):
        own = rows.take(rows.group == at)
        if (own.prediction >= 0).sum() >= 30:
            pdr.append(own.decision[own.decision >= 0].mean())
            most = max(1.75 * (1 - settings.coverage), (own.prediction < 0).mean())
            assert (own.decision < 0).mean() <= most + 1e-9
    assert np.ptp(pdr) <= settings.max_pdr_gap + 1e-6
