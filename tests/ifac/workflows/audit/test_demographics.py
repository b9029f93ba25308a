import numpy as np
import pandas as pd
import pytest

from harness.applicants import SPEC, applicants
from ifac import IfacError
from ifac.core.spec import parse_spec
from ifac.data.demographics import read_demographics
from ifac.workflows.audit.conclusion import conclude
from ifac.workflows.audit.file_audit import audit_table
from loadtests.audit import calibrated_chances

SCORED = parse_spec(SPEC | {"model": {"kind": "external", "score_column": "score"}})


@pytest.fixture(scope="module")
def frame():
    return applicants(20_000).rename_axis("subject").reset_index()


@pytest.fixture(scope="module")
def truth(frame):
    return audit_table(frame, SCORED)


@pytest.fixture
def read(tmp_path):
    def read(content):
        text = content if isinstance(content, str) else content.to_csv(index_label="subject")
        (tmp_path / "groups.csv").write_text(text)
        return read_demographics(tmp_path / "groups.csv", SCORED)

    return read


def test_late_values_give_what_stated_ones_do(frame, truth, read):
    late = read(frame[["race"]][100:].sample(frac=1, random_state=0))
    found = audit_table(frame.assign(race=frame.race.where(frame.index < 100)), SCORED, None, late)
    for ours, theirs in (
        (found.columns["race"], truth.columns["race"]),
        (found.groups, truth.groups),
    ):
        for name, group in theirs.items():
            assert ours[name].impact_ratio == group.impact_ratio
            assert ours[name].odds_ratio.value == pytest.approx(group.odds_ratio.value, abs=0.005)
    assert "19,900 of the 20,000" in found.notes[-1]


def test_calibrated_probabilities_give_the_true_ratios(frame, truth, read):
    joined = read(calibrated_chances(frame.race, 2.0, 0).add_prefix("p_"))
    found = audit_table(frame.drop(columns="race"), SCORED, None, joined)
    ours, theirs = dict(found.compared()), dict(truth.compared())
    assert ours.keys() == theirs.keys()
    for name, group in theirs.items():
        for field in ("impact_ratio", "odds_ratio", "pdr", "fnr", "score_difference"):
            estimate, true = getattr(ours[name], field), getattr(group, field).value
            assert estimate.value == pytest.approx(true, abs=0.03), (name, field)
    black = ours["race=Black"]
    assert (
        black.impact_ratio.upper
        > theirs["race=Black"].impact_ratio.value
        > black.impact_ratio.lower
    )
    assert black.impact_ratio.value < black.weighted_impact_ratio < 1
    assert "That assumes" in " ".join(conclude(found, {}).conclusion)


def test_probabilities_that_tell_nothing_give_no_figure(frame, read):
    joined = read(pd.DataFrame({"white": 0.7, "black": 0.3}, frame.index[:3000]))
    found = conclude(audit_table(frame[:3000], SCORED, None, joined), {})
    black = found.columns["race"]["Black"]
    assert (black.rows, black.impact_ratio.value, black.odds_ratio.value) == (900, None, None)


@pytest.mark.parametrize(
    "header",
    [
        "subject,race_White,race_Black,sex_Male,sex_Female",
        "Subject,prob_white,prob_Black,pr_male,pr_Female",
        "id,White (p),Black (p),is male,is Female",
    ],
)
def test_columns_of_probabilities_are_named_as_the_reference_values_are(read, header):
    found = read(f"{header},surname,zip\n7,.75,.25,0,1,X,90210\n")
    assert {name: each.values for name, each in found.probable.items()} == {
        "race": ["White", "Black"],
        "sex": ["Male", "Female"],
    }
    assert found.find({"subject": ["7", "8", None]}, 3).tolist() == [0, -1, -1]
    np.testing.assert_array_equal(found.probable["race"].chances, [[0.75, 0.25]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("who,race\n1,Black\n", "one of the columns 'decision_id', 'subject', 'id'"),
        ("id,colour\n1,Black\n", "'sex_Male'"),
        ("id,white,black\n1,70,30\n", "row 2: .* add up to 100"),
        ("id,white,black\n1,.7,.3\n2,.5,.5\n3,.7,much\n", "row 4, column 'black'"),
        ("id,race\n1,Black\n2,White\n2,White\n1,White\n", "rows 2 and 5 differ"),
        ("id,race\n", "no row has a value"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(IfacError, match=cause):
        read(content)


def test_keys_that_match_nobody_are_an_error(frame, read):
    with pytest.raises(IfacError, match=r"no subject in groups\.csv"):
        audit_table(frame[:200], SCORED, None, read("subject,race\nx,Black\n"))
