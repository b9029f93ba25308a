"""Faults of the database, and of the way to it."""

import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from harness.applicants import people
from harness.machine import IFAC
from harness.postgres import Postgres
from harness.relay import relay
from harness.servers import wait_for
from ifac_service.domain.errors import DatabaseUnavailable
from ifac_service.store import retention
from loadtests.faults.drill import LONGEST_WAIT, PERSON


def gauges(server):
    return [server.metric(f"ifac_database_{name}")[0].value for name in ("up", "writable")]


def frozen_postgres(drill):
    server = drill.start(drill.postgres.database())
    with drill.postgres.frozen():
        drill.outage()
        assert {("/predict", 503), ("/readyz", 503), ("/reviews", 503)} <= set(drill.failures)
        assert gauges(server) == [0, 0]


def sigterm_while_frozen(drill):
    server = drill.start(drill.postgres.database())
    with drill.postgres.frozen():
        time.sleep(0.5)
        started = time.monotonic()
        assert server.stop() == 0
        assert time.monotonic() - started < 1.5 * LONGEST_WAIT
    server.start()


def silent_connections(drill):
    port, silence = drill.stack.enter_context(relay(drill.postgres.port))
    drill.start(drill.postgres.database().replace(f":{drill.postgres.port}/", f":{port}/"))
    silence()


def failover(drill):
    primary = drill.stack.enter_context(closing(Postgres()))
    url = primary.database()
    standby = drill.stack.enter_context(closing(Postgres(primary)))
    drill.start(url.replace("@", f"@127.0.0.1:{standby.port},"))
    primary.stop("fast")
    drill.outage()
    standby.run("pg_ctl", "-D", "data", "-w", "promote")


def read_only_postgres(drill):
    server = drill.start(url := drill.postgres.database())
    name = url.rpartition("/")[2]
    drill.postgres.sql(
        f"ALTER DATABASE {name} SET default_transaction_read_only = on",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    wait_for(lambda: gauges(server) == [1, 0], 10)
    drill.outage()
    # The connections that are open stay read-only.
    drill.postgres.sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")


def stalled_replica(drill):
    drill.start(drill.postgres.database())
    with drill.store() as other, suppress(DatabaseUnavailable), other.write() as connection:
        for table in ("state", "rollups"):
            connection.exec_driver_sql(f"SELECT FROM {table} FOR UPDATE")
        drill.outage()
    assert not drill.failures, drill.failures


def pgbouncer_and_repeatable_read(drill):
    url = drill.postgres.database()
    level = "default_transaction_isolation = 'repeatable read'"
    drill.postgres.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET {level}")
    server = drill.start(drill.stack.enter_context(drill.postgres.pooled(url)))
    # Batches have a thread of their own, and so meet the requests on the hourly counts' row.
    for _ in range(60):
        server.batch([PERSON] * 20)
    assert not drill.failures, drill.failures


def purge_beside_outcomes(drill):
    server = drill.start(drill.postgres.database())
    # The purge takes the rows by time, and outcomes by id: here those orders are opposite.
    ids = [f"{9999 - at}" for at in range(3000)]
    drill.postgres.sql(
        'INSERT INTO decisions (key, id, model, source, caller, features, "group", unseen, '
        "prediction, rules, unfair, reason) SELECT n + 1, 9999 - n, model, source, caller, "
        'features, "group", unseen, prediction, rules, unfair, reason '
        "FROM (SELECT * FROM decisions LIMIT 1) AS one, generate_series(0, 2999) AS n",
        database=drill.url.rpartition("/")[2],
    )

    def post():
        for label in ("granted", "refused") * 3:
            server.ok(
                "POST", "/outcomes", json={"outcomes": [{"id": i, "outcome": label} for i in ids]}
            )

    with ThreadPoolExecutor(1) as pool, drill.store() as store:
        posting = pool.submit(post)
        time.sleep(0.05)
        assert retention.purge(store, 10**9, None).decisions == len(ids)
        posting.result()


def locked_sqlite(drill):
    server = drill.start(drill.sqlite)
    with closing(sqlite3.connect(drill.folder / "ifac.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        drill.outage()
        started = time.monotonic()
        assert server.get("/livez").is_success and time.monotonic() - started < 2
        assert gauges(server) == [1, 0]


def erase_beside_a_reader(drill):
    server = drill.start(drill.sqlite)
    server.predict(PERSON, subject="marker-4711")
    with closing(sqlite3.connect(drill.folder / "ifac.db")) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM decisions")
        done = subprocess.run([IFAC, "erase", "marker-4711"], cwd=drill.folder, capture_output=True)
        assert done.returncode == 3 and b"bytes remain" in done.stderr
    files = [drill.folder / name for name in ("ifac.db", "ifac.db-wal")]
    wait_for(lambda: not any(b"marker-4711" in file.read_bytes() for file in files), 30)
    assert not drill.failures and max(drill.waits) < 2.5


def backup_under_traffic(drill):
    drill.start(drill.sqlite).batch(people(10_000))
    before = set(drill.answered)
    subprocess.run([IFAC, "backup", "copy.db"], cwd=drill.folder, check=True, capture_output=True)
    with closing(sqlite3.connect(drill.folder / "copy.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert before <= {id for (id,) in copy.execute("SELECT id FROM decisions")}
    assert (drill.folder / "copy.db").stat().st_mode & 0o077 == 0
    assert not drill.failures, drill.failures


SCENARIOS = (
    frozen_postgres,
    sigterm_while_frozen,
    silent_connections,
    failover,
    read_only_postgres,
    stalled_replica,
    pgbouncer_and_repeatable_read,
    purge_beside_outcomes,
    locked_sqlite,
    erase_beside_a_reader,
    backup_under_traffic,
)
