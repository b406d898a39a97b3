"""Numbers as people type them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from fairrec.base import InputError
from fairrec.ui import widgets

Numbers = tuple[float, ...]


def parse_numbers(typed: str, fits: Callable[[Numbers], bool]) -> Numbers:
    """Read the numbers in some text. `fits` decides whether `25,40` is one number or two.

    >>> whole = lambda numbers: all(number % 1 == 0 for number in numbers)
    >>> parse_numbers("25,40", whole)
    (25.0, 40.0)
    >>> parse_numbers("0,25; 0,75", lambda shares: max(shares) < 1)
    (0.25, 0.75)
    """
    apart = _floats(re.split(r"[,;\s]+", typed))
    decimal = _floats(re.split(r"[;\s]+", re.sub(r",(\s|$)", " ", typed).replace(",", ".")))
    if re.search(r"\d,\d{3}\b", typed) and re.search(r",0\d", typed):
        raise InputError(f"is {typed!r} one number or several? Leave out any thousands separator.")
    readings = list(dict.fromkeys(n for n in (apart, decimal) if n is not None))
    if not readings:
        raise InputError(f"{typed!r} is not a list of numbers, such as 18, 35, 50.")
    if len(readings) > 1 and len(readings := list(filter(fits, readings))) != 1:
        raise InputError(f"is {typed!r} one number or several? Write 1.5, or 18, 35, 50.")
    return readings[0]


def numbers(
    label: str,
    current: Sequence[float] | None,
    name: str,
    fits: Callable[[Numbers], bool],
    **more: Any,
) -> Numbers:
    """Draw a field for several numbers, and return them sorted."""
    typed = _field(label, current or (), name, **more)
    try:
        return tuple(sorted(set(parse_numbers(typed, fits))))
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def number(label: str, current: float | None, name: str, **more: Any) -> float | None:
    """Draw a field for one number. Streamlit's own drops a decimal comma, and reads 0,5 as 5."""
    typed = _field(label, () if current is None else (current,), name, **more)
    if (found := _floats([typed.strip().replace(",", ".")])) is None:
        raise InputError(f"{label}: {typed!r} is not a number, such as 3.5.")
    return found[0] if found else None


def _field(label: str, current: Sequence[float], name: str, **more: Any) -> str:
    shown = ", ".join(f"{value:.15g}" for value in current)
    return st.text_input(label, shown, key=widgets.keyed(name, shown), **more)


def _floats(pieces: list[str]) -> Numbers | None:
    try:
        found = tuple(float(piece.replace("−", "-")) for piece in pieces if piece)
    except ValueError:
        return None
    return found if all(map(math.isfinite, found)) else None
