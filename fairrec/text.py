"""Users' text stays text. One function for each place that would otherwise interpret it."""

import html
import re

import pandas as pd

_JOINER = "\u2060"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def markdown(text: object) -> str:
    """For Streamlit's labels and alerts.

    Backslashes stop Markdown, but not bare addresses, :emoji: or arrows; an invisible joiner does.
    """
    joined = re.sub(r"(?i)(:(?=\S)|@|www(?=\.)|[-<>](?=[-=>]))", rf"\1{_JOINER}", str(text))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(joined.split()))


def plotly(text: object) -> str:
    """For a chart's labels, which take a subset of HTML."""
    return html.escape(str(text), quote=False).replace("%{", f"%{_JOINER}{{")


def terminal(text: object) -> str:
    """For a terminal, which obeys control characters."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


def csv(table: pd.DataFrame) -> str:
    """For a spreadsheet: a cell that would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
        return f"'{cell}" if risky else cell

    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].map({cell: inert(cell) for cell in table[name].dropna().unique()})
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")
