"""The rules page, and the lines that it gives for the spec."""

import re
import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from playwright.sync_api import expect

from harness.applicants import SPEC, applicants
from harness.servers import serving
from ifac.core.errors import IfacError
from ifac.core.spec import parse_spec
from ifac.rules.experts import WHY
from ifac.workflows.fit import fit
from ifac_service.console.spec_lines import lines_for
from tests.ifac_service.console.support import PEOPLE, click, follow, person, visit


def fit_with(*pasted, frame=None, **changes):
    text = "\n".join([tomli_w.dumps(SPEC | {"rules": {"max_conditions": 2}} | changes), *pasted])
    return fit(applicants() if frame is None else frame, parse_spec(tomllib.loads(text)))


def test_a_rule_shows_its_hits_and_how_often_reviewers_agree(site, model, page):
    features = person(model, "unfair_certain", sex="Female")
    rule = model.explain(features)["explanation"]["rules"][0]["id"]
    first, second, _ = site.batch([features] * 3)
    for answer, label in ((first, "granted"), (second, "refused")):
        site.ok("POST", f"/reviews/{answer['id']}", json={"decision": label})
    record = site.ok("GET", "/fairness")["reports"][0]["rules"][rule]
    assert 0 < record["agreed"] < record["reviewed"] < record["hits"]
    visit(page, site, "/console/rules")
    row = page.locator(f"#rule-{rule}")
    expect(row.locator(".hits")).to_have_text(str(record["hits"]))
    expect(row.locator(".agreement")).to_contain_text(f"{record['agreed']} of {record['reviewed']}")
    row.get_by_role("link", name="open cases").click()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_pasted_lines_disable_and_add_rules_in_a_new_fit(site, model, page, tmp_path):
    reason = 'An "audit" of <b>2026</b> \\ found this'
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, site, "/console/rules")
    disabling = page.locator("tbody pre").all_text_contents()
    with pytest.raises(IfacError, match="needs your own reason"):
        fit_with(disabling[0])
    disabling = [lines.replace(WHY, "It is lawful") for lines in disabling]
    page.get_by_role("combobox", name="race").select_option(label="Black")
    page.get_by_label("Condition 1").select_option(label="job Care")
    page.get_by_label("Condition 3").select_option(index=2)
    page.get_by_label("Reason").fill(reason)
    click(page, "Show the lines")
    page.locator("#add").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    adding = page.evaluate("navigator.clipboard.readText()")

    amended, notes = fit_with(*disabling[1:], adding)
    assert len(disabling) == len(model.rules) > 1
    assert not [note for note in notes if "disable" in note]
    assert [rule.id for rule in amended.rules if rule.source == "mined"] == [model.rules[0].id]
    (added,) = (rule for rule in amended.rules if rule.source == "expert")
    income = model.schema.columns[model.schema.grounded[0]].levels[1]
    assert (added.group, added.conditions) == ({"race": "Black"}, {"income": income, "job": "Care"})
    assert (added.reason, added.cases > 0) == (reason, True)

    amended.save(tmp_path / "amended")
    with serving(tmp_path / "amended", tmp_path) as server:
        page.goto(f"{server.url}/console/rules")
        expect(page.locator(f"#rule-{added.id}")).to_contain_text(f"Expert {reason}")
        assert page.locator(f"#rule-{added.id} pre").text_content() == adding
        expect(page.locator("#disabled li")).to_have_count(len(disabling) - 1)


def test_the_lines_name_a_missing_value():
    frame = applicants()
    frame["job"] = frame.job.where(frame.job != "Care")
    paper = {"frame": frame, "method": "paper", "policy": {"coverage": 0.7}}
    rules = fit_with(**paper)[0].rules
    rule = next(rule for rule in rules if None in rule.conditions.values())
    left = fit_with(lines_for(rule, "disable").replace(WHY, "Lawful"), **paper)[0].rules
    assert [each for each in rules if each not in left] == [rule]


def test_a_rule_that_fit_would_refuse_gets_no_lines(site):
    women, men, care = '["sex","Female"]', '["sex","Male"]', '["job","Care"]'
    for items, reason, message in [
        ([men], "Why", "contains the reference group"),
        ([care], "Why", "choose the group"),
        ([women, care, '["job","Sales"]'], "Why", "one condition on each feature"),
        ([women, '["job","Pilot"]'], "Why", "Pilot"),
        ([women], " ", "give the reason"),
    ]:
        query = {f"item-{at}": item for at, item in enumerate(items)} | {"reason": reason}
        response = site.get("/console/rules", params=query)
        assert response.status_code == 422
        assert message in response.text
        assert "[[rules.add]]" not in response.text


@given(*[st.dictionaries(st.text(), st.text(min_size=1), min_size=1, max_size=3)] * 2, st.text())
def test_any_text_survives_the_lines(model, group, conditions, reason):
    stated = {"group": group, "conditions": conditions, "reason": f"{reason}."}
    lines = lines_for(replace(model.rules[0], **stated), "add")
    assert tomllib.loads(lines) == {"rules": {"add": [stated]}}


def test_each_rule_finds_its_open_cases_and_what_is_served_is_not_called_disabled(page, tmp_path):
    both = 'group = { race = "Black" }\nreason = "Both"'
    stale = 'group = { sex = "Female" }\nconditions = { job = "Pilot" }\nreason = "Old"'
    entries = f"[[rules.add]]\n{both}", f"[[rules.disable]]\n{both}", f"[[rules.disable]]\n{stale}"
    model, _ = fit_with(*entries, method="paper", policy={"coverage": 0.7})
    model.save(tmp_path / "model")
    with serving(tmp_path / "model", tmp_path) as server:
        waiting = [each for each in server.batch(PEOPLE) if each["action"] == "abstain"]
        listed = [[rule["id"] for rule in each["explanation"]["rules"]] for each in waiting]
        assert {id for ids in listed for id in ids} > {ids[0] for ids in listed if ids}
        for rule in model.rules:
            count = sum(rule.id in ids for ids in listed)
            assert f"matches <strong>{count} case" in server.get(f"/console?rule={rule.id}").text
        page.goto(f"{server.url}/console/rules")
        expect(page.locator("#disabled")).to_have_count(0)
        expect(page.locator("#no-effect li")).to_contain_text(["still served", "no 'Pilot'"])

        ids = next(each for each in listed if len(each) > 1)
        for each, own in zip(waiting, listed, strict=True):
            if own:
                other = {"granted", "refused"} - {each["base"]["prediction"]}
                label = each["base"]["prediction"] if ids[-1] in own else other.pop()
                server.ok("POST", f"/reviews/{each['id']}", json={"decision": label})
        follow(page, "By reviewers' disagreement")
        shown = [re.findall(r"\d+", text) for text in page.locator(".agreement").all_inner_texts()]
        shares = [int(each[0]) / int(each[1]) for each in shown if each]
        assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
