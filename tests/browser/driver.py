"""A real server and a real Chromium, for the browser tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "data" / f"{name}.csv" for name in ("ratings", "users", "items")]
FAIRREC = Path(sys.executable).with_name("fairrec")
FAIRREC_APP = [FAIRREC, "app"]
STREAMLIT_RUN = [sys.executable, "-m", "streamlit", "run"]
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
POLLING_MS = 50
"""Playwright would look at every frame, and so keep Chromium drawing while the server works."""

# The app is idle, nothing is in the queue, and every chart is drawn.
SETTLED = """() => {
    const app = document.querySelector('[data-testid=stApp]');
    const all = name => [...document.querySelectorAll(`[data-testid=${name}]`)];
    return app?.dataset.testScriptState === 'notRunning' && document.querySelector('h1')
        && !all('stProgress').length && !all('stSkeleton').length
        && !all('stFileChipIconSpinner').length
        && !document.querySelector('[data-stale=true]')
        && all('stPlotlyChart').every(chart => chart.querySelector('.main-svg .cartesianlayer g'));
}"""


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


def launch(playwright):
    return playwright.chromium.launch(executable_path=chromium(), args=FLAGS)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_up(process, connect, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and process.poll() is None:
        with suppress(OSError), connect():
            return
        time.sleep(0.05)
    process.kill()
    raise TimeoutError(f"{process.args} does not answer")


@contextmanager
def running(command, port):
    """Another program, from when it listens on this port of loopback."""
    with subprocess.Popen(command) as process:
        try:
            wait_until_up(process, lambda: socket.create_connection(("127.0.0.1", port)))
            yield
        finally:
            process.kill()


class Server:
    def __init__(self, home, command=None, cwd=ROOT, prefix="", host="127.0.0.1", **environment):
        self.home, self.port, self.cwd = Path(home), free_port(), cwd
        self.url = f"http://{host}:{self.port}/{prefix}"
        command = command or [*STREAMLIT_RUN, "app.py"]
        self.command = [*command, f"--server.port={self.port}", f"--server.baseUrlPath={prefix}"]
        self.environment = os.environ | {"FAIRREC_HOME": str(home)} | environment
        self.log = self.home.with_suffix(".log")

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.cwd, env=self.environment, stdout=log, stderr=log
            )
        health = f"{self.url}_stcore/health"
        wait_until_up(self.process, lambda: urllib.request.urlopen(health, timeout=2))
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.__enter__()


class Tab:
    """One browser with cookies of its own."""

    def __init__(self, browser, **options):
        options.setdefault("viewport", {"width": 1366, "height": 900})
        self.context = browser.new_context(**options)
        self.page = self.context.new_page()
        self.page.set_default_timeout(60_000)
        self.requests = []
        self.page.on("request", lambda request: self.requests.append(request.url))

    def reset(self):
        """Leave the page, and forget all that makes this a known visitor."""
        if self.page.url.startswith("http"):
            self.page.evaluate("location.origin != 'null' && localStorage.clear()")
        self.page.goto("about:blank")
        self.context.clear_cookies()
        self.requests.clear()

    def wait_until_drawn(self):
        self.page.wait_for_function(SETTLED, polling=POLLING_MS, timeout=180_000)

    def settle(self, tenths=4):
        """Wait until the page has been at rest for some tenths of a second.

        By default that is long enough for an action to start a run of the page.
        """
        calm = 0
        while calm < tenths:
            self.page.wait_for_timeout(100)
            if self.page.evaluate(f"!!({SETTLED})()"):
                calm += 1
            else:
                self.wait_until_drawn()
                calm = 0
        assert not self.page.get_by_test_id("stException").count(), self.text
        return self

    def open(self, url):
        self.page.goto(url)
        self.wait_until_drawn()
        return self.settle(tenths=1)

    def go(self, title):
        self.page.get_by_test_id("stSidebar").get_by_role("link", name=title).click()
        self.page.get_by_role("heading", name=title, level=1).wait_for()
        return self.settle(tenths=2)

    def upload(self, *paths):
        before = self.page.url
        self.page.locator("input[type=file]").set_input_files([str(path) for path in paths])
        self.page.wait_for_function(
            "url => location.href !== url"
            " || document.querySelector('[data-testid=stAlertContentError]')",
            arg=before,
            polling=POLLING_MS,
        )
        return self.settle()

    def choose(self, label, option, nth=0):
        box = self.page.get_by_role("combobox", name=label).nth(nth)
        box.click()
        box.fill(option)
        self.page.get_by_role("option", name=option).first.click()
        return self.settle()

    def type(self, label, value):
        box = self.page.get_by_label(label, exact=True)
        box.fill(value)
        box.press("Enter")
        return self.settle()

    def click(self, name):
        self.page.get_by_text(name, exact=True).locator("visible=true").first.click()
        return self.settle()

    def slide(self, key="ArrowRight"):
        self.page.get_by_role("slider").first.press(key)
        return self.settle()

    def download(self, name, folder):
        with self.page.expect_download() as started:
            self.page.get_by_test_id("stDownloadButton").get_by_text(name, exact=True).first.click()
        path = Path(folder) / started.value.suggested_filename
        started.value.save_as(path)
        return path

    def chosen(self, label):
        return self.page.get_by_role("combobox", name=label).first.input_value()

    def link(self, nth=0):
        """A link that the page offers for copying."""
        return self.page.get_by_test_id("stCode").nth(nth).inner_text().strip()

    @property
    def text(self):
        """All that the page says, the cells of its tables included."""
        return self.page.get_by_test_id("stMain").text_content().replace("\u2060", "")

    @property
    def cards(self):
        return self.page.get_by_test_id("stMetric").all_inner_texts()

    @property
    def errors(self):
        return self.page.get_by_test_id("stAlertContentError").all_inner_texts()

    @property
    def charts(self):
        return self.page.get_by_test_id("stPlotlyChart").count()
