import numpy as np
import pandas as pd
import pytest

from harness.applicants import applicants, fitted
from ifac.workflows.compare.conclusion import conclude
from ifac.workflows.compare.two_models import compare_on_file


def test_it_counts_who_moves_and_pairs_the_interval(model, tmp_path):
    new, frame = fitted(model={"kind": "logistic"}, policy={"coverage": 0.9}), applicants(6000, 3)
    bad_row = frame[:1].assign(income="plenty")
    pd.concat([frame, bad_row]).to_csv(tmp_path / "rows.csv", index=False)
    found = conclude(compare_on_file(model, new, tmp_path / "rows.csv"))

    before, after = (each.decide(frame).fillna({"decision": "-"}) for each in (model, new))
    differs = (before.action != after.action) | (before.decision != after.decision)
    assert (found.rows, found.changed, found.skipped) == (6000, differs.sum(), 1)
    assert "row 6002, column 'income'" in found.conclusion[-1]
    assert found.reviewed == {
        "old": (before.decision == "-").sum(),
        "new": (after.decision == "-").sum(),
    }
    assert ([r.id for r in found.rules_lost], found.rules_gained) == (
        [r.id for r in model.rules],
        [],
    )
    women, group = (frame.sex == "Female").to_numpy(), found.columns["sex"]["Female"]
    lifted = (before.decision == "-") & (after.decision == "granted")
    assert group.moves["reviewed_to_approved"] == lifted[women].sum() > 0

    approved = np.array([e.recommendation.fillna(e.decision) == "granted" for e in (before, after)])

    def change(rows):
        ratios = approved[:, rows[women[rows]]].mean(1) / approved[:, rows[~women[rows]]].mean(1)
        return ratios[1] - ratios[0]

    paired, random = group.impact_ratio.change, np.random.default_rng(0)
    assert paired.value == pytest.approx(change(np.arange(6000)))
    bootstrap = np.std([change(random.integers(6000, size=6000)) for _ in range(300)])
    assert paired.upper - paired.value == pytest.approx(1.96 * bootstrap, rel=0.25)
