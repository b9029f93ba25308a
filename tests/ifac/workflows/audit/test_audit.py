import fairlearn.metrics as fairlearn
import msgspec
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import stats
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from harness.applicants import SPEC, applicants
from ifac import IfacError
from ifac.core.spec import parse_spec
from ifac.workflows.audit import people as sampling
from ifac.workflows.audit.conclusion import conclude
from ifac.workflows.audit.file_audit import PastDecisions, audit_table
from ifac.workflows.report.page import render_audit
from loadtests.audit import lying_apart, planted

SCORED = SPEC | {"model": {"kind": "external", "score_column": "score"}}


def audited(frame, past=None, limits=None, **changes):
    return conclude(audit_table(frame, parse_spec(SCORED | changes), past), limits or {})


def said(audit):
    return " ".join(audit.conclusion)


def fair(count=4000):
    """Black applicants have lower incomes, and the score reads nothing else."""
    frame = applicants(count)
    frame["income"] -= 10 * (frame.race == "Black")
    return frame.assign(score=expit((frame.income - 38) / 8))


@pytest.fixture(scope="module")
def frame():
    frame = applicants(6000)
    return frame.assign(sex=frame.sex.mask(frame.index % 7 == 0))


@pytest.fixture(scope="module")
def audit(frame):
    return audited(frame)


@pytest.mark.parametrize("column", ["sex", "race"])
def test_rates_ratios_and_tests_agree_with_fairlearn_and_scipy(frame, audit, column):
    rows = frame[frame[column].notna()]
    label, approved, group = rows.loan == "granted", rows.score > 0.5, rows[column]
    metrics = {
        "pdr": fairlearn.selection_rate,
        "fnr": fairlearn.false_negative_rate,
        "fpr": fairlearn.false_positive_rate,
    }
    theirs = fairlearn.MetricFrame(
        metrics=metrics, y_true=label, y_pred=approved, sensitive_features=group
    )
    for value, found in audit.columns[column].items():
        own = group == value
        assert {n: getattr(found, n).value for n in metrics} == pytest.approx(
            dict(theirs.by_group.loc[value])
        )
        wilson = stats.binomtest(approved[own].sum(), own.sum()).proportion_ci(method="wilson")
        assert (found.rows, found.pdr.lower, found.pdr.upper) == pytest.approx((own.sum(), *wilson))
        assert found.calibration.observed.value == pytest.approx(label[own].mean())
        assert found.calibration.expected == pytest.approx(rows.score[own].mean())
        assert found.expected_bad == pytest.approx(1 - rows.score[own & approved].mean())
    own = group != SPEC["reference"][column]
    found = audit.columns[column][group[own].iloc[0]]
    assert found.impact_ratio.value == pytest.approx(
        fairlearn.demographic_parity_ratio(label, approved, sensitive_features=group)
    )
    assert -found.pdr_difference.value == pytest.approx(theirs.difference()["pdr"])
    counts = pd.crosstab(own, approved).to_numpy()
    assert found.p_value == pytest.approx(stats.fisher_exact(counts).pvalue, rel=1e-6, abs=0)
    risk = stats.contingency.relative_risk(counts[1, 1], own.sum(), counts[0, 1], (~own).sum())
    assert (found.impact_ratio.lower, found.impact_ratio.upper) == pytest.approx(
        risk.confidence_interval(), abs=0.002
    )
    scale = np.sqrt(1 / own.sum() + 1 / (~own).sum())
    cohen = stats.ttest_ind(rows.score[own], rows.score[~own]).statistic * scale
    assert found.score_difference.value == pytest.approx(cohen)
    error = np.hypot(scale, cohen / np.sqrt(2 * len(rows)))
    assert found.score_difference.upper - cohen == pytest.approx(1.96 * error, rel=0.35)
    assert audit.undisclosed[column] == len(frame) - len(rows)


def test_it_recovers_each_columns_odds_and_their_product(audit):
    expected = {"sex=Female": -2, "race=Black": -0.4, "sex=Female,race=Black": -2.4}
    found = dict(audit.compared())
    for name, effect in expected.items():
        assert found[name].odds_ratio.lower < np.exp(effect) < found[name].odds_ratio.upper
        assert found[name].odds_ratio.value == pytest.approx(np.exp(effect), abs=0.01)
    assert "The treatment is unequal" in said(audit)
    assert audit.gaps[0].unexplained == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("ratio", [1, 0.8, 0.5])
def test_a_planted_ratio_is_found_where_the_groups_lie_far_apart(ratio):
    population = lying_apart(2.0, 6000, seed=int(10 * ratio))
    found, audit = planted(population, ratio, 0, decisions=False)
    assert found.lower < ratio < found.upper
    assert found.value == pytest.approx(ratio, abs=0.02)
    assert ("The treatment is unequal" in said(audit)) == (ratio < 1)
    found, _ = planted(population, ratio, 0, decisions=True)
    assert found.lower < ratio < found.upper < 2 * found.lower


def test_unequal_impact_is_told_from_unequal_treatment():
    audit = audited(fair())
    assert "fails the four-fifths rule: race=Black" in said(audit)
    assert "No unequal treatment was found" in said(audit)
    assert not audit.subgroups
    (gap,) = audit.gaps
    assert (gap.value, gap.largest) == ("Black", {"income": pytest.approx(1, abs=0.02)})
    assert [(each.feature, each.value) for each in audit.proxies] == [("income", "Black")]


@pytest.mark.parametrize("past", [None, PastDecisions("loan", "granted")])
def test_it_finds_the_subgroup_that_is_penalised(past):
    frame = fair(12_000)
    harmed = (frame.sex == "Female") & (frame.job == "Care")
    frame["score"] = expit(logit(frame.score) - 1.5 * harmed)
    drawn = np.random.default_rng(5).random(len(frame)) < frame.score
    audit = audited(frame.assign(loan=np.where(drawn, "granted", "refused")), past)
    (rule,) = audit.subgroups
    assert rule.group | rule.conditions == {"sex": "Female", "job": "Care"}
    assert rule.odds_ratio == pytest.approx(np.exp(-1.5), abs=0.06 if past else 0.02)
    assert not (past and audit.columns["sex"]["Male"].has_labels)


def test_a_group_that_is_always_refused_is_not_beyond_measure():
    frame = fair()
    frame["score"] = ((frame.race == "White") & (frame.loan == "granted")).astype(int)
    audit = audited(frame)
    black = audit.columns["race"]["Black"]
    assert (audit.has_scores, black.impact_ratio.value) == (False, 0)
    assert black.odds_ratio.upper < 0.1
    assert "The treatment is unequal" in said(audit)


def test_labels_and_the_order_of_rows_change_no_finding(frame, audit):
    other = audited(frame.drop(columns="loan").sample(frac=1, random_state=0))
    assert other.conclusion == audit.conclusion
    assert not any(group.has_labels for _, group in other.compared())
    only_approved = audited(frame.assign(loan=frame.loan.where(frame.score > 0.5)))
    black = only_approved.columns["race"]["Black"]
    assert black.fnr.value is None
    assert black.bad_among_approved == audit.columns["race"]["Black"].bad_among_approved


def test_a_model_file_is_audited_without_labels(tmp_path):
    frame = fair()
    steps = make_column_transformer(("passthrough", ["income"])), LogisticRegression()
    pipeline = make_pipeline(*steps).fit(frame[["income"]], frame.loan)
    skops.io.dump(pipeline, tmp_path / "model.skops")
    audit = audited(
        frame.drop(columns="loan"), model={"kind": "file", "path": tmp_path / "model.skops"}
    )
    approved = pipeline.predict(frame[frame.race == "Black"]) == "granted"
    assert audit.columns["race"]["Black"].pdr.value == pytest.approx(approved.mean())


def test_rates_are_of_all_rows_where_the_regression_takes_a_sample(frame, audit, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2000)
    sampled = audited(frame)
    assert sampled.sample_rows == 2000
    black = sampled.columns["race"]["Black"]
    assert black.impact_ratio == audit.columns["race"]["Black"].impact_ratio
    assert black.odds_ratio.value == pytest.approx(np.exp(-0.4), abs=0.02)


@pytest.mark.parametrize("count", [1, 20, 70, 130])
def test_thin_data_is_called_thin_and_passes_no_limit_unmeasured(count):
    frame = fair(count)
    frame.loc[0, ["sex", "race"]] = "Male", "White"
    audit = audited(frame.drop(columns="loan"), limits={"impact_ratio": 0.1, "odds_ratio": 0.1})
    assert "too thin" in said(audit) or "too small" in said(audit)
    assert count > 20 or not any(limit.met for limit in audit.limits)
    assert b"NaN" not in msgspec.json.encode(audit)
    assert "Conclusion" in render_audit(audit, "few.csv")


def test_a_limit_is_broken_only_by_a_group_below_it(audit):
    black = audit.columns["race"]["Black"].odds_ratio.value
    for limit in (black - 0.01, black + 0.01):
        (found,) = conclude(audit, {"odds_ratio": limit}).limits
        assert ("race=Black" in found.broken_by) == (limit > black)
    assert conclude(audit, {"impact_ratio": 0.05}).limits[0].met


def test_the_report_keeps_text_as_text_and_names_no_small_group():
    frame = fair().replace({"Black": "<script>$x$"})
    frame.loc[:3, "race"] = "Tiny"
    audit = audited(frame)
    assert audit.columns["race"]["Tiny"].pdr.value is None
    page = render_audit(audit, "<b>.csv")
    assert "&lt;script&gt;" in page
    assert not any(word in page for word in ("<script", "<b>.csv", "Tiny"))


def test_an_absent_reference_value_is_an_error(frame):
    with pytest.raises(IfacError, match="reference value 'Purple' in 'race'"):
        audited(
            frame, PastDecisions("loan", "granted"), reference={"sex": "Male", "race": "Purple"}
        )
