"""How soon a fresh clone shows something."""

import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks.common import ROOT, table
from tests.browser.driver import Server, Tab


def run(browser: Browser) -> None:
    """From a fresh clone: `make run` with the packages downloaded already, then a first visit."""
    with tempfile.TemporaryDirectory() as name:
        clone = Path(name) / "clone"
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        start, times = time.perf_counter(), []
        subprocess.run(["make", "-s", "install"], cwd=clone, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
        command = [clone / ".venv/bin/fairrec", "app"]
        with Server(Path(name) / "home", command, cwd=clone) as server:
            page = Tab(browser).page
            page.goto(server.url)
            page.locator(".main-svg").or_(page.get_by_text("All systems")).first.wait_for()
            times.append(time.perf_counter() - start)
            page.get_by_text("All systems").wait_for()
            times.append(time.perf_counter() - start)
            page.context.close()
    table("A fresh install", ("Installed (s)", "First chart (s)", "Finished demo (s)"), [times])
