import pytest
from playwright.sync_api import sync_playwright

from tests.browser.driver import Server, Tab, chromium, launch


def pytest_itemcollected(item):
    """One worker runs all tests of the shared server, and starts with them."""
    if "server" in item.fixturenames:
        item.add_marker(pytest.mark.xdist_group("server"))


@pytest.fixture(scope="package")
def browser():
    if not chromium():
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "home") as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="package")
def spare_tabs(browser):
    """Those of earlier tests. A new tab takes seconds to compile the pages' scripts."""
    return []


@pytest.fixture
def new_tab(browser, spare_tabs):
    """Makes a tab whose visitor nobody has seen. Keywords are options of its browser context."""
    plain, special = [], []

    def make(**options):
        reuse = spare_tabs and not options
        tab = spare_tabs.pop() if reuse else Tab(browser, reduced_motion="reduce", **options)
        (special if options else plain).append(tab)
        return tab

    yield make
    for tab in special:
        tab.context.close()
    for tab in reversed(plain):
        tab.reset()
        spare_tabs.append(tab)
