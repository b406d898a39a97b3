"""Charts, tables and controls that keep users' text inert."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from mimetypes import guess_type
from typing import Any, NoReturn, TypeVar

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fairrec import report, text
from fairrec.audit.result import Result
from fairrec.charts.chart import Chart
from fairrec.data.groups import MIN_USERS
from fairrec.data.names import find
from fairrec.store.keys import fingerprint
from fairrec.ui import figures, session

T = TypeVar("T")

MOST_PLAIN_ROWS = 20
"""A longer table scrolls and can be sorted, but takes a browser ten times as long to draw."""


def chart(draw: Callable[[], Chart | None], *key: object) -> None:
    """Draw a chart of this link's results. `key` names it and whatever else it depends on."""
    if (made := session.remembered(draw, "chart", *key)) is None:
        return
    figure = session.remembered(lambda: figures.themed(made.plot), "figure", *key)
    with st.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader(text.markdown(made.title), anchor=False)
            download(made.table, made.name)
        st.text(made.sentence)
        st.plotly_chart(figure, key=made.name, theme=None, config=figures.CONFIG)


def grid(drawings: Sequence[Callable[[], Chart | None]], across: int, *key: object) -> None:
    """Draw charts in rows of `across`."""
    for n, draw in enumerate(drawings):
        if n % across == 0:
            columns = st.columns(across, gap="medium")
        with columns[n % across]:
            chart(draw, *key, n)


def views(drawers: Mapping[str, Callable[[], None]], key: str) -> None:
    """Draw one of several views. Unlike tabs, the others cost the browser nothing."""
    titles = list(drawers)
    control = partial(st.segmented_control, required=True, label_visibility="collapsed")
    drawers[view("View", titles, key, control=control) if len(titles) > 1 else titles[0]]()


def opened(title: str, key: str) -> DeltaGenerator | None:
    """Draw an expander, and return it if it is open. What it holds need only be made then."""
    expander = st.expander(title, key=key, on_change="rerun")
    return expander if expander.open else None


def statement(sentence: str, detail: str) -> None:
    """Show a check's sentence in bold, above its figures."""
    st.markdown(f"**{text.markdown(sentence)}**")
    st.text(detail)


def card() -> DeltaGenerator:
    return st.container(border=True, gap="xsmall")


def download(table: pd.DataFrame, name: str) -> None:
    file("CSV", lambda: text.csv(table), f"{name}.csv", type="tertiary")


def file(label: str, produce: Callable[[], str | bytes], name: str, **style: Any) -> None:
    """Offer a download whose content is made only when it is asked for."""
    st.download_button(
        label,
        produce,
        name,
        # Streamlit makes the file's address from samples of it, and from its type. A random part
        # keeps near-equal files apart, and the address secret.
        f"{guess_type(name)[0] or 'application/octet-stream'}; id={secrets.token_hex(16)}",
        key=f"download {name}",
        on_click="ignore",
        icon=":material/download:",
        **style,
    )


def table(frame: pd.DataFrame) -> None:
    """Show a table of text: a short one as `estimates` does, and a long one with scrolling."""
    if len(frame) > MOST_PLAIN_ROWS:
        st.dataframe(frame, hide_index=True)
    elif len(frame):
        estimates(frame)


def estimates(frame: pd.DataFrame, verdicts: pd.DataFrame | None = None) -> None:
    """Show a table whose cells have their intervals, and perhaps a verdict, below them."""
    st.html(report.macros().table(frame, verdicts))


def cells(frame: pd.DataFrame) -> None:
    """Show a few rows of data, each on one line."""
    st.html(report.macros().cells(frame))


def remarks(result: Result, names: Iterable[str]) -> None:
    """What there is to know about these systems, with each note said once."""
    systems: dict[str, list[str]] = {}
    for name in names:
        for note in result.summaries[name].notes:
            systems.setdefault(str(note), []).append(f"“{name}”")
    if systems:
        st.caption(
            "  \n".join(text.markdown(f"{', '.join(who)}: {note}") for note, who in systems.items())
        )


def bullets(sentences: Sequence[str]) -> None:
    if sentences:
        st.html(report.macros().bullets(sentences))


def ungrouped(result: Result) -> None:
    """Say who is left out, wherever groups are compared."""
    if result.ungrouped:
        st.caption(text.markdown(result.ungrouped))
    if small := result.groups["small"].sum():
        role = "They are in the tables, but not in KS or overall gaps, and are untested."
        if len(result.groups) - small < 2:
            role = "With no two larger groups to compare, KS and gaps include them: mostly noise."
        st.caption(
            f"Too small to judge, with fewer than {MIN_USERS} users: {small} of the "
            f"{len(result.groups)} groups. {role}"
        )


def needs_attribute(result: Result) -> NoReturn:
    """End a page that compares groups, in an audit that has none."""
    st.info("This page compares groups. Choose an attribute on the Data page, or pick from a scan.")
    label = "Pick a group from the scan" if result.scan else "Scan all attributes"
    session.link("scan", label, ":material/radar:")
    st.stop()


def view(
    label: str,
    options: Sequence[T],
    key: str,
    default: T | None = None,
    control: Callable[..., Any] = st.selectbox,
    **more: Any,
) -> T:
    """Ask what to look at. The choice lives in the address, so that a link shows the same.

    Streamlit's own `bind` would drop it at every page switch.
    """
    named = {str(option): option for option in options}
    chosen = named.get(st.query_params.get(key, ""), named.get(str(default), options[0]))
    state = f"view {key}"
    # Assign even an equal value: only then is it sent. The browser forgets a control that a
    # progress bar has replaced, and would bring it back at its first option.
    st.session_state[state] = chosen

    def remember() -> None:
        st.query_params[key] = str(st.session_state[state])

    control(label, options, key=state, on_change=remember, **more)
    return chosen


def slider(label: str, options: Sequence[float], key: str, default: float) -> float:
    return view(label, options, key, default, st.select_slider, format_func="{:g}".format)


def keyed(name: str, current: object) -> str:
    """Make a key for a control that edits the spec, so that it resets when that value changes."""
    return fingerprint(name, current)


def pick(label: str, options: Sequence[T], current: T | None, name: str, **more: Any) -> T | None:
    """Ask for a value of the spec, which is now `current`."""
    index = options.index(current) if current in options else None
    return st.selectbox(label, options, index, key=keyed(name, current), **more)


def pick_columns(label: str, offered: list[str], current: Iterable[str], **more: Any) -> list[str]:
    """Ask for several columns. The spec may spell the `current` ones in its own way."""
    found = filter(None, (find(name, offered) for name in current))
    return st.multiselect(label, offered, list(dict.fromkeys(found)), **more)
