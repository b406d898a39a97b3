"""Run the benchmarks, and print their tables: `make bench DATA=folder [ONLY="races growth"]`."""

import argparse
import os
import platform
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks import estimates, growth, load, pages, races, shipping, survey
from benchmarks.common import ROOT
from tests.browser.driver import FLAGS, chromium


def in_browser(work: Callable[[Browser], None]) -> None:
    with sync_playwright() as playwright:
        work(playwright.chromium.launch(executable_path=chromium(), args=FLAGS))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=lambda path: Path(path).resolve(), help="holds ml-1m and the rest")
parser.add_argument("only", nargs="*")
parser.add_argument("--peers", type=Path, default=ROOT / ".venv-peers/bin/python")
options = parser.parse_args()
sections = {
    "growth": growth.run,
    "shipping": shipping.run,
    "races": lambda: races.run(options.data, options.peers),
    "pages": lambda: in_browser(lambda browser: pages.run(options.data, browser)),
    "load": lambda: load.run(options.data),
    "estimates": lambda: estimates.run(survey.SHAPES),
    "install": lambda: in_browser(pages.first_chart),
    "survey": lambda: in_browser(lambda browser: survey.run(options.data, browser)),
}
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in options.only or sections:
    sections[name]()
