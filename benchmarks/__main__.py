"""Run the benchmarks, and print their tables: `make bench DATA=folder [ONLY="races growth"]`."""

import argparse
import os
import platform
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib import import_module
from inspect import signature
from pathlib import Path

from benchmarks.common import PAGE_TO_FILL, ROOT

SECTIONS = (
    *("release", "growth", "logs", "races", "scan", "shipping"),
    *("pages", "load", "install", "estimates", "survey", "features"),
)
"""Modules, each with a `run` that takes any of `data`, `peers` and `browser`."""


def run_section(name: str, data: Path, peers: Path) -> None:
    run, given = import_module(f"benchmarks.{name}").run, {"data": data, "peers": peers}
    wanted = signature(run).parameters
    with ExitStack() as resources:
        if "browser" in wanted:
            from playwright.sync_api import sync_playwright

            from tests.browser.driver import launch

            given["browser"] = launch(resources.enter_context(sync_playwright()))
        run(**{parameter: given[parameter] for parameter in wanted})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="holds the real sets")
    parser.add_argument("only", nargs="*", help=f"some of: {' '.join(SECTIONS)}")
    parser.add_argument("--peers", type=Path, default=ROOT / ".venv-peers/bin/python")
    parser.add_argument("--write", action="store_true", help="fill in docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.only) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    if options.write:
        os.environ[PAGE_TO_FILL] = str(ROOT / "docs/performance.md")
    if len(options.only) == 1:
        run_section(*options.only, options.data, options.peers)
        return
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    failed = []
    for name in options.only or SECTIONS:  # each in a process of its own, with no other's memory
        command = [sys.executable, "-m", "benchmarks", options.data, name, "--peers", options.peers]
        start = time.perf_counter()
        failed += [name] if subprocess.run(command, check=False).returncode else []
        print(f"\n({name} took {time.perf_counter() - start:.0f} s)", flush=True)
    sys.exit(f"These sections failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
