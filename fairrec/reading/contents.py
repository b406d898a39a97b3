"""What a column looks like, judged from a sample of its cells."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats
from fairrec.data.coded import Coded, as_text, matches
from fairrec.reading.cells import DATE, DOWN, MISSING, UP, parse_numbers, sample

Column: TypeAlias = pa.ChunkedArray

HEAD_ROWS = 5000
WIDE = 7
"""No table of pairs that lacks a header has this many columns."""

_FRACTIONS_SHARE = 0.2
_MATRIX_ROWS, _MATRIX_SHARE = 200, 0.2
_EARLIEST_TIME = 3e8
"""1979, in Unix seconds. Smaller numbers are more likely ids or counts."""
_UNIX = r"^([89]\d{8}|1\d{9})(\d{3})?$"


def numbers(column: Column) -> Floats:
    """A sample of the distinct values, with NaN for those that are not numbers."""
    return _either_decimal(sample(column))


def share(column: Column, pattern: str) -> float:
    """The share of the sampled values that match."""
    text = sample(column)
    return float(matches(text, pattern).mean()) if len(text) else 0.0


def varies(column: Column) -> bool:
    return len(sample(column)) > 1


def is_distinct(column: Column) -> bool:
    """Whether no value occurs twice. The first rows usually settle it."""
    return all(len(cells.unique()) == len(cells) for cells in (column[:HEAD_ROWS], column))


def is_serial(column: Column) -> bool:
    """Whether it gives most rows a code of their own, as an event's id does."""
    head = column[:HEAD_ROWS]
    is_many = len(head.unique()) > max(100, len(head) / 2)
    return is_many and (counts_rows(head) or bool(np.isnan(numbers(head)).all()))


def is_unix_time(column: Column) -> bool:
    return share(column, _UNIX) == 1


def is_scale(column: Column, top: float = 10) -> bool:
    """Whether it holds only small numbers, as stars and ranks are."""
    found = numbers(column)
    return len(found) > 0 and bool((np.abs(found) <= top).all())


def is_fractional(column: Column) -> bool:
    """One mistyped id does not make a column of measurements."""
    found = numbers(column)
    return bool((found % 1 > 0).sum() > _FRACTIONS_SHARE * len(found))


def is_measure(column: Column) -> bool:
    """Whether it could be a rating or a score: numbers or thumbs that vary."""
    thumbs = matches(sample(column), f"(?i)^({UP}|{DOWN})$")
    return len(thumbs) > 1 and (np.isfinite(numbers(column)) | thumbs).mean() >= 0.5


def can_be_time(column: Column) -> bool:
    return share(column, DATE) > 0 or bool(np.isfinite(numbers(column)).any())


def is_dates(column: Column) -> bool:
    return share(column, DATE) == 1


def is_time(column: Column) -> bool:
    """Whether it holds only dates, or only numbers as large as Unix times."""
    found = numbers(column)
    return is_dates(column) or (len(found) > 0 and bool((found > _EARLIEST_TIME).all()))


def can_be_ids(column: Column, beside_others: bool = True) -> bool:
    """Neither fractions nor dates; nor, if other columns could be the ids, Unix times."""
    head = column[:1000]
    stamps = beside_others and share(head, _UNIX) == 1 and len(head.unique()) > len(head) / 2
    return not (stamps or is_fractional(column) or share(column, DATE) > 0)


def counts_rows(column: Column) -> bool:
    """Whether it rises by one from each row to the next."""
    head = _head_numbers(column)
    return len(head) >= 10 and bool((np.diff(head) == 1).all())


def is_product(column: Column) -> bool:
    """Whether the ids are mostly ASINs, IMDb titles or ISBNs with a right check digit."""
    text = sample(column)
    known = matches(text, r"^(B0[0-9A-Z]{8}|tt\d{7,8}|97[89]\d{10}|\d{9}X)$").sum()
    isbns = text.filter(matches(text, r"^\d{10}$")).to_pylist()
    valid = sum(sum(int(d) * n for n, d in enumerate(isbn, 1)) % 11 == 0 for isbn in isbns)
    return bool(known + valid * (valid > 2) > len(text) / 2)


def is_reviewer(column: Column) -> bool:
    """Whether the ids are mostly those of Amazon's customers."""
    return share(column, r"^A[0-9A-Z]{9,27}$") > 0.5 and share(column, r"^A[A-Z]{0,3}\d+$") < 0.5


def depends_on(column: Column, owner: Column) -> bool:
    """Whether each owner that has several rows has one value in all of them."""
    pairs = pa.table({"owner": owner[:HEAD_ROWS], "value": column[:HEAD_ROWS]})
    owners = len(pairs["owner"].unique())
    return owners < len(pairs) and len(pairs.group_by(["owner", "value"]).aggregate([])) == owners


def is_place(column: Column, user: Column) -> bool:
    """Whole numbers from 0 or 1 upward, of which most users have the lowest."""
    found = np.sort(numbers(column))
    if len(found) < 2 or found[0] not in (0, 1) or (found % 1 != 0).any():
        return False
    lowest = _by_user(column, user).min()
    return trend(column, user) != 0 or bool((lowest == found[0]).mean() > 0.5)


def trend(column: Column, user: Column) -> int:
    """1 if the values rise down nearly every user's rows, -1 if they fall, and else 0.

    A return to the start is the start of another list, and does not count.
    """
    steps, head = _steps(column, user), _head_numbers(column)
    for sign, start in ((1, np.fmin.reduce(head)), (-1, np.fmax.reduce(head))):
        along = (sign * steps > 0).sum()
        restarts = (sign * steps < 0) & (head[steps.index] == start)
        if along > max(restarts.sum(), 0.9 * ((steps != 0) & ~restarts).sum(), len(steps) / 3):
            return sign
    return 0


def move_together(first: Column, second: Column, user: Column) -> bool:
    """Whether the two columns mostly move the same way down a user's rows."""
    moves = _steps(first, user) * _steps(second, user)
    return bool((moves > 0).sum() > (moves < 0).sum())


def are_ids(columns: Sequence[Column], few_will_do: bool = False) -> bool:
    """Whether columns side by side all hold ids of one kind, and no ratings, ranks or times.

    Small numbers count against that, unless `few_will_do`.
    """
    if len(columns) < 2 or not all(can_be_ids(c) and share(c, r"\S\s+\S") < 0.5 for c in columns):
        return False
    if not few_will_do and any(map(is_scale, columns)):
        return False
    return len({share(column, r"\d") > 0.5 for column in columns}) == 1


def is_matrix(columns: Sequence[Column]) -> bool:
    """Whether many rows hold a value twice, or have gaps. Lists do neither."""
    heads = [as_text(column[:_MATRIX_ROWS]).fill_null("").to_pylist() for column in columns]
    rows = [[cell.strip() for cell in row] for row in zip(*heads, strict=True)]
    for row in rows:  # The end of a list may be empty, or padding.
        while row and re.fullmatch(f"0|-1|{MISSING}", row[-1]):
            row.pop()
    return sum("" in row or len(set(row)) < len(row) for row in rows) >= _MATRIX_SHARE * len(rows)


def _by_user(column: Column, user: Column) -> "pd.api.typing.SeriesGroupBy":
    return pd.Series(_head_numbers(column)).groupby(Coded.of(user[:HEAD_ROWS]).codes)


def _steps(column: Column, user: Column) -> pd.Series:
    """The change from each of the first rows to the same user's next."""
    return _by_user(column, user).diff().dropna()


def _head_numbers(column: Column) -> Floats:
    head = as_text(column[:HEAD_ROWS]).combine_chunks()
    return _either_decimal(pc.utf8_trim_whitespace(head.fill_null("")))


def _either_decimal(text: pa.Array) -> Floats:
    return np.fmin(parse_numbers(text, "."), parse_numbers(text, ","))
