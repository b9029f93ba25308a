import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from sklearn import metrics

from harness.applicants import SPEC, applicants, fitted
from harness.machine import ROOT
from ifac.core.spec import parse_spec, read_spec
from ifac.data.reading import read_table
from ifac.policy.kinds import KINDS
from ifac.workflows.evaluation.protocol import evaluate

POLICY = {"unfair_reject_weight": 0.2, "max_pdr_gap": 0.2, "max_fnr_gap": 0.2}
STATED = {"split_column": "part", "policy": POLICY}


def evaluated(frame, repeats, **changes):
    return evaluate(frame, parse_spec(SPEC | {"policy": POLICY} | changes), repeats).as_json()


@pytest.fixture(scope="module")
def stated():
    frame = applicants(6000)
    frame["part"] = np.resize(["train", "train", "rules", "calibration", "test"], len(frame))
    return frame, evaluated(frame, 5, **STATED)


@pytest.mark.parametrize("kind", KINDS)
def test_figures_are_those_of_a_fitted_model_as_other_libraries_measure_it(stated, kind):
    frame, printed = stated
    test = frame[frame.part == "test"]
    scored = fitted(frame, **STATED | {"policy": POLICY | {"kind": kind}}).decide(test)
    for stage, decision in (
        ("automated", scored.decision),
        ("follows_recommendation", scored.decision.fillna(scored.recommendation)),
        ("always_right", scored.decision.fillna(test.loan)),
        ("follows_model", scored.decision.fillna(scored.prediction)),
    ):
        every = {k: each["final"].get(stage, each) for k, each in printed["policies"].items()}
        figures = every[kind]
        rows = test[decision.notna()]
        pair = rows.loan == "granted", (decision.dropna() == "granted").astype(bool)
        assert figures["coverage"] == pytest.approx(len(rows) / len(test))
        for name in ("accuracy", "precision", "recall"):
            assert figures[name] == pytest.approx(getattr(metrics, f"{name}_score")(*pair))
        measures = {"pdr": fair.selection_rate, "fnr": fair.false_negative_rate}
        groups = "sex=" + rows.sex + ",race=" + rows.race
        by_group = fair.MetricFrame(
            metrics=measures, y_true=pair[0], y_pred=pair[1], sensitive_features=groups
        ).by_group
        for name in measures:
            ours = pd.Series({g: r[name]["value"] for g, r in figures["groups"].items()}).dropna()
            theirs = by_group[name][ours.index]
            assert len(ours) >= 3
            assert ours.tolist() == pytest.approx(theirs.tolist())
            # A gap leaves out a group that lacks the rate under any policy.
            theirs = theirs[[g for g in theirs.index if has_rate_everywhere(every, g, name)]]
            assert figures[f"{name}_gap"] == pytest.approx(np.ptp(theirs))
            assert figures[f"{name}_std"] == pytest.approx(theirs.std())


def has_rate_everywhere(every, group, name):
    return all(each["groups"][group][name]["value"] is not None for each in every.values())


def test_a_stated_split_is_run_once(stated):
    _, printed = stated
    assert (printed["seeds"], printed["held_out"]) == ([0], 1200)
    assert printed["policies"]["full"]["spread"]["accuracy"] is None
    assert "'part' fixes the split" in printed["notes"][0]


def test_the_labels_of_test_rows_change_no_decision(stated):
    frame, printed = stated
    changed = frame.assign(loan=frame.loan.mask(frame.part == "test", "refused"))
    for kind, result in evaluated(changed, 1, **STATED)["policies"].items():
        assert result["reasons"] == printed["policies"][kind]["reasons"]
        assert result["accuracy"] != printed["policies"][kind]["accuracy"]


def test_counts_are_pooled_and_the_spread_is_across_splits():
    frame = applicants()
    together = evaluated(frame, 3, seed=5)["policies"]["standard"]
    apart = [evaluated(frame, 1, seed=seed)["policies"]["standard"] for seed in (5, 6, 7)]
    deviation = np.std([each["accuracy"] for each in apart], ddof=1)
    assert together["spread"]["accuracy"] == pytest.approx(deviation)
    for group, rates in together["groups"].items():
        values, cases = np.array(
            [[each["groups"][group]["pdr"][key] for key in ("value", "cases")] for each in apart]
        ).T
        assert rates["pdr"]["cases"] == cases.sum()
        assert rates["pdr"]["value"] == pytest.approx(np.average(values, weights=cases))


def test_more_splits_of_the_same_people_do_not_pass_for_more_people():
    frame = applicants(1500)
    frame.loc[:24, ["sex", "race"]] = "Female", "Sami"
    printed = evaluated(frame, 12)
    note = "The PDR gap leaves out groups with too few rows: sex=Female,race=Sami."
    assert note in printed["notes"]
    groups = printed["policies"]["full"]["groups"]
    few = groups["sex=Female,race=Sami"]["pdr"]
    assert few["cases"] > 60
    assert few["value"] is None
    many = groups["sex=Male,race=White"]["pdr"]
    people = ((frame.sex == "Male") & (frame.race == "White")).sum()
    narrowest = 2 * 1.96 * np.sqrt(many["value"] * (1 - many["value"]) / people)
    assert narrowest < many["upper"] - many["lower"] < 1.25 * narrowest


def test_splits_in_which_parity_cannot_be_met_are_counted_and_named():
    printed = evaluated(applicants(), 2, policy={"flips": False, "coverage": 0.95})
    parity = printed["policies"]["parity"]
    assert [each["seed"] for each in parity["unmet"]] == [0, 1]
    assert all(each["max_pdr_gap"] > 0.3 for each in parity["unmet"])
    assert sum(g["abstention"]["cases"] for g in parity["groups"].values()) == printed["held_out"]
    assert "In 2 of 2 splits" in printed["notes"][0]


def test_a_group_that_one_policy_leaves_too_small_is_in_no_policy_s_gap():
    frame = applicants(6000).assign(part=np.resize(["calibration", "test"], 6000))
    frame.loc[:67, ["sex", "race", "score"]] = "Female", "Sami", 0.49
    changes = {"split_column": "part", "model": {"kind": "external", "score_column": "score"}}
    policies = evaluated(frame, 1, **changes)["policies"]
    small = {
        kind: each["groups"]["sex=Female,race=Sami"]["pdr"]["value"]
        for kind, each in policies.items()
    }
    assert (small["full"], small["uncertainty"]) == (0, None)
    assert policies["full"]["gap_groups"]["pdr"]["lowest"] == "sex=Female,race=Black"
    assert policies["full"]["final"]["always_right"]["gap_groups"]["pdr"]["lowest"].endswith("Sami")


def test_with_few_refusals_labelled_no_error_rate_or_cost_is_given():
    frame = applicants()
    frame["loan"] = frame.loan.where((frame.score > 0.5) | (frame.index % 50 == 0))
    printed = evaluated(frame, 2, model={"kind": "external", "score_column": "score"})
    for figures in (
        printed["policies"]["full"],
        printed["policies"]["parity"]["final"]["always_right"],
    ):
        assert [figures[name] for name in ("fnr_gap", "fpr_gap", "recall", "cost")] == [None] * 4
        rates = figures["groups"]["sex=Male,race=White"]
        assert rates["bad_among_approved"]["value"] > 0 < rates["expected_bad"]
    assert "refusals have an outcome less often" in " ".join(printed["notes"])


def test_each_review_load_has_the_figures_of_that_coverage(stated):
    frame, printed = stated
    at_five = evaluated(frame, 1, **STATED | {"policy": POLICY | {"coverage": 0.95}})["policies"]
    for kind, points in printed["review_loads"].items():
        assert [point["budget"] for point in points] == [0, 0.02, 0.05, 0.1, 0.2]
        for name in ("cost", "pdr_gap"):
            assert points[2]["always_right"][name] == at_five[kind]["final"]["always_right"][name]


def test_the_sweep_lifts_the_cap_on_flips():
    spec = parse_spec(SPEC | {"policy": POLICY | {"flips": False}})
    sweep = evaluate(applicants(), spec, 1, report=True).sweep
    for curve in sweep.values():
        coverages = [point.pooled["coverage"] for point in curve]
        assert coverages == pytest.approx([0.6, 0.7, 0.8, 0.9, 0.99], abs=0.05)
    assert sweep[0.25][2].pooled["accuracy"] < sweep[1][2].pooled["accuracy"]
    assert sweep[1][2].pooled["pdr_gap"] < sweep[None][2].pooled["pdr_gap"]


def test_on_income_standard_matches_the_paper_and_parity_ends_near_its_limit(shared):
    spec = read_spec(
        ROOT / "loadtests/specs/acs-income.toml", ["method=paper", "rules.max_conditions=5"]
    )
    frame = read_table(shared / "data/acs-income.csv.gz", spec.fit_columns)
    policies = evaluate(frame, spec, 6).as_json()["policies"]
    standard, parity = policies["standard"], policies["parity"]
    assert standard["accuracy"] == pytest.approx(0.818, abs=0.015)
    assert standard["pdr_gap"] == pytest.approx(0.27, abs=0.04)
    for reviewer in ("follows_recommendation", "always_right"):
        ours, theirs = (each["final"][reviewer] for each in (parity, standard))
        assert ours["pdr_gap"] <= 0.13 < theirs["pdr_gap"]
        assert ours["recall"] >= policies["full"]["recall"] - 0.01
