"""Specs that earlier releases stored, in today's terms. A saved audit keeps its meaning."""

from typing import Any


def from_format_1(spec: dict[str, Any]) -> dict[str, Any]:
    """Today's TOML table for one that fairrec 0.1.0 put in a link, a demo link or a bundle.

    The table is not validated yet, and may come from anyone. It is not changed in place.
    """
    return dict(spec)
