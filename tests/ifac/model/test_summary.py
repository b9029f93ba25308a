"""The sentences that explain a decision."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.applicants import applicants, fitted, records
from ifac.model.summary import percent


@pytest.fixture(scope="module", params=["matched", "paper"])
def answers(request):
    scores = {"kind": "external", "score_column": "score", "cutoff": 0.8}
    model = fitted(method=request.param, model=scores)
    return request.param, [model.explain(row) for row in records(applicants(600, seed=1))]


def test_it_quotes_the_real_probability_and_the_cutoff_and_calls_nothing_fair(answers):
    for answer in answers[1]:
        summary = answer["explanation"]["summary"]
        quoted = re.search(r"gives this person ([\d.]+)% for granted", summary)[1]
        assert float(quoted) == pytest.approx(100 * answer["base"]["probability"], abs=0.0501)
        assert "the cut-off of 80%" in summary
        assert not re.search(r"\bfair\b|confidence", summary, re.I)
        if answer["action"] == "abstain":
            assert summary.endswith(f"IFAC recommends {answer['recommendation']}.")


def test_a_refusal_under_a_rule_says_whether_it_would_stand(model):
    verdicts = set()
    for row in records(applicants(200, seed=1)):
        explanation = model.explain(row)["explanation"]
        if explanation["rules"]:
            stands = explanation["situation_test"]["as_reference"] <= 0.5
            assert ("would stand anyway" in explanation["summary"]) == stands
            assert ("which would pass" in explanation["summary"]) != stands
            odds = explanation["rules"][0]["odds_ratio"]
            assert f"{odds:.2g} times the odds" in explanation["summary"]
            verdicts.add(stands)
    assert verdicts == {True, False}


@given(st.integers(1, 999_999), st.sampled_from([0.3, 0.5, 0.8, 0.98]))
def test_rounding_never_puts_a_probability_on_the_cutoff_or_at_an_end(millionths, cutoff):
    probability = millionths / 1e6
    shown = round(float(percent(probability, cutoff, 0).rstrip("%")) / 100, 9)
    assert 0 < shown < 1
    assert (shown > cutoff, shown < cutoff) == (probability > cutoff, probability < cutoff)
