"""How much input is accepted. MovieLens 32M fits, and so do 100 scores for a million users."""

from fairrec.base import InputError

MAX_BYTES = 2_000_000_000
"""For one file, and for everything in one archive after decompression."""
MAX_ROWS = 100_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 400_000_000
MAX_MEMBERS = 200
"""Tables in one zip or folder."""
MAX_PARTS = 20_000
MAX_GROUPS = 100


class OverLimit(InputError):
    """Input that is too large, however it is read."""


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise OverLimit(
            f"{name} holds more than the limit of {MAX_BYTES:,} bytes (after decompression). "
            "Keep only the columns that the audit needs, or a sample of the users."
        )


def check_count(name: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise OverLimit(
            f"{name} holds {count:,} {unit}, and the limit is {limit:,}. "
            "Give only the ratings, user and item files themselves."
        )


def check_shape(name: str, rows: int, columns: int) -> None:
    for count, limit, unit in [
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ]:
        if count > limit:
            raise OverLimit(
                f"{name} has {count:,} {unit}, and the limit is {limit:,}. "
                "Keep only the columns that the audit needs, or a sample of the users."
            )
