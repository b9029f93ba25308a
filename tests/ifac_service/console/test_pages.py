"""What the pages show, held against the API's figures, in Chromium."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from harness.applicants import SPEC, applicants, fitted
from harness.servers import serving
from ifac.model.summary import percent
from ifac.policy.thresholds import Reason
from ifac_service.console.wording import REASONS
from tests.ifac_service.console.support import PEOPLE, case_path, click, person, press, visit

MARKUP = "\"'><img src=x onerror=alert(1)></textarea><b>{{7*7}}&amp;"
ROWS = """rows => rows.map(row => [...row.children].map(
    cell => [cell.innerText.trim(), cell.querySelector('mark')?.className ?? null]))"""


def neighbours_on(page):
    tables = page.locator("table.neighbours").all()
    return [table.locator("tbody tr").evaluate_all(ROWS) for table in tables]


def test_the_case_page_shows_the_rule_and_marks_each_value_that_differs(site, model, page):
    features = person(model, "unfair_certain")
    # Another spelling of a value is no difference.
    id = site.predict(features | {"job": features["job"].upper()})["id"]
    explanation = site.ok("GET", f"/decisions/{id}")["explanation"]
    visit(page, site, case_path(id))
    rule = explanation["rules"][0]
    track, *bars = page.locator("#rule .bar").first, *page.locator("#rule rect:not(.track)").all()
    shares = [bar.bounding_box()["width"] / track.bounding_box()["width"] for bar in bars]
    wanted = [rule["hits"] / rule["cases"], rule["other_hits"] / rule["other_cases"]]
    assert shares == pytest.approx(wanted, abs=0.005)

    as_reference = explanation["situation_test"]["as_reference"]
    expect(page.locator("#as-reference")).to_contain_text(f"about {as_reference:.0%}")
    expect(page.locator("#rule")).to_contain_text(f"{rule['odds_ratio']:.2g} times the odds")
    expect(page.locator("#verdict label", has_text="recommended")).to_contain_text("granted")

    def cell(name, value):
        order = ["School", "College", "Degree"].index if name == "education" else float
        if value == features[name]:
            mark = None
        elif name in ("income", "education"):
            mark = "higher" if order(value) > order(features[name]) else "lower"
        else:
            mark = "differs"
        return [str(value), mark]

    expected = [
        [
            [
                [text, None]
                for text in (
                    percent(n["probability"], 0.5, 0),
                    str(n["count"]),
                    f"{n['share'] / 30:.1%}",
                )
            ]
            + [cell(*item) for item in n["features"].items()]
            for n in side
        ]
        for side in explanation["situation_test"]["neighbours"].values()
    ]
    assert neighbours_on(page) == expected
    marks = {mark for side in expected for row in side for _, mark in row}
    assert marks == {None, "higher", "lower", "differs"}


def test_an_unseen_value_is_marked_and_can_be_decided(site, model, page):
    id = site.predict(person(model, "unseen_value"))["id"]
    visit(page, site, case_path(id))
    expect(page.locator(".person mark")).to_have_text(["Pilot"])
    page.keyboard.press("2")
    click(page, "Save and stay")
    assert site.ok("GET", f"/decisions/{id}")["final_decision"] == "refused"


def test_any_id_leads_to_its_case_and_markup_stays_text(site, page):
    ids = [MARKUP, "..", "../rules", "a/b?c=d&id=e#f", " 100%25 +é ", "0", "//example.invalid"]
    for id in ids:
        site.predict(PEOPLE[0] | {"job": MARKUP}, id=id, subject=MARKUP)
    visit(page, site, "/console")
    for at, id in enumerate(ids):
        assert page.locator("tbody a").all_text_contents() == ids[at:]
        assert not page.locator("img, b").count()
        with page.expect_navigation():
            page.locator("tbody :is(a, button)").nth(at % 2).click()
        assert page.locator("h1 .id").text_content() == id
        assert page.locator(".person mark").text_content() == MARKUP
        page.get_by_role("radio", name="granted").check()
        page.get_by_label("Note").fill(MARKUP)
        click(page, "Save and stay")
        assert page.locator("blockquote").text_content() == MARKUP
        assert page.locator(".notice .id").text_content() == id
        assert not page.locator("img, b").count()
        page.goto(f"{site.url}/console")
    assert not site.ok("GET", "/reviews")["reviews"]


def test_the_overview_plots_the_rates_of_the_api(site, page):
    site.batch(PEOPLE[:200])
    (report,) = site.ok("GET", "/fairness")["reports"]
    visit(page, site, "/console/overview")
    expect(page.locator(".switch")).to_have_count(0)
    row = page.locator("#pdr").get_by_role("row", name="sex=Male, race=White")
    top = float(page.locator("#pdr .axis text").last.text_content().strip("%")) / 100
    frame = row.locator(".drawing > svg").bounding_box()
    for at, stage in enumerate(("base", "automated", "final")):
        rate = report["stages"][stage]["groups"]["sex=Male,race=White"]["pdr"]
        expect(row.locator(".end").nth(at)).to_contain_text(f"{rate['value']:.1%}")
        line, mark = (row.locator(f".series-{at} {s}").bounding_box() for s in ("line", "path"))
        places = line["x"], mark["x"] + mark["width"] / 2, line["x"] + line["width"]
        drawn = [top * (x - frame["x"]) / frame["width"] for x in places]
        assert drawn == pytest.approx([rate["lower"], rate["value"], rate["upper"]], abs=0.01)


@pytest.mark.parametrize("width", [360, 1440])
def test_every_page_fits_passes_axe_and_requests_only_its_own_origin(site, model, page, width):
    id = site.predict(person(model, "unfair_certain"), id="x" * 250 + str(width))["id"]
    closed = site.predict(person(model, "fair_certain"), subject="s" * 256)["id"]
    site.ok("POST", f"/reviews/{closed}", json={"decision": "refused"})
    site.batch(PEOPLE[:200])
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": width, "height": 740})

    def check():
        assert page.evaluate("document.documentElement.scrollWidth") == width, page.url
        found = Axe().run(page).response["violations"]
        grave = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in grave] == [], page.url

    page.goto(site.url)
    check()
    names = "overview", "rules", "reviewers", "activity", f"search?q={'s' * 256}", "none"
    pages = (f"/console/{name}" for name in names)
    for path in ("/console?reason=unfair_certain", case_path(id), case_path(closed), *pages):
        visit(page, site, path, "admin")
        check()
    assert f"{site.url}/console/style.css" in requested
    assert [url for url in requested if not url.startswith(f"{site.url}/")] == []


def test_the_evidence_is_that_of_the_version_that_decided(model, model_folder, tmp_path, page):
    # The newer model has other labels, one of them falsy, and very many tied neighbours.
    frame = applicants(12_000, seed=5).assign(loan=lambda rows: (rows.loan == "granted") * 1)
    weightless = SPEC["features"] | {"income": {"kind": "numeric", "weight": 0}}
    newer = fitted(frame, favourable=1, features=weightless)
    features = person(model, "unfair_certain")
    newer.save(tmp_path / "newer")

    def evidence(server, id):
        page.goto(server.url + case_path(id))
        return page.locator(".case > .stack").first.inner_text(), neighbours_on(page)

    # With no keys there is no sign-in.
    with serving(model_folder, tmp_path) as server:
        for path in ("/console", "/console/overview", "/console/rules"):
            assert server.get(path).status_code == 200
        server.predict(features, id="before")
        shown = evidence(server, "before")
    with serving(tmp_path / "newer", tmp_path) as server:
        assert f"Model {newer.version} has made no decision" in server.get("/console/overview").text
        server.predict(features, id="after")
        assert evidence(server, "after")[1] not in (shown[1], [])
        test = server.ok("GET", "/decisions/after")["explanation"]["situation_test"]
        unlisted = sum(neighbour["count"] for neighbour in test["neighbours"]["other"][130:])
        expect(page.get_by_text("Not listed").last).to_contain_text(f": {unlisted} more tied")
        page.keyboard.press("2")
        press(page, "Control+Enter")
        page.goto(server.url + case_path("after"))
        expect(page.locator("#standing")).to_contain_text("0 by local")
        assert evidence(server, "before") == shown
        expect(page.locator(".heading")).to_contain_text(f"{model.version}, which decided it")
        page.get_by_role("link", name="Overview").click()
        page.get_by_role("link", name=model.version).click()
        expect(page.get_by_role("status")).to_contain_text(f"{model.version}, which is not the one")
        page.goto(server.url + case_path("before"))
        page.keyboard.press("1")
        click(page, "Save and stay")
        assert server.ok("GET", "/decisions/before")["final_decision"] == "granted"


def test_every_reason_has_a_title():
    assert set(REASONS) == set(Reason.__members__)
