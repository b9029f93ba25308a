import numpy as np
import pytest
from fairlearn import metrics
from scipy.stats import binomtest

from ifac.core.rates import DRIFT, drift, gap, group_rates, rate, tally
from ifac.core.stages import GROUPS as KEY
from ifac.core.stages import Counts, Ends

GROUPS = ["a", "b", "c", "undisclosed"]


@pytest.mark.parametrize("seed", range(3))
def test_rates_and_gaps_agree_with_fairlearn(seed):
    random = np.random.default_rng(seed)
    group, label = random.integers(4, size=3000), random.integers(2, size=3000)
    decision = (random.random(3000) < 0.2 + 0.2 * group + 0.1 * label).astype(int)
    label[random.random(3000) < 0.2] = -1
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


def simulated(seed, count, labelled, overruled):
    """A lender's tally, in which only this share of the refusals that stand gets an outcome."""
    random = np.random.default_rng(seed)
    group, merit = random.integers(2, size=count), random.normal(size=count)
    good = (merit + random.normal(size=count) > -0.5).astype(int)
    decision = (merit - 0.4 * group > -0.4).astype(int)
    # Reviewers overrule some of the refusals of people who would repay.
    granted = (decision == 1) | ((good == 1) & (random.random(count) < overruled))
    label = np.where(granted | (random.random(count) < labelled), good, -1)
    return tally(group, decision, label, 2), tally(group, decision, good, 2)


@pytest.mark.parametrize("overruled", [0, 0.01, 0.3])
@pytest.mark.parametrize("labelled", [0, 0.02, 0.2, 0.6, 0.85, 1])
@pytest.mark.parametrize("count", [300, 20_000])
def test_an_error_rate_is_right_or_undefined(count, labelled, overruled):
    _, population = simulated(0, 1_000_000, 1, 0)
    truths, right, defined = group_rates("ab", population), [], []
    for seed in range(1, 61):
        for group, rates in group_rates(
            "ab", simulated(seed, count, labelled, overruled)[0]
        ).items():
            for name in ("fnr", "fpr"):
                ours, truth = getattr(rates, name), getattr(truths[group], name)
                right.append(ours.value is None or ours.lower <= truth.value <= ours.upper)
                assert abs(drift(ours, truth) or 0) < DRIFT
            defined.append(rates.fnr.value is not None)
            assert rates.bad_among_approved.value is not None
    assert np.mean(right) >= 0.9
    assert all(defined) or labelled < 1
    assert not any(defined) or labelled > 0.2


def test_a_ratio_s_interval_covers_the_truth():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        group = np.repeat([0, 1], [200, 60])
        decision = (random.random(260) < np.where(group, 0.15, 0.5)).astype(int)
        ratio = group_rates("ab", tally(group, decision, -np.ones(260, int), 2), reference="a")[
            "b"
        ].impact_ratio
        covered.append(ratio.lower <= 0.3 <= ratio.upper)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_a_gap_of_zero_names_two_groups():
    counts = tally(np.repeat([0, 1], 40), np.ones(80, int), np.ones(80, int), 2)
    stage = Counts([(KEY, "a"), (KEY, "b")], {KEY: "a"}, counts, np.zeros(2)).stage()
    assert (stage.gaps["pdr"], stage.gap_groups["pdr"]) == (0, Ends("a", "b"))
