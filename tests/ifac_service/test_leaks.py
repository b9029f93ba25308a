"""What must not get out under the default settings."""

import io
import subprocess
from contextlib import closing

import pandas as pd
import pytest
import sqlalchemy as sa

from harness.applicants import FEATURES, applicants, fitted, people
from harness.servers import free_port, make_keys, serving, wait_for
from ifac_service.store.store import Store
from ifac_service.store.tables import metadata
from ifac_service.store.urls import resolve
from tests.support import ifac

PERSON = people(1)[0]


def test_a_database_that_had_keys_is_never_served_without_them_unasked(model_folder, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    database = "--database", f"sqlite:///{tmp_path}/ifac.db"
    with serving(model_folder, elsewhere, *database) as server:
        assert server.get("/model").is_success and "auth is off" in server.log.read_text()
        for header in ("X-Forwarded-Proto", "X-Forwarded-For", "Forwarded"):
            assert server.get("/model", headers={header: "127.0.0.1"}).status_code == 403
    with serving(model_folder, tmp_path, keys=make_keys(tmp_path / "ifac-keys.toml")):
        pass
    refused = ifac("serve", model_folder, "--port", free_port(), *database, cwd=elsewhere, status=1)
    assert "has been served with keys" in refused.stderr
    with serving(model_folder, elsewhere, *database, env={"IFAC_AUTH": "off"}) as server:
        assert server.get("/model", headers={"X-Forwarded-Proto": "https"}).is_success


def everything_in(url):
    """Every row of every table and, on PostgreSQL, of its statistics."""
    with closing(Store(url)) as store, store.read() as connection:
        rows = [connection.execute(sa.select(table)).all() for table in metadata.sorted_tables]
        if not store.sqlite:
            rows.append(connection.exec_driver_sql("SELECT s::text FROM pg_stats AS s").all())
    return repr([tuple(row) for table in rows for row in table]).encode()


def test_after_erase_no_table_statistic_or_file_holds_the_person(database_url, tmp_path):
    frame = applicants(600).assign(case=range(600))
    frame.loc[:2, "job"] = "Rare-job"
    fitted(frame, id_column="case", policy={"coverage": 0.6}).save(tmp_path / "model")
    marked = PERSON | {"job": "MARKER-job"}
    with serving(tmp_path / "model", tmp_path, "--database", database_url) as server:
        for path in ("/model", "/openapi.json"):
            assert "Care" in server.get(path).text and "Rare-job" not in server.get(path).text
        for number in range(5):
            id = server.predict(marked, id=f"MARKER-{number}", subject="MARKER")["id"]
            server.ok("POST", f"/reviews/{id}", json={"decision": "granted", "note": "MARKER note"})
        first = server.predict(marked, id="MARKER-retried")
        assert server.predict(marked, id="MARKER-retried", subject="MARKER") == first
        other = {"features": marked, "id": "MARKER-retried", "subject": "someone else"}
        assert server.post("/predict", json=other).status_code == 409
        rows = pd.DataFrame([marked, marked | {"income": "MARKER"}, PERSON])[FEATURES]
        upload = rows.assign(case=["MARKER", "MARKER", "kept"], subject=["", " ", "kept"]).to_csv()
        job = server.ok("POST", "/jobs", content=upload, headers={"Content-Type": "text/csv"})["id"]
        wait_for(lambda: server.ok("GET", f"/jobs/{job}")["status"] == "done")
        with closing(Store(database_url)) as store, store.write() as connection:
            connection.exec_driver_sql("ANALYZE")
        assert b"MARKER" in everything_in(database_url)
        done = ifac("erase", "MARKER", "--database", database_url)
        assert "Decisions erased: 7. Job rows erased: 1." in done.stdout
        assert ("bytes remain" in done.stderr) == database_url.startswith("postgres")
        assert b"MARKER" not in everything_in(database_url)
        assert not [f for f in tmp_path.rglob("*") if f.is_file() and b"MARKER" in f.read_bytes()]
        assert "MARKER" not in server.get(f"/jobs/{job}").text
        result = pd.read_csv(io.BytesIO(server.get(f"/jobs/{job}/result").content))
        assert result.id.dropna().tolist() == ["kept"]


@pytest.mark.parametrize(
    "password", ["p@SECRET", "p@SEC/RET#", "a?b=SECRET@c", "p%40SECRET", "SEC:RET"]
)
def test_a_password_may_hold_any_sign_and_is_in_no_error(password):
    url = f"postgresql://ifac:{password}@127.0.0.1:{free_port()}/ifac?application_name=a@b"
    assert resolve(url).password == password.replace("%40", "@")
    assert resolve(url).query["application_name"] == "a@b"
    error = ifac("migrate", "--database", url, status=1).stderr
    assert "127.0.0.1" in error and "SEC" not in error and "RET" not in error


def test_a_backup_of_postgresql_restores(postgres, tmp_path):
    source, target = postgres.database(), postgres.database()
    ifac("migrate", "--database", source)
    ifac("backup", "--out", tmp_path / "ifac.dump", "--database", source)
    restore = [
        postgres.bin / "pg_restore",
        "--no-owner",
        "--dbname",
        target,
        tmp_path / "ifac.dump",
    ]
    subprocess.run(restore, check=True)
    assert "purged: 0" in ifac("purge", "--older-than", 1, "--database", target).stdout
    assert (tmp_path / "ifac.dump").stat().st_mode & 0o077 == 0
