"""The exported rates equal Fairlearn's, from the same answers, verdicts and outcomes."""

from contextlib import ExitStack

import httpx
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate, selection_rate

from harness.applicants import FEATURES, applicants, fitted, people, records
from harness.servers import serving

METRICS = {
    "ifac_positive_decision_rate": selection_rate,
    "ifac_false_negative_rate": false_negative_rate,
    "ifac_false_positive_rate": false_positive_rate,
}


def play(servers):
    """Spreads decisions, verdicts and outcomes over the servers; returns them as a table."""
    frame, answers = applicants(3000, seed=3), []

    def post(turn, path, document):
        # A new connection each time, so that every worker gets some.
        return httpx.post(servers[turn % len(servers)].url + path, json=document, timeout=60).json()

    for turn, start in enumerate(range(0, len(frame), 100)):
        rows = [{"features": each} for each in records(frame[FEATURES][start : start + 100])]
        answers.append(post(turn, "/predict", rows[0]))
        answers += post(turn + 1, "/predict/batch", {"rows": rows[1:]})["decisions"]
    frame["id"] = [answer["id"] for answer in answers]
    frame["group"] = "sex=" + frame.sex + ",race=" + frame.race
    frame["base"] = [answer["base"]["prediction"] for answer in answers]
    frame["final"] = frame["automated"] = [answer["decision"] for answer in answers]
    frame["outcome"] = frame.loan.where(frame.index % 5 > 0)
    known = frame.dropna(subset="outcome")
    wrong = known.assign(outcome=known.outcome.sample(frac=1, random_state=0).to_numpy())
    post(0, "/outcomes", {"outcomes": records(wrong[["id", "outcome"]])})
    for at in range(60):
        frame.loc[at, "final"] = frame.loan[at]
        post(at, f"/reviews/{frame.id[at]}", {"decision": frame.loan[at]})
    for turn in (1, 2):
        receipt = post(turn, "/outcomes", {"outcomes": records(known[["id", "outcome"]])})
        assert receipt == {"recorded": len(known), "rejected": []}
    return frame


def assert_rates(server, frame):
    def exported(name, **labels):
        return {s.labels["group"]: s.value for s in server.metric(name, source="online", **labels)}

    for stage in ("base", "automated", "final"):
        for name, metric in METRICS.items():
            rows = frame.dropna(subset=[stage] if metric is selection_rate else [stage, "outcome"])
            truth, given = (rows[column] == "granted" for column in ("outcome", stage))
            expected = MetricFrame(
                metrics=metric, y_true=truth, y_pred=given, sensitive_features=rows.group
            )
            assert exported(name, stage=stage) == pytest.approx(expected.by_group.to_dict())
    abstained = frame.automated.isna().groupby(frame.group).mean()
    assert exported("ifac_abstention_rate") == pytest.approx(abstained.to_dict())


@pytest.mark.parametrize("setup", ["two workers", "two servers"])
def test_rates_equal_fairlearns_everywhere_and_after_a_restart(
    model_folder, tmp_path, request, setup
):
    with ExitStack() as stack:
        if setup == "two workers":
            starts = [("--workers", 2)]
        else:
            starts = [("--database", request.getfixturevalue("postgres").database())] * 2
        servers = [stack.enter_context(serving(model_folder, tmp_path, *each)) for each in starts]
        frame = play(servers)
        counted = pd.DataFrame(
            {"group": sample.labels["group"], "count": sample.value}
            for server in servers
            for sample in server.metric("ifac_decisions_total")
            if sample.value
        )
        assert (
            counted.groupby("group")["count"].sum().to_dict()
            == frame.group.value_counts().to_dict()
        )
        for server in servers:
            assert_rates(server, frame)
        server.kill()
        server.start()
        assert_rates(server, frame)
        (window,) = server.ok("GET", "/fairness")["reports"]
        (period,) = server.ok("GET", "/fairness?from=2020-01-01")["reports"]
        assert window["stages"] == period["stages"] and window["decisions"] == len(frame)
        assert server.ok("GET", "/fairness?to=2020-01-01")["reports"] == []
        assert server.ok("GET", "/fairness?model=another")["reports"] == []
        assert server.get("/fairness?from=yesterday").json()["field"] == "from"


def test_under_full_an_unseen_sensitive_value_is_kept_and_counted(database_url, tmp_path):
    fitted(model={"kind": "logistic"}, policy={"kind": "full"}).save(tmp_path / "model")
    rows = people(30) + [person | {"race": "Sami"} for person in people(10)]
    with serving(tmp_path / "model", tmp_path, "--database", database_url) as server:
        assert {answer["action"] for answer in server.batch(rows)} == {"keep"}
        (report,) = server.ok("GET", "/fairness")["reports"]
    assert (report["coverage"]["value"], report["unseen"]["value"]) == (1, 0.25)


def test_parity_s_answers_come_back_from_the_log_also_in_a_pause(tmp_path):
    model = fitted(policy={"kind": "parity", "coverage": 0.9})
    model.save(tmp_path / "model")
    with serving(tmp_path / "model", tmp_path) as server:
        answers = server.batch(people(200))
        changed = [
            a for a in answers if (a["decision"] or a["recommendation"]) != a["base"]["prediction"]
        ]
        assert {a["reason"] for a in changed} >= {"group_cutoff", "fair_uncertain"}
        for answer in changed[:40]:
            stored = server.ok("GET", f"/decisions/{answer['id']}")
            assert stored["recommendation"] == answer["recommendation"]
            assert stored["explanation"]["summary"] == answer["explanation"]["summary"]
        assert "own cut-off is" in server.get("/console/case", params={"id": changed[0]["id"]}).text
        assert set(server.ok("GET", "/model")["cutoffs"]) == set(model.schema.groups[:-1])
        server.ok("PUT", "/pause", json={"paused": True})
        paused = server.batch(people(200)[:50] + [person | {"job": "new"} for person in people(50)])
        for before, after in zip(answers, paused[:50], strict=False):
            assert after["recommendation"] == (before["decision"] or before["recommendation"])
            assert "infinite" not in after["explanation"]["summary"]
        assert server.ok("GET", "/fairness")["reports"][0]["unseen"]["value"] == 50 / 300
