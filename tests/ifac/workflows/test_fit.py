"""Data that cannot be fitted, and awkward data that can."""

import numpy as np
import pandas as pd
import pytest

from harness.applicants import SPEC, applicants, fitted
from ifac import IfacError, load
from ifac.core.spec import parse_spec
from ifac.data.splitting import split
from ifac.workflows.fit import fit
from tests.ifac.tables import assert_same

EXTERNAL = {"kind": "external", "score_column": "score"}
PAPER = {"method": "paper"}


def with_cell(name, value):
    frame = applicants().astype({name: object})
    frame.loc[41, name] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "changes", "message"),
    [
        (with_cell("loan", "pending"), {}, "two labels, but has 3: .*'pending'"),
        (applicants().assign(loan="granted"), {}, "two labels, but has 1"),
        (applicants(), {"favourable": "yes"}, "'yes' is not in 'loan'"),
        (applicants().assign(sex="Female"), {}, "reference value 'Male'"),
        (applicants().query("sex == 'Female' or race == 'Black'"), {}, "reference group"),
        (applicants().assign(sex="Male", race="White"), {}, "outside the reference group"),
        (applicants().drop(columns="job"), {}, "no column 'job'"),
        (applicants().head(0), {}, "no rows"),
        (applicants(30), {}, "situation_test.k"),
        (with_cell("income", "lots"), {}, "row 41, column 'income': 'lots' is not a number"),
        (with_cell("income", np.inf), {}, "row 41, column 'income'"),
        (with_cell("job", ["a"]), {}, "row 41, column 'job'"),
        (with_cell("education", "PhD"), {}, "row 41, column 'education': 'PhD'"),
        (with_cell("score", 1.2), {"model": EXTERNAL}, "row 41, column 'score'.*0 to 1"),
        (with_cell("score", None), {"model": EXTERNAL}, "row 41, column 'score'.*missing"),
        (applicants().eval("score = 1 - score"), {"model": EXTERNAL}, "backwards.*score_label"),
        (applicants(), {"model": EXTERNAL | {"score_label": "bad"}}, "score_label: 'bad'"),
        (applicants().assign(part="valid"), {"split_column": "part"}, "'valid' is not one of"),
        (
            applicants().assign(part="train"),
            {"split_column": "part"},
            "no row falls in 'calibration'",
        ),
        (applicants().assign(part="train"), PAPER | {"split_column": "part"}, "'rules', 'calib"),
        (applicants(), {"rules": {"alpha": 0.1}}, 'rules.alpha has no use.*method = "paper"'),
        (applicants().assign(part="test"), {"split_column": "part"}, "no row falls in 'train'"),
        (applicants(), {"model": {"params": {"max_dept": 3}}}, "has no 'max_dept'"),
        (applicants(), {"model": {"params": {"max_depth": -4}}}, "model.params"),
        (applicants(), {"model": {"params": {"booster": "gblinear"}}}, "params"),
    ],
)
def test_the_cause_is_named(frame, changes, message):
    with pytest.raises(IfacError, match=message):
        fitted(frame, **changes)


def test_the_papers_split_keeps_its_ratio_in_each_group_and_label():
    frame = applicants(14_000)
    frame.loc[0, "race"] = "Alone"
    parts = pd.Series(split(frame, parse_spec(SPEC | PAPER)).parts)
    assert parts[0] == 0
    for _, cell in parts[1:].groupby([frame.sex, frame.race, frame.loan]):
        expected = len(cell) * np.array([40, 15, 15]) / 70
        assert np.bincount(cell) == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize(
    ("good", "bad"), [(2, 0), (0, 2), (True, False), (False, True), (1.5, -1.0)]
)
def test_labels_come_back_as_they_were_written(model, good, bad, tmp_path):
    frame = applicants()
    labels = {"granted": good, "refused": bad}
    frame["part"] = np.array(["train", "rules", "calibration"])[frame.index % 3]
    expected = fitted(frame, split_column="part").decide(frame)
    relabelled = frame.assign(loan=frame.loan.map(labels))
    fitted(relabelled, favourable=good, split_column="part").save(tmp_path / "model")
    other = load(tmp_path / "model")
    got = other.decide(frame)
    assert got.decision.dropna().tolist() == expected.decision.dropna().map(labels).tolist()
    assert type(other.explain(frame.iloc[0])["base"]["prediction"]) is type(good)


def test_long_group_names_that_share_a_prefix_stay_apart(model):
    names = {
        race: "Native Hawaiian or other Pacific Islander " * 3 + race for race in ("White", "Black")
    }
    frame = applicants().replace({"race": names})
    other = fitted(frame, reference={"sex": "Male", "race": names["White"]})
    assert len(other.baseline_rates["base"]) == 4
    assert len(other.rules) == len(model.rules)
    assert other.decide(frame).reason.equals(model.decide(applicants()).reason)


def test_a_group_of_three_is_decided_but_has_no_rates_or_rules_of_its_own():
    frame = applicants()
    frame.loc[:2, ["sex", "race", "loan"]] = "Female", "Sami", "refused"
    model = fitted(frame)
    assert model.decide(frame.head(3)).prediction.notna().all()
    assert model.baseline_rates["base"]["sex=Female,race=Sami"].pdr.value is None
    assert not [rule for rule in model.rules if rule.group.get("race") == "Sami"]


def test_a_group_with_no_favourable_label_gets_a_rule_and_no_fnr():
    frame = applicants()
    frame.loc[(frame.sex == "Female") & (frame.race == "Black"), "loan"] = "refused"
    model = fitted(frame, model={"use_sensitive": True}, policy={"coverage": 0.6})
    rates = model.baseline_rates["base"]["sex=Female,race=Black"]
    assert (rates.pdr.value, rates.fnr.value, rates.fpr.value) == (0, None, 0)
    assert model.decide(frame.query("sex == 'Female' and race == 'Black'")).rule.notna().all()


def test_a_pair_of_sensitive_values_first_seen_at_scoring_goes_to_review():
    frame = applicants()
    model = fitted(frame.query("sex == 'Male' or race == 'White'"))
    result = model.decide(frame)
    new = (frame.sex == "Female") & (frame.race == "Black")
    assert (result.reason == "unseen_value").equals(new)
    assert result[new].probability.isna().all()
    assert "combination" in model.explain(frame[new].iloc[0])["explanation"]["summary"]


def test_zero_rules_leave_a_model_that_abstains_on_uncertainty(tmp_path):
    fitted(model={"kind": "logistic"}).save(tmp_path / "model")
    model = load(tmp_path / "model")
    result = model.decide(applicants(seed=1))
    assert model.rules == ()
    assert set(result.reason) == {"fair_certain", "fair_uncertain"}
    assert (result.action == "keep").mean() == pytest.approx(0.8, abs=0.03)


def test_five_hundred_rows_are_enough():
    model = fitted(applicants(500), policy={})
    result = model.decide(applicants(seed=1))
    assert model.rules
    assert (result.action != "abstain").mean() == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(("method", "fitted_share"), [("matched", 1), ("paper", 3 / 7)])
def test_a_lender_with_default_scores_approved_only_labels_and_undisclosed_sex(
    method, fitted_share
):
    frame, random = applicants(9000), np.random.default_rng(1)
    repays = (1 / (1 + (1 / frame.score - 1) / 11.5)).round(3)
    frame["pd"] = (1 - repays).round(3)
    outcome = np.where(random.random(len(frame)) < repays, "repaid", "default")
    frame["loan"] = pd.Series(outcome).where(repays > 0.92)
    frame.loc[::3, "sex"] = None
    base = {"kind": "external", "score_column": "pd", "cutoff": 0.92}
    spec = {"favourable": "repaid", "method": method, "policy": SPEC["policy"] | {"flips": True}}
    with pytest.raises(IfacError, match="backwards"):
        fitted(frame, **spec, model=base)
    model = fitted(frame, **spec, model=base | {"score_label": "default"})
    result = model.decide(frame)
    assert (repays == 0.92).any()
    assert (result.prediction == "repaid").equals(repays > 0.92)
    assert result.probability.tolist() == repays.tolist()
    assert (result.action != "abstain").mean() == pytest.approx(0.8, abs=0.03)
    assert any(rule.group == {"sex": "Female"} for rule in model.rules)
    rules = {rule.id: rule for rule in model.rules}
    assert not any("sex" in rules[id].group for id in result.rule[::3].dropna())
    rates = model.baseline_rates["base"]
    assert rates["undisclosed"].pdr.cases == pytest.approx(9000 * fitted_share / 3, abs=10)
    assert {(r.fnr.value, r.fpr.value) for r in rates.values()} == {(None, None)}


def test_a_numeric_sensitive_column_is_grouped_by_its_edges():
    frame = applicants()
    frame["age"] = np.where(frame.sex == "Male", 26 + frame.index % 30, 18 + frame.index % 8)
    features = SPEC["features"] | {"age": {"kind": "numeric", "bins": [25, 60]}}
    model = fitted(frame, sensitive=["age"], reference={"age": 40}, features=features)
    assert model.schema.groups[:2] == ["age=<= 25", "age=(25, 60]"]
    assert {rule.group["age"] for rule in model.rules if rule.prediction == "refused"} == {"<= 25"}
    rows = frame.head(3).assign(age=[25, None, 61])
    assert model.decide(rows).prediction.notna().tolist() == [True, True, False]


def test_thousands_of_levels_are_pooled_and_the_pool_is_in_no_rule():
    frame = applicants(8000)
    frame["postcode"] = [
        f"{code:05}" for code in np.random.default_rng(0).integers(5000, size=8000)
    ]
    model = fitted(frame, features=SPEC["features"] | {"postcode": {"kind": "nominal"}})
    assert len(model.schema.columns[-1].levels) == 64
    assert not [rule for rule in model.rules if "postcode" in rule.conditions]
    rare, new = (model.decide(frame.head(99).assign(postcode=code)) for code in ("99998", "99999"))
    assert rare.prediction.notna().all()
    assert_same(rare, new)


def test_settings_that_would_explode_are_refused_before_the_base_model_is_fitted():
    frame, steps = applicants(), []
    wide = {f"x{at}": np.random.default_rng(at).random(len(frame)) for at in range(30)}
    features = {name: {"kind": "numeric"} for name in wide}
    spec = parse_spec(SPEC | {"features": features, "rules": {"max_conditions": 6}})
    with pytest.raises(IfacError, match=r"rules\.max_conditions"):
        fit(frame.assign(**wide), spec, steps.append)
    assert steps == ["Encoding"]
