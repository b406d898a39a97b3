import pytest
from playwright.sync_api import sync_playwright

from tests.browser.driver import FLAGS, Server, Tab, chromium


@pytest.fixture(scope="module")
def browser():
    if not chromium():
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=FLAGS)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "home") as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def new_tab(browser):
    tabs = []
    yield lambda **options: tabs.append(Tab(browser, **options)) or tabs[-1]
    for tab in tabs:
        tab.context.close()
