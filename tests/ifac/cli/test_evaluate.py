import json

import pytest
import tomli_w

from harness.applicants import SPEC, applicants
from tests.support import ifac


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    applicants(2500).to_csv(folder / "data.csv", index=False)
    (folder / "spec.toml").write_text(tomli_w.dumps(SPEC))
    return "evaluate", folder / "data.csv", "--spec", folder / "spec.toml", "--repeats", 2


def test_json_tables_and_report_give_the_same_figures(command, tmp_path):
    report = tmp_path / "new" / "report.html"
    options = "--set", "policy.coverage=0.7"
    printed = json.loads(ifac(*command, *options, "--json", "--report", report).stdout)
    policies = printed["policies"]
    assert list(policies) == ["full", "uncertainty", "standard", "parity"]
    assert policies["standard"]["coverage"] == pytest.approx(0.7, abs=0.04)
    tables = ifac(*command, *options).stdout
    assert tables.index("Conclusion") < tables.index("Final decisions") < tables.index("Automated")
    for result in policies.values():
        for final in result["final"].values():
            assert f"{final['cost']:.3f} ±{final['spread']['cost']:.3f}" in tables
        for name in (
            "coverage",
            "accuracy",
            "recall",
            "precision",
            "pdr_gap",
            "fnr_gap",
            "fpr_gap",
        ):
            assert f"{result[name]:.3f} ±{result['spread'][name]:.3f}" in tables
            assert f"<td>{result[name]:.3f} " in report.read_text("utf-8")


def test_the_report_cannot_replace_the_data(command):
    before = command[1].read_bytes()
    assert "ends in .html" in ifac(*command, "--report", command[1], status=1).stderr
    assert command[1].read_bytes() == before


def test_fit_refuses_parity_in_one_message_and_writes_nothing(command, tmp_path):
    strict = [f"--set=policy.{key}" for key in ("kind=parity", "coverage=1", "flips=false")]
    done = ifac("fit", *command[1:4], *strict, "--out", tmp_path / "model", status=1)
    assert "The nearest that it can meet: policy.coverage = 0." in done.stderr
    assert "policy.max_pdr_gap = 0." in done.stderr
    assert not (tmp_path / "model").exists()
