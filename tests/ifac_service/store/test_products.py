"""Two services on one database."""

import logging

import pytest

from harness.applicants import FEATURES, applicants, fitted, people
from ifac import IfacError
from tests.ifac_service.support import client_of, run, run_job


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("products")
    for name in ("cards", "mortgages"):
        fitted(name=name).save(folder / name)
    return folder / "cards", folder / "mortgages"


def send(client, count, seed):
    rows = [
        {"id": f"case-{at}", "subject": "her", "features": person}
        for at, person in enumerate(people(count, seed))
    ]
    return client.post("/predict/batch", json={"rows": rows}).json()["decisions"]


def test_they_cannot_see_or_pause_each_other_and_may_use_the_same_ids(
    folders, database_url, caplog
):
    with (
        caplog.at_level(logging.WARNING),
        client_of(folders[0], database_url) as cards,
        client_of(folders[1], database_url, runs_jobs=True) as mortgages,
    ):
        assert "'mortgages' is new, and starts with no history" in caplog.text
        cards.put("/pause", json={"paused": True})
        paused, decided = send(cards, 60, 1), send(mortgages, 40, 2)
        assert {answer["reason"] for answer in paused} == {"paused"}
        assert "paused" not in {answer["reason"] for answer in decided}
        assert mortgages.get("/pause").json() == {"paused": False, "changed": None}
        waiting = [answer["id"] for answer in decided if answer["action"] == "abstain"]

        assert mortgages.get("/decisions/case-50").status_code == 404
        assert mortgages.post("/reviews/case-50", json={"decision": "granted"}).status_code == 404
        cards.post("/reviews/case-1", json={"decision": "granted"})
        labels = [{"id": id, "outcome": "granted"} for id in ("case-2", "case-50")]
        assert mortgages.post("/outcomes", json={"outcomes": labels}).json()["recorded"] == 1
        assert cards.get("/decisions/case-2").json()["outcome"] is None
        assert mortgages.get("/decisions/case-1").json()["review"] is None
        held = [client.post("/claims").json()["review"]["id"] for client in (cards, mortgages)]
        assert held == ["case-0", waiting[0]]

        for client, name, count, cases, verdicts in (
            (cards, "cards", 60, 59, 1),
            (mortgages, "mortgages", 40, len(waiting), 0),
        ):
            queue = client.get("/reviews").json()["reviews"]
            assert (len(queue), queue[0]["claimed_by"]) == (cases, "local")
            assert f"ifac_review_queue_length {cases}.0" in client.get("/metrics").text
            assert f"{cases} open cases" in client.get("/console").text
            assert len(client.get("/verdicts").json()["verdicts"]) == verdicts
            assert len(client.get("/decisions?subject=her").json()["decisions"]) == count
            for query in ("", "?from=2020-01-01"):
                (report,) = client.get(f"/fairness{query}").json()["reports"]
                assert (report["model"].split(":")[0], report["decisions"]) == (name, count)
            audit = run("audit", "--database", database_url, "--product", name, "--json")
            assert (audit["rows"], len(audit["period"]["pauses"])) == (count, verdicts)

        rows, key = applicants(20)[FEATURES], {"idempotency-key": "tonight"}
        stalled = cards.post(
            "/jobs", content=rows.to_csv(), headers=key | {"content-type": "text/csv"}
        )
        job = run_job(mortgages, rows, **key)
        assert (job["status"], cards.get(f"/jobs/{job['id']}").status_code) == ("done", 404)
        assert cards.get(f"/jobs/{stalled.json()['id']}").json()["done"] == 0

        with pytest.raises(IfacError, match="--product: 'cards', 'mortgages'"):
            run("erase", "her", "--database", database_url)
        assert run("compare", folders[0], "--database", database_url, "--json")["rows"] == 60
        assert "erased: 60" in run("erase", "her", "--database", database_url, "--product", "cards")
        assert "purged: 0" in run(
            "purge", "--older-than", 0, "--database", database_url, "--product", "cards"
        )
        assert len(mortgages.get("/reviews").json()["reviews"]) == len(waiting)


@pytest.mark.parametrize("name", ["a/b", "", " cards", "x" * 65])
def test_a_name_must_fit_in_an_address(name):
    with pytest.raises(IfacError, match="`name` has up to 64"):
        fitted(name=name)
