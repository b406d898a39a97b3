"""How long the dashboard takes in Chromium, beside bare Streamlit pages with as many charts."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks.common import ratio, table
from fairrec.audit.spec import Spec, parse
from fairrec.hosting import web
from fairrec.hosting.service import Service
from fairrec.reading.tables import read_table
from fairrec.store.config import Config
from tests.browser.driver import SETTLED, Server, Tab

BARE = """
import plotly.graph_objects as go
import streamlit as st

def page(title, charts, slider):
    st.title(title)
    power = st.slider("Power", 1, 9, 5) if slider else 5
    for n in range(charts):
        line = go.Scatter(x=list(range(100)), y=[x**power + n for x in range(100)])
        st.plotly_chart(go.Figure(line), key=f"{title} {n}")

pages = {f"{kind} {n}.": (n, kind == "Slider") for kind in ("Plain", "Slider") for n in range(9)}
pages = [
    st.Page(lambda t=t, how=how: page(t, *how), title=t, url_path=t.replace(" ", "").strip("."))
    for t, how in ({"Away": (0, False)} | pages).items()
]
st.navigation(pages, expanded=True).run()
"""
SPEC = {
    "data": {"ratings": "ratings.dat", "users": "users.dat", "items": "movies.dat"},
    "attribute": [{"column": "year", "cuts": [1990]}],
    "evaluation": {"baseline": "standard"},
    "scan": {},
}
GOAL, REPEATS = 1.5, 5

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
    return statistics.median(_timed(tab.go(away), link.click) for _ in range(REPEATS))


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
    with Server(scratch / "bare", command) as plain, Server(scratch / "home") as server:
        bare, tab = Tab(browser).open(plain.url), _as_owner(data / "ml-1m", server, browser)
        links = tab.page.get_by_test_id("stSidebar").get_by_test_id("stPageLink")
        titles = [text.splitlines()[-1] for text in links.all_inner_texts()]
        for title in titles:
            tab.go(title)
        opening = cache(lambda charts: _switch(bare, f"Plain {charts}.", "Away"))
        for title in titles:
            ours = _switch(tab, title, "Share" if title != "Share" else "Remedies")
            yield _row(f"Open {title}", tab.charts, opening(tab.charts), ours)
        for title, name in (("Scores", "η"), ("Rerank", "β")):
            ours = _slide(tab.go(title))
            yield _row(f"Move {name}", tab.charts, _slide(bare.go(f"Slider {tab.charts}.")), ours)


def _as_owner(folder: Path, server: Server, browser: Browser) -> Tab:
    """A tab on an audit that gives every page something to show."""
    spec, visitor = parse(Spec, SPEC), web.new_visitor()
    tables = {name: read_table(folder / name, name) for name in spec.files()}
    visit = Service(Config(home=server.home)).create(visitor, spec.with_systems(), tables)
    tab = Tab(browser)
    tab.context.add_cookies([{"name": web.COOKIE, "value": visitor, "url": server.url}])
    return tab.open(f"{server.url}?audit={visit.address['audit']}")


def _row(action: str, charts: int, bare: float, ours: float) -> tuple[object, ...]:
    return action, charts, round(bare), round(ours), ratio(ours / bare, most=GOAL)
