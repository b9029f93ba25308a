"""The fast code against the plain one, and against itself by every path."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from harness.applicants import applicants, fitted
from ifac import load
from tests.ifac.brute import Method
from tests.ifac.tables import assert_same, fit_at_possible_coverage, random_table, records

ROOMY = {"coverage": 0.7, "unfair_reject_weight": 0.2}


def content(rule):
    return frozenset(rule.group.items()), frozenset(rule.conditions.items()), rule.prediction


def compare(frame, spec):
    """Holds the rules, thresholds and test rows' decisions against brute force."""
    model = fit_at_possible_coverage(frame, spec)
    brute = Method(records(frame), spec)
    counts = {content(r): (r.cases, r.hits, r.other_cases, r.other_hits) for r in model.rules}
    assert counts == brute.rules
    thresholds = model.policy.thresholds[0]
    assert thresholds.flip_below == pytest.approx(float(brute.flip_below), abs=1e-11)
    assert (thresholds.keep_from[0] or math.inf) == pytest.approx(float(brute.keep_from), abs=1e-11)

    ids = {content(rule): rule.id for rule in model.rules}

    def rank(rule):
        cases, hits, other_cases, other_hits = brute.rules[rule]
        return Fraction(other_hits, other_cases) - Fraction(hits, cases), len(rule[1]), ids[rule]

    test = frame[frame.split == "test"]
    result = model.decide(test)
    for row, got in zip(records(test), records(result), strict=True):
        checked = brute.check(row)
        assert (got["action"], got["decision"], got["reason"]) == brute.decide(row), row
        if checked and checked["rules"]:
            assert got["situation_score"] == pytest.approx(float(checked["score"]), abs=1e-6), row
            assert got["rule"] == ids[min(checked["rules"], key=rank)]
        else:
            assert (got["rule"], got["situation_score"]) == (None, None)
    return model, result


@pytest.mark.parametrize("first", range(0, 36, 12))
def test_random_tables_agree_with_brute_force(first):
    results = [compare(*random_table(seed))[1] for seed in range(first, first + 12)]
    assert len(set(pd.concat(results).reason)) >= 5


@pytest.mark.parametrize("seed", [0, 3])
def test_a_search_of_many_boxes_agrees_with_brute_force(seed):
    frame, spec = random_table(seed, 5000, ["real", "real", "integer", "nominal"])
    spec["rules"] |= {"max_conditions": 1, "min_confidence": 0.7}
    model, result = compare(frame, spec)
    assert model.checks.situation.search.index.nlist > 40
    assert result.situation_score.count() > 100


def test_wide_ties_at_the_kth_distance_share_their_places():
    frame, spec = random_table(0, 2000, ["ordinal"])
    random = np.random.default_rng(0)
    for name in ("a", "b", "c"):
        frame[name] = random.integers(40, size=len(frame)).astype(str)
        spec["features"][name] = {"kind": "nominal"}
    spec["rules"] |= {"max_conditions": 1, "min_confidence": 0.7}
    spec["situation_test"]["k"] = 10
    model, result = compare(frame, spec)
    row = model.schema.encode_record(records(frame.loc[result.rule.dropna().index])[0])
    rows = (row, *(model.schema.encode_record(each) for each in records(frame.head(20))))
    sides = [model.checks.situation.neighbours(each).values() for each in rows]
    assert max(len(side) for both in sides for side in both) > 10 + 6
    assert all(sum(n.share for n in side) == pytest.approx(10) for both in sides for side in both)


@pytest.mark.parametrize("method", ["matched", "paper"])
@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_the_training_rows_changes_nothing(seed, method):
    frame, spec = random_table(seed, method=method)
    # Small enough that the sample, too, must not depend on the order.
    spec["situation_test"]["max_rows"] = 60 if seed % 2 else 50_000
    shuffled = frame.sample(frac=1, random_state=seed)
    first, second = (fit_at_possible_coverage(each, spec) for each in (frame, shuffled))
    assert_same(first.decide(frame), second.decide(frame))
    assert first.version == second.version


@pytest.mark.parametrize(
    "base",
    [
        {"kind": "xgboost"},
        {"kind": "random_forest", "params": {"n_estimators": 20}},
        {"kind": "neural_network", "params": {"max_iter": 40}},
        {"kind": "logistic"},
        {"kind": "external", "score_column": "score"},
    ],
    ids=lambda base: base["kind"],
)
@pytest.mark.parametrize("method", ["matched", "paper"])
def test_a_row_gets_one_answer_alone_in_any_batch_and_after_loading(base, method, tmp_path):
    frame = applicants(3000)
    for step, name in enumerate(["income", "education", "job", "sex"], 17):
        frame.loc[::step, name] = None
    model = fitted(frame, method=method, model=base | {"use_sensitive": True}, policy=ROOMY)
    whole = model.decide(frame)
    assert whole.rule.count() > 100
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.version == model.version
    assert_same(loaded.decide(frame), whole)
    random = np.random.default_rng(0)
    for size in (1, 1, 2, 3, 5, 17, 127, 128, 700):
        rows = random.choice(len(frame), size)
        assert_same(loaded.decide(frame.iloc[rows]), whole.iloc[rows])
    for row, expected in zip(records(frame.head(150)), records(whole), strict=False):
        answer = loaded.explain(row)
        test = answer["explanation"]["situation_test"]
        assert answer["reason"] == expected["reason"]
        assert answer["recommendation"] == expected["recommendation"]
        assert answer["base"]["probability"] == expected["probability"]
        assert (test and test["score"]) == expected["situation_score"]


def test_by_default_the_base_model_does_not_see_sensitive_columns():
    model, frame = fitted(model={"kind": "logistic"}), applicants(50)
    men, women = (model.decide(frame.assign(sex=sex)) for sex in ("Male", "Female"))
    assert men.probability.tolist() == women.probability.tolist()


def test_an_empty_frame_gets_an_empty_result(model):
    result = model.decide(applicants().head(0))
    assert result.shape == (0, 9)
