"""Outcomes by the caller's own keys."""

import pandas as pd

from harness.applicants import FEATURES, applicants, fitted, people
from tests.ifac_service.support import client_of, run, run_job


def test_an_outcome_finds_its_one_decision_or_names_the_ambiguity(database_url, tmp_path):
    fitted(id_column="loan_no").save(tmp_path / "model")
    rows = applicants(4)[FEATURES].assign(loan_no=list("abcd"), subject=["ann", None, None, None])
    with client_of(tmp_path / "model", database_url, runs_jobs=True) as client:
        first, second = (run_job(client, each)["id"] for each in (rows, rows[2:]))
        client.post("/predict", json={"features": people(1)[0], "id": "web-1", "subject": "7"})

        def outcome_of(job, row):
            return client.get(f"/decisions/{job}.{row:09d}").json()["outcome"]

        entries = [
            {"id": "a", "observed_at": "2026-03-01"},
            {"id": "b"},
            {"id": "c", "job": second},
            {"subject": 7},
            {"id": "d"},
            {"id": 7},
            {"id": "web-1", "subject": "ann"},
            {"id": "web-1", "observed_at": "last week"},
            {"id": "web-1", "observed_at": 5},
            {},
        ]
        body = {"outcomes": [*(each | {"outcome": "granted"} for each in entries), "nonsense"]}
        receipt = client.post("/outcomes", json=body).json()
        rejected = {e["index"]: (e["id"], e["error"]["status"]) for e in receipt["rejected"]}
        assert receipt["recorded"] == 4
        assert list(rejected.values()) == [
            *[("d", 409), ("7", 404), ("web-1", 404), ("web-1", 422), ("web-1", 422)],
            *[("", 422), ("", 422)],
        ]
        assert all(job in receipt["rejected"][0]["error"]["detail"] for job in (first, second))
        assert [outcome_of(first, row) for row in range(4)] == ["granted", "granted", None, None]
        assert (outcome_of(second, 0), client.get("/decisions/web-1").json()["outcome"]) == (
            "granted",
        ) * 2

        file, options = tmp_path / "labels.csv", ["--database", database_url]
        pd.DataFrame({"loan_no": list("acd"), "loan": "refused"}).to_csv(file, index=False)
        assert "recorded: 1. Rejected: 2" in run("outcomes", file, *options, status=3)
        assert "recorded: 3" in run("outcomes", file, *options, "--job", first)
        assert [outcome_of(first, row) for row in range(4)] == [
            "refused",
            "granted",
            "refused",
            "refused",
        ]
        file.write_text("subject,outcome\n7,refused\n")
        assert "recorded: 1" in run("outcomes", file, *options)
