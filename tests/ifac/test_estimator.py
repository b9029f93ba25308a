import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from harness.applicants import SPEC, applicants, fitted
from ifac import IFACClassifier, IfacError, load
from tests.ifac.base_model.owners import COLUMNS, customers, pipeline
from tests.ifac.tables import assert_same, records

pytestmark = pytest.mark.filterwarnings("ignore")
NOW = customers(3000)
X, Y = NOW[COLUMNS], NOW.loan


def wrapped(estimator, **settings):
    stated = {"sensitive": ["sex"], "reference": {"sex": "Male"}, "favourable": "granted"}
    return IFACClassifier(estimator, **stated | {"policy": SPEC["policy"]} | settings)


class Lookup:
    """A model that only its owner's code can run. It notes the frames that it is given."""

    classes_ = ("granted", "refused")

    def __init__(self):
        self.given = []

    def predict_proba(self, frame):
        self.given.append(frame)
        score = applicants().score[frame.index]
        return np.column_stack([score, 1 - score])


@pytest.fixture(scope="module")
def classifier():
    return wrapped(pipeline(LogisticRegression())).fit(X, Y)


def test_it_is_the_same_core_and_the_frame_arrives_unchanged(tmp_path):
    frame, theirs = applicants(), Lookup()
    frame["part"] = np.array(["train", "rules", "calibration", "test"])[frame.index % 4]
    table = frame[["job", "sex", "income", "race", "education"]].astype({"job": "category"})
    settings = {key: SPEC[key] for key in ("sensitive", "reference", "features")}
    ours = wrapped(theirs, **settings).fit(table, frame.loan, frame.part)
    plain = fitted(frame, split_column="part", model={"kind": "external", "score_column": "score"})
    assert_same(ours.decide(table), plain.decide(frame))
    pd.testing.assert_frame_equal(theirs.given[0], table[frame.part != "test"])
    assert theirs.given[-1] is table
    with pytest.raises(IfacError, match=r"cannot be stored.*external=True.*'score'"):
        ours.save(tmp_path / "model")
    ours.save(tmp_path / "model", external=True)
    assert_same(load(tmp_path / "model").decide(frame), plain.decide(frame))


def test_predict_gives_none_for_an_abstention(classifier):
    result, predicted = classifier.decide(X), classifier.predict(X)
    assert set(result.action) == {"keep", "flip", "abstain"}
    assert [label is None for label in predicted] == (result.action == "abstain").tolist()
    assert set(predicted) == {"granted", "refused", None}
    assert classifier.score(X, Y) == (result.decision == Y)[result.action != "abstain"].mean()


def test_explain_agrees_with_decide_on_any_index(classifier):
    rows = X.head(40).set_axis(["same"] * 40)
    result = classifier.decide(rows)
    assert result.index.equals(rows.index)
    for at, (row, expected) in enumerate(zip(records(rows), records(result), strict=True)):
        answer = classifier.explain([row, rows.iloc[at], rows.iloc[[at]]][at % 3])
        assert answer["reason"] == expected["reason"]
        assert answer["base"]["probability"] == pytest.approx(expected["probability"], abs=1e-12)


def test_an_unseen_value_never_reaches_a_pipeline_that_would_refuse_it(classifier):
    result = classifier.decide(X.head(2).assign(education=["PhD", "School"]))
    assert (result.reason == "unseen_value").tolist() == [True, False]


@pytest.mark.parametrize(("method", "share"), [("matched", 1), ("paper", 40 / 70)])
def test_an_unfitted_estimator_is_cloned_and_sees_only_labelled_training_rows(
    method, share, recwarn
):
    theirs = pipeline(LogisticRegression())
    ours = wrapped(theirs, method=method, policy={"coverage": 0.6}).fit(X, Y.mask(X.index % 2 == 0))
    assert not hasattr(theirs, "classes_")
    scaler = ours.estimator_[0].named_transformers_["numbers"][-1]
    assert scaler.n_samples_seen_ == pytest.approx(len(X) / 2 * share, abs=4)
    assert not [each for each in recwarn if "not trained on" in str(each.message)]


def test_a_fitted_estimator_is_never_refitted_even_by_a_clone():
    past = customers(seed=1, holes=False)
    theirs = LogisticRegression().fit(past[["income"]], past.loan == "granted")
    frame = customers(holes=False)
    expected = theirs.predict_proba(frame[["income"]])[:, 1]
    ours = IFACClassifier(theirs, sensitive="sex", reference={"sex": "Male"})
    for each in (ours, clone(ours)):
        with pytest.warns(UserWarning, match="not trained on"):
            each.fit(frame[["sex", "income", "job"]], (frame.loan == "granted").to_numpy())
        assert each.decide(frame).probability.tolist() == expected.tolist()


def test_it_follows_the_conventions_of_scikit_learn(classifier):
    twin = clone(classifier).set_params(estimator__logisticregression__C=0.5)
    assert twin.get_params()["sensitive"] == ["sex"]
    assert classifier.estimator[-1].C == 1
    for method in (twin.predict, twin.explain, twin.save):
        with pytest.raises(NotFittedError):
            method(X)
    assert_same(pickle.loads(pickle.dumps(classifier)).decide(X), classifier.decide(X))
    grid = {"policy": [{"kind": "full"}, {"kind": "uncertainty", "coverage": 0.5}]}
    search = GridSearchCV(twin, grid, cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"policy": grid["policy"][1]}


@pytest.mark.parametrize(
    ("theirs", "cutoff"),
    [
        (LogisticRegression(), 0.8),
        (RandomForestClassifier(20, random_state=0), 0.5),
        (RandomForestClassifier(30, random_state=0), 0.7),
        (XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1), 0.5),
    ],
)
def test_the_saved_model_decides_alike_even_on_its_thresholds(theirs, cutoff, tmp_path):
    ours = wrapped(pipeline(theirs), favourable=0, cutoff=cutoff).fit(X, (Y == "refused") * 1)
    ours.save(tmp_path / "model")
    here, there = ours.decide(X), load(tmp_path / "model").decide(X)
    np.testing.assert_allclose(there.pop("probability"), here.pop("probability"), 0, 1e-5)
    assert_same(there, here)
    assert here.rule.count() > 100


@pytest.mark.parametrize(
    ("estimator", "table", "labels", "message"),
    [
        (LogisticRegression(), X.to_numpy(), Y, "must be a DataFrame"),
        (LogisticRegression(), X, Y[:9], "one value for each"),
        (LogisticRegression(), X.drop(columns="sex"), Y, "no column 'sex'"),
        (LogisticRegression(), X, Y.str[0], "favourable label 'granted'"),
        (LinearSVC(), X, Y, "no predict_proba"),
    ],
)
def test_a_mistake_is_named(estimator, table, labels, message):
    with pytest.raises(IfacError, match=message):
        wrapped(estimator).fit(table, labels)
