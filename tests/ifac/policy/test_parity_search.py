import itertools

import numpy as np
import pytest

from ifac.policy.parity_search import Gaps, Options, choose, nearest_gaps

GROUPS, EACH = 3, 24


def problem(seed):
    """Random options, of which each group's first decides all 100 rows with no recall to spare."""
    random = np.random.default_rng(seed)
    count = GROUPS * EACH
    decided = random.integers(65, 101, count).astype(float)
    surplus = random.normal(0, 3, count)
    decided[::EACH], surplus[::EACH] = 100, 0
    totals = np.column_stack([decided**2 * random.uniform(0.002, 0.003, count), decided, surplus])
    group = np.repeat(np.arange(GROUPS), EACH)
    rates = random.uniform(0.1, 0.5, (count, 2)) + 0.1 * group[:, None]
    return Options(group, rates, totals)


def allowed(options, choices, gaps, decided):
    sums = options.totals[choices].sum(axis=-2)
    within = (np.ptp(options.rates[choices], axis=-2) <= np.array(gaps) + 1e-6).all(axis=-1)
    return within & (sums[..., 1] >= decided) & (sums[..., 2] >= 0)


def test_choices_meet_every_limit_and_come_close_to_an_exhaustive_search():
    every = np.array(list(itertools.product(*np.arange(GROUPS * EACH).reshape(GROUPS, EACH))))
    gaps, excess = Gaps(0.2, 0.2), []
    for seed in range(40):
        options = problem(seed)
        choice = choose(options, gaps, 240)
        assert options.group[choice].tolist() == [0, 1, 2]
        assert allowed(options, choice, gaps, 240)
        fewest = options.totals[every[allowed(options, every, gaps, 240)], 0].sum(axis=1).min()
        excess.append(options.totals[choice, 0].sum() / fewest - 1)
    assert np.mean(excess) < 0.015


@pytest.mark.parametrize("seed", range(10))
def test_the_nearest_gaps_can_be_met_and_much_narrower_ones_cannot(seed):
    options, asked = problem(seed), Gaps(0.001, 0.001)
    assert choose(options, asked, 270) is None
    nearest = nearest_gaps(options, asked, 270)
    assert allowed(options, choose(options, nearest, 270), nearest, 270)
    assert choose(options, Gaps(nearest.pdr * 0.7, nearest.fnr * 0.7), 270) is None


def test_a_gap_that_is_not_in_the_way_is_not_widened():
    options = problem(0)
    options.rates[:, 1] = 0.3
    assert nearest_gaps(options, Gaps(0.0, 0.02), 270).fnr == 0.02


def test_full_coverage_falls_back_on_the_gaps_of_the_base_model():
    options = problem(1).take(slice(None, None, EACH))
    nearest = nearest_gaps(options, Gaps(0, 0), 300)
    assert nearest == pytest.approx(np.ptp(options.rates, axis=0) + 0.0025, abs=0.0025)
