"""Files and models that `kind = "file"` cannot take."""

import pickle

import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    SplineTransformer,
)

from ifac import IfacError
from tests.ifac.base_model.owners import COLUMNS, customers, pipeline

pytestmark = pytest.mark.filterwarnings("ignore")
PAST, WHOLE = customers(seed=1), customers(holes=False)


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (pickle.dumps([1]), "m.onnx", "pickle.*skops.io.dump"),
        (b"x\x9c", "m.joblib", "pickle.*skops.io.dump"),
        (b"not a model", "m.onnx", "cannot be read"),
        (b"", "m.onnx", "external"),
        (b'{"a": 1}', "m.json", "cannot be read"),
        (b"{", "m.ubj", "cannot be read"),
        (b"model", "m.h5", "must end in .onnx"),
    ],
)
def test_a_file_that_is_no_model_is_refused(around, data, name, message):
    with pytest.raises(IfacError, match=message):
        around(data, name)


def on(names, *steps, labels=WHOLE.loan, frame=WHOLE):
    return make_pipeline(*steps).fit(frame[names], labels)


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        (on(["income"], FunctionTransformer(abs), LogisticRegression()), "builtins.abs.*external"),
        (on(["income"], SplineTransformer(), LogisticRegression()), "no converter.*external"),
        (on(["income"], LinearRegression(), labels=WHOLE.score), "predict_proba"),
        (LogisticRegression(), "fitted"),
        (on(["income", "score"], LogisticRegression()), "reads 'score', which is not in the spec"),
        (on(["job_years"], LogisticRegression(), frame=WHOLE.assign(job_years=1)), "'job_years'"),
        (on(["job"], LogisticRegression(), frame=WHOLE.assign(job=1)), "'job' as a number"),
        (on(["income"], LogisticRegression(), labels=WHOLE.job), "two classes"),
    ],
)
def test_what_cannot_be_stored_gets_the_cause(around, theirs, message):
    with pytest.raises(IfacError, match=message):
        around(theirs)


def test_a_conversion_that_changes_the_probabilities_is_refused(around):
    theirs = pipeline(LogisticRegression())
    theirs[0].set_params(transformer_weights={"ranks": 3})
    with pytest.raises(IfacError, match=r"off by up to.*external"):
        around(theirs.fit(PAST[COLUMNS], PAST.loan))
