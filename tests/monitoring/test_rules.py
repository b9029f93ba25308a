"""The alert rules under promtool, and the files that are generated."""

import re

import yaml

from harness.prometheus import MONITORING, RULES, promtool
from ifac.core.rates import DRIFT
from loadtests import drift
from monitoring.generate import generated


def test_the_config_and_the_rules_are_valid():
    promtool("check", "config", "--syntax-only", MONITORING / "prometheus.yml")
    promtool("check", "rules", "--lint-fatal", MONITORING / "alerts.yml")


def test_each_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", MONITORING / "alerts_test.yml")


def test_each_alert_has_a_runbook_and_a_test_in_which_it_fires():
    tests = yaml.safe_load((MONITORING / "alerts_test.yml").read_text())["tests"]
    checks = [check for test in tests for check in test["promql_expr_test"]]
    fired = {name for c in checks for name in re.findall(r"Ifac\w+", str(c["exp_samples"]))}
    assert fired == set(RULES)
    assert all(rule["annotations"]["runbook"] for rule in RULES.values())


def test_the_drift_limit_is_the_one_that_fit_prints_changes_for():
    for name in ("IfacPdrDrift", "IfacFnrDrift"):
        assert float(re.search(r"> ([\d.]+)", RULES[name]["expr"])[1]) == DRIFT


def test_generated_files_are_up_to_date():
    for path, content in generated().items():
        assert path.read_text() == content, "run `python -m monitoring.generate`"


def test_a_replay_raises_alerts_for_a_fall_and_none_without(shared):
    result = drift.measure(shared, fits=1)
    assert (result.windows, result.false_alerts) == (5, 0)
    assert result.caught == result.falls
    assert result.falls.total() == 4
