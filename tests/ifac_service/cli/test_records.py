"""The commands on the log, and the routes that show what they did."""

import json

import pandas as pd

from harness.applicants import people
from tests.support import ifac


def test_outcomes_export_and_erase_while_the_service_runs(server, tmp_path):
    subject = "=customer 007"
    ids = [server.predict(person, subject=subject)["id"] for person in people(3)]
    file = tmp_path / "outcomes.csv"
    rows = [
        f"{ids[0]};GRANTED;1 Mar 2026",
        f"{ids[1]};;",
        f"{ids[2]};refused;March",
        "none;refused;",
        f"{ids[2]};refused;31.12.9999",
    ]
    file.write_text("\ufeffID;Outcome;observed_at\r\n" + "\r\n".join(rows))
    loaded = ifac("outcomes", file, cwd=server.folder, status=3)
    assert "recorded: 1." in loaded.stdout
    assert "row 4, column 'observed_at'" in loaded.stderr and "id 'none'" in loaded.stderr
    assert "must be in the years 1900 to 2200" in loaded.stderr
    first = server.ok("GET", "/decisions", params={"subject": subject, "limit": 2})
    rest = server.ok("GET", "/decisions", params={"subject": subject, "after": first["next"]})
    found = first["decisions"] + rest["decisions"]
    assert [(each["id"], each["outcome"]) for each in found] == list(
        zip(ids, ["granted", None, None], strict=True)
    )
    assert found[0]["observed_at"] == "2026-03-01T00:00:00Z" and rest["next"] is None
    for name in ("log.jsonl", "log.csv"):
        ifac("export", "--subject", subject, "--out", tmp_path / name, cwd=server.folder)
    assert list(map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())) == found
    assert pd.read_csv(tmp_path / "log.csv").subject.tolist() == [f"'{subject}"] * 3
    assert "erased: 3." in ifac("erase", subject, cwd=server.folder).stdout
    assert server.get(f"/decisions/{ids[0]}").status_code == 404
    assert "purged: 0." in ifac("purge", "--older-than", 1, cwd=server.folder).stdout


def test_the_log_keeps_the_recommendation_and_the_reference_score(server, tmp_path):
    answers = [server.predict(person, subject="recommended") for person in people(60)]
    assert {answer["recommendation"] for answer in answers} == {"granted", "refused", None}
    ifac("export", "--subject", "recommended", "--out", tmp_path / "log.jsonl", cwd=server.folder)
    logged = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    for answer, record in zip(answers, logged, strict=True):
        assert answer.items() <= record.items()


def test_a_mistyped_database_is_not_taken_for_an_empty_one(tmp_path):
    assert "no database" in ifac("erase", "someone", cwd=tmp_path, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_the_review_routes(server):
    server.ok("PUT", "/pause", json={"paused": True})
    try:
        ids = [answer["id"] for answer in server.batch(people(3))]
        assert [sample.value for sample in server.metric("ifac_paused")] == [1]
    finally:
        server.ok("PUT", "/pause", json={"paused": False})
    page = server.ok("GET", "/reviews?reason=paused&limit=2")
    last = server.ok("GET", f"/reviews?reason=paused&after={page['next']}")
    assert [case["id"] for case in page["reviews"] + last["reviews"]] == ids
    claims = [
        server.ok("POST", "/claims?reason=paused", headers=server.key(k))
        for k in ("review", "second")
    ]
    assert [claim["review"]["id"] for claim in claims] == ids[:2]
    verdict = server.ok("POST", f"/reviews/{ids[0]}", json={"decision": "refused"})
    assert server.post(f"/reviews/{ids[0]}", json={"decision": "granted"}).status_code == 409
    feed = server.ok("GET", f"/verdicts?after={verdict['id'] - 1}")
    assert feed["verdicts"] == [verdict]
    assert server.ok("GET", f"/verdicts?after={feed['next']}") == {
        "verdicts": [],
        "next": feed["next"],
    }
    assert server.get("/reviews?reason=whim").json()["field"] == "reason"
