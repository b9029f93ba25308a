"""The console as it is deployed: with replicas, behind TLS, and with single sign-on."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from harness.machine import program
from harness.servers import free_port, make_keys, running, serving
from tests.ifac_service.console.support import (
    PEOPLE,
    case_path,
    click,
    follow,
    person,
    send_key,
    sign_in,
    token_in,
    visitor,
)

USERS = [
    {"sub": "u1", "email": "reviewer@example.org", "roles": ["staff", "ifac-review"]},
    {"sub": "u2", "roles": "ifac-admin"},
    {"sub": "u3", "roles": ["ifac-reviewer"]},
]
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  server {{
    listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
    ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{ proxy_pass {behind}; proxy_set_header Host $http_host; }}
  }}
}}"""


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    port = free_port()
    # In an environment of its own, since it fails with our version of Authlib.
    command = [sys.executable, "-m", "uv", "tool", "run", "--with", "authlib<1.10"]
    command += ["oidc-provider-mock==0.4.8", "--port", port, "--require-nonce", "1"]
    command += [part for user in USERS for part in ("--user-claims", json.dumps(user))]
    folder, probe = tmp_path_factory.mktemp("provider"), "/.well-known/openid-configuration"
    with running(command, folder, port, probe=probe) as server:
        yield server


@pytest.fixture(scope="module")
def replicas(model_folder, postgres, provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    keys = make_keys(folder / "ifac-keys.toml", **{f"r{n}": "review" for n in range(8)})
    env = {"IFAC_DATABASE_URL": postgres.database(), "IFAC_OIDC_ISSUER": provider.url}
    env |= {"IFAC_OIDC_CLIENT_ID": "ifac", "IFAC_OIDC_CLIENT_SECRET": "for-this-test"}
    with ExitStack() as stack:
        yield [stack.enter_context(serving(model_folder, folder, env=env, keys=keys)) for _ in "ab"]


@pytest.fixture
def tab(page):
    """The provider's page links to a style sheet on the web, which is not asked for."""
    page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
    return page


def test_replicas_share_sign_ins_claims_and_the_pause(replicas, model):
    one, other = replicas
    one.batch([person(model, "unfair_certain")] * 9)

    def claim(n):
        return replicas[n % 2].ok("POST", "/claims", headers=one.key(f"r{n}"))["review"]["id"]

    with ThreadPoolExecutor(8) as pool:
        held = set(pool.map(claim, range(8)))
    (free,) = {case["id"] for case in other.ok("GET", "/reviews")["reviews"]} - held
    with visitor(one) as client:
        send_key(client, one.keys["admin"])
        form = {"token": token_in(client.get("/console"))}
        taken = client.post(f"{other.url}/console/next", data=form)
        assert taken.headers["location"] == case_path(free)
        assert "You hold this case" in client.get(case_path(free)).text
        for paused in ("true", "false"):
            client.post(f"{other.url}/console/pause", data=form | {"paused": paused})
            assert (one.predict(PEOPLE[0])["reason"] == "paused") == (paused == "true")
        cookie = {"Cookie": f"ifac_session={client.cookies['ifac_session']}"}
        client.post(f"{other.url}/console/sign-out", data=form)
        assert client.get("/console", headers=cookie).status_code == 401
    assert one.ok("POST", "/claims", headers=one.key("review"))["review"]["id"] == free


def test_a_browser_keeps_the_cookies_for_https_alone_behind_tls(replicas, browser, tmp_path):
    plain, secure = free_port(), free_port()
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run(
        [program("openssl"), *make.split()], cwd=tmp_path, check=True, capture_output=True
    )
    config = NGINX.format(plain=plain, secure=secure, behind=replicas[0].url)
    (tmp_path / "nginx.conf").write_text(config)
    command = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with (
        running(command, tmp_path, plain),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        page.goto(f"https://127.0.0.1:{secure}/console")
        sign_in(page, replicas[0])
        expect(page.locator("h1")).to_have_text("Review queue")
        (session,) = (each for each in context.cookies() if each["name"] == "ifac_session")
        assert (session["secure"], session["httpOnly"]) == (True, True)


def sign_on(page, url, user):
    page.goto(url)
    follow(page, "Use single sign-on")
    with page.expect_navigation():
        page.locator(f"button[value={user}]").click()


def test_single_sign_on_gives_the_name_and_the_role_on_every_replica(replicas, tab):
    one, other = replicas
    id = one.predict(PEOPLE[0])["id"]
    sign_on(tab, one.url + case_path(id), "u1")
    tab.keyboard.press("1")
    click(tab, "Save the verdict")
    assert one.ok("GET", f"/decisions/{id}")["review"]["reviewer"] == "reviewer@example.org"
    assert tab.goto(f"{other.url}/console/activity").status == 403
    click(tab, "Sign out")
    sign_on(tab, f"{other.url}/console/activity", "u2")
    expect(tab.locator("tbody")).to_contain_text("reviewer@example.org")


def test_single_sign_on_lets_in_nobody_without_a_role(replicas, tab):
    sign_on(tab, f"{replicas[0].url}/console", "u3")
    expect(tab.get_by_role("alert")).to_contain_text("needs ifac-review or ifac-admin")
    assert tab.goto(f"{replicas[0].url}/console").status == 401


def test_the_providers_answer_counts_once_and_only_in_the_browser_that_asked(replicas):
    with visitor(replicas[0]) as asking, visitor(replicas[0]) as other:
        there = asking.get("/console/sign-on", params={"back": "//example.invalid"})
        answer = asking.post(there.headers["location"], data={"sub": "u2"}).headers["location"]
        assert other.get(answer).status_code == 403
        other.get("/console/sign-on")
        assert other.get(answer).status_code == 403
        attempt = {"Cookie": there.headers["set-cookie"].partition(";")[0]}
        assert asking.get(answer).headers["location"] == "/console"
        assert other.get(answer, headers=attempt).status_code == 403
        assert [each.get("/console").status_code for each in (asking, other)] == [200, 401]
