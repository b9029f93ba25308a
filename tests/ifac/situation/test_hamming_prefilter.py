import numpy as np
import pytest

from harness.applicants import fitted
from ifac.situation import search
from ifac.situation.hamming_prefilter import HammingPrefilter
from loadtests.generators import mixed_table
from tests.ifac.tables import assert_same


@pytest.mark.parametrize("seed", range(4))
def test_what_it_is_sure_of_is_right(seed):
    random = np.random.default_rng(seed)
    cloud = random.random((5200, 28 + seed)) * random.choice([0, 0.3, 1, 2.5], 28 + seed)
    cloud[:, :12] = cloud[:, :12].round()
    points, queries = np.split(cloud.astype(np.float32), [5000])
    queries[:50] *= 1.1
    found, distances, sure = HammingPrefilter.build(np.arange(5000), points).nearest(queries, 3)
    exact = np.array([abs(points - query).sum(axis=1) for query in queries])
    assert 0 < sure.sum() < len(sure)
    np.testing.assert_allclose(distances[sure], np.sort(exact)[sure, :3], 0, 1e-5)
    np.testing.assert_allclose(np.take_along_axis(exact, found, axis=1), distances, 0, 1e-5)


def test_it_changes_no_decision(monkeypatch):
    frame, spec = mixed_table(4000, 21)
    settings = {
        "model": {"kind": "logistic", "use_sensitive": True},
        "rules": {"max_conditions": 1},
    }
    model, rows = fitted(frame, **spec | settings), mixed_table(1000, 21, seed=1)[0]
    by_boxes = model.decide(rows)
    monkeypatch.setattr(search, "MANY_POINTS", 100)
    assert_same(model.decide(rows), by_boxes)
    assert "_prefilters" in vars(model.checks.situation.search)
    assert by_boxes.situation_score.count() > 100
