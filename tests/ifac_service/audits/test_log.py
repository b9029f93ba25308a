"""`audit` and `compare` on a log that the real app wrote."""

import re
import time

import numpy as np
import pandas as pd
import pytest
import tomli_w

from harness.applicants import FEATURES, SPEC, applicants, fitted, records
from ifac import IfacError, load
from ifac_service.store import scans
from loadtests.audit import calibrated_chances
from tests.ifac_service.support import client_of, run

PEOPLE = applicants(3000, 7).assign(savings=lambda frame: 10 * frame.score)


def send(client, frame, columns=FEATURES, metadata=()):
    rows = [
        {
            "id": f"loan-{at}",
            "subject": f"customer-{at}",
            "features": {name: row[name] for name in columns},
            "metadata": {name: row[name] for name in metadata},
        }
        for at, row in zip(frame.index, records(frame), strict=True)
    ]
    return pd.DataFrame(
        client.post("/predict/batch", json={"rows": rows}).json()["decisions"], frame.index
    )


@pytest.fixture(scope="module")
def blind_folder(tmp_path_factory):
    fitted(model={"kind": "logistic"}, policy={"kind": "full"}).save(
        folder := tmp_path_factory.mktemp("blind") / "model"
    )
    return folder


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(scans, "PAGE_ROWS", 700)


def test_a_periods_audit_and_a_replay_of_the_serving_model(model_folder, database_url, tmp_path):
    with client_of(model_folder, database_url) as client:
        answers = [send(client, PEOPLE[:2900])]
        client.put("/pause", json={"paused": True})
        answers = pd.concat([*answers, send(client, PEOPLE[2900:])])
        client.put("/pause", json={"paused": False})
        judged = answers.index[(answers.action == "abstain") & (PEOPLE.sex == "Female")][:40]
        for at in judged:
            client.post(f"/reviews/loan-{at}", json={"decision": "granted", "note": "PRIVATE"})
        labels = [{"id": f"loan-{at}", "outcome": label} for at, label in PEOPLE.loan.items()]
        client.post("/outcomes", json={"outcomes": labels})
        (report,) = client.get("/fairness").json()["reports"]

    audit = run("audit", "--database", database_url, "--json", "--report", tmp_path / "audit.html")
    for column, values in report["stages"]["final"]["columns"].items():
        for value, rates in values.items():
            for name in ("pdr", "fnr", "fpr", "impact_ratio", "bad_among_approved"):
                assert audit["columns"][column][value][name] == pytest.approx(rates[name])
    women, period = audit["columns"]["sex"]["Female"], audit["period"]
    assert women["odds_ratio"]["value"] == pytest.approx(np.exp(-2), abs=0.03)
    lifted = np.mean([answers.base[at]["prediction"] == "refused" for at in judged])
    assert women["oversight"]["overridden_to_approval"]["value"] == pytest.approx(lifted)
    assert [(each["paused"], each["by"]) for each in period["pauses"]] == [
        (True, "local"),
        (False, "local"),
    ]
    assert (period["paused_decisions"], period["deleted"]) == (100, 0)
    waiting = (answers.action == "abstain").sum() - 40
    assert (period["reviews"]["reviewed"], period["reviews"]["undecided"]) == (40, waiting)
    assert 0 < period["reviews"]["median_hours"] < 0.1
    assert [(v["model"], v["decisions"]) for v in period["versions"]] == [(report["model"], 3000)]
    page = (tmp_path / "audit.html").read_text()
    assert "paused by local" in page
    assert not re.search(r"PRIVATE|customer-|loan-\d+\b|<script|https?://", page)

    same = run("compare", model_folder, "--database", database_url, "--json")
    assert (same["rows"], same["changed"], same["rules_lost"]) == (3000, 0, [])

    run("erase", "customer-5", "--database", database_url)
    printed = run("audit", "--database", database_url, "--min-impact-ratio", 0.8, status=4)
    assert "erased or purged, and are not counted: 1." in printed
    assert "is broken by sex=Female" in printed
    with pytest.raises(IfacError, match="no decisions in this period"):
        run("audit", "--database", database_url, "--to", "2020-01-01")


def test_race_can_be_left_out_and_come_later(blind_folder, model_folder, tmp_path):
    url, columns = f"sqlite:///{tmp_path}/ifac.db", [name for name in FEATURES if name != "race"]
    frame = applicants(9000, 2)
    frame["income"] -= 8 * (frame.race == "Black")
    with client_of(blind_folder, url) as client:
        approved = send(client, frame, columns).decision == "granted"
        assert "race" not in client.get("/model").json()["input_schema"]["required"]
    with client_of(model_folder, f"sqlite:///{tmp_path}/other.db") as client:
        assert send(client, frame[:1], columns).error[0]["field"] == "features.race"
    true = approved[frame.race == "Black"].mean() / approved[frame.race == "White"].mean()
    assert run("audit", "--database", url, "--json")["undisclosed"]["race"] == 9000
    file = tmp_path / "groups.csv"
    for groups, key, within in (
        (frame[["race"]].add_prefix("loan-", axis=0), "id", 1e-9),
        (calibrated_chances(frame.race, 2.5, 0).add_prefix("customer-", axis=0), "subject", 0.03),
    ):
        groups.to_csv(file, index_label=key)
        options = "--database", url, "--demographics", file, "--json"
        black = run("audit", *options)["columns"]["race"]["Black"]
        assert black["impact_ratio"]["value"] == pytest.approx(true, abs=within)
        assert black["odds_ratio"]["value"] == pytest.approx(1, abs=0.02)
        replayed = run("compare", blind_folder, *options)["columns"]["race"]["Black"]
        assert replayed["impact_ratio"]["new"] == pytest.approx(black["impact_ratio"]["value"])


def test_a_new_column_comes_from_metadata_and_each_version_is_audited(
    blind_folder, model_folder, tmp_path
):
    url, richer = f"sqlite:///{tmp_path}/ifac.db", tmp_path / "richer"
    features = SPEC["features"] | {"savings": {"kind": "numeric"}}
    fitted(PEOPLE, features=features, model={"kind": "logistic"}).save(richer)
    with client_of(blind_folder, url) as client:
        send(client, PEOPLE[:500])
        with pytest.raises(IfacError, match=r"has no 'savings'.*`metadata`"):
            run("compare", richer, "--database", url)
        served = send(client, PEOPLE[500:1500], metadata=["savings"])
    found = run("compare", richer, "--database", url, "--json", status=3)
    again = load(richer).decide(PEOPLE[500:1500])
    changed = (again.action != served.action) | (again.decision != served.decision)
    assert (found["rows"], found["skipped"], found["changed"]) == (1000, 500, changed.sum())
    assert "Who moves" in run("compare", richer, "--database", url, status=3)

    start = pd.Timestamp(time.time_ns()).isoformat()
    with client_of(richer, url) as client:
        send(client, PEOPLE[1500:2500], [*FEATURES, "savings"])
    with client_of(model_folder, url) as client:
        send(client, PEOPLE[2500:])
    audit = run("audit", "--database", url, "--json")
    assert [each["decisions"] for each in audit["period"]["versions"]] == [1500, 1000, 500]
    # Only the last version reads sex, though the second one's new feature carries it.
    others = [each["sex=Female"]["value"] for each in audit["other_versions"].values()]
    assert others == pytest.approx([1, np.exp(-2)], abs=0.05)
    assert f"unequal in others: {load(model_folder).version} gives" in " ".join(audit["conclusion"])
    assert audit["columns"]["sex"]["Female"]["odds_ratio"]["value"] == pytest.approx(1, abs=0.05)
    assert run("audit", "--database", url, "--json", "--from", start)["rows"] == 1500
    assert (
        run("audit", "--database", url, "--json", "--model", load(richer).version)["rows"] == 1000
    )


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_fit_audit_and_compare_read_an_export(blind_folder, model_folder, tmp_path, ending):
    url, export, plain = (
        f"sqlite:///{tmp_path}/ifac.db",
        tmp_path / f"log.{ending}",
        tmp_path / "plain.csv",
    )
    frame = PEOPLE[:1200].assign(loan=PEOPLE.loan[:1000])
    with client_of(blind_folder, url) as client:
        served = send(client, frame, metadata=["score"])
        labels = [
            {"id": f"loan-{at}", "outcome": label} for at, label in frame.loan.dropna().items()
        ]
        client.post("/outcomes", json={"outcomes": labels})
    run("export", "--database", url, "--out", export)
    frame.assign(final_decision=served.decision).to_csv(plain, index=False)
    spec = tmp_path / "spec.toml"
    spec.write_text(tomli_w.dumps(SPEC | {"model": {"kind": "external", "score_column": "score"}}))

    def results(data):
        run("fit", data, "--spec", spec, "--out", tmp_path / "fitted")
        return (
            load(tmp_path / "fitted").version,
            run("audit", data, "--spec", spec, "--json"),
            run("audit", data, "--spec", spec, "--decisions", "final_decision", "--json"),
            run("compare", blind_folder, model_folder, data, "--json"),
        )

    assert results(export) == results(plain)
    with pytest.raises(IfacError, match="no column 'savings'; the columns are 'education'"):
        run("audit", export, "--spec", spec, "--set", "features.savings.kind=numeric")
