"""The situation test of `matched`, against the distance to every row."""

import numpy as np
import pytest

from tests.ifac.brute import Method
from tests.ifac.tables import fit_at_possible_coverage, random_table, records


class Matched(Method):
    """Takes the paper's distance, and nothing else of its method."""

    def __init__(self, rows, spec):
        self.index([row | {"split": "train", "y": "yes"} for row in rows], spec)
        self.scores = np.array([row["score"] for row in self.neighbours])

    def own_group(self, row):
        mine, theirs = self.identity(row), [self.identity(each) for each in self.neighbours]
        own = np.array([mine <= each for each in theirs])
        if own.sum() >= self.spec["situation_test"]["k"]:
            return own
        return np.array([bool(mine & each - self.reference) for each in theirs])

    def mean_of_nearest(self, row, side):
        distances, scores = self.distances(row)[side], self.scores[side]
        k = min(self.spec["situation_test"]["k"], len(scores))
        beyond = distances - np.sort(distances)[k - 1]
        nearer, tied = scores[beyond < -1e-5], scores[abs(beyond) <= 1e-5]
        return (nearer.sum() + (k - len(nearer)) * tied.mean()) / k


@pytest.mark.parametrize("seed", range(12))
def test_a_refusal_is_unfair_if_the_reference_score_passes_and_the_neighbours_agree(seed):
    frame, spec = random_table(seed, method="matched")
    del spec["split_column"]
    spec["policy"] = {"kind": "full"}
    model, brute = fit_at_possible_coverage(frame, spec), Matched(records(frame), spec)
    cutoff, tested = spec["model"]["cutoff"], 0
    for row in records(frame.head(250)):
        answer = model.explain(row)
        rules, test = answer["explanation"]["rules"], answer["explanation"]["situation_test"]
        person = brute.identity(row) | brute.items(row)
        first = [r.id for r in model.rules if (r.group | r.conditions).items() <= person][:1]
        assert [rule["id"] for rule in rules] == (first if row["score"] <= cutoff else [])
        if not rules or test["as_reference"] <= cutoff:
            assert answer["reason"] == "fair_certain"
            assert not rules or test["score"] is None
            continue
        reference = brute.mean_of_nearest(row, brute.is_reference)
        own = brute.mean_of_nearest(row, brute.own_group(row))
        assert test["score"] == pytest.approx(reference - own, abs=1e-6)
        assert (answer["reason"] == "unfair_kept") == (reference > own + 1e-9)
        tested += 1
    assert tested > 10
