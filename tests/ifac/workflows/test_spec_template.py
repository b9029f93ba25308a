import tomllib

import numpy as np
import pandas as pd
import pytest

from harness.applicants import applicants
from ifac import IfacError
from ifac.core.spec import parse_spec, read_spec
from ifac.data.reading import read_table
from ifac.workflows.fit import fit
from ifac.workflows.spec_template import draft
from tests.ifac.tables import fit_at_possible_coverage
from tests.support import ifac

REFERENCE = {"sex": "Male", "race": "White"}


def export(count=1500):
    """A warehouse's export: the applicants, among columns of every other sort."""
    frame, random = applicants(count), np.random.default_rng(1)
    rows = np.arange(count)
    return frame.assign(
        customerId=[f"{row:06}" for row in random.permutation(count)],
        serial=rows + 5000,
        email=[f"u{row}@example.org" for row in rows],
        remark=[f"called on day {row % 300} about the loan" for row in rows],
        applied=pd.Timestamp("2024-01-01") + pd.to_timedelta(rows % 40, "D"),
        country="BE",
        fax=None,
        salary=random.integers(20_000, 900_000, count),
        debt=np.where(rows % 9, (rows % 50).astype(str), "?"),
        owner=rows % 3 == 0,
        branch=random.choice(["007", "012", "7", "12"], count),
        band=random.choice(["10-19", "Younger than 10", "100+", "20-99"], count),
        risk=random.choice(["High", "Low", "Medium"], count),
        postcode=random.integers(1000, 1400, count),
        rent=[f"${row % 200}" for row in rows],
        paid_out=np.where(frame.loan == "granted", random.integers(100, 900, count), None),
        title=np.where((frame.sex == "Male") ^ (rows % 50 == 0), "Mr", "Ms"),
    )


def drafted(frame, favourable="granted", reference=REFERENCE):
    """The spec, which must fit, and the notes."""
    toml, notes = draft(frame, "loan", favourable, reference)
    spec = tomllib.loads(toml)
    assert spec["policy"]["coverage"] == 0.95
    return fit_at_possible_coverage(frame, spec), "\n".join(notes)


@pytest.mark.parametrize("name", ["data.csv", "data.parquet", "data.jsonl", "data.xlsx"])
def test_an_export_in_any_format_gets_the_same_kinds_and_reasons(tmp_path, name):
    frame, path = export(), tmp_path / name
    if name.endswith("jsonl"):
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, "to_" + path.suffix[1:].replace("xlsx", "excel"))(path, index=False)
    model, notes = drafted(read_table(path, ["loan"], others=True))
    spec = model.spec
    assert {name: each.kind for name, each in spec.features.items()} == (
        dict.fromkeys(["income", "salary", "debt"], "numeric")
        | dict.fromkeys(["education", "job", "owner", "branch", "postcode", "title"], "nominal")
        | dict.fromkeys(["band", "risk"], "ordinal")
    )
    assert spec.features["band"].levels == ("Younger than 10", "10-19", "20-99", "100+")
    assert spec.features["risk"].levels == ("Low", "Medium", "High")
    assert [name for name, f in spec.features.items() if not f.grounded] == ["postcode", "title"]
    assert (spec.id_column, spec.missing) == ("customerId", ("?",))
    assert "'title': it all but gives away the sensitive 'sex'" in notes
    for column, reason in {
        "customerId": "an identifier",
        "serial": "an identifier",
        "email": "an identifier",
        "remark": "free text",
        "applied": "dates",
        "country": "constant",
        "fax": "empty",
        "rent": "numbers with a unit",
        "score": "a model's score",
        "paid_out": "it all but gives away the label",
    }.items():
        assert f"{column!r} is left out: {reason}" in notes


def test_odd_headers_and_values_stay_text_in_the_spec():
    frame = applicants(600).rename(columns={"job": 'a "b".c\n[model]'})
    frame = frame.replace("Care", "x\nseed = 3").assign(one=1, two=2, three=3)
    frame.columns = [*frame.columns[:-3], "twin", "twin", ""]
    model, notes = drafted(frame)
    assert 'a "b".c\n[model]' in model.spec.features
    assert model.spec.seed == 0
    assert "'twin' is left out: its header is a duplicate" in notes
    assert "no header" in notes


def test_a_bad_cell_among_numbers_is_reported_by_row():
    frame = applicants(600).astype(str)
    frame.loc[41, "income"] = "4O.5"
    assert "'income' is left out: numbers, but in row 41 '4O.5'" in drafted(frame)[1]


@pytest.mark.parametrize(("given", "labels"), [("2", (0, 2)), ("True", (False, True))])
def test_the_favourable_label_keeps_its_type(given, labels):
    frame = applicants(600)
    frame["loan"] = frame.loan.map({"refused": labels[0], "granted": labels[1]})
    assert repr(drafted(frame, given)[0].schema.labels) == repr(labels)


def test_unknown_labels_an_age_and_a_split_column_fit_as_they_stand():
    frame = applicants(900).assign(age=18 + np.arange(900) % 60)
    frame.loc[::7, "loan"] = "NA"
    frame["fold"] = np.random.default_rng(0).choice(["train", "rules", "calibration"], 900)
    model, notes = drafted(frame, reference={"AGE": "45"})
    assert model.schema.groups[model.schema.reference_group] == "age=(37, 57]"
    assert (model.spec.missing, model.spec.split_column) == (("NA",), "fold")
    assert "`bins`" in notes


def test_a_wide_table_gets_as_many_conditions_as_mining_can_afford():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 250))).add_prefix("x")
    toml, _ = draft(applicants(300).join(wide), "loan", "granted", REFERENCE)
    assert tomllib.loads(toml)["rules"]["max_conditions"] == 2


@pytest.mark.parametrize(
    ("frame", "favourable", "reference", "message"),
    [
        (applicants(99), "yes", REFERENCE, "labels are 'granted', 'refused'"),
        (applicants(99), "granted", {"sex": "M"}, "values are 'Female', 'Male'"),
        (applicants(99), "granted", {"gender": "Male"}, "no column 'gender'"),
        (applicants(99).head(0), "granted", REFERENCE, "no rows"),
        (applicants(99)[["sex", "race", "loan"]], "granted", REFERENCE, "no column can serve"),
    ],
)
def test_a_mistake_is_named(frame, favourable, reference, message):
    with pytest.raises(IfacError, match=message):
        draft(frame, "loan", favourable, reference)


def test_the_command_keeps_a_spec_that_was_edited(tmp_path):
    data, out = tmp_path / "data.csv", tmp_path / "spec.toml"
    applicants(300).to_csv(data)
    out.write_text("# mine")
    command = "init", data, "--target", "loan", "--favourable", "granted", "--out", out
    assert "COLUMN=VALUE" in ifac(*command, "--reference", "sex", status=1).stderr
    assert "--force" in ifac(*command, "--reference", "sex=Male", status=1).stderr
    assert out.read_text() == "# mine"
    ifac(*command, "--reference", "sex=Male", "--force")
    assert list(read_spec(out).features) == ["race", "income", "education", "job"]


def test_names_protected_traits_and_scores_are_no_legal_grounds():
    frame, random = applicants(900), np.random.default_rng(0)
    words = [f"Zu{a}{b}" for a in "abcdef" for b in "aeiou"]
    frame = frame.rename(columns={"score": "engine"}).assign(
        **{name: random.choice(words, 900) for name in ("FirstName", "surname", "applicant")},
        job_name=random.choice(["Clerk", "Cook"], 900),
        AGE=random.integers(18, 80, 900),
        account_age=random.integers(30, size=900),
        MARRIAGE=random.integers(4, size=900),
        x7=random.choice(["Married", "Single"], 900),
        utilisation=random.random(900),
        y_pred=random.integers(2, size=900),
    )
    toml, notes = draft(frame, "loan", "granted", {"race": "White"})
    features = tomllib.loads(toml)["features"]
    grounded = [name for name, each in features.items() if each.get("grounded", True)]
    assert grounded == ["income", "education", "job", "job_name", "account_age", "utilisation"]
    assert features.keys() - grounded == {"sex", "AGE", "MARRIAGE", "x7"}
    assert sum("protected trait" in note for note in notes) == 4
    assert "Zu" not in toml
    assert '# check_column = "engine"' in toml


def test_rounding_changes_no_decision_on_a_column_of_two_fractions():
    frame = applicants(900)
    frame["term"] = np.where(frame.job == "Care", -2.2360679774997896, 0.4472135954999579)
    model, _ = drafted(frame)
    assert model.spec.features["term"].kind == "numeric"
    items = model.schema.encode_frame(frame)[0].items
    for rounded in (frame.term.round(4), frame.term.astype("float32").astype(float)):
        assert (model.schema.encode_frame(frame.assign(term=rounded))[0].items == items).all()


def test_fit_points_out_features_that_give_away_the_label_together():
    frame = applicants(600).assign(letter=np.random.default_rng(0).integers(2, size=600))
    frame["call"] = frame.letter ^ (frame.loan == "granted")
    spec = tomllib.loads(draft(frame, "loan", "granted", REFERENCE)[0]) | {
        "policy": {"kind": "full"}
    }
    assert "suggests a leak" in " ".join(fit(frame, parse_spec(spec))[1])
    del spec["features"]["call"]
    assert "leak" not in " ".join(fit(frame, parse_spec(spec))[1])
