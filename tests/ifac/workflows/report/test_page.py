import base64
import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from harness.applicants import SPEC, applicants
from harness.machine import program
from ifac.core.spec import parse_spec
from ifac.workflows.evaluation.protocol import evaluate
from ifac.workflows.report.page import render

MARKUP = '<script>document.title="x"</script><i id="theirs">'
RACE = "<i>$\\x{$ 黒\x01"


@pytest.fixture(scope="module", params=["matched", "paper"])
def evaluation(request):
    frame = applicants().replace({"Black": RACE, "granted": MARKUP, "Degree": "{{ 7*7 }}"})
    frame = frame.rename(columns={"loan": "</title><i>"})
    education = {"kind": "ordinal", "levels": ["School", "College", "{{ 7*7 }}"]}
    features = SPEC["features"] | {"education": education}
    changes = {"target": "</title><i>", "favourable": MARKUP, "features": features}
    return evaluate(frame, parse_spec(SPEC | changes | {"method": request.param}), 2, report=True)


@pytest.fixture(scope="module")
def page(evaluation, tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "report.html"
    file.write_text(render(evaluation, "<i>.csv"), "utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto(file.as_uri())
        yield page


def test_the_page_stands_alone_and_its_plots_are_drawn(page):
    links = page.eval_on_selector_all(
        "[src], [href]", "all => all.map(e => e.getAttribute('src') ?? e.getAttribute('href'))"
    )
    assert all(link.startswith("data:") or page.locator(link).count() == 1 for link in links)
    assert (
        page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 3
    )


def test_users_text_stays_text(page):
    assert page.locator("script, i").count() == 0
    assert page.title() == "IFAC evaluation: </title><i>"
    assert MARKUP in page.inner_text("main")
    assert "{{ 7*7 }}" in page.text_content("pre")
    svg = base64.b64decode(page.locator("img").nth(1).get_attribute("src").partition(",")[2])
    assert "<i>$\\x{$ 黒" in "".join(ElementTree.fromstring(svg).itertext())


def test_the_page_shows_the_figures_every_rule_and_each_action(page, evaluation):
    rows = page.locator("table").first.locator("tbody tr").all_inner_texts()
    for row, (kind, result) in zip(rows, evaluation.policies.items(), strict=True):
        cells = [cell.split()[0] for cell in row.split("\t")]
        pooled = result.final["follows_recommendation"].pooled
        assert cells[:3] == [kind, f"{result.reviewed:.1%}", f"{pooled['cost']:.3f}"]
        assert cells[6] == f"{pooled['pdr_gap']:.3f}"
    text = page.text_content("main")
    assert len(evaluation.rules) > {"matched": 1, "paper": 12}[evaluation.spec.method]
    assert all(rule.id in text for rule, _ in evaluation.rules)
    actions = {title.split()[0] for title in page.locator("article h3").all_inner_texts()}
    assert actions == {"Keep", "Flip", "Abstain"}


@pytest.mark.parametrize(("paper", "millimetres"), [("A4", 210), ("Letter", 215.9)])
def test_on_paper_no_column_is_cut_off_and_the_main_part_is_short(page, paper, millimetres):
    page.reload()
    assert page.locator("h2").all_inner_texts()[:2] == ["Conclusion", "Limits"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": int((millimetres - 28) / 25.4 * 96), "height": 1000})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    edges = "[...document.querySelectorAll('main *')].map(e => e.getBoundingClientRect().right)"
    widest = f"Math.max(...{edges})"
    assert page.evaluate(widest) <= page.viewport_size["width"] + 1
    page.add_style_tag(content="#appendix, #appendix ~ * { display: none }")
    assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) <= 8


def test_a_table_too_small_for_any_rate_or_rule_still_gets_a_report():
    evaluation = evaluate(
        applicants(60), parse_spec(SPEC | {"situation_test": {"k": 2}}), 1, report=True
    )
    html = render(evaluation, "few.csv")
    assert "No split found a rule" in html
    assert "Too few rows had the action “flip”" in html
    assert "None" not in html.replace(html[html.index("data:image") : html.rindex('" alt=')], "")
    assert html == render(evaluation, "few.csv")
