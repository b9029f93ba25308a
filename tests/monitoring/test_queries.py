"""Every panel's and rule's query, in a real Prometheus that scrapes the running service."""

import json
import re
from string import Template

import pytest
import yaml

from harness.applicants import FEATURES, applicants, people, records
from harness.machine import ROOT
from harness.prometheus import MONITORING, RULES, prometheus, promtool
from harness.servers import make_keys, serving, wait_for

BOARDS = [json.loads(path.read_text()) for path in sorted(MONITORING.glob("*/dashboards/*.json"))]
PANELS = {p["title"]: p for board in BOARDS for p in board["panels"] if p["type"] != "row"}
GROUPS = {f"sex={sex},race={race}" for sex in ("Male", "Female") for race in ("White", "Black")}
GROUP, STAGES = "sex=Female,race=White", {"base", "automated", "final"}


@pytest.fixture(scope="module")
def server(model_folder, tmp_path_factory):
    """A service that has seen women's incomes fall, some unseen jobs, outcomes and verdicts."""
    folder = tmp_path_factory.mktemp("monitored")
    with serving(model_folder, folder, keys=make_keys(folder / "ifac-keys.toml")) as server:
        frame = applicants(4000, seed=5)
        frame.loc[frame.sex == "Female", "income"] -= 12
        frame.loc[:599, "job"] = "Astronaut"
        for start in range(0, len(frame), 1000):
            part = frame[start : start + 1000]
            pairs = zip(answers := server.batch(records(part[FEATURES])), part.loan, strict=True)
            outcomes = [{"id": answer["id"], "outcome": label} for answer, label in pairs]
            server.ok("POST", "/outcomes", json={"outcomes": outcomes})
        for answer in answers[:300]:
            server.ok("POST", f"/reviews/{answer['id']}", json={"decision": "granted"})
        server.predict(people(1)[0])
        yield server


@pytest.fixture(scope="module")
def ask(server):
    """The shipped config, with the service scraped twice, as two replicas would be."""
    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    (server.folder / "key").write_text(server.keys["monitor"] + "\n")
    (job,) = config["scrape_configs"]
    job["authorization"]["credentials_file"] = "key"
    target = [f"127.0.0.1:{server.port}"]
    job["static_configs"] = [{"targets": target, "labels": {"instance": name}} for name in "ab"]
    job["scrape_interval"] = config["global"]["evaluation_interval"] = "1s"
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    with prometheus(server.folder, config) as ask:

        def both_show_traffic():
            server.predict(people(1)[0])
            query = 'rate(ifac_requests_total{route="/predict"}[1m]) > 0'
            return len(ask("query", query=query)["result"]) == 2

        wait_for(both_show_traffic)
        yield ask


@pytest.fixture(scope="module")
def filled(model):
    """Fills in the dashboards' variables, as Grafana does."""
    values = {"namespace": ".*", "job": "ifac", "model": model.version, "source": "online"}
    values |= {
        "stage": "automated",
        "group": GROUP,
        "__rate_interval": "1m",
        "versions": "model_info",
    }
    return lambda query: Template(query).substitute(values)


def shown(ask, filled, title):
    """A panel's values, by legend."""
    found = {}
    for target in PANELS[title]["targets"]:
        result = ask("query", query=filled(target["expr"]))["result"]
        assert result, target["expr"]
        for series in result:
            legend = target.get("legendFormat", "").replace("{{", "{").replace("}}", "}")
            name = legend.format(**series["metric"])
            assert name not in found
            found[name] = float(series["value"][1])
    return found


def test_promtool_accepts_the_metrics_and_the_docs_list_them(server):
    promtool("check", "metrics", input=(text := server.get("/metrics").text))
    names = re.findall(r"^# TYPE (\w+?)(?:_lower|_upper|_cases|_baseline)? ", text, re.M)
    listed = re.findall(r"^\| `(ifac_\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.M)
    assert set(names) == set(listed)


def test_every_panel_has_the_series_that_it_is_about(ask, filled, model):
    band, banded = {"rate", "lower", "upper"}, {"rate", "lower", "upper", "baseline"}
    kinds = [
        (STAGES, "Four-fifths ratio|PDR by stage|FNR by stage"),
        ({GROUP}, "PDR|PDR, latest decisions|FNR|Abstention rate|Overruled by reviewers"),
        ({GROUP}, "Impact ratio"),
        ({GROUP, f"{GROUP}, expected"}, "Bad outcomes among the approved"),
        ({"sex=Female", "race=Black"}, "Impact ratio by column"),
        (banded, "PDR at $stage|FNR at $stage|Abstention"),
        (band | {"target"}, "Coverage"),
        (band, "Unseen values"),
        ({"fair_certain", "unfair_certain", "unseen_value"}, "Decisions by reason"),
        (set(FEATURES), "Input drift (PSI)"),
        ({"favourable", "unfavourable"}, "Decisions with an outcome"),
        ({""}, "Replicas up|Replicas that can log|Paused|Open cases"),
        ({"/predict", "/predict/batch", "/outcomes"}, "Requests by route"),
        ({"200"}, "Requests by status"),
        ({"a", "b"}, "Requests by replica"),
        ({"p50", "p95", "p99"}, "/predict latency"),
        ({"keep", "abstain"}, "Decisions by action"),
        ({"online"}, "Decisions by source"),
        ({model.version}, "Replicas by model"),
        ({"age"}, "Oldest open case"),
    ]
    expected = {title: series for series, titles in kinds for title in titles.split("|")}
    assert set(PANELS) == {*expected, "Most matched rules", "PDR gap", "FNR gap", "FPR gap"}
    for title in ("PDR gap", "FNR gap", "FPR gap"):
        named = [re.fullmatch("(.*): (.*) less (.*)", each) for each in shown(ask, filled, title)]
        assert {each[1] for each in named} == STAGES and all(
            {*each.groups()[1:]} <= GROUPS for each in named
        )
    for title, series in expected.items():
        values = shown(ask, filled, title)
        assert set(values) >= series, title
        assert all(abs(value) < float("inf") for value in values.values()), title
    assert set(shown(ask, filled, "Most matched rules")) <= {rule.id for rule in model.rules}


def test_panels_do_not_add_up_the_replicas_rates(ask, filled, server):
    (report,) = server.ok("GET", "/fairness")["reports"]
    for name in ("pdr", "fnr"):
        rate = report["stages"]["automated"]["groups"][GROUP][name]
        expected = {"rate": rate["value"], "lower": rate["lower"], "upper": rate["upper"]}
        expected["baseline"] = report["baseline"]["automated"][GROUP][name]["value"]
        panel = shown(ask, filled, f"{name.upper()} at $stage")
        assert panel == pytest.approx(expected, abs=0.01)
    assert shown(ask, filled, "Replicas up") == {"": 2}
    for title, panel in PANELS.items():
        for target in panel["targets"]:
            own = re.search(r"_total|_bucket|\bup\{|_database_writable|_model_info", target["expr"])
            assert ("sum" if own else "max") in re.findall(r"\w+", target["expr"]), title


def test_the_variables_offer_their_values(ask, filled, model):
    expected = {"namespace": set(), "job": {"ifac"}}
    expected |= {"source": {"online"}, "stage": STAGES, "group": GROUPS}
    for variable in (each for board in BOARDS for each in board["templating"]["list"][1:]):
        if variable["name"] == "versions":
            assert variable["query"].startswith("served : model_info,")
            continue
        if variable["name"] == "model":
            query = re.fullmatch(r"query_result\((.*)\)", variable["query"])[1]
            served = ask("query", query=filled(query))["result"]
            assert [series["metric"] for series in served] == [{"model": model.version}]
            continue
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered = ask(f"label/{label}/values", **{"match[]": filled(series)})
        assert set(offered or []) == expected[variable["name"]]


def test_the_rules_notice_what_is_wrong_and_nothing_else(ask):
    found = {name: ask("query", query=rule["expr"])["result"] for name, rule in RULES.items()}
    del found["IfacSlow"]  # It depends on the machine.
    assert {name for name, result in found.items() if result} == {
        "IfacPdrDrift",
        "IfacFnrDrift",
        "IfacImpactRatio",
        "IfacPdrGap",
        "IfacFnrGap",
        "IfacCoverageOffTarget",
        "IfacUnseenValues",
    }
    drifted = sorted(series["metric"]["group"] for series in found["IfacPdrDrift"])
    assert drifted == sorted(group for group in GROUPS if "Female" in group)
    loaded = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"] for rule in loaded if rule["health"] != "err"} == set(RULES)


@pytest.mark.parametrize("name", RULES)
def test_a_rule_that_is_quiet_is_so_for_its_limit_and_not_for_lack_of_series(ask, name):
    # No request has failed, so the successful ones stand in for the failures.
    query = re.sub(r'status=~?"(5\.\.|429)"', 'status="200"', RULES[name]["expr"])
    query = re.sub(r"(>|==) [\d.]+( \* \d+)?", "> -1", query).partition(" or absent")[0]
    result = ask("query", query=query)["result"]
    assert result
    assert all(series["metric"]["job"] == "ifac" for series in result)
    assert not any("instance" in series["metric"] for series in result)
