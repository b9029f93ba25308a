import pickle

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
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
    ours = wrapped(theirs, cutoff=0.5, **settings).fit(table, frame.loan, frame.part)
    plain = fitted(frame, split_column="part", model={"kind": "external", "score_column": "score"})
    assert_same(ours.decide(table), plain.decide(frame))
    pd.testing.assert_frame_equal(theirs.given[0], table[frame.part != "test"])
    pd.testing.assert_frame_equal(theirs.given[-1], table)
    with pytest.raises(IfacError, match=r"cannot be stored.*external=True.*'score'"):
        ours.save(tmp_path / "model")
    ours.save(tmp_path / "model", external=True)
    assert_same(load(tmp_path / "model").decide(frame), plain.decide(frame))


def test_predict_gives_none_for_an_abstention(classifier):
    result, predicted = classifier.decide(X), classifier.predict(X)
    assert set(result.action) == {"keep", "flip", "abstain"}
    assert [label is None for label in predicted] == (result.action == "abstain").tolist()
    assert set(predicted) == {"granted", "refused", None}
    assert classifier.score(X, Y) == (result.decision == Y).mean()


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


def test_a_search_sets_keys_of_the_policy_and_gains_nothing_by_abstaining(classifier):
    grid = {"policy__kind": ["uncertainty"], "policy__coverage": [0.5, 0.9]}
    search = GridSearchCV(classifier, grid, cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_["policy__coverage"] == 0.9
    assert search.best_estimator_.model_.spec.policy.coverage == 0.9
    assert search.best_estimator_.get_params()["policy__unfair_reject_weight"] == 0.2
    assert classifier.policy == SPEC["policy"] == {"unfair_reject_weight": 0.2}


def test_an_estimator_of_unnamed_columns_gets_them_in_the_order_of_fit(tmp_path):
    table = X[["years worked", "income"]].fillna(40).assign(sex=(X.sex == "Male") * 1)
    theirs = LogisticRegression().fit(table.to_numpy(), Y)
    ours = wrapped(theirs, reference={"sex": 1}).fit(table, Y)
    ours.save(tmp_path / "model")
    shuffled = table.iloc[:, ::-1].assign(extra=1).rename(columns=str.upper).astype(str)
    for model in (ours, load(tmp_path / "model")):
        assert model.decide(shuffled).prediction.tolist() == theirs.predict(table).tolist()
    with pytest.raises(IfacError, match="3 unnamed columns, and X has 4"):
        ours.fit(table.assign(job=X.job), Y)


def test_any_spelling_reaches_the_estimator_as_fit_saw_it(classifier):
    respelled = X.assign(
        job=X.job.str.upper() + " ",
        postcode=X.postcode.str.lower(),
        branch=X.branch * 1.0,
        owner=X.owner.astype(str),
    )
    assert_same(classifier.decide(respelled), classifier.decide(X))


def test_polars_frames_decide_as_pandas_ones_do(classifier, tmp_path):
    table = polars.from_pandas(X).with_columns(polars.col("education").cast(polars.Categorical))
    ours = clone(classifier).fit(table, polars.from_pandas(Y))
    ours.save(tmp_path / "model")
    assert ours.decide(table).prediction.tolist() == ours.estimator_.predict(table).tolist()
    saved = load(tmp_path / "model")
    assert_same(saved.decide(table), saved.decide(X))
    assert saved.explain(table[0]) == saved.explain(X.iloc[0])


def test_weights_reach_an_estimator_that_ifac_fits_and_no_other(classifier):
    weights = np.where(Y == "granted", 3.0, 1.0)
    ours = clone(classifier).fit(X, Y, sample_weight=weights)
    theirs = pipeline(LogisticRegression()).fit(X, Y, logisticregression__sample_weight=weights)
    np.testing.assert_allclose(ours.decide(X).probability, theirs.predict_proba(X)[:, 0])
    with pytest.raises(IfacError, match="sample_weight has no use"):
        wrapped(theirs).fit(X, Y, sample_weight=weights)
    with pytest.raises(IfacError, match="takes no sample_weight"):
        wrapped(pipeline(KNeighborsClassifier())).fit(X, Y, sample_weight=weights)


def test_a_predict_with_a_threshold_of_its_own_is_not_overruled_silently():
    class Strict(Lookup):
        def predict(self, frame):
            return np.where(self.predict_proba(frame)[:, 0] > 0.8, "granted", "refused")

    frame = applicants()
    table = frame[["sex", "income", "education"]]
    with pytest.raises(
        IfacError, match=r"decide between 0\.79\d+ and 0\.80\d+\. State the `cutoff`"
    ):
        wrapped(Strict()).fit(table, frame.loan)
    ours = wrapped(Strict(), cutoff=0.8).fit(table, frame.loan)
    assert ours.decide(table).prediction.tolist() == Strict().predict(table).tolist()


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
