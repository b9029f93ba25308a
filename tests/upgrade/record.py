"""Has a released IFAC write model folders and databases, for `test_releases.py` to open.

    python -m tests.upgrade.record PATH/TO/RELEASED/bin/ifac tests/upgrade/releases/VERSION

It uses only that release's command and routes. Every row is synthetic.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import skops.io
import sqlalchemy as sa
import tomli_w
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from harness.applicants import FEATURES, SPEC, applicants, people
from harness.postgres import Postgres
from harness.servers import ROLES, free_port, running, wait_for
from tests.upgrade.snapshot import SUBJECTS, job_result, snapshot

EXPERT = {"group": {"race": "Black"}, "conditions": {"job": "Care"}, "reason": "An audit"}
#: One folder for each way to store a base model, and for each policy.
MODELS = {
    "trained": {
        "model": {"kind": "xgboost", "use_sensitive": True, "params": {"n_estimators": 10}},
        "rules": {"add": [EXPERT]},
    },
    "parity": {"policy": {"kind": "parity", "max_pdr_gap": 0.3, "max_fnr_gap": 0.3}},
    "external": {
        "model": {"kind": "external", "score_column": "score", "cutoff": 0.6},
        "policy": {"kind": "uncertainty"},
    },
    "supplied": {"model": {"kind": "file", "path": "owner.skops"}, "policy": {"kind": "full"}},
}
CSV = {"Content-Type": "text/csv"}
#: These let a job commit its first chunk and no more.
STALL = {
    "sqlite": "CREATE TRIGGER stall BEFORE DELETE ON job_chunks WHEN old.first_row > 0 "
    "BEGIN SELECT raise(ABORT, 'stalled'); END",
    "postgresql": "CREATE FUNCTION stall() RETURNS trigger AS "
    "'BEGIN PERFORM pg_sleep(20); RETURN old; END' "
    "LANGUAGE plpgsql; CREATE TRIGGER stall BEFORE DELETE ON job_chunks FOR EACH ROW "
    "WHEN (old.first_row > 0) EXECUTE FUNCTION stall()",
}
RESUME = {"sqlite": "DROP TRIGGER stall", "postgresql": "DROP FUNCTION stall CASCADE"}


def run(*command, cwd):
    done = subprocess.run([*map(str, command)], cwd=cwd, check=True, capture_output=True, text=True)
    return done.stdout


def execute(url, sql):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.exec_driver_sql(sql)
    engine.dispose()


def write_json(path, value):
    path.write_bytes(gzip.compress(json.dumps(value).encode(), mtime=0))


def record_models(ifac, work, out):
    applicants(1500).to_csv(work / "train.csv", index=False)
    owners = applicants(1000, seed=2)
    encoder = (OneHotEncoder(handle_unknown="ignore"), ["sex", "race", "education", "job"])
    owner = make_pipeline(
        make_column_transformer(encoder, remainder="passthrough"),
        RandomForestClassifier(10, max_depth=4, random_state=0),
    )
    skops.io.dump(owner.fit(owners[FEATURES], owners.loan), work / "owner.skops")
    rows = applicants(400, seed=3)
    rows.loc[0, "job"], rows.loc[1, "sex"], rows.loc[2, "income"] = "Pilot", None, None
    rows.to_csv(out / "rows.csv", index=False)
    decisions = {}
    for name, changes in MODELS.items():
        (work / "spec.toml").write_text(tomli_w.dumps(SPEC | changes))
        folder = out / "models" / name
        run(ifac, "fit", "train.csv", "--spec", "spec.toml", "--out", folder, cwd=work)
        run(ifac, "score", folder, out / "rows.csv", "--out", "scored.jsonl", cwd=work)
        decisions[name] = [*map(json.loads, (work / "scored.jsonl").read_text().splitlines())]
    write_json(out / "decisions.json.gz", decisions)


def fill(server, numbers):
    """Decisions, verdicts and outcomes, as their own roles post them."""
    caller, reviewer = server.key("score"), server.key("review")
    rows = [
        {"features": person, "id": f"loan-{number}", "subject": SUBJECTS[number % 20]}
        for number, person in zip(numbers, people(len(numbers), seed=numbers[0]), strict=True)
    ]
    rows[0]["features"]["job"] = "Pilot"
    server.ok("POST", "/predict/batch", json={"rows": rows[:-3]}, headers=caller)
    server.ok("PUT", "/pause", json={"paused": True})
    server.ok("POST", "/predict/batch", json={"rows": rows[-3:]}, headers=caller)
    server.ok("PUT", "/pause", json={"paused": False})
    for row in rows[::9]:
        path = f"/reviews/{row['id']}"
        verdict = {"decision": "granted", "note": "Payslips seen ✓"}
        given = server.ok("POST", path, json=verdict, headers=reviewer)
    server.ok("POST", path, json={"decision": "refused", "replaces": given["id"]})
    outcomes = [
        {
            "id": row["id"],
            "outcome": ("granted", "refused")[at % 2],
            "observed_at": "2026-03-01T00:00:00Z",
        }
        for at, row in enumerate(rows[:-40])
    ]
    server.ok("POST", "/outcomes", json={"outcomes": outcomes}, headers=caller)


def record_database(ifac, work, out, url, keys):
    """Two model versions' decisions, a finished job, and one that a crash left half done."""
    kind = url.partition(":")[0]

    def serving(model, database=url):
        command = [ifac, "serve", out / "models" / model, "--port", port := free_port()]
        return running([*command, "--database", database], work, port, keys=keys)

    def post_job(server, frame, **params):
        headers = CSV | server.key("score")
        return server.ok("POST", "/jobs", content=frame.to_csv(), headers=headers, params=params)[
            "id"
        ]

    with serving("parity") as server:
        fill(server, range(0, 400, 2))
    with serving("trained", f"sqlite:///{work}/uninterrupted.db") as server:
        large = applicants(1200, seed=5)[FEATURES]
        whole = job_result(server, post_job(server, large))
    with serving("trained") as server:
        fill(server, range(1, 400, 2))
        small = applicants(60, seed=4)[FEATURES].astype({"income": object})
        small.loc[7, "income"] = "plenty"
        finished = post_job(server, small, review=True)
        job_result(server, finished)
        execute(url, STALL[kind])
        unfinished = post_job(server, large)
        wait_for(lambda: server.ok("GET", f"/jobs/{unfinished}")["done"])
        shown = snapshot(server, finished)
    execute(url, RESUME[kind])
    rows = [row | {"decision_id": f"{unfinished}.{row['id']:09d}"} for row in whole]
    expected = {"keys": keys, "finished_job": finished, "snapshot": shown}
    write_json(out / f"{kind}.json.gz", expected | {"unfinished_job": unfinished, "its_rows": rows})


def main(ifac, out):
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name, closing(Postgres()) as postgres:
        work = Path(name)
        record_models(ifac, work, out)
        keys = {r: run(ifac, "keys", "add", r, "--role", r, cwd=work).strip() for r in ROLES}
        shutil.copy(work / "ifac-keys.toml", out / "keys.toml")

        record_database(ifac, work, out, f"sqlite:///{work}/ifac.db", keys)
        with closing(sqlite3.connect(work / "ifac.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (out / "sqlite.db.gz").write_bytes(gzip.compress((work / "ifac.db").read_bytes(), mtime=0))

        record_database(ifac, work, out, url := postgres.database(), keys)
        dump = run(postgres.bin / "pg_dump", "--no-owner", url, cwd=work).splitlines(keepends=True)
        # Older versions of psql lack these two commands.
        portable = (line for line in dump if not line.startswith(("\\restrict", "\\unrestrict")))
        (out / "postgresql.sql.gz").write_bytes(gzip.compress("".join(portable).encode(), mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
