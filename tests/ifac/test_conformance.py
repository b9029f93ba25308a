"""The reference split and scores, through the real commands."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support import ifac


def test_the_commands_give_the_reference_rules_thresholds_and_decisions(shared, tmp_path):
    given, model, out = shared / "conformance", tmp_path / "model", tmp_path / "out.csv"
    spec = "--spec", given / "spec.toml", "--set", "method=paper"
    printed = ifac("fit", given / "data.csv.gz", *spec, "--out", model)
    assert "τ_f = 0.5849609375" in printed.stdout
    assert "τ_u = 0.7041015625" in printed.stdout

    def keyed(rules):
        return {json.dumps([r["group"], r["conditions"]], sort_keys=True): r for r in rules}

    found = keyed(json.loads(ifac("rules", model, "--json").stdout))
    expected = keyed(json.loads((given / "expected-rules.json").read_text()))
    assert found.keys() == expected.keys()
    assert len(found) == 81
    for key, rule in expected.items():
        rule["p_value"] = pytest.approx(rule["p_value"], rel=1e-4, abs=0)
        assert {name: found[key][name] for name in rule} == rule

    ifac("score", model, given / "data.csv.gz", "--out", out)
    wanted = pd.read_csv(given / "expected-decisions.csv.gz", index_col="id")
    got = pd.read_csv(out, index_col="id").loc[wanted.index, wanted.columns]
    np.testing.assert_allclose(got.pop("situation_score"), wanted.pop("situation_score"), 0, 1e-5)
    pd.testing.assert_frame_equal(got, wanted)
