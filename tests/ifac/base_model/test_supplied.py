"""`kind = "file"`: the stored model must give its owner's probabilities."""

import numpy as np
import onnx
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from ifac import IfacError
from tests.ifac.base_model.owners import COLUMNS, customers, one_hot, pipeline
from tests.ifac.tables import assert_same, records

pytestmark = pytest.mark.filterwarnings("ignore")
PAST, NOW = customers(seed=1), customers()
WHOLE = customers(holes=False)
GRANTED = PAST.loan == "granted"


def boosted(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 20, "n_jobs": 1} | settings)


def assert_gives(model, frame, expected):
    result = model.decide(frame)
    np.testing.assert_allclose(result.probability, expected, 0, 2e-5)
    assert_same(model.decide(frame[7:10]), result[7:10])
    alone = [model.explain(row)["base"]["probability"] for row in records(frame[:15])]
    assert alone == result.probability[:15].tolist()


@pytest.mark.parametrize(
    ("classifier", "sparse"),
    [
        (LogisticRegression(), True),
        (RandomForestClassifier(15, random_state=0), True),
        (GradientBoostingClassifier(n_estimators=20), False),
        (HistGradientBoostingClassifier(max_iter=20), False),
        (MLPClassifier(8, max_iter=30, random_state=0), False),
        (boosted(), False),
        (boosted(), True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_pipeline(around, classifier, sparse):
    named = not isinstance(classifier, xgboost.XGBClassifier)
    theirs = pipeline(classifier, sparse).fit(PAST[COLUMNS], PAST.loan if named else GRANTED)
    model, notes = around(theirs, **({} if named else {"score_label": "granted"}))
    fresh = customers(seed=2)
    fresh.loc[:20, "postcode"] = "never seen"
    fresh.loc[5:9, "sex"] = np.nan
    assert_gives(model, fresh, theirs.predict_proba(fresh[COLUMNS])[:, 0 if named else 1])
    assert "sensitive 'sex'" in notes
    assert "not trained on" in notes


@pytest.mark.parametrize(
    "steps",
    [
        [
            make_column_transformer(
                (TargetEncoder(), ["postcode", "job"]),
                (OneHotEncoder(drop="if_binary"), ["owner", "years worked"]),
                (make_pipeline(SimpleImputer(), FunctionTransformer(np.sqrt)), ["branch"]),
                sparse_threshold=0,
            ),
            MinMaxScaler(),
            LogisticRegression(),
        ],
        [
            make_column_transformer(
                (OrdinalEncoder(), make_column_selector(dtype_include="str")),
                (RobustScaler(), make_column_selector(dtype_include="number")),
            ).set_output(transform="pandas"),
            HistGradientBoostingClassifier(max_iter=20),
        ],
        [
            make_column_transformer(
                (OneHotEncoder(max_categories=9, handle_unknown="infrequent_if_exist"), [3, 7]),
                (FunctionTransformer(np.log1p), [4]),
                ("passthrough", [1]),
                sparse_threshold=0,
            ),
            RandomForestClassifier(10, random_state=0),
        ],
    ],
)
def test_other_steps_and_ways_to_choose_columns(around, steps):
    theirs = make_pipeline(*steps).fit(PAST[COLUMNS], GRANTED)
    frame = NOW.assign(loan=(NOW.loan == "granted").astype(int))
    model, _ = around(theirs, frame=frame, changes={"favourable": 1})
    assert_gives(model, NOW, theirs.predict_proba(NOW[COLUMNS])[:, 1])


def test_levels_are_given_in_the_spelling_that_the_model_knows(around):
    past = PAST.assign(job=PAST.job.fillna("?"), sex=PAST.sex.str.upper())
    theirs = pipeline(LogisticRegression()).fit(past[COLUMNS], past.loan)
    now = NOW.assign(job=NOW.job.fillna("?"))
    model, _ = around(theirs, frame=now, changes={"missing": ["?"]})
    expected = theirs.predict_proba(now.assign(sex=now.sex.str.upper())[COLUMNS])[:, 0]
    assert_gives(model, now.assign(job=now.job.str.strip().str.lower()), expected)


def test_levels_that_the_model_lacks_are_pointed_out(around):
    theirs = pipeline(LogisticRegression()).fit(PAST[COLUMNS], PAST.loan)
    assert "not as 'Nursing'" in around(theirs, frame=NOW.replace({" Care": "Nursing"}))[1]
    with pytest.raises(IfacError, match=r"knows 'job' as .*not as '0'"):
        around(theirs, frame=NOW.assign(job=NOW.index % 3))


def test_values_that_the_model_refuses_go_to_review(around):
    past = customers(seed=1, holes=False)
    steps = make_column_transformer((OneHotEncoder(), ["postcode"]), ("passthrough", ["income"]))
    theirs = make_pipeline(steps, GradientBoostingClassifier(n_estimators=5)).fit(past, past.loan)
    model, notes = around(theirs)
    assert "cannot take their missing or unknown value in 'income'" in notes
    fresh = NOW.assign(postcode=NOW.postcode.mask(NOW.index == 1, "new"))
    refused = fresh.income.isna() | (fresh.index == 1)
    assert (model.decide(fresh).reason == "unseen_value").equals(refused)
    assert "postcode" in model.explain(fresh.iloc[1])["explanation"]["summary"]


def test_a_search_over_a_model_of_one_hot_columns(around):
    steps = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    theirs = GridSearchCV(steps, {"logisticregression__C": [0.1, 1]}, cv=2)
    theirs.fit(one_hot(PAST, drop_first=True), PAST.loan)
    expected = theirs.predict_proba(one_hot(NOW, drop_first=True))[:, 0]
    assert_gives(around(theirs)[0], NOW, expected)


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
@pytest.mark.parametrize("options", [{"dummy_na": True}, {"drop_first": True, "dtype": int}])
def test_xgboost_on_one_hot_columns_with_early_stopping(around, name, options):
    theirs = boosted(n_estimators=60, early_stopping_rounds=3)
    held_out = one_hot(NOW, **options), NOW.loan == "refused"
    theirs.fit(one_hot(PAST, **options), ~GRANTED, eval_set=[held_out], verbose=False)
    with pytest.raises(IfacError, match=r"Set model.score_label"):
        around(theirs, name)
    with pytest.raises(IfacError, match="backwards"):
        around(theirs, name, score_label="granted")
    model, _ = around(theirs, name, score_label="refused")
    assert_gives(model, NOW, theirs.predict_proba(held_out[0])[:, 0])


def test_a_bare_booster_with_native_categories(around):
    def matrix(frame):
        words = dict.fromkeys(["sex", "job", "education", "postcode", "branch"], "category")
        table = frame[COLUMNS].astype(words)
        return xgboost.DMatrix(table, frame.loan == "granted", enable_categorical=True, nthread=1)

    theirs = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix(PAST), 5)
    model, _ = around(theirs, "m.json", score_label="granted")
    assert_gives(model, NOW, theirs.predict(matrix(NOW)))


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), MLPClassifier(4, max_iter=99, random_state=0)]
)
def test_onnx_with_an_input_for_each_column(around, zipmap, classifier):
    past = PAST[COLUMNS].drop(columns="owner").astype({"income": "float32"})
    past = past.assign(job=past.job.fillna(""), sex=past.sex.str.lower())
    imputer = SimpleImputer(missing_values="", strategy="most_frequent")
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["income"]),
        (StandardScaler(), ["years worked"]),
        (make_pipeline(imputer, OneHotEncoder()), ["job", "sex"]),
        (OneHotEncoder(handle_unknown="ignore"), ["education", "postcode"]),
        (OneHotEncoder(), ["branch"]),
    )
    theirs = make_pipeline(steps, classifier).fit(past, PAST.loan)
    graph = to_onnx(theirs, past[:1], options={id(classifier): {"zipmap": zipmap}})
    fresh = NOW.assign(postcode=NOW.postcode.mask(NOW.index < 9, "new"))
    expected = theirs.predict_proba(fresh.assign(job=NOW.job.fillna(""), sex=NOW.sex.str.lower()))
    assert_gives(around(graph, "m.onnx")[0], fresh, expected[:, 0])


def as_matrix(frame):
    return one_hot(frame).to_numpy(np.float32)


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(5, max_depth=5, random_state=0).fit(as_matrix(WHOLE), WHOLE.loan)


def test_onnx_with_one_matrix(around, forest):
    graph = to_onnx(forest, as_matrix(WHOLE)[:1])
    with pytest.raises(IfacError, match=r"13 unnamed columns.*model.columns"):
        around(graph, "m.onnx", WHOLE)
    model, _ = around(graph, "m.onnx", WHOLE, columns=list(one_hot(WHOLE)))
    assert_gives(model, WHOLE, forest.predict_proba(as_matrix(WHOLE))[:, 0])


def test_unnamed_inputs_are_the_features_in_order_and_fit_says_so(around):
    names = ["years worked", "income"]
    theirs = LogisticRegression().fit(WHOLE[names].to_numpy(), WHOLE.loan)
    changes = {"features": {name: {"kind": "numeric"} for name in names}}
    model, notes = around(to_onnx(theirs, np.ones((1, 2), np.float32)), "m.onnx", WHOLE, changes)
    assert "'years worked', 'income', in that order" in notes
    assert_gives(model, WHOLE, theirs.predict_proba(WHOLE[names].to_numpy())[:, 0])


def test_onnx_never_reads_another_file(around, tmp_path):
    theirs = MLPClassifier(3, max_iter=2).fit(as_matrix(WHOLE), WHOLE.loan)
    graph = to_onnx(theirs, as_matrix(WHOLE)[:1])
    (tmp_path / "weights").write_bytes(bytes(1000))
    graph.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    graph.graph.initializer[0].external_data.add(key="location", value="weights")
    with pytest.raises(IfacError, match="other files"):
        around(graph, "m.onnx")
