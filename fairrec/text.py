"""Escapes users' text. There is one function for each place that would otherwise interpret it."""

import html
import re

import pandas as pd

_JOINER = "\u2060"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def markdown(text: object) -> str:
    """Escape text for Streamlit's labels and alerts, which render Markdown.

    Backslashes stop Markdown, but not bare addresses, :emoji: or arrows. An invisible word joiner
    stops those.
    """
    joined = re.sub(r"(?i)(:(?=\S)|@|www(?=\.)|[-<>](?=[-=>]))", rf"\1{_JOINER}", str(text))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(joined.split()))


def plotly(text: object) -> str:
    """Escape text for a chart's labels, which render a subset of HTML."""
    return html.escape(str(text), quote=False).replace("%{", f"%{_JOINER}{{")


def terminal(text: object) -> str:
    """Replace the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


def csv(table: pd.DataFrame) -> str:
    """Return a table as CSV, with an apostrophe before any cell that would run as a formula."""
    safe = table.rename(columns=_inert)
    for place, (_, column) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(column) and any(map(_is_formula, column.unique())):
            safe.isetitem(place, column.astype(object).map(_inert))
    return safe.to_csv(index=False, lineterminator="\n")


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)


def _inert(cell: object) -> object:
    return f"'{cell}" if _is_formula(cell) else cell
