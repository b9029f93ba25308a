import pytest

from harness.applicants import SPEC, applicants
from ifac import IfacError, load
from ifac.core.spec import parse_spec
from ifac.workflows.fit import fit

FRAME = applicants().assign(part=["train", "train", "rules", "calibration"] * 1000)
CARERS = {
    "group": {"sex": "female"},
    "conditions": {"job": "Care", "income": 70},
    "reason": "Audit",
}


def fit_with(method="paper", **rules):
    base = {"kind": "external", "score_column": "score"}
    changes = {"method": method, "split_column": "part", "model": base, "rules": rules}
    return fit(FRAME, parse_spec(SPEC | changes | {"policy": {"coverage": 0.7}}))


def test_an_added_rule_is_measured_stored_and_applied(tmp_path):
    fit_with(add=[CARERS])[0].save(tmp_path / "model")
    model, plain = load(tmp_path / "model"), fit_with()[0]
    (rule,) = (rule for rule in model.rules if rule.source == "expert")
    edge = FRAME.query("part == 'train'").income.quantile(0.8)
    met = FRAME.query(f"part == 'rules' and job == 'Care' and income > {edge}")
    women, men = (met[met.sex == sex].score <= 0.5 for sex in ("Female", "Male"))
    assert (rule.cases, rule.hits) == (len(women), women.sum())
    assert (rule.other_cases, rule.other_hits) == (len(men), men.sum())
    assert (rule.prediction, rule.reason, rule.group) == ("refused", "Audit", {"sex": "Female"})
    assert model.version != plain.version
    row = {"sex": "Female", "race": "White", "job": "Care", "income": 70, "education": "Degree"}
    for score, listed in ((0.4, True), (0.6, False)):
        rules = model.explain(row | {"score": score})["explanation"]["rules"]
        assert (rule.id in [each["id"] for each in rules]) is listed


def test_a_disabled_rule_is_gone_and_the_others_keep_their_ids():
    plain, _ = fit_with()
    first, *rest = plain.rules
    stated = {"group": first.group, "conditions": first.conditions, "reason": "Lawful"}
    model, notes = fit_with(disable=[stated])
    assert list(model.rules) == rest
    assert model.version != plain.version
    assert not [note for note in notes if "disable" in note]


@pytest.mark.parametrize("conditions", [CARERS["conditions"], {"job": "Pilot"}])
def test_a_disable_that_matches_nothing_is_reported(conditions):
    model, notes = fit_with(disable=[CARERS | {"conditions": conditions}])
    assert model.rules == fit_with()[0].rules
    assert any("matches no mined rule" in note for note in notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"group": {"sex": "Male"}}, "contains the reference group"),
        ({"group": {"job": "Care"}}, "'job' is not one of 'sex', 'race'"),
        ({"group": {"sex": ""}}, "undisclosed"),
        ({"group": {"sex": "Female", "SEX": "Male"}}, "twice"),
        ({"conditions": {"job": "Pilot"}}, "no 'Pilot'"),
        ({"prediction": "granted"}, "has the prediction 'refused'"),
        ({"reason": ""}, "reason"),
    ],
)
@pytest.mark.parametrize("method", ["matched", "paper"])
def test_a_rule_that_cannot_apply_is_refused(method, change, message):
    with pytest.raises(IfacError, match=message):
        fit_with(method, add=[CARERS | change])


def test_under_matched_an_added_rule_comes_first_and_is_measured():
    model, _ = fit_with("matched", add=[CARERS | {"conditions": {"job": "Care"}}])
    first, *mined = model.rules
    assert (first.source, first.odds_ratio) == ("expert", pytest.approx(0.12, abs=0.01))
    assert mined[0].group == {"sex": "Female"}
    result = model.decide(FRAME)
    carers = (FRAME.sex == "Female") & (FRAME.job == "Care") & (result.prediction == "refused")
    assert (result.rule == first.id).fillna(False).astype(bool).equals(carers.astype(bool))


@pytest.mark.parametrize("conditions", [{}, {"job": "Care"}], ids=["mined", "not mined"])
def test_under_matched_no_later_rule_takes_a_disabled_rules_people(conditions):
    model, notes = fit_with("matched", disable=[CARERS | {"conditions": conditions}])
    result = model.decide(FRAME)
    exempt = (FRAME.sex == "Female") & (FRAME.job == "Care" if conditions else True)
    assert result.rule[exempt].isna().all()
    assert result.rule[~exempt & (FRAME.race == "Black") & (FRAME.score <= 0.5)].notna().all()
    assert any("exempt all the same" in note for note in notes) == bool(conditions)


def test_under_matched_the_reference_group_has_no_rules():
    with pytest.raises(IfacError, match='only with method = "paper"'):
        fit_with("matched", add=[CARERS | {"group": SPEC["reference"]}])
