"""A reviewer's work, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.ifac_service.console.support import (
    PEOPLE,
    case_path,
    click,
    decision,
    follow,
    person,
    press,
    queued,
    sign_in,
    token_in,
    visit,
)


def test_a_reviewer_signs_in_and_the_verdict_reaches_the_log_and_the_metrics(site, model, page):
    site.batch([person(model, "fair_certain", sex="Female", race="White")] * 40)
    id = site.predict(person(model, "unfair_certain", sex="Female", race="White"))["id"]

    def approved(stage):
        labels = {"group": "sex=Female,race=White", "stage": stage}
        (rate,) = site.metric("ifac_positive_decision_rate", **labels)
        (cases,) = site.metric("ifac_positive_decision_rate_cases", **labels)
        return round(rate.value * cases.value), cases.value

    (hits, cases), automated = approved("final"), approved("automated")
    page.goto(site.url)
    sign_in(page, site)
    page.get_by_role("link", name=id).click()
    page.get_by_role("radio", name="granted").check()
    page.get_by_label("Note").fill("Her neighbours are alike.\nSo she gets it.")
    click(page, "Save and go on")
    expect(page.get_by_role("status")).to_contain_text(f"Saved the verdict granted for {id}")
    expect(page.get_by_text("Nothing is waiting for review")).to_be_visible()
    found = decision(site, id)
    assert found["final_decision"] == "granted"
    assert found["review"]["reviewer"] == "review"
    assert found["review"]["note"] == "Her neighbours are alike.\nSo she gets it."
    assert approved("final") == (hits + 1, cases + 1)
    assert approved("automated") == automated
    assert site.metric("ifac_review_queue_length")[0].value == 0
    click(page, "Sign out")
    expect(page.get_by_label("Your key")).to_be_visible()


def test_the_keyboard_works_through_a_filtered_queue(site, model, page):
    reasons = "unfair_certain", "unseen_value", "unfair_certain", "unfair_certain"
    first, unseen, skipped, last = queued(site, model, *reasons)
    visit(page, site, "/console?reason=unfair_certain")
    press(page, "r")
    expect(page.locator("h1")).to_contain_text(first)
    page.keyboard.type("1n2 is not a shortcut in a note")
    press(page, "Control+Enter")
    expect(page.locator("h1")).to_contain_text(skipped)
    expect(page.get_by_label("Note")).to_have_value("")
    press(page, "Alt+s")
    expect(page.locator("h1")).to_contain_text(last)
    page.keyboard.press("2")
    press(page, "Control+Enter")
    expect(page.locator("h1")).to_contain_text(skipped)
    press(page, "Alt+s")
    expect(page.get_by_text("No other case that matches the filters is free")).to_be_visible()
    assert decision(site, first)["review"]["note"] == "2 is not a shortcut in a note"
    verdicts = [decision(site, id)["final_decision"] for id in (first, unseen, skipped, last)]
    assert verdicts == ["granted", None, None, "refused"]


def test_a_case_can_be_decided_with_tab_and_no_script(site, model, browser):
    (id,) = queued(site, model, "unfair_certain")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        visit(page, site, case_path(id))
        page.get_by_role("link", name="Go to the verdict").press("Enter")
        for key in ("Tab", "Tab", "Space", "Tab", "o", "k", "Tab"):
            page.keyboard.press(key)
        press(page, "Enter")
    review = decision(site, id)["review"]
    assert (review["decision"], review["note"]) == ("granted", "ok")


def test_a_case_that_another_reviewer_holds_says_so_and_is_passed_over(site, model, page):
    held, free = queued(site, model, "unfair_certain", "unseen_value")
    visit(page, site, "/console")
    site.ok("POST", "/claims", headers=site.key("second"))
    click(page, f"Take {held}")
    expect(page.get_by_text("second is reviewing this case")).to_be_visible()
    page.get_by_role("link", name="Back to the queue").click()
    expect(page.get_by_role("row", name=held)).to_contain_text("Held by second")
    click(page, "Review the next case")
    expect(page.locator("h1")).to_contain_text(free)
    holders = [case["claimed_by"] for case in site.ok("GET", "/reviews")["reviews"]]
    assert holders == ["second", "review"]


def test_a_lost_race_keeps_the_note_and_replaces_only_on_a_second_try(site, model, browser):
    (id,) = queued(site, model, "unfair_certain")
    note = "\nA long thought </textarea>"
    # With no script, only the server can have kept the note.
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        visit(page, site, case_path(id))
        page.get_by_role("radio", name="granted").check()
        page.get_by_label("Note").fill(note)
        theirs = {"decision": "refused", "note": "Too little income"}
        first = site.ok("POST", f"/reviews/{id}", json=theirs, headers=site.key("second"))
        click(page, "Save and go on")
        assert "Meanwhile second decided refused" in page.get_by_role("alert").inner_text()
        assert "Too little income" in page.locator("#standing").inner_text()
        assert page.get_by_label("Note").input_value() == note
        assert decision(site, id)["review"] == first
        click(page, "Replace the verdict")
    found = decision(site, id)
    assert (found["final_decision"], found["review"]["note"]) == ("granted", note)
    assert found["earlier_reviews"] == [first]


def test_a_note_outlasts_the_end_of_a_session_and_goes_once_saved(site, model, page):
    (id,) = queued(site, model, "unseen_value")
    visit(page, site, case_path(id))
    page.keyboard.type("1nWritten before lunch")
    page.context.clear_cookies()
    press(page, "Control+Enter")
    sign_in(page, site)
    expect(page.get_by_label("Note")).to_have_value("Written before lunch")
    page.keyboard.press("1")
    click(page, "Save and stay")
    expect(page.locator("#standing")).to_contain_text("Written before lunch")
    expect(page.get_by_label("Note")).to_have_value("")


def test_a_form_that_is_sent_twice_gives_one_verdict(site, model):
    (id,) = queued(site, model, "unseen_value")
    form = {"token": token_in(site.get("/console")), "decision": "granted", "note": "Once"}
    assert [site.post(case_path(id), data=form).status_code for _ in range(2)] == [303, 303]
    assert site.post(case_path(id), data=form | {"note": "Other"}).status_code == 409
    assert decision(site, id)["earlier_reviews"] == []


@pytest.mark.parametrize(
    "fields", [{}, {"decision": "maybe"}, {"decision": "granted", "note": "Kept" * 2501}]
)
def test_a_refused_verdict_shows_its_note_again(site, model, fields):
    (id,) = queued(site, model, "unseen_value")
    form = {"token": token_in(site.get("/console")), "note": "Kept"} | fields
    response = site.post(case_path(id), data=form)
    assert response.status_code == 422
    assert f"{form['note']}</textarea>" in response.text
    assert decision(site, id)["review"] is None


@pytest.mark.parametrize(
    ("reason", "said"), [("fair_certain", "kept"), ("unfair_uncertain", "flipped")]
)
def test_a_keep_or_a_flip_is_opened_by_its_id_and_overruled(site, model, page, reason, said):
    answer = site.predict(person(model, reason))
    visit(page, site, "/console")
    page.get_by_label("Decision id").fill(answer["id"])
    click(page, "Search")
    expect(page.locator("#standing")).to_contain_text(re.compile(f"{said}.* {answer['decision']}"))
    page.get_by_role("radio", name="overrules IFAC").check()
    click(page, "Save the verdict")
    expect(page.get_by_role("button", name="Replace the verdict")).to_be_visible()
    both = {decision(site, answer["id"])["final_decision"], answer["decision"]}
    assert both == {"granted", "refused"}


def test_filters_and_paging_list_what_the_api_lists(site, model, page):
    women = [person(model, "unfair_certain", sex="Female", race="White")] * 27
    site.batch([person(model, "unseen_value"), *women, person(model, "unseen_value")])
    wanted = site.ok("GET", "/reviews?reason=unfair_certain")["reviews"]
    visit(page, site, "/console")
    page.get_by_label("Reason").select_option(label="Possibly unfair")
    page.get_by_label("Group").select_option(label="sex=Female, race=White")
    page.get_by_label("Rule").select_option(wanted[0]["rule"])
    click(page, "Filter")
    listed = page.locator("tbody th").all_inner_texts()
    with page.expect_navigation():
        page.get_by_role("link", name="Later cases").click()
    assert len(listed) == 25
    assert listed + page.locator("tbody th").all_inner_texts() == [case["id"] for case in wanted]
    page.get_by_label("Waiting at least").select_option(label="1 hour")
    click(page, "Filter")
    expect(page.get_by_text("No open case matches these filters")).to_be_visible()
    expect(page.get_by_label("Waiting at least")).to_have_value("1.0")


def test_an_admin_pauses_and_resumes(site, page):
    visit(page, site, "/console/overview", "admin")
    page.get_by_text("Pause switch: off").click()
    click(page, "Pause automated decisions")
    try:
        answer = site.predict(PEOPLE[0])
        page.goto(site.url + case_path(answer["id"]))
        expect(page.locator(".banner")).to_contain_text("paused (admin")
        expect(page.locator("h1")).to_contain_text("Paused")
    finally:
        page.goto(f"{site.url}/console/overview")
        page.get_by_text("Pause switch: on").click()
        click(page, "Resume automated decisions")
    assert answer["reason"] == "paused" != site.predict(PEOPLE[0])["reason"]
    expect(page.locator(".banner")).to_have_count(0)


def test_possibly_unfair_cases_come_first_even_for_a_reviewer_who_has_skipped(site, model, page):
    skipped, uncertain, last = queued(site, model, *["unseen_value"] * 3)
    visit(page, site, "/console")
    press(page, "r")
    expect(page.locator("h1")).to_contain_text(skipped)
    press(page, "Alt+s")
    expect(page.locator("h1")).to_contain_text(uncertain)
    (unfair,) = queued(site, model, "unfair_certain")
    assert site.get("/console").text.index(unfair) < site.get("/console").text.index(skipped)
    for following in (unfair, last, skipped):
        page.keyboard.press("1")
        press(page, "Control+Enter")
        expect(page.locator("h1")).to_contain_text(following)


def test_a_subject_is_found_and_linked(site, model, page):
    reasons = "fair_certain", "unfair_certain", "unseen_value"
    ids = [site.predict(person(model, reason), subject="c/17 é")["id"] for reason in reasons]
    site.predict(PEOPLE[0], subject="c/17")
    visit(page, site, "/console")
    page.get_by_label("Decision id or subject").fill("  c/17 é\t")
    click(page, "Search")
    assert page.locator("tbody th").all_inner_texts() == ids[::-1]
    follow(page, ids[1])
    follow(page, "c/17 é")
    expect(page.locator("tbody th")).to_have_count(3)
    page.get_by_label("Decision id or subject").fill(f" {ids[0]} ")
    click(page, "Search")
    expect(page.locator("h1")).to_contain_text(f"Case {ids[0]}")
    assert "No decision has this id or subject" in site.get("/console/search?q=nobody").text


def test_a_long_search_goes_on_without_a_gap(site, page):
    rows = [{"features": features, "subject": "often"} for features in PEOPLE[:30]]
    ids = [
        each["id"] for each in site.ok("POST", "/predict/batch", json={"rows": rows})["decisions"]
    ]
    visit(page, site, "/console/search?q=often")
    first = page.locator("tbody th").all_inner_texts()
    follow(page, "Earlier decisions")
    assert first + page.locator("tbody th").all_inner_texts() == ids[::-1]
