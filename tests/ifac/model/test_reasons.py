import itertools
import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from harness.applicants import FEATURES, SPEC, applicants, fitted, people
from harness.machine import ROOT
from ifac import IFACClassifier, load
from ifac.data.encoding.schema import Rows
from ifac.workflows.score import score_file

REFUSED = {"sex": "Female", "race": "Black", "income": 25, "education": "School", "job": "Care"}


def effects(answer):
    return {each["feature"]: each["effect"] for each in answer["reasons"]}


@pytest.mark.filterwarnings("ignore:These rows must be")
def test_on_a_linear_model_they_equal_the_closed_form(tmp_path):
    frame = applicants()
    X, words = frame[FEATURES], [name for name in FEATURES if name != "income"]
    encoder = make_column_transformer((OneHotEncoder(), words), remainder="passthrough")
    pipeline = make_pipeline(encoder, LogisticRegression(max_iter=1000)).fit(X, frame.loan)
    settings = {name: SPEC[name] for name in ("sensitive", "reference", "favourable")}
    classifier = IFACClassifier(pipeline, **settings).fit(X, frame.loan)
    classifier.save(tmp_path / "model")
    saved = load(tmp_path / "model")

    def closed_form(person, others):
        # The pipeline's second class is `refused`.
        terms = -pipeline[-1].coef_[0] * (
            encoder.transform(pd.DataFrame([person]))[0] - encoder.transform(others).mean(axis=0)
        )
        names = encoder.get_feature_names_out()
        return {f: sum(t for n, t in zip(names, terms, strict=True) if f"__{f}" in n) for f in X}

    score = pd.Series(pipeline.predict_proba(X)[:, 0])
    all_just_passing = X.loc[score[score > 0.5].nsmallest(round(0.1 * (score > 0.5).sum())).index]
    columns = zip(saved.schema.columns, saved.just_passing.values.T, strict=True)
    kept = pd.DataFrame(
        {column.name: list(map(column.decode, values)) for column, values in columns}
    )
    for person in (REFUSED, REFUSED | {"sex": "Male", "income": 5}):
        exact = {name: e for name, e in closed_form(person, kept).items() if e < -0.001}
        for source in (classifier, saved):
            found = effects(source.reasons(person))
            assert list(found) == sorted(exact, key=exact.get)
            assert found == pytest.approx(exact, abs=2e-4)
        of_all = closed_form(person, all_just_passing)
        assert found == pytest.approx({name: of_all[name] for name in found}, abs=0.05)


def test_on_trees_they_are_near_the_exact_shapley_values():
    model = fitted(model={"kind": "xgboost", "use_sensitive": True, "params": {"max_depth": 3}})
    others, person = model.just_passing, model.schema.encode_record(REFUSED)

    def worth(own):
        mask = np.isin(range(5), own)
        mixed = (
            np.where(mask, getattr(person, n), getattr(others, n)) for n in ("values", "items")
        )
        rows = Rows(*mixed, others.spellings)
        return logit(model.checks.base.probability(rows, model.schema, model.spec.model)).mean()

    exact = np.zeros(5)
    for order in itertools.permutations(range(5)):
        exact[list(order)] += np.diff([worth(order[:at]) for at in range(6)]) / math.factorial(5)
    found = effects(model.reasons(REFUSED))
    assert len(found) >= 3
    assert found == pytest.approx({name: exact[FEATURES.index(name)] for name in found}, abs=0.05)


def test_a_sensitive_reason_is_named_and_an_answer_without_reasons_says_why(model):
    answer = model.reasons(REFUSED)
    assert {e["feature"] for e in answer["reasons"] if e["sensitive"]} == {"sex", "race"}
    assert "sensitive column: 'sex', 'race'" in answer["summary"]
    assert all(each["value"] == REFUSED[each["feature"]] for each in answer["reasons"])
    external = fitted(model={"kind": "external", "score_column": "score"})
    for source, changes, why in (
        (model, {"sex": "Male", "income": 90}, "approves"),
        (model, {"job": "Astronaut"}, "could not score"),
        (external, {"score": 0.1}, "external model"),
    ):
        answer = source.reasons(REFUSED | changes)
        assert not answer["reasons"]
        assert why in answer["summary"]


def test_a_folder_of_the_first_release_has_reasons(tmp_path):
    folder = shutil.copytree(ROOT / "tests/upgrade/releases/0.1.0/models/trained", tmp_path / "old")
    assert effects(load(folder).reasons(REFUSED))["income"] < -0.5


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_file_gets_the_reasons_that_each_row_gets_alone(model, tmp_path, ending):
    rows = people(600)
    pd.DataFrame([REFUSED | {"income": "?"}, *rows]).to_csv(tmp_path / "rows.csv", index=False)
    score_file(model, tmp_path / "rows.csv", out := tmp_path / f"out.{ending}", reasons=True)
    if ending == "csv":
        found = pd.read_csv(out, converters={"reasons": lambda cell: json.loads(cell or "null")})
    else:
        found = pd.read_json(out, lines=True, precise_float=True)
    assert found.reasons[0] is None
    for at in range(0, 600, 23):
        alone = model.reasons(rows[at])
        assert (found.reasons[at + 1], found.reasons_summary[at + 1]) == tuple(alone.values())
