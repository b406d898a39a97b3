"""Small pieces of the notes and messages."""

from collections.abc import Iterable
from typing import SupportsInt


def count(number: SupportsInt, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{int(number):,} {noun}" + "s" * (int(number) != 1)


def some(values: Iterable[str], most: int = 30) -> str:
    """The first few values, quoted."""
    values = list(values)
    return ", ".join(repr(value[:40]) for value in values[:most]) + ", …" * (len(values) > most)
