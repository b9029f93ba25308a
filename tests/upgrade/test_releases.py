"""What a released IFAC stored opens whole, and decides as it did. `record.py` wrote these files."""

import gzip
import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness.applicants import fitted, people
from harness.servers import serving
from ifac import load
from ifac_service.store.database import send
from ifac_service.store.store import Store
from tests.ifac_service.support import client_of
from tests.support import ifac
from tests.upgrade.snapshot import job_result, snapshot

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def unzipped(path):
    return gzip.decompress(path.read_bytes())


def assert_still_holds(now, then, where=""):
    """A later release may add fields and reword an explanation's summary, and nothing else."""
    if isinstance(then, dict):
        for name in then.keys() - {"summary"}:
            assert name in now, f"{where}.{name}"
            assert_still_holds(now[name], then[name], f"{where}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for at, pair in enumerate(zip(now, then, strict=True)):
            assert_still_holds(*pair, f"{where}[{at}]")
    else:
        # Base models compute in 32 bits, whose last digit depends on the processor.
        assert now == (pytest.approx(then, abs=1e-6) if isinstance(then, float) else then), where


@pytest.mark.parametrize("name", ["trained", "parity", "external", "supplied"])
def test_a_model_folder_decides_as_it_did(release, name, tmp_path):
    folder = release / "models" / name
    then = json.loads(unzipped(release / "decisions.json.gz"))[name]
    ifac("score", folder, release / "rows.csv", "--out", tmp_path / "out.jsonl")
    now = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert_still_holds(now, then)
    assert any(row["explanation"]["situation_test"] for row in then)
    assert load(folder).version == json.loads((folder / "manifest.json").read_text())["version"]


def restore(release, database_url, tmp_path, request):
    """Puts the stored database in place, and returns what its server showed."""
    kind = database_url.partition(":")[0]
    if kind == "sqlite":
        (tmp_path / "ifac.db").write_bytes(unzipped(release / "sqlite.db.gz"))
    else:
        psql = [request.getfixturevalue("postgres").bin / "psql", "-v", "ON_ERROR_STOP=1"]
        dump = unzipped(release / "postgresql.sql.gz")
        subprocess.run([*psql, database_url], input=dump, check=True, capture_output=True)
    shutil.copy(release / "keys.toml", tmp_path / "ifac-keys.toml")
    return json.loads(unzipped(release / f"{kind}.json.gz"))


def test_a_database_holds_all_that_it_did_and_its_job_goes_on(
    release, database_url, tmp_path, request
):
    then = restore(release, database_url, tmp_path, request)
    model = release / "models" / "trained"
    with serving(model, tmp_path, "--database", database_url, keys=then["keys"]) as server:
        assert_still_holds(snapshot(server, then["finished_job"]), then["snapshot"])
        assert_still_holds(job_result(server, then["unfinished_job"]), then["its_rows"])

        earlier = then["snapshot"]["/decisions/loan-2"]
        retry = {"features": earlier["features"], "id": "loan-2"}
        again = server.ok("POST", "/predict", json=retry, headers=server.key("score"))
        assert again["model"] == earlier["model"] != server.predict(people(1)[0])["model"]
        assert server.post("/predict", json=retry, headers=server.key("review")).status_code == 403

        case = then["snapshot"]["/reviews?limit=500"]["reviews"][0]
        assert server.get("/console/case", params={"id": case["id"]}).is_success
        verdict = server.ok("POST", f"/reviews/{case['id']}", json={"decision": "granted"})
        assert verdict["id"] == int(then["snapshot"]["/verdicts?limit=500"]["next"]) + 1
        reports = server.ok("GET", "/fairness?from=2020-01-01&to=2100-01-01")["reports"]
        assert sum(report["decisions"] for report in reports) == 400 + 59 + 1200 + 1


def test_no_history_vanishes_though_its_versions_had_different_targets(
    release, database_url, tmp_path, request, caplog
):
    then = restore(release, database_url, tmp_path, request)["snapshot"]
    cases = then["/reviews?limit=500"]["reviews"]
    old = then["/decisions/loan-2"]["model"]
    renamed = old.replace("loan:", "repaid:")
    with closing(Store(database_url)) as store, store.write() as connection:
        for table in ("model_files", "decisions", "rollups", "jobs"):
            send(connection, f"UPDATE {table} SET model = ? WHERE model = ?", renamed, old)
        send(connection, "UPDATE state SET number = 1 WHERE name = 'paused'")
    for name in ("mortgages", "repaid"):
        fitted(name=name).save(tmp_path / name)

    def shown(client):
        queue = [case["id"] for case in client.get("/reviews?limit=500").json()["reviews"]]
        assert f"ifac_review_queue_length {len(queue)}.0" in client.get("/metrics").text
        assert client.get("/pause").json()["paused"]
        reports = client.get("/fairness?from=2020-01-01&to=2100-01-01").json()["reports"]
        verdicts = client.get("/verdicts?limit=500").json()["verdicts"]
        return queue, len(verdicts), sum(report["decisions"] for report in reports)

    with client_of(tmp_path / "mortgages", database_url) as first:
        queue, verdicts, decisions = shown(first)
        assert queue == [case["id"] for case in cases]
        assert verdicts == len(then["/verdicts?limit=500"]["verdicts"])
        assert "takes over this database's history" in caplog.text
        with client_of(tmp_path / "repaid", database_url) as second:
            kept, taken = shown(first), shown(second)
            assert second.get("/decisions/loan-2").is_success
        assert taken[0] == [case["id"] for case in cases if case["model"] == old] != []
        assert kept[0] == [case["id"] for case in cases if case["model"] != old] != []
        assert (kept[1] + taken[1], kept[2] + taken[2]) == (verdicts, decisions)
        assert first.get("/decisions/loan-2").status_code == 404
