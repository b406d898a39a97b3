"""How long the dashboard takes in Chromium, beside a bare Streamlit page with one Plotly chart."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks.common import ROOT, table
from tests.browser.driver import SETTLED, Server, Tab

BARE = """
import plotly.graph_objects as go
import streamlit as st

def page(title):
    st.title(title)
    slope = st.slider("Slope", 1, 9, 5)
    st.plotly_chart(go.Figure(go.Scatter(x=list(range(100)), y=[x**slope for x in range(100)])))

pages = [st.Page(lambda t=t: page(t), title=t, url_path=t) for t in ("One", "Two")]
st.navigation(pages).run()
"""
PAGES = (
    "Overview",
    "Data",
    "Models",
    "Scores",
    "Top-k",
    "Diversity",
    "Rerank",
    "Remedies",
    "Share",
)

# From the event until the page's content has changed and all is drawn, on the browser's clock.
STOPWATCH = f"""() => {{
    const settled = {SETTLED};
    const plots = () => [...document.querySelectorAll('.js-plotly-plot')];
    const content = () => document.querySelector('h1')?.textContent
        + JSON.stringify(plots().map(plot => plot._fullData?.map(trace => trace.y)));
    const before = content();
    window.elapsed = new Promise(done => {{
        const watch = () => {{
            const start = performance.now();
            const look = () => requestAnimationFrame(
                content() !== before && settled() ? () => done(performance.now() - start) : look);
            look();
        }};
        addEventListener('click', watch, {{once: true, capture: true}});
        addEventListener('keydown', watch, {{once: true, capture: true}});
    }});
}}"""


def _timed(tab: Tab, act: Callable[[], object]) -> float:
    tab.page.evaluate(STOPWATCH)
    act()
    milliseconds = tab.page.evaluate("window.elapsed")
    tab.settle()
    return milliseconds


def _switch(tab: Tab, title: str, away: str) -> float:
    link = tab.page.get_by_test_id("stSidebar").get_by_role("link", name=title)
    return statistics.median(_timed(tab.go(away), link.click) for _ in range(7))


def _slide(tab: Tab) -> float:
    slider = tab.page.get_by_role("slider").first
    keys = ["ArrowLeft"] * 2 + ["ArrowRight"] * 4 + ["ArrowLeft"] * 2
    return statistics.median(_timed(tab, lambda key=key: slider.press(key)) for key in keys)


def run(data: Path, browser: Browser) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header = ("Action", "Charts", "Bare page (ms)", "fairrec (ms)", "Ratio")
        table("Pages on MovieLens 1M", header, _rows(data, browser, Path(scratch)))


def _rows(data: Path, browser: Browser, scratch: Path) -> Iterator[tuple[object, ...]]:
    (scratch / "bare.py").write_text(BARE)
    command = [sys.executable, "-m", "streamlit", "run", str(scratch / "bare.py")]
    with Server(scratch / "bare", command) as server:
        tab = Tab(browser).open(server.url)
        switch, slide = _switch(tab, "Two", "One"), _slide(tab)
        tab.context.close()
    with Server(scratch / "home") as server:
        tab = Tab(browser).open(server.url).go("Data")
        tab.upload(*(data / "ml-1m").glob("*.dat"))
        tab.choose("Sensitive attribute", "year").type("Cut at values", "1990")
        for title in PAGES:
            tab.go(title)
        for title in PAGES:
            ours = _switch(tab, title, "Share" if title != "Share" else "Overview")
            yield f"Open {title}", tab.charts, round(switch), round(ours), f"{ours / switch:.1f}×"
        for title, name in (("Scores", "η"), ("Rerank", "β")):
            ours = _slide(tab.go(title))
            yield f"Move {name}", tab.charts, round(slide), round(ours), f"{ours / slide:.1f}×"
        tab.context.close()


def first_chart(browser: Browser) -> None:
    """From a fresh clone: `make run` with the packages downloaded already, then a first visit."""
    with tempfile.TemporaryDirectory() as name:
        clone = Path(name) / "clone"
        subprocess.run([shutil.which("git") or "git", "clone", "-q", ROOT, clone], check=True)
        start, times = time.perf_counter(), []
        subprocess.run(["make", "-s", "install"], cwd=clone, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
        with Server(
            Path(name) / "home", [str(clone / ".venv/bin/fairrec"), "app"], clone
        ) as server:
            page = Tab(browser).page
            page.goto(server.url)
            page.locator(".main-svg").or_(page.get_by_text("All systems")).first.wait_for()
            times.append(time.perf_counter() - start)
            page.get_by_text("All systems").wait_for()
            times.append(time.perf_counter() - start)
            page.context.close()
    table(
        "A fresh install (s from the start)", ("Installed", "First chart", "Finished demo"), [times]
    )
