"""Jobs, and that every way of scoring gives the same decisions."""

import gzip
import io
import json
import os
from contextlib import closing

import pandas as pd
import sqlalchemy as sa

from harness.applicants import FEATURES, applicants, records
from harness.servers import serving, wait_for
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, job_chunks
from tests.support import ifac

CSV = {"Content-Type": "text/csv"}
FRAME = applicants(1200, seed=4)[FEATURES]


def start(server, content, headers=CSV, **params):
    response = server.post("/jobs", content=content, headers=headers, params=params)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def finished(server, id):
    def ended():
        job = server.ok("GET", f"/jobs/{id}")
        return job["status"] not in ("queued", "running") and job

    return wait_for(ended)


def result(server, id, format="csv"):
    assert finished(server, id)["status"] == "done"
    return server.get(f"/jobs/{id}/result", params={"format": format}).raise_for_status().content


def test_a_job_the_command_and_a_batch_agree_in_every_format(server, model_folder, tmp_path):
    FRAME.to_csv(tmp_path / "in.csv", index=False)
    ifac("score", model_folder, tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    local = pd.read_csv(tmp_path / "out.csv")
    uploads = [
        (FRAME.to_parquet(), {"Content-Type": "application/vnd.apache.parquet"}),
        (
            gzip.compress(FRAME.to_parquet()),
            {"Content-Type": "application/vnd.apache.parquet", "Content-Encoding": "gzip"},
        ),
        (FRAME.to_json(orient="records", lines=True), {"Content-Type": "application/x-ndjson"}),
        (
            gzip.compress(FRAME.to_csv(sep=";", decimal=",").encode()),
            CSV | {"Content-Encoding": "gzip"},
        ),
    ]
    for content, headers in uploads:
        id = start(server, content, headers)
        table = pd.read_csv(io.BytesIO(result(server, id)))
        pd.testing.assert_frame_equal(table.drop(columns="decision_id"), local)
    assert pd.read_parquet(io.BytesIO(result(server, id, "parquet"))).reason.equals(local.reason)
    lines = list(map(json.loads, result(server, id, "jsonl").splitlines()))
    for line, answer in zip(lines, server.batch(records(FRAME)), strict=True):
        assert all(line[name] == answer[name] for name in ("action", "decision", "explanation"))
    outcomes = [{"id": lines[7]["decision_id"], "outcome": "granted"}]
    assert server.ok("POST", "/outcomes", json={"outcomes": outcomes})["recorded"] == 1
    stored = server.ok("GET", f"/decisions/{lines[7]['decision_id']}")
    assert (stored["source"], stored["features"]) == ("job", records(FRAME)[7])
    assert server.metric("ifac_positive_decision_rate", source="job")


def test_the_command_runs_a_job_and_reports_bad_rows(server, model_folder, tmp_path):
    frame = FRAME.astype({"income": object})
    frame.loc[600, "income"] = "=plenty"
    frame.to_csv(tmp_path / "in.csv.gz", index=False)
    arguments = (
        "score",
        tmp_path / "in.csv.gz",
        "--server",
        server.url,
        "--out",
        tmp_path / "job.csv",
    )
    assert "IFAC_KEY" in ifac(*arguments, status=1).stderr
    remote = ifac(*arguments, status=3, env=os.environ | {"IFAC_KEY": server.keys["score"]})
    local = ifac(
        "score", model_folder, tmp_path / "in.csv.gz", "--out", tmp_path / "out.csv", status=3
    )
    assert remote.stdout == local.stdout and "1,199 of 1,200" in local.stdout
    table = pd.read_csv(tmp_path / "job.csv")
    pd.testing.assert_frame_equal(
        table.drop(columns="decision_id"), pd.read_csv(tmp_path / "out.csv")
    )
    assert table.error.dropna().to_dict().keys() == {600} and "row 602" in table.error[600]


def test_only_a_job_that_asks_fills_the_queue(server):
    def length():
        return server.metric("ifac_review_queue_length")[0].value

    before = length()
    result(server, start(server, FRAME.to_csv()))
    assert length() == before
    table = pd.read_csv(io.BytesIO(result(server, start(server, FRAME.to_csv(), review=True))))
    assert length() - before == (table.action == "abstain").sum() > 0


def test_resubmission_ownership_and_bad_files(server):
    headers = CSV | server.key("score") | {"Idempotency-Key": "night-1"}
    id = start(server, FRAME.to_csv(), headers)
    assert start(server, FRAME.to_csv(), headers) == id
    assert server.post("/jobs", content=FRAME[:9].to_csv(), headers=headers).status_code == 409
    assert start(server, FRAME.to_csv(), headers | server.key("other")) != id
    for method, path in (("GET", id), ("GET", f"{id}/result"), ("DELETE", id)):
        assert (
            server.request(method, f"/jobs/{path}", headers=server.key("other")).status_code == 404
        )
    finished(server, id)
    assert server.delete(f"/jobs/{id}").status_code == 409
    for content, cause in (("", "empty"), (FRAME.drop(columns="job").to_csv(), "'job'")):
        response = server.post("/jobs", content=content, headers=CSV)
        assert response.status_code == 422 and cause in response.json()["detail"]
        assert str(server.folder) not in response.text
    assert server.post("/jobs", json={}).status_code == 415
    assert result(server, start(server, FRAME[:0].to_csv())).startswith(b'"id","decision_id"')


def test_a_killed_server_finishes_its_job_with_each_row_once(
    model, model_folder, database_url, tmp_path
):
    frame = applicants(60_000, seed=6)[FEATURES]
    with serving(model_folder, tmp_path, "--database", database_url) as server:
        id = start(server, frame.to_csv())
        wait_for(lambda: server.ok("GET", f"/jobs/{id}")["done"])
        server.kill()
        with closing(Store(database_url)) as store, store.read() as connection:
            assert (
                0 < connection.scalar(sa.select(sa.func.count(decisions.c.timestamp))) < len(frame)
            )
        server.start()
        table = pd.read_csv(io.BytesIO(result(server, id)))
        assert table.reason.tolist() == model.decide(frame).reason.tolist()
        (report,) = server.ok("GET", "/fairness")["reports"]
        assert report["decisions"] == table.decision_id.nunique() == len(frame)
        cancelled = start(server, frame.to_csv())
        job = server.ok("DELETE", f"/jobs/{cancelled}")
        assert job["status"] == "cancelled" and job["done"] < len(frame)
        assert server.get(f"/jobs/{cancelled}/result").status_code == 409
    with closing(Store(database_url)) as store, store.read() as connection:
        assert (
            connection.scalar(sa.select(sa.func.count(decisions.c.timestamp)))
            == len(frame) + job["done"]
        )
        assert connection.execute(sa.select(job_chunks)).first() is None


def test_a_job_waits_out_a_pause_in_which_erasure_reaches_its_input(server):
    frame = FRAME.assign(subject=[f"s{n % 600}" for n in range(1200)])
    server.ok("PUT", "/pause", json={"paused": True})
    try:
        id = start(server, frame.to_csv())
        assert "Job rows erased: 2." in ifac("erase", "s5", cwd=server.folder).stdout
        job = server.ok("GET", f"/jobs/{id}")
        assert (job["status"], job["done"], job["paused"]) == ("queued", 0, True)
    finally:
        server.ok("PUT", "/pause", json={"paused": False})
    table = pd.read_csv(io.BytesIO(result(server, id)))
    assert table.error.dropna().index.tolist() == [5, 605]
    assert "paused" not in set(table.reason)
    assert server.ok("GET", "/decisions?subject=s5")["decisions"] == []
    assert len(server.ok("GET", "/decisions?subject=s6")["decisions"]) == 2


def test_a_job_takes_a_decimal_mark_and_a_folder_and_names_unseen_values(server, model, tmp_path):
    expected = model.decide(FRAME).probability
    id = start(server, FRAME.to_csv(decimal=",", float_format="%.3f"), decimal=",")
    assert pd.read_parquet(io.BytesIO(result(server, id, "parquet"))).probability.equals(expected)
    FRAME.assign(job="Pilot").to_parquet(tmp_path / "in", partition_cols=["sex", "job"])
    command = "score", "--server", server.url, tmp_path / "in", "--out", tmp_path / "out.csv"
    assert (
        "1,200 rows have values in 'job' that the model lacks: 'Pilot'"
        in ifac(*command, status=3, env=os.environ | {"IFAC_KEY": server.keys["score"]}).stderr
    )
