"""What managers see, and what is hidden from reviewers, in Chromium."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from harness.applicants import people
from harness.machine import IFAC
from harness.servers import make_keys, serving
from tests.ifac_service.console.support import PEOPLE, case_path, click, follow, person, visit


@pytest.fixture(scope="module")
def office(model_folder, tmp_path_factory):
    """Its reviewers are blind, and possibly unfair cases are overdue at once."""
    folder = tmp_path_factory.mktemp("office")
    keys = make_keys(folder / "ifac-keys.toml", second="review")
    env = {"IFAC_HIDE_SENSITIVE": "true", "IFAC_UNFAIR_DUE_HOURS": "0.000001"}
    with serving(model_folder, folder, keys=keys, env=env) as server:
        yield server


def test_the_overview_goes_from_empty_to_what_needs_attention(office, model, page):
    visit(page, office, "/console/overview", "admin")
    expect(page.locator(".empty")).to_contain_text("POST /predict")
    crowd = people(3000)
    office.batch(crowd[:1000])
    page.reload()
    attention = page.locator("#attention")
    (report,) = office.ok("GET", "/fairness")["reports"]
    final = report["stages"]["final"]
    expect(attention).to_contain_text(f"approved {final['impact_ratio']:.2f} times as often")
    expect(attention).to_contain_text("No group's rates have moved")
    expect(attention).to_contain_text("once a group has 30 verdicts")
    expect(attention).to_contain_text("Overdue for review")
    expect(page.locator("#fnr")).to_contain_text("No outcome has arrived")

    group = "sex=Male,race=White"
    men = [each for each in crowd if (each["sex"], each["race"]) == ("Male", "White")]
    office.batch(sorted(men, key=lambda each: each["income"])[:300] * 3)
    for case in office.ok("GET", "/reviews", params={"group": "sex=Female,race=White"})["reviews"]:
        office.ok("POST", f"/reviews/{case['id']}", json={"decision": "granted"})
    page.reload()
    (report,) = office.ok("GET", "/fairness")["reports"]
    then = report["baseline"]["automated"][group]["pdr"]["value"]
    now = report["stages"]["automated"]["groups"][group]["pdr"]["value"]
    fell = f"sex=Male, race=White fell from {then:.1%} at the fit to {now:.1%}"
    expect(attention.locator(".urgent", has_text=fell)).to_be_visible()
    stages = report["stages"].values()
    base, before, after = (
        s["groups"]["sex=Female,race=White"]["impact_ratio"]["value"] for s in stages
    )
    # The fall has put the reference group behind, so approving these women adds to the gap.
    assert 1 < before < after
    expect(attention).to_contain_text(
        re.compile(f"Reviews widen.* {base:.2f}.* {before:.2f}.* {after:.2f}")
    )
    row = page.locator("#trend").get_by_role("row", name="sex=Male, race=White")
    expect(row).to_contain_text(f"{now:.1%}")


def test_a_reviewer_who_refuses_one_group_is_flagged(office, model, page):
    for name in ("review", "second"):
        for race in ("Black", "White"):
            alike = [person(model, "unfair_certain", sex="Female", race=race)] * 35
            verdict = {"decision": "refused" if (name, race) == ("second", "Black") else "granted"}
            for answer in office.batch(alike):
                office.ok(
                    "POST", f"/reviews/{answer['id']}", json=verdict, headers=office.key(name)
                )
    visit(page, office, "/console/overview", "admin")
    expect(page.locator("#attention")).to_contain_text("second refuses more often than colleagues")
    follow(page, "Reviewers")
    expect(page.locator("summary", has_text="Flagged")).to_contain_text(["second"])
    row = page.locator(".flagged").filter(has_text=re.compile(r"^\s*race=Black"))
    expect(row.locator("td")).to_contain_text(["35", "100%", "+100 points", "100%", "0%"])
    assert re.search(r"and \d+ got a verdict, \d+ of them late", page.inner_text(".heading"))


def test_a_blind_reviewer_is_shown_no_sensitive_value_anywhere(office, model, page):
    features = person(model, "unfair_certain", sex="Female", race="Black")
    office.predict(features, id="blind", subject="someone", metadata={"origin": "Black"})
    rule = office.ok("GET", "/decisions/blind")["explanation"]["rules"][0]["id"]
    telling = re.compile(f"Female|Male|Black|White|{rule}")
    paths = ["/console", case_path("blind"), "/console/search?q=someone", "/reviews"]
    paths += ["/decisions/blind", "/decisions/blind/reasons", "/decisions?subject=someone"]
    for path in paths:
        response = office.get(path, headers=office.key("review"))
        assert (response.status_code, telling.findall(response.text)) == (200, []), path
    assert not telling.search(office.post("/claims", headers=office.key("review")).text)
    assert telling.search(office.get(case_path("blind")).text)
    by_group = [f"{path}?{q}" for path in ("/console", "/reviews") for q in ("group=a", "rule=a")]
    for path in ("/console/overview", "/console/rules", case_path("blind") + "&group=a", *by_group):
        assert office.get(path, headers=office.key("review")).status_code == 403, path
    visit(page, office, case_path("blind"))
    expect(page.locator(".person")).to_contain_text(features["job"])
    page.keyboard.press("1")
    click(page, "Save and stay")
    assert not telling.search(page.content())


def test_openings_pauses_exports_and_erasures_are_on_record(office, page):
    office.predict(PEOPLE[0], id="watched", subject="customer-9")
    for _ in range(2):
        office.get(case_path("watched"), headers=office.key("review"))
    office.get("/decisions/watched", headers=office.key("second"))
    for paused in (True, False):
        office.ok("PUT", "/pause", json={"paused": paused})

    def run(*arguments):
        subprocess.run([IFAC, *arguments], cwd=office.folder, check=True, capture_output=True)

    run("export", "--subject", "customer-9", "--out", "own.csv")
    visit(page, office, "/console/activity", "admin")
    page.get_by_label("Case or person").fill("customer-9")
    click(page, "Filter")
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["Exported", re.compile(r"second\s+Opened"), "review"])
    expect(rows).to_have_count(3)
    run("erase", "customer-9")
    follow(page, "Clear")
    done = ["Erased", "since removed", "Resumed", "Paused", "since removed"]
    expect(rows).to_contain_text(done)
    assert "customer-9" not in page.content()
