"""Slips of the hand, ended sign-ins, lost holds and wrong addresses, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.ifac_service.console.support import (
    case_path,
    click,
    decision,
    expire_sessions,
    follow,
    person,
    press,
    queued,
    run_sql,
    sign_in,
    visit,
)


@pytest.fixture
def case(site, model):
    return queued(site, model, "unfair_certain", "unfair_certain")[0]


@pytest.mark.parametrize("by_mouse", [False, True])
def test_scrolling_does_not_change_the_chosen_label(site, case, page, by_mouse):
    visit(page, site, case_path(case))
    if by_mouse:
        page.locator(".choice").first.click()
        expect(page.locator("input:focus")).to_have_count(0)
    else:
        page.keyboard.press("1")
    page.keyboard.press("ArrowDown")
    press(page, "Control+Enter")
    assert decision(site, case)["final_decision"] == "granted"


@pytest.mark.parametrize("note", ["seems to be 2 short", "Takes 1 job", "2 payslips", "12.5 hours"])
def test_typing_is_the_note_and_fires_no_shortcut(site, case, page, note):
    visit(page, site, case_path(case))
    page.get_by_role("radio", name="granted").check()
    page.keyboard.type(note)
    press(page, "Control+Enter")
    review = decision(site, case)["review"]
    assert (review["decision"], review["note"]) == ("granted", note)


def test_a_correction_outlasts_a_reload_and_a_sign_in(site, case, page):
    visit(page, site, case_path(case))
    page.keyboard.press("1")
    click(page, "Save and stay")
    expect(page.get_by_text("Saved the verdict")).to_be_visible()
    page.get_by_label("Note").fill("On second thoughts")
    expire_sessions(site)
    page.reload()
    sign_in(page, site)
    expect(page.get_by_label("Note")).to_have_value("On second thoughts")
    expect(page.get_by_text("Saved the verdict")).to_have_count(0)


def test_a_verdict_after_the_sign_in_has_ended_says_so_and_comes_back(site, case, plain_page):
    page, note = plain_page, "\nTwo lines\n</textarea>"
    visit(page, site, case_path(case))
    page.get_by_role("radio", name="refused").check()
    page.get_by_label("Note").fill(note)
    expire_sessions(site)
    click(page, "Save and stay")
    assert "Your verdict was not saved" in page.get_by_role("alert").inner_text()
    # A key of the wrong role loses nothing either.
    sign_in(page, site, "monitor")
    sign_in(page, site)
    assert "Your verdict was not saved" in page.get_by_role("alert").inner_text()
    assert decision(site, case)["review"] is None
    click(page, "Save and stay")
    review = decision(site, case)["review"]
    assert (review["decision"], review["note"]) == ("refused", note)


def test_a_pause_after_the_sign_in_has_ended_says_so(site, page):
    visit(page, site, "/console/overview", "admin")
    page.get_by_text("Pause switch: off").click()
    expire_sessions(site)
    click(page, "Pause automated decisions")
    expect(page.get_by_role("alert")).to_contain_text("were not paused")
    sign_in(page, site, "admin")
    expect(page.get_by_role("alert")).to_contain_text("were not paused")
    expect(page.get_by_text("Pause switch: off")).to_be_visible()
    page.reload()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_older_tab_keeps_its_note_and_can_sign_out(site, case, plain_page):
    page = plain_page
    writing, idle = page.context.new_page(), page.context.new_page()
    for tab in (writing, idle, page):
        visit(tab, site, case_path(case))
    click(page, "Sign out")
    sign_in(page, site)
    writing.get_by_role("radio", name="refused").check()
    writing.get_by_label("Note").fill("From before")
    click(writing, "Save and stay")
    assert "Your verdict was not saved" in writing.get_by_role("alert").inner_text()
    click(writing, "Go back to the case")
    assert writing.get_by_label("Note").input_value() == "From before"
    click(idle, "Sign out")
    page.reload()
    assert page.get_by_label("Your key").is_visible()


@pytest.mark.parametrize("sent", [False, True])
def test_the_next_reviewer_in_a_tab_does_not_get_the_draft(site, case, page, sent):
    visit(page, site, case_path(case))
    page.keyboard.type("1nPrivate thoughts")
    expire_sessions(site)
    press(page, "Control+Enter") if sent else page.reload()
    sign_in(page, site, "second")
    expect(page.get_by_label("Note")).to_have_value("")
    expect(page.locator("input:checked")).to_have_count(0)
    expire_sessions(site)
    visit(page, site, case_path(case))
    expect(page.get_by_label("Note")).to_have_value("Private thoughts")


def test_a_form_is_not_saved_in_the_name_of_whoever_signed_in_since(site, case, page):
    visit(page, site, case_path(case))
    page.keyboard.press("1")
    expire_sessions(site)
    visit(page.context.new_page(), site, "/console", "second")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("not saved")
    assert decision(site, case)["review"] is None


def test_an_open_page_learns_that_its_hold_is_gone(site, case, page):
    page.clock.install()
    visit(page, site, "/console")
    press(page, "r")
    expect(page.locator("#hold")).to_contain_text("You hold this case until")
    run_sql(site, "UPDATE queue SET claimed_until = 1")
    assert site.ok("POST", "/claims", headers=site.key("second"))["review"]["id"] == case
    page.clock.fast_forward(16_000)
    expect(page.locator("#hold")).to_contain_text("second is reviewing this case")
    site.ok("POST", f"/reviews/{case}", json={"decision": "granted"})
    page.clock.fast_forward(16_000)
    expect(page.locator("#hold")).to_contain_text("closed meanwhile")


def test_a_second_tab_and_signing_out_both_free_a_hold(site, case, page):
    visit(page, site, case_path(case))
    press(page, "Alt+t")
    other = page.context.new_page()
    visit(other, site, "/console")
    click(other, "Take")
    expect(page.locator("#hold")).to_contain_text("Nobody holds this case")
    click(other, "Sign out")
    assert [each["claimed_by"] for each in site.ok("GET", "/reviews")["reviews"]] == [None, None]
    expect(page.locator("#hold")).to_contain_text("Your sign-in has ended")


@pytest.mark.parametrize("reason", ["fair_certain", "unseen_value"])
def test_the_outcome_shows_only_after_ones_own_verdict(site, model, page, reason):
    (id,) = queued(site, model, reason)
    site.ok("POST", "/outcomes", json={"outcomes": [{"id": id, "outcome": "granted"}]})
    visit(page, site, case_path(id))
    outcome = page.get_by_text("The true outcome was granted")
    expect(outcome).to_have_count(0)
    site.ok("POST", f"/reviews/{id}", json={"decision": "refused"})
    page.keyboard.press("1")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Meanwhile admin decided")
    expect(outcome).to_have_count(0)
    click(page, "Replace the verdict")
    page.goto(site.url + case_path(id))
    page.get_by_text("What happened later").click()
    assert outcome.bounding_box()["y"] > page.get_by_label("Note").bounding_box()["y"]


@pytest.mark.parametrize(
    ("choice", "said"), [("overrules", "Overruled"), ("confirms", "Confirmed")]
)
def test_the_top_of_a_case_says_what_the_verdict_made_of_it(site, model, page, choice, said):
    (id,) = queued(site, model, "fair_certain")
    visit(page, site, case_path(id))
    expect(page.locator("h1 .tag")).to_have_text("Kept")
    page.get_by_role("radio", name=choice).check()
    click(page, "Save the verdict")
    expect(page.locator("h1 .tag")).to_have_text(said)
    final = decision(site, id)["final_decision"]
    expect(page.locator(".summary p").first).to_have_text(
        f"{said} by review: the final decision is {final}."
    )


def test_a_filter_is_counted_shown_and_kept_by_every_link(site, model, page):
    for reason in ("unseen_value", *["unfair_certain"] * 3):
        site.predict(person(model, reason), subject="filtered")
    visit(page, site, "/console?reason=unfair_certain")
    expect(page.locator("#matching")).to_contain_text("3 cases")
    press(page, "r")
    page.keyboard.press("1")
    press(page, "Control+Enter")
    expect(page.locator("#filter")).to_contain_text("Possibly unfair (2 cases open)")
    elsewhere = "Overview", "Rules", "clear"
    for each in page.locator("a[href^='/']").all():
        assert each.inner_text() in elsewhere or "reason=unfair" in each.get_attribute("href")
    page.get_by_label("Decision id or subject").fill("filtered")
    click(page, "Search")
    follow(page, "Queue")
    expect(page.locator("#matching")).to_contain_text("2 cases")


@pytest.mark.parametrize(
    ("path", "heading"),
    [
        ("/consol", "Not found"),
        ("/console/overveiw", "Not found"),
        ("/console/pause", "Not found"),
        ("/console?page=0", "Review queue"),
        ("/console/rules?page=0", "Rules"),
        ("/console/rules?utm_source=x", "Rules"),
        ("/console/overview?utm_source=x", "Overview"),
        ("/console?min_age_hours=soon", "That did not work"),
    ],
)
def test_a_wrong_address_gets_a_page_in_plain_words(site, page, path, heading):
    visit(page, site, path)
    expect(page.locator("h1")).to_have_text(heading)
    assert "`" not in page.locator("main").inner_text()
    expect(page.locator(".notice.bad")).to_have_count(0)
