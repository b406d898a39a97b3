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
FAIRREC_APP = [Path(sys.executable).with_name("fairrec"), "app"]
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_up(url, process, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and process.poll() is None:
        with suppress(OSError), urllib.request.urlopen(url, timeout=2):
            return
        time.sleep(0.05)
    raise TimeoutError(f"nothing answers at {url}")


@contextmanager
def running(command, port):
    """Another program, from when it listens on this port of loopback."""
    with subprocess.Popen(command) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None, f"{command[0]} has ended"
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            process.kill()


class Server:
    def __init__(self, home, command=None, cwd=ROOT, prefix="", host="127.0.0.1", **environment):
        self.home, self.port, self.cwd = Path(home), free_port(), cwd
        self.url = f"http://{host}:{self.port}/{prefix}"
        command = command or [sys.executable, "-m", "streamlit", "run", "app.py"]
        self.command = [*command, f"--server.port={self.port}", f"--server.baseUrlPath={prefix}"]
        self.environment = os.environ | {"FAIRREC_HOME": str(home)} | environment
        self.log = self.home.with_suffix(".log")

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.cwd, env=self.environment, stdout=log, stderr=log
            )
        wait_until_up(f"{self.url}_stcore/health", self.process)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.__exit__()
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

    def wait_until_drawn(self):
        self.page.wait_for_function(SETTLED, timeout=180_000)

    def settle(self):
        """Wait until the page has been at rest for a moment."""
        calm = 0
        while calm < 4:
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
        return self.settle()

    def go(self, title):
        self.page.get_by_test_id("stSidebar").get_by_role("link", name=title).click()
        self.page.get_by_role("heading", name=title, level=1).wait_for()
        return self.settle()

    def upload(self, *paths):
        before = self.page.url
        self.page.locator("input[type=file]").set_input_files([str(path) for path in paths])
        self.page.wait_for_function(
            "url => location.href !== url"
            " || document.querySelector('[data-testid=stAlertContentError]')",
            arg=before,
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
    def errors(self):
        return self.page.get_by_test_id("stAlertContentError").all_inner_texts()

    @property
    def charts(self):
        return self.page.get_by_test_id("stPlotlyChart").count()
