"""What an XGBoost file does not record is stated, found out, or refused; never guessed wrong."""

import numpy as np
import pytest
import xgboost
from scipy.sparse import csr_matrix

from ifac import IfacError
from tests.ifac.base_model.owners import customers, one_hot

pytestmark = pytest.mark.filterwarnings("ignore")
PAST, NOW = (customers(seed=seed, holes=False) for seed in (1, 0))
for each in (PAST, NOW):
    each.loc[::5, "income"] = -999
GRANTED = PAST.loan == "granted"
NAMES = list(one_hot(PAST))


def boosted(table, **settings):
    theirs = xgboost.XGBClassifier(n_estimators=20, n_jobs=1, **settings).fit(table(PAST), GRANTED)
    return theirs, theirs.predict_proba(table(NOW))[:, 1]


def sparse(frame):
    return csr_matrix(one_hot(frame).to_numpy(float))


def stopped_early(best_only):
    past, now = (xgboost.DMatrix(one_hot(f), f.loan == "granted", nthread=1) for f in (PAST, NOW))
    theirs = xgboost.train(
        {"objective": "binary:logistic", "nthread": 1},
        past,
        99,
        evals=[(now, "now")],
        early_stopping_rounds=9,
        verbose_eval=False,
    )
    return theirs, theirs.predict(now, iteration_range=(0, best_only * (theirs.best_iteration + 1)))


OWNERS = {
    "plain": (boosted(one_hot), {"missing_value": "nan"}),
    "marker": (boosted(one_hot, missing=-999), {"missing_value": -999}),
    "zero": (boosted(one_hot, missing=0), {"missing_value": 0}),
    "sparse": (boosted(sparse), {"sparse": True}),
    "best": (stopped_early(True), {"trees": "best"}),
    "all": (stopped_early(False), {"trees": "all"}),
}


@pytest.fixture
def fitted(around):
    def fitted(theirs, own=None, **settings):
        frame = NOW if own is None else NOW.assign(own=own)
        check = {} if own is None else {"check_column": "own"}
        model, notes = around(
            theirs, "m.json", frame, score_label="granted", columns=NAMES, **check | settings
        )
        return model.decide(NOW).probability, notes

    return fitted


@pytest.mark.parametrize("owner", OWNERS)
def test_a_stated_key_or_a_check_column_gives_the_owner_s_probabilities(fitted, owner):
    (theirs, own), keys = OWNERS[owner]
    with_blanks = np.where(NOW.index % 9, 1 - own.astype(float).round(3), np.nan)
    for probability, _ in (fitted(theirs, **keys), fitted(theirs, with_blanks)):
        np.testing.assert_allclose(probability, own, 0, 1e-5)


@pytest.mark.parametrize(
    ("owner", "assumed"),
    [
        ("plain", 'missing_value = "nan", sparse = false, trees = 20'),
        ("marker", "missing_value = -999"),
        ("sparse", "sparse = true"),
    ],
)
def test_what_the_trees_show_is_assumed_and_said(fitted, owner, assumed):
    (theirs, own), _ = OWNERS[owner]
    probability, notes = fitted(theirs)
    np.testing.assert_allclose(probability, own, 0, 1e-5)
    assert "cannot record" in notes and assumed in notes


def test_what_they_leave_open_is_refused(fitted):
    with pytest.raises(IfacError, match=r'cannot record.*model.trees to "best" or "all"'):
        fitted(OWNERS["all"][0][0])
    stump = xgboost.XGBClassifier(n_estimators=1, max_depth=3, n_jobs=1).fit(one_hot(PAST), GRANTED)
    with pytest.raises(IfacError, match="whether -999 was its `missing` value"):
        fitted(stump)


def test_a_check_column_that_is_not_reproduced_stops_the_fit(fitted):
    (theirs, own), _ = OWNERS["marker"]
    with pytest.raises(IfacError, match=r"does not reproduce.*model.missing_value"):
        fitted(theirs, own, missing_value="nan")
    with pytest.raises(IfacError, match="on 1 of 2,000 rows"):
        fitted(theirs, np.where(NOW.index == 7, own / 2, own))
    with pytest.raises(IfacError, match="probabilities from 0 to 1"):
        fitted(theirs, 100 * own)
