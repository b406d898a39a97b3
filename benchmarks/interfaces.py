"""One audit through Python, the command line and the dashboard, from its files to its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from playwright.sync_api import Browser

import fairrec
from benchmarks.common import FAIRREC, process, timed
from benchmarks.shapes import saved
from fairrec.audit.spec import Spec
from fairrec.hosting import web
from fairrec.hosting.service import Service
from fairrec.reading.tables import read_table
from fairrec.store.config import Config
from tests.browser.driver import Server, Tab

COLUMNS = ("Python", "Command line", "Dashboard")


class Dashboard(NamedTuple):
    """A server, and the tab of the visitor who owns its audits."""

    server: Server
    tab: Tab
    visitor: str

    def upload(self, spec: Spec) -> str:
        """Read and save a spec's files as an upload does. Returns the audit's query."""
        tables = {name: read_table(Path(name), name) for name in spec.files()}
        visit = Service(Config(home=self.server.home)).create(self.visitor, spec, tables)
        return f"?audit={visit.address['audit']}"


@contextmanager
def dashboard(home: Path, browser: Browser) -> Iterator[Dashboard]:
    """It has finished the demo, which a server starts on by itself."""
    with Server(home) as server:
        tab, visitor = Tab(browser), web.new_visitor()
        tab.context.add_cookies([{"name": web.COOKIE, "value": visitor, "url": server.url}])
        yield Dashboard(server, tab.open(server.url), visitor)
        tab.context.close()


def through_each(
    tables: dict[str, Any], scratch: Path, board: Dashboard, page: str = ""
) -> tuple[float, float, float]:
    """The seconds for `COLUMNS`. The command line writes its results to `scratch`."""
    path = saved(tables, scratch)
    in_python, audit = timed(lambda: fairrec.run_spec(path))
    by_command = process(FAIRREC, "audit", path, "--out", scratch).seconds

    def visit() -> None:
        board.tab.page.goto(board.server.url + page + board.upload(audit.result.spec))
        board.tab.wait_until_drawn()

    on_page, _ = timed(visit)
    assert not board.tab.settle(tenths=1).errors, board.tab.text
    return in_python, by_command, on_page
