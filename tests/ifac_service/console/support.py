"""Steps that the console's tests share."""

import html
import re
import sqlite3
from contextlib import closing
from urllib.parse import urlencode

import httpx

from harness.applicants import people

PEOPLE = people(600)


def person(model, reason, **values):
    """A made-up applicant whom the model decides for this reason."""
    if reason == "unseen_value":
        return PEOPLE[0] | {"job": "Pilot"}
    alike = (each for each in PEOPLE if values.items() <= each.items())
    return next(each for each in alike if model.explain(each)["reason"] == reason)


def queued(site, model, *reasons):
    return [site.predict(person(model, reason))["id"] for reason in reasons]


def decision(site, id):
    return site.ok("GET", f"/decisions/{id}")


def run_sql(server, statement):
    with closing(sqlite3.connect(server.folder / "ifac.db", timeout=30)) as database, database:
        database.execute(statement)


def expire_sessions(server):
    run_sql(server, "UPDATE sessions SET expires = 1")


def case_path(id):
    return f"/console/case?{urlencode({'id': id})}"


def sign_in(page, server, name="review"):
    page.get_by_label("Your key").fill(server.keys[name])
    with page.expect_navigation():
        page.keyboard.press("Enter")


def visit(page, server, path, name="review"):
    page.goto(server.url + path)
    if page.get_by_label("Your key").count():
        sign_in(page, server, name)


def click(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def token_in(response):
    return html.unescape(re.search(r'name="token" value="(.*?)"', response.text)[1])


def visitor(server):
    """A client with no key, which keeps cookies."""
    return httpx.Client(base_url=server.url, trust_env=False, timeout=60)


def send_key(client, secret, headers=None, **fields):
    form = {"token": token_in(client.get("/console")), "key": secret, **fields}
    return client.post("/console/sign-in", data=form, headers=headers)


def close_all(server):
    """Empties the queue."""
    while cases := server.ok("GET", "/reviews")["reviews"]:
        for case in cases:
            form = {"token": token_in(server.get("/console")), "decision": "refused"}
            assert server.post(case_path(case["id"]), data=form).status_code == 303
