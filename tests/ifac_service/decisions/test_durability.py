"""The decision log keeps every answer, once, and the service refuses to answer without it."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from harness.applicants import applicants, fitted, people
from harness.servers import serving, wait_for
from ifac.core.errors import IfacError
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, metadata
from tests.support import ifac

PERSON, OTHER = people(2)


def logged(url):
    with closing(Store(url)) as store, store.read() as connection:
        return connection.scalars(sa.select(decisions.c.id)).all()


def test_the_migrations_give_the_tables_also_when_run_together(database_url):
    with ThreadPoolExecutor(3) as pool, closing(Store(database_url)) as store:
        list(pool.map(lambda url: ifac("migrate", "--database", url), [database_url] * 3))
        with store.write() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(IfacError, match="newer IFAC"):
            store.migrate()


def test_a_repeated_id_counts_once_on_any_worker_and_any_model(
    model_folder, database_url, tmp_path
):
    with serving(model_folder, tmp_path, "--database", database_url, "--workers", 2) as server:

        def send(number):
            return httpx.post(
                f"{server.url}/predict", json={"features": PERSON, "id": number % 10}
            ).json()

        with ThreadPoolExecutor(20) as pool:
            answers = list(pool.map(send, sorted(range(60), key=lambda number: number % 10)))
        assert [answer["id"] for answer in answers] == [str(n // 6) for n in range(60)]
        assert all(answer == answers[at // 6 * 6] for at, answer in enumerate(answers))
        assert server.post("/predict", json={"features": OTHER, "id": "0"}).status_code == 409
        rows = [{"features": each, "id": "a/b?c"} for each in (PERSON, OTHER, PERSON)]
        first, clash, again = server.ok("POST", "/predict/batch", json={"rows": rows})["decisions"]
        assert first == again and clash["error"]["status"] == 409
        assert sum(sample.value for sample in server.metric("ifac_decisions_total")) == 11
    fitted(applicants(seed=9)).save(tmp_path / "newer")
    with serving(tmp_path / "newer", tmp_path, "--database", database_url) as server:
        assert server.predict(PERSON, id="a/b?c") == first
        assert (
            first.items()
            <= (
                server.ok("GET", "/decisions/a%2Fb%3Fc") | {"explanation": first["explanation"]}
            ).items()
        )
        assert server.predict(PERSON)["model"] != first["model"]
    assert len(logged(database_url)) == 12


def test_after_kill_9_every_answer_received_is_in_the_log(model_folder, database_url, tmp_path):
    received = []
    with serving(model_folder, tmp_path, "--database", database_url) as server:

        def call():
            with suppress(httpx.TransportError):
                for _ in range(5000):
                    received.append(server.predict(PERSON)["id"])

        callers = [threading.Thread(target=call) for _ in range(16)]
        for caller in callers:
            caller.start()
        wait_for(lambda: len(received) > 500)
        server.kill()
        for caller in callers:
            caller.join()
    assert set(received) <= set(logged(database_url))


def assert_unavailable(server):
    response = server.post("/predict", json={"features": PERSON})
    assert response.status_code == 503 and response.headers["retry-after"]
    assert server.get("/readyz").status_code == 503
    assert server.get("/livez").status_code == 200


def test_with_the_database_stopped_clients_get_503_until_it_is_back(
    model_folder, postgres, tmp_path
):
    url = postgres.database()
    with serving(model_folder, tmp_path, "--database", url) as server:
        before = server.predict(PERSON)
        postgres.stop()
        try:
            assert_unavailable(server)
            assert [sample.value for sample in server.metric("ifac_database_up")] == [0]
        finally:
            postgres.start()
        wait_for(lambda: server.get("/readyz").is_success)
        after = server.predict(PERSON)
    assert sorted(logged(url)) == sorted([before["id"], after["id"]])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_when_files_cannot_grow_clients_get_503_until_they_can(model_folder, tmp_path):
    with serving(model_folder, tmp_path) as server:

        def limit(size):
            for process in server.processes():
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        limit(max(path.stat().st_size for path in tmp_path.glob("ifac.db*")) + 50_000)
        received = []
        for _ in range(2000):
            if not (response := server.post("/predict", json={"features": PERSON})).is_success:
                break
            received.append(response.json()["id"])
        assert_unavailable(server)
        limit(resource.RLIM_INFINITY)
        wait_for(lambda: server.get("/readyz").is_success)
        received.append(server.predict(PERSON)["id"])
    assert sorted(logged(f"sqlite:///{tmp_path}/ifac.db")) == sorted(received)
