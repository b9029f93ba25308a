"""Each kind of model predicts as its owner's does: in memory, saved, and from its own file."""

import catboost
import imblearn.pipeline
import lightgbm
import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from scipy.stats import loguniform
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectFromModel, SelectKBest, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    ShuffleSplit,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from ifac import IFACClassifier, IfacError, load
from tests.ifac.base_model.owners import COLUMNS, FEATURES, customers, one_hot, pipeline

pytestmark = pytest.mark.filterwarnings("ignore")
PAST, NOW, FRESH = customers(seed=1), customers(), customers(10_000, seed=2)
FRESH.loc[:20, "postcode"] = "P-new"
NUMBERS = ["income", "years worked", "branch"]


def plain(frame):
    return frame[COLUMNS]


def numbers(frame):
    return frame[NUMBERS]


def categories(frame):
    words = dict.fromkeys(["sex", "job", "education", "postcode", "branch"], "category")
    return frame[COLUMNS].astype(words)


def linear():
    return pipeline(LogisticRegression())


def forest():
    """Its votes are tenths, so many rows fall exactly on a threshold."""
    return pipeline(RandomForestClassifier(10, random_state=0))


def xgb(**settings):
    return XGBClassifier(n_estimators=10, n_jobs=1, **settings)


def lgbm(**settings):
    return lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1, **settings)


def cat(**settings):
    return catboost.CatBoostClassifier(20, verbose=0, allow_writing_files=False, **settings)


def hist(**settings):
    return HistGradientBoostingClassifier(max_iter=10, **settings)


def own_metric(truth, predicted):
    return np.mean(truth == predicted)


def sampled():
    return imblearn.pipeline.make_pipeline(linear()[0], SMOTE(random_state=0), LogisticRegression())


def coded():
    steps = (OrdinalEncoder(), ["job", "education"]), ("passthrough", ["income"])
    return make_pipeline(make_column_transformer(*steps), hist(categorical_features=[0, 1]))


KINDS = {
    "forest": (forest(), plain),
    "fixed threshold": (FixedThresholdClassifier(forest(), threshold=0.7), plain),
    "threshold on the first class": (
        FixedThresholdClassifier(forest(), threshold=0.7, pos_label=0),
        plain,
    ),
    "threshold on log-odds": (
        pipeline(
            FixedThresholdClassifier(
                LogisticRegression(), threshold=0.9, response_method="decision_function"
            )
        ),
        plain,
    ),
    "tuned threshold": (
        TunedThresholdClassifierCV(linear(), scoring=make_scorer(f1_score, pos_label=0), cv=2),
        plain,
    ),
    "tuned on its own metric": (
        TunedThresholdClassifierCV(linear(), scoring=make_scorer(own_metric), cv=2),
        plain,
    ),
    "calibrated pipeline": (CalibratedClassifierCV(linear(), cv=3), plain),
    "isotonic forest": (CalibratedClassifierCV(forest(), method="isotonic", cv=2), plain),
    "temperature": (CalibratedClassifierCV(forest(), method="temperature", cv=2), plain),
    "calibrated svm": (pipeline(CalibratedClassifierCV(LinearSVC(), cv=2)), plain),
    "calibrated boosting": (
        pipeline(CalibratedClassifierCV(GradientBoostingClassifier(n_estimators=9), cv=2)),
        plain,
    ),
    "calibrated sparse xgboost": (pipeline(CalibratedClassifierCV(xgb(), cv=2), True), plain),
    "calibrated lightgbm": (CalibratedClassifierCV(lgbm(), method="isotonic", cv=2), categories),
    "grid search": (
        GridSearchCV(
            linear(), {"logisticregression__C": [0.1, 1]}, scoring=make_scorer(own_metric), cv=2
        ),
        plain,
    ),
    "random search": (
        RandomizedSearchCV(
            linear(),
            {"logisticregression__C": loguniform(0.1, 1)},
            n_iter=2,
            scoring="roc_auc",
            cv=ShuffleSplit(1, random_state=0),
            random_state=0,
        ),
        plain,
    ),
    "selection": (
        make_pipeline(
            linear()[0],
            SelectKBest(lambda X, y: mutual_info_classif(X[:200], y[:200], random_state=0), k=150),
            SelectFromModel(LogisticRegression()),
            LogisticRegression(),
        ),
        plain,
    ),
    "voting": (
        VotingClassifier(
            [("a", linear()), ("b", "drop"), ("c", pipeline(xgb()))],
            voting="soft",
            weights=[1, 5, 2],
        ),
        plain,
    ),
    "stacking": (
        pipeline(StackingClassifier([("a", LinearSVC()), ("b", lgbm())], cv=2, passthrough=True)),
        plain,
    ),
    "sampler": (sampled(), plain),
    "histogram categories": (hist(), categories),
    "histogram codes": (coded(), plain),
    "dart": (pipeline(xgb(booster="dart", rate_drop=0.3)), plain),
    "xgboost marker": (xgb(missing=3), numbers),
    "lightgbm categories": (lgbm(min_data_per_group=5), categories),
    "lightgbm zeros": (lgbm(zero_as_missing=True, sigmoid=0.7), numbers),
    "lightgbm forest": (lgbm(boosting_type="rf", subsample=0.5, subsample_freq=1), numbers),
    "lightgbm pipeline": (pipeline(lgbm(), True), plain),
    "catboost": (cat(), numbers),
    "catboost pipeline": (pipeline(cat(nan_mode="Max")), plain),
}


def assert_predicts(model, frame, predicted, probability):
    result = model.decide(frame)
    np.testing.assert_allclose(result.probability, probability, 0, 1e-4)
    np.testing.assert_array_equal(result.prediction.to_numpy(int), predicted)


@pytest.mark.parametrize("kind", KINDS)
def test_it_predicts_as_its_owner_s_does(kind, around, tmp_path):
    theirs, table = KINDS[kind]
    # Either class may be the favourable one.
    good = len(kind) % 2
    past, now = (each.assign(loan=(each.loan == "granted") == good) for each in (PAST, NOW))
    theirs.fit(table(past), past.loan * 1)
    expected = theirs.predict(table(FRESH)), theirs.predict_proba(table(FRESH))[:, good]
    policy = {"kind": "uncertainty"}
    ours = IFACClassifier(
        theirs,
        sensitive="sex",
        reference={"sex": "Male"},
        favourable=good,
        features=FEATURES,
        policy=policy,
    ).fit(categories(now) if table is categories else plain(now), now.loan * 1)
    ours.save(tmp_path / "saved")
    changes = {"favourable": good, "policy": policy}
    from_file, _ = around(theirs, frame=now.assign(loan=now.loan * 1), changes=changes)
    for model in (ours, load(tmp_path / "saved"), from_file):
        assert_predicts(model, FRESH.iloc[:, ::-1], *expected)
    alone = [from_file.decide(FRESH[at : at + 1]).probability.item() for at in range(9)]
    assert alone == from_file.decide(FRESH[:500]).probability[:9].tolist()


def spaced(frame):
    """LightGBM puts underscores in place of the spaces in these names."""
    return one_hot(frame.replace({"College": "Some college"}))


@pytest.mark.parametrize(
    ("theirs", "name", "table"),
    [
        (lgbm(min_data_per_group=5), "m.txt", categories),
        (lgbm(), "m.txt", spaced),
        (cat(), "m.cbm", spaced),
        (cat(), "m.cbm", lambda frame: numbers(frame).to_numpy()),
    ],
)
def test_a_library_s_own_file(around, theirs, name, table):
    theirs.fit(table(PAST), PAST.loan == "refused")
    rename = {"College": "Some college"} if table is spaced else {}
    changes = {"features": FEATURES | {"education": {"kind": "nominal"}}}
    model, _ = around(
        theirs, name, NOW.replace(rename), changes, score_label="refused", columns=NUMBERS
    )
    result = model.decide(FRESH.replace(rename))
    np.testing.assert_allclose(
        result.probability, theirs.predict_proba(table(FRESH))[:, 0], 0, 1e-5
    )
    np.testing.assert_array_equal(result.prediction == "refused", theirs.predict(table(FRESH)))


def test_a_lightgbm_file_from_windows_opens_and_a_cut_one_is_refused(around):
    text = lgbm().fit(numbers(PAST), PAST.loan == "granted").booster_.model_to_string()
    around(text.replace("\n", "\r\n").encode(), "m.txt", score_label="granted")
    with pytest.raises(IfacError, match="not a whole model"):
        around(text[: len(text) // 2].encode(), "m.txt")


@pytest.mark.parametrize(
    ("theirs", "table", "message"),
    [
        (cat(cat_features=["sex"]), lambda f: f[["sex", "income"]], "CatBoost cannot export"),
        (lgbm(linear_tree=True), numbers, "linear trees"),
        (xgb(booster="gblinear"), numbers, "gblinear"),
        (VotingClassifier([("a", linear())]), plain, "hard voting"),
    ],
)
def test_what_has_no_converter_is_named_with_the_way_on(around, theirs, table, message):
    with pytest.raises(IfacError, match=f"{message}.*external"):
        around(theirs.fit(table(PAST), PAST.loan == "granted"), score_label="granted")


def test_catboost_s_own_threshold_is_the_cutoff_unless_the_spec_has_one(around):
    theirs = cat().fit(numbers(PAST), PAST.loan)
    theirs.set_probability_threshold(0.6)
    model, _ = around(theirs, "m.cbm")
    assert model.decide(FRESH).prediction.tolist() == theirs.predict(numbers(FRESH)).tolist()
    model, notes = around(theirs, "m.cbm", cutoff=0.45)
    assert model.spec.model.cutoff == 0.45
    assert "own cut-off is 0.4, and is overruled" in notes
