"""The store on both databases: time, outcomes, the queue, verdicts and erasure."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa
from litestar.testing import TestClient

from harness.applicants import FEATURES, applicants, fitted, people, records
from harness.servers import wait_for
from ifac.core.rates import rate
from ifac_service.api.errors import as_problem
from ifac_service.app import create_app
from ifac_service.decisions.service import DecisionService
from ifac_service.domain.clock import HOUR, NEVER
from ifac_service.domain.errors import RequestError
from ifac_service.domain.identity import ANYONE
from ifac_service.domain.records import Outcome, PredictRequest, QueueFilter
from ifac_service.domain.settings import Settings
from ifac_service.monitoring.fairness import over_period, over_window
from ifac_service.monitoring.oversight import compare
from ifac_service.monitoring.window import RECENT, windows
from ifac_service.monitoring.workload import workload
from ifac_service.store import events, history, queue, retention, review_counts, tables, verdicts
from ifac_service.store.decision_log import find_record
from ifac_service.store.outcomes import record_outcomes
from ifac_service.store.periods import count_period
from ifac_service.store.queue import Span
from ifac_service.store.store import Store
from ifac_service.store.tables import model_files


@pytest.fixture
def store(database_url):
    with closing(Store(database_url)) as opened:
        opened.migrate()
        yield opened


@pytest.fixture
def decide(store, model):
    served = store.serve(store.register(model.to_files()))

    def decide(count, seed=1, audit_rate=0.0, subject=None):
        service = DecisionService(store, served, audit_rate)
        requests = (PredictRequest(person, subject=subject) for person in people(count, seed))
        return service.decide([service.validate(request, "caller") for request in requests])

    return decide


@pytest.fixture
def go_back(monkeypatch):
    """Sets the clock to so many hours ago."""
    real = time.time_ns
    return lambda hours: monkeypatch.setattr(time, "time_ns", lambda: real() - int(hours * HOUR))


def open_ids(store, by_due=False, **chosen):
    found, after = [], 0
    while after is not None:
        page, after = queue.open_cases(store, QueueFilter(**chosen), Span(after, by_due=by_due), 17)
        found += [case.id for case in page]
    return found


def test_late_outcomes_count_when_they_arrive_and_a_repeat_does_not_renew_them(
    store, decide, go_back
):
    go_back(24 * 60)
    outcomes = [Outcome(id=answer.id, outcome="Granted ") for answer in decide(1000)]
    go_back(24 * 30)
    record_outcomes(store, outcomes[:500], None)
    go_back(0)
    assert over_window(store, 7) == []
    receipt = record_outcomes(
        store,
        [
            *outcomes,
            Outcome(id="none", outcome="granted"),
            Outcome(id=outcomes[0].id, outcome="maybe"),
        ],
        None,
    )
    assert receipt.recorded == 1000
    assert [as_problem(each.error).status for each in receipt.rejected] == [404, 422]
    (report,) = over_window(store, 7)
    groups = report.stages["base"].groups.values()
    assert sum(rates.fnr.cases for rates in groups) == 500
    assert [rates.pdr.value for rates in groups] == [None] * 4


def test_any_period_counts_exactly_its_decisions(store, decide, go_back):
    random, times = np.random.default_rng(0), []
    for hours in random.uniform(0, 6, 12):
        go_back(hours)
        times += [find_record(store, answer.id, None).timestamp for answer in decide(5)]
    for start, end in np.sort(random.choice(times, (30, 2))).tolist():
        counted = sum(report.decisions for report in over_period(count_period(store, start, end)))
        assert counted == sum(start <= moment < end for moment in times)


def test_the_queue_holds_the_abstentions_oldest_first_and_filters(store, decide, go_back):
    go_back(5)
    old = [answer for answer in decide(200) if answer.action == "abstain"]
    go_back(0)
    waiting = old + [answer for answer in decide(200, seed=2) if answer.action == "abstain"]
    assert open_ids(store) == [answer.id for answer in waiting]
    assert open_ids(store, min_age_hours=4) == [answer.id for answer in old]
    unfair = [answer for answer in waiting if answer.reason == "unfair_certain"]
    assert open_ids(store, reason="unfair_certain") == [answer.id for answer in unfair]
    rule = unfair[0].explanation.rules[0]
    led = [answer.id for answer in waiting if answer.explanation.rules[:1] == (rule,)]
    assert open_ids(store, rule=rule.id) == led
    groups = store.model(old[0].model).schema.groups
    assert sorted(id for group in groups for id in open_ids(store, group=group)) == sorted(
        open_ids(store)
    )
    length, age = queue.backlog(store)
    assert length == len(waiting) and age == pytest.approx(5 * 3600, abs=300)


def test_a_sample_of_automated_decisions_is_audited(store, decide):
    automated = {a.id for a in decide(2000, audit_rate=0.2) if a.action != "abstain"}
    assert len(automated & set(open_ids(store))) / len(automated) == pytest.approx(0.2, abs=0.06)


def test_two_reviewers_are_never_handed_one_case(store, decide, go_back):
    go_back(1)
    decide(300)
    with ThreadPoolExecutor(8) as pool:
        cases = list(pool.map(lambda n: queue.claim_next(store, f"r{n}", QueueFilter()), range(32)))
    assert {case.id for case in cases} == set(open_ids(store, by_due=True)[:32])
    go_back(0)
    assert queue.claim_next(store, "later", QueueFilter()).id == open_ids(store, by_due=True)[0]


def test_a_second_verdict_must_name_the_first(store, decide):
    id = next(answer.id for answer in decide(100) if answer.action == "abstain")
    before, _ = queue.backlog(store)

    def give(reviewer, label="granted", replaces=None):
        try:
            return verdicts.add_verdict(store, id, label, reviewer, "why", replaces)
        except RequestError as error:
            return as_problem(error).status

    with ThreadPoolExecutor(6) as pool:
        (first,) = [result for result in pool.map(give, "abcdef") if result != 409]
    assert give("g", "perhaps", first.id) == 422
    second = give("g", "refused", first.id)
    assert give("h", "granted", first.id) == 409
    assert verdicts.feed(store, 0, 10, None) == [first, second]
    assert verdicts.feed(store, first.id, 10, None) == [second]
    stored = history.history_of(store, find_record(store, id, None), ANYONE)
    assert (stored.final_decision, stored.earlier_reviews) == ("refused", [first])
    assert id not in open_ids(store) and queue.backlog(store)[0] == before - 1


def test_while_paused_everything_is_abstained_from(store, decide):
    store.set_paused(True, "admin")
    paused = decide(50)
    assert {(a.action, a.reason, a.decision) for a in paused} == {("abstain", "paused", None)}
    assert open_ids(store, reason="paused") == [answer.id for answer in paused]
    store.set_paused(False, "admin")
    assert "paused" not in {answer.reason for answer in decide(50)}


def test_erasing_and_purging_delete_only_what_is_named(store, decide, go_back, tmp_path):
    go_back(48)
    decide(30, subject="old")
    go_back(0)
    kept, erased = decide(30, subject="kept"), decide(30, subject="gone-4711")
    verdicts.add_verdict(store, erased[0].id, "granted", "r", "note-4711", None)
    assert retention.erase(store, "gone-4711") == retention.Erased(30, 0, True, False)
    assert retention.purge(store, time.time_ns() - HOUR, "job").decisions == 0
    assert retention.purge(store, time.time_ns() - HOUR, None).decisions == 30
    (table,) = history.export(store, 0, time.time_ns(), None, flat=True)
    assert table["id"].to_pylist() == [answer.id for answer in kept]
    assert open_ids(store) == [answer.id for answer in kept if answer.action == "abstain"]
    assert queue.backlog(store)[0] == len(open_ids(store))
    assert verdicts.feed(store, 0, 10, None) == []
    for file in tmp_path.glob("ifac.db*"):
        assert b"-4711" not in file.read_bytes()


def test_a_period_s_totals_hold_this_hour_s_rules_and_survive_a_purge(store, decide):
    start = time.time_ns()
    answers = decide(300)
    middle = find_record(store, answers[150].id, None).timestamp
    (window,) = over_window(store, 7)
    assert over_period(count_period(store, start, time.time_ns())) == [window]
    assert window.rules and window.input_drift
    (half,) = over_period(count_period(store, start, middle))
    hits = sum(len(answer.explanation.rules) for answer in answers[:150])
    assert (half.decisions, sum(rule.hits for rule in half.rules.values())) == (150, hits)
    retention.purge(store, time.time_ns(), None)
    for end in (middle, time.time_ns(), time.time_ns() + 2 * HOUR):
        period = count_period(store, start, end)
        assert over_period(period) == [window]
        assert period.start % HOUR == 0 and period.end >= max(end, middle + 150)


def test_purge_drops_the_models_that_nothing_needs_and_keeps_their_rates(store, decide, model):
    def stored():
        with store.read() as connection:
            return set(connection.scalars(sa.select(model_files.c.model)))

    decide(200)
    before = over_window(store, 7)
    unused, latest = (store.register(fitted(applicants(900, n)).to_files()) for n in (1, 2))
    assert retention.purge(store, time.time_ns() - HOUR, None).models == [unused]
    assert retention.purge(store, time.time_ns(), None).models == [model.version]
    assert stored() == {latest}
    with closing(Store(store.url.render_as_string())) as restarted:
        assert over_window(restarted, 7) == before
        # A replica that still serves the dropped model stores it again with its next decision.
        (answer,) = decide(1)
        assert history.history_of(restarted, find_record(store, answer.id, None), ANYONE)
    assert stored() == {latest, model.version}


def test_a_scrape_loads_each_version_once_however_many_there_are(store, model, monkeypatch):
    for seed in range(9):
        spec = model.spec.model_copy(update={"seed": seed})
        variant = replace(model, checks=replace(model.checks, spec=spec))
        service = DecisionService(store, store.serve(store.register(variant.to_files())))
        service.decide([service.validate(PredictRequest(people(1)[0]), "caller")])
    with closing(Store(store.url.render_as_string())) as restarted:
        assert len(over_window(restarted, 7)) == 9
        monkeypatch.setattr(restarted, "files", pytest.fail)
        assert len(over_window(restarted, 7)) == 9


def test_each_column_alone_counts_whoever_states_it_and_gaps_name_their_groups(store, model):
    service = DecisionService(store, store.serve(store.register(model.to_files())))
    frame = applicants(3000, seed=4)
    frame.loc[::3, "sex"] = None
    requests = [
        service.validate(PredictRequest(each), "caller") for each in records(frame[FEATURES])
    ]
    start, answers = time.time_ns(), service.decide(requests)
    frame["final"], frame["probability"] = zip(
        *((a.decision, a.base.probability) for a in answers), strict=True
    )
    record_outcomes(store, [Outcome(id=a.id, outcome="refused") for a in answers[:500]], None)
    record_outcomes(
        store, [Outcome(id=a.id, outcome=y) for a, y in zip(answers, frame.loan, strict=True)], None
    )
    for at in range(40):
        frame.loc[at, "final"] = verdicts.add_verdict(
            store, answers[at].id, frame.loan[at], "r", "", None
        ).decision
    end = time.time_ns()
    service.decide([service.validate(PredictRequest(dict.fromkeys(FEATURES)), "caller")])
    (window,), (from_log,) = over_window(store, 7), over_period(count_period(store, start, end))
    decided = frame.dropna(subset="final").assign(
        yes=frame.final == "granted", bad=frame.loan == "refused"
    )
    for final in (window.stages["final"], from_log.stages["final"]):
        pdr, approved = decided.groupby("race").yes.mean(), decided[decided.yes].groupby("race")
        black = final.columns["race"]["Black"]
        assert black.impact_ratio.value == pytest.approx(pdr.Black / pdr.White)
        assert black.bad_among_approved.value == pytest.approx(approved.bad.mean().Black)
        assert black.expected_bad == pytest.approx(1 - approved.probability.mean().Black, abs=1e-5)
        pdr = decided.groupby("sex=" + decided.sex + ",race=" + decided.race).yes.mean()
        assert vars(final.gap_groups["pdr"]) == {"lowest": pdr.idxmin(), "highest": pdr.idxmax()}
        assert final.impact_group == pdr.idxmin()
        assert final.impact_ratio == pytest.approx(pdr.min() / pdr[final.reference])


@pytest.mark.parametrize("late", [0, 24 * 60])
@pytest.mark.parametrize("overruled", [0, 25])
@pytest.mark.parametrize("labelled", [0, 0.02, 0.2, 0.6, 1])
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_outcomes_for_few_refusals_give_no_fnr_and_no_drift(
    store, decide, go_back, labelled, overruled, late
):
    go_back(late)
    answers, random = decide(3000), np.random.default_rng(0)
    pairs = list(zip(answers, applicants(3000, 1).loan, strict=True))
    wronged = [a.id for a, label in pairs if a.decision == "refused" != label][:overruled]
    for id in wronged:
        verdicts.add_verdict(store, id, "granted", "r", "", None)
    go_back(0)
    # Newer decisions of another kind, whose outcomes are still to come.
    store.set_paused(True, "admin")
    decide(200 if late else 1, seed=2)
    seen = (
        Outcome(id=answer.id, outcome=label)
        for answer, label in pairs
        if answer.decision == "granted" or answer.id in wronged or random.random() < labelled
    )
    record_outcomes(store, list(seen), None)
    (report,) = over_window(store, 7)
    for group, rates in report.stages["automated"].groups.items():
        assert (rates.fnr.value is not None) == (labelled == 1), group
        assert abs(report.drift[group].fnr or 0) < 4


def test_possibly_unfair_cases_come_first_until_the_others_fall_due(store, decide, go_back):
    due = {}
    for seed, hours in enumerate((60, 30, 0)):
        go_back(hours)
        for each in (each for each in decide(200, seed) if each.action == "abstain"):
            due[each.id] = (24 if each.reason == "unfair_certain" else 72) - hours
    assert len(set(due.values())) == 6
    assert open_ids(store, by_due=True) == sorted(due, key=due.get)
    late = [id for id, hours in due.items() if hours < 0]
    for id in (late[0], max(due, key=due.get)):
        verdicts.add_verdict(store, id, "granted", "r", "", None)
    load = workload(store)
    assert (load.open, load.overdue, load.flow) == (len(due) - 2, len(late) - 1, (len(due), 2, 1))


def test_the_trend_and_the_recent_rate_follow_the_hours(store, model, decide, go_back):
    group, counts = "sex=Male,race=White", []
    for hours in (27, 26, 3, 0):
        go_back(hours)
        answers = zip(people(1000, hours), decide(1000, hours), strict=True)
        own = [a.decision for p, a in answers if (p["sex"], p["race"]) == ("Male", "White")]
        counts.append((own.count("granted"), len(own) - own.count(None)))
    (window,) = windows(store, 7)
    trend, (first, second, third, last) = window.trend(), np.array(counts)
    shown = [rate(*first + second), *[rate(0, 0)] * 11, rate(*third), rate(*last)]
    assert (trend.hours, trend.rates[group]) == (2, shown)
    assert last[1] < RECENT <= last[1] + third[1]
    assert window.recent()[group] == rate(*last + third)


def test_a_reviewer_counts_once_for_a_case_also_when_counted_afterwards(store, decide):
    random, latest, given = np.random.default_rng(0), {}, {}
    ids = [answer.id for answer in decide(60)]
    for _ in range(250):
        id, who, label = (
            str(random.choice(each)) for each in (ids, ["a", "b"], ["granted", "refused"])
        )
        latest[id] = verdicts.add_verdict(store, id, label, who, "", latest.get(id)).id
        given[who, id] = label
    counted = sorted(review_counts.since(store, 0))
    for each in compare(counted):
        own = [label for (who, _), label in given.items() if who == each.name]
        assert (each.overall.verdicts, each.overall.refusals) == (len(own), own.count("refused"))
    with store.write() as connection:
        connection.execute(sa.delete(tables.review_counts))
        connection.execute(sa.text("UPDATE state SET number = 250 WHERE name = 'uncounted'"))
    review_counts.count_earlier(store)
    assert sorted(review_counts.since(store, 0)) == counted


def test_a_server_purges_by_itself_only_if_asked(
    store, decide, go_back, model_folder, database_url
):
    go_back(24 * 31)
    old = decide(50)
    go_back(24 * 29)
    kept = [answer.id for answer in decide(50, seed=2) if answer.action == "abstain"]
    go_back(0)
    settings = Settings(model=model_folder, database_url=database_url, auth="off")
    with TestClient(create_app(settings), base_url="http://localhost") as client:
        assert client.get(f"/decisions/{old[0].id}").status_code == 200
    with TestClient(create_app(settings.model_copy(update={"retention_days": 30}))):
        (entry,) = wait_for(lambda: events.latest(store, "purge", None, None, NEVER, 9))
    assert entry.event.detail == "Decisions purged: 50, older than 30 days."
    assert open_ids(store) == kept
