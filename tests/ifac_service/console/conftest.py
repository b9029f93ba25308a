import pytest
from playwright.sync_api import sync_playwright

from harness.machine import program
from harness.servers import make_keys, serving
from tests.ifac_service.console.support import close_all


@pytest.fixture(scope="package")
def own_server(model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    keys = make_keys(folder / "ifac-keys.toml", second="review")
    with serving(model_folder, folder, keys=keys) as running:
        yield running


@pytest.fixture
def site(own_server):
    """A server with keys and an empty queue. The client sends the admin's key."""
    close_all(own_server)
    return own_server


# Playwright keeps an event loop running, which must end before other packages' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """A tab, which fails the test on a script's error or on anything that the CSP blocks."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield page
    assert not faults


@pytest.fixture
def plain_page(browser):
    """A tab without JavaScript."""
    with browser.new_context(java_script_enabled=False) as context:
        yield context.new_page()
