"""Small pieces of the notes and messages, and of the names that users see."""

import itertools
from collections.abc import Container, Iterable
from typing import SupportsInt

MAX_NAME = 80
"""The most characters in the name of a system or an audit."""


def count(number: SupportsInt, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{int(number):,} {noun}" + "s" * (int(number) != 1)


def some(values: Iterable[str], most: int = 30) -> str:
    """The first few values, quoted."""
    values = list(values)
    return ", ".join(repr(value[:40]) for value in values[:most]) + ", …" * (len(values) > most)


def free_name(wanted: str, taken: Container[str], ending: str = "", longest: int = MAX_NAME) -> str:
    """The name, numbered if it is taken, and cut to `longest` before its `ending`.

    >>> free_name("v1.2", {"v1.2", "v1.2 (2)"}), free_name("users", {"users.csv"}, ".csv")
    ('v1.2 (3)', 'users (2).csv')
    >>> free_name("walk and align", {"walk and a"}, longest=10)
    'walk a (2)'
    """
    numbers = itertools.chain([""], (f" ({n})" for n in itertools.count(2)))
    names = (wanted[: longest - len(number)].rstrip() + number + ending for number in numbers)
    return next(name for name in names if name not in taken)
