"""Who gets into the console, and which forms it takes."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from harness.servers import wait_for
from ifac_service.auth.keys import add_key, revoke_keys
from ifac_service.domain.clock import HOUR
from ifac_service.routes import CONSOLE
from ifac_service.store.sessions import Session, add_session, find_session
from ifac_service.store.store import Store
from ifac_service.store.tables import sessions
from tests.ifac_service.console.support import case_path, person, send_key, token_in, visitor

ROUTES = [handler.opt["route"] for handler in CONSOLE]
GUARDED = [(route.method, route.path) for route in ROUTES if route.roles is not None]


@pytest.fixture
def client(site):
    with visitor(site) as client:
        yield client


def test_only_signing_in_and_the_assets_need_no_key():
    public = {route.path.rpartition("/")[2] for route in ROUTES if route.roles is None}
    signing = {"sign-in", "sign-on", "signed-on", "sign-out"}
    assert public == {"", "style.css", "script.js", *signing}


def test_no_page_lets_in_a_stranger_or_a_score_or_monitor_key(site, client):
    for method, path in GUARDED:
        response = client.request(method, path)
        assert (response.status_code, "Your key" in response.text) == (401, True), path
        for role in ("score", "monitor"):
            assert client.request(method, path, headers=site.key(role)).status_code == 403, path


def test_a_score_key_sees_no_neighbours_by_any_route(site, model, client):
    score, features = site.key("score"), person(model, "unfair_certain")
    request = {"features": features, "id": "mine", "subject": "her"}
    responses = [client.post("/predict", json=request, headers=score) for _ in range(2)]
    responses.append(client.post("/predict/batch", json={"rows": [request]}, headers=score))
    site.ok("POST", "/reviews/mine", json={"decision": "granted"})
    for path in ("/decisions/mine", "/decisions?subject=her", "/verdicts", "/model"):
        responses.append(client.get(path, headers=score))
    assert all(response.is_success for response in responses)
    assert send_key(client, site.keys["score"]).status_code == 403
    responses += [client.get(case_path("mine")), client.get(case_path("mine"), headers=score)]
    assert [response.url for response in responses if "neighbours" in response.text] == []
    assert all("neighbours" in site.get(p).text for p in ("/decisions/mine", case_path("mine")))


@pytest.mark.parametrize(("name", "said"), [("monitor", "role monitor"), ("none", "not known")])
def test_a_wrong_key_starts_no_session(site, client, name, said):
    secret = site.keys.get(name, "ifac_wrong")
    response = send_key(client, secret)
    assert (response.status_code, "set-cookie" in response.headers) == (403, False)
    assert said in response.text
    assert secret not in response.text


def test_the_cookie_is_guarded_and_opens_pages_only(site, client):
    cookie = send_key(client, site.keys["review"]).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert "Secure" not in cookie.split("; ")
    page = client.get("/console")
    assert page.status_code == 200
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert client.get("/reviews", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401


@pytest.mark.parametrize("header", ["X-Forwarded-Proto", "Origin"])
def test_the_cookie_is_secure_behind_https(site, client, header):
    value = site.url.replace("http", "https") if header == "Origin" else "https"
    response = send_key(client, site.keys["review"], {header: value})
    assert "Secure" in response.headers["set-cookie"].split("; ")


def test_signing_in_leads_back_to_our_own_pages_only(site, client):
    elsewhere = ["//example.invalid", "https://example.invalid/console", "/console/../model"]
    for back in [case_path("a/b"), *elsewhere]:
        location = send_key(client, site.keys["review"], back=back).headers["location"]
        assert location == ("/console" if back in elsewhere else back)


def test_a_form_needs_its_own_token_and_our_own_site(site, model, client):
    id = site.predict(person(model, "unfair_certain"))["id"]
    with visitor(site) as other:
        send_key(other, site.keys["admin"])
        theirs = token_in(other.get("/console"))
    send_key(client, site.keys["admin"])
    token = token_in(client.get("/console"))
    attempts = [
        ("", {}),
        (theirs, {}),
        ("é" * 128, {}),
        (token, {"Sec-Fetch-Site": "cross-site"}),
        (token, {"Sec-Fetch-Site": "same-site"}),
        (token, {"Origin": "http://example.invalid"}),
        (token, {"Origin": "null"}),
    ]
    fields = {"id": id, "decision": "granted", "paused": "true", "key": site.keys["admin"]}
    for route in (route for route in ROUTES if route.method == "POST"):
        path = case_path(id) if route.path == "/console/case" else route.path
        for sent, headers in attempts:
            response = client.post(path, data=fields | {"token": sent}, headers=headers)
            assert response.status_code == 403, (path, headers)
    (case,) = site.ok("GET", "/reviews")["reviews"]
    assert (case["claimed_by"], site.ok("GET", "/pause")["paused"]) == (None, False)
    assert client.post(case_path(id), data=fields | {"token": token}).status_code == 303


def test_a_reviewer_cannot_pause_or_see_the_admins_pages(site, client):
    send_key(client, site.keys["review"])
    for path in ("/console/reviewers", "/console/activity"):
        assert client.get(path).status_code == 403
    form = {"token": token_in(client.get("/console")), "paused": "true"}
    assert client.post("/console/pause", data=form).status_code == 403
    assert not site.ok("GET", "/pause")["paused"]


def test_signing_out_ends_the_session_on_the_server(site, client):
    cookie = {"Cookie": send_key(client, site.keys["review"]).headers["set-cookie"].split(";")[0]}
    client.post("/console/sign-out", data={"token": token_in(client.get("/console"))})
    assert not client.cookies
    assert client.get("/console", headers=cookie).status_code == 401


def test_revoking_a_key_ends_its_session(site, client):
    secret = add_key(site.folder / "ifac-keys.toml", "leaver", "review")
    wait_for(lambda: send_key(client, secret).status_code == 303)
    assert client.get("/console").status_code == 200
    revoke_keys(site.folder / "ifac-keys.toml", "leaver")
    wait_for(lambda: client.get("/console").status_code == 401, 10)


def test_a_session_expires_and_is_then_cleared_away(database_url):
    session = Session("hash")
    with closing(Store(database_url)) as store:
        store.migrate()
        add_session(store, "first", session, HOUR)
        assert (find_session(store, "first"), find_session(store, "firs")) == (session, None)
        with store.write() as connection:
            connection.execute(sa.update(sessions).values(expires=1))
        assert find_session(store, "first") is None
        add_session(store, "second", session, HOUR)
        with store.read() as connection:
            assert len(connection.execute(sa.select(sessions)).all()) == 1


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/console/case", 422),
        ("/console/case?id=nothing", 404),
        ("/console/case?id=%00", 422),
        ("/console?reason=<b>", 422),
        ("/console?after=-1", 422),
        ("/console?min_age_hours=nan", 422),
        ("/console?group=<b>&rule=<b>&saved=99999999", 200),
        ("/console/overview?model=<b>", 200),
        ("/console/rules?item=<b>", 400),
        ("/console/rules?page=0", 200),
        ("/console/rules?page=<b>", 200),
        ("/console/search?q=<b>", 200),
        ("/console/search?q=%00", 422),
        ("/console/activity?about=<b>&actor=<b>", 200),
        ("/console/reviewers?months=0", 422),
        ("/console/sign-on", 404),
        ("/console/<b>", 404),
        ("/console/next", 405),
        ("/console/rules?page=9", 200),
    ],
)
def test_a_bad_address_gets_a_page(site, path, status):
    response = site.get(path)
    assert response.status_code == status
    assert response.headers["content-type"].startswith("text/html")
    assert "<b>" not in response.text
    assert "Expected `" not in response.text
