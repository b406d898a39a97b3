"""How long the dashboard takes in Chromium, beside bare Streamlit pages with as many charts."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks.common import ratio, table
from benchmarks.interfaces import dashboard
from fairrec.audit.spec import Spec, parse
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
FILES = {"ratings": "ratings.dat", "users": "users.dat", "items": "movies.dat"}
SPEC = {
    "attribute": [{"column": "year", "cuts": [1990]}],
    "evaluation": {"baseline": "standard"},
    "scan": {},
}
"""It gives every page something to show."""
KEYS = ["ArrowLeft"] * 2 + ["ArrowRight"] * 4 + ["ArrowLeft"] * 2
GOAL, REPEATS = 1.5, 7

# From the event until the page's content has changed and all is drawn, on the browser's clock.
STOPWATCH = f"""() => {{
    const settled = {SETTLED};
    const plots = () => [...document.querySelectorAll('.js-plotly-plot')];
    const content = () => document.querySelector('h1')?.textContent
        + JSON.stringify(plots().map(plot => plot._fullData?.map(trace => trace.y)));
    const before = content();
    window.elapsed = new Promise(done => {{
        const once = new AbortController();
        const watch = () => {{
            once.abort();
            const start = performance.now();
            const look = () => requestAnimationFrame(
                content() !== before && settled() ? () => done(performance.now() - start) : look);
            look();
        }};
        addEventListener('click', watch, {{signal: once.signal, capture: true}});
        addEventListener('keydown', watch, {{signal: once.signal, capture: true}});
    }});
}}"""


def _timed(tab: Tab, act: Callable[[], object]) -> float:
    tab.page.evaluate(STOPWATCH)
    act()
    milliseconds = tab.page.evaluate("window.elapsed")
    tab.page.wait_for_timeout(100)  # for what the browser does after it has painted
    return milliseconds


def _open(tab: Tab, title: str) -> float:
    return _timed(tab, tab.page.get_by_test_id("stSidebar").get_by_role("link", name=title).click)


def _switch(tab: Tab, away: str, title: str) -> float:
    _open(tab, away)
    return _open(tab, title)


def _slide(tab: Tab, key: str) -> float:
    return _timed(tab, partial(tab.page.get_by_role("slider").first.press, key))


def run(data: Path, browser: Browser) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header = ("Action", "Charts", "Bare page (ms)", "fairrec (ms)", "Ratio")
        table("Pages on MovieLens 1M", header, _rows(data, browser, Path(scratch)))


def _rows(data: Path, browser: Browser, scratch: Path) -> Iterator[tuple[object, ...]]:
    (scratch / "bare.py").write_text(BARE)
    command = [sys.executable, "-m", "streamlit", "run", str(scratch / "bare.py")]
    data_set = {role: str(data / "ml-1m" / name) for role, name in FILES.items()}
    spec = parse(Spec, SPEC | {"data": data_set}).with_systems()
    with Server(scratch / "bare", command) as plain, dashboard(scratch / "home", browser) as board:
        bare, tab = Tab(browser).open(plain.url), board.tab
        tab.open(board.server.url + board.upload(spec))
        links = tab.page.get_by_test_id("stSidebar").get_by_test_id("stPageLink")
        titles = [text.splitlines()[-1] for text in links.all_inner_texts()]
        charts = {title: tab.go(title).charts for title in titles}
        for title, count in charts.items():
            tab.go(title)
            bare.go(f"Plain {count}.")
            away = "Share" if title == "Remedies" else "Remedies"  # the lightest, as "Away" is
            times = [
                (_switch(bare, "Away", f"Plain {count}."), _switch(tab, away, title))
                for _ in range(REPEATS)
            ]
            yield _row(f"Open {title}", count, times)
        for title, name in (("Scores", "η"), ("Rerank", "β")):
            tab.go(title)
            bare.go(f"Slider {charts[title]}.")
            times = [(_slide(bare, key), _slide(tab, key)) for key in KEYS]
            yield _row(f"Move {name}", charts[title], times)


def _row(action: str, charts: int, times: list[tuple[float, float]]) -> tuple[object, ...]:
    """`times` are the bare page's and ours, taken in turn so that the machine treats them alike."""
    bare, ours = map(statistics.median, zip(*times, strict=True))
    return action, charts, round(bare), round(ours), ratio(ours / bare, most=GOAL)
