import numpy as np
import pytest
from fairlearn import metrics
from scipy.stats import binomtest

from ifac.core.rates import gap, group_rates, rate, tally

GROUPS = ["a", "b", "c", "undisclosed"]


@pytest.mark.parametrize("seed", range(3))
def test_rates_and_gaps_agree_with_fairlearn(seed):
    random = np.random.default_rng(seed)
    group, label = random.integers(4, size=3000), random.integers(-1, 2, size=3000)
    decision = (random.random(3000) < 0.1 + 0.2 * group + 0.1 * label).astype(int)
    decision[random.random(3000) < 0.2] = -1
    rates = group_rates(GROUPS, tally(group, decision, label, 4))
    for name, metric, rows in [
        ("pdr", metrics.selection_rate, decision >= 0),
        ("fnr", metrics.false_negative_rate, (decision >= 0) & (label >= 0)),
        ("fpr", metrics.false_positive_rate, (decision >= 0) & (label >= 0)),
    ]:
        theirs = metrics.MetricFrame(
            metrics=metric,
            y_true=label[rows],
            y_pred=decision[rows],
            sensitive_features=group[rows],
        ).by_group.to_numpy()
        assert [getattr(rates[each], name).value for each in GROUPS] == pytest.approx(theirs)
        assert gap(rates, name) == pytest.approx(np.ptp(theirs[:3]))
    assert rates["a"].abstention.value == pytest.approx((decision[group == 0] < 0).mean())


@pytest.mark.parametrize(("hits", "cases"), [(0, 30), (30, 30), (7, 45), (123_456, 10**6)])
def test_intervals_agree_with_scipy(hits, cases):
    ours, theirs = rate(hits, cases), binomtest(hits, cases).proportion_ci(method="wilson")
    assert (ours.lower, ours.upper) == pytest.approx(tuple(theirs), abs=1e-12)


def test_a_rate_on_under_thirty_rows_is_undefined_and_outside_the_gap():
    group = np.repeat([0, 1, 2], [30, 40, 29])
    rates = group_rates(GROUPS, tally(group, (group < 2).astype(int), np.ones(99, int), 4))
    assert (rates["c"].pdr.value, rates["c"].pdr.cases) == (None, 29)
    assert gap(rates, "pdr") == 0
