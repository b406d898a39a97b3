"""Pick one system's rows from a frame, and make sure that they hold one list for each user.

Two systems in one file, or a log that was not seen as one, would otherwise blend into one long list
that nobody was shown.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data import names
from fairrec.data.coded import Coded, fold
from fairrec.data.frame import Frame
from fairrec.data.lists import without_markers
from fairrec.data.notes import Note
from fairrec.data.question import Question, SeveralSystems
from fairrec.data.spec import OutputKind, OutputSpec
from fairrec.data.wording import count, some

MAX_SYSTEMS = 24
"""A column with more values than this tells requests apart, not systems."""

_SAMPLE_ROWS = 200_000
REPEATED_SHARE = 0.2
"""Up to this share of rows may repeat a pair by accident."""
_MOSTLY = 0.8


class NoSuchRows(InputError):
    def __init__(self, file: str, column: str, value: str, present: Iterable[str]) -> None:
        super().__init__(
            f"{file} has no row where {column!r} is {value!r}. It has: {some(present)}."
        )


def picked(column: Coded, value: str) -> Flags:
    """Mark the rows with this value. Like categories, values match in any letter case."""
    equal = pc.equal(fold(column.distinct), fold(pa.array([value]))[0])
    return column.spread(np.array(equal), False)


def select(frame: Frame, output: OutputSpec, notes: list[Note]) -> Frame:
    """Keep the rows that the system's `where` picks."""
    total = len(frame)
    for wanted, value in output.where:
        if (column := names.find(wanted, frame.rows.columns)) is None:
            raise InputError(
                f"{frame.name} has no column {wanted!r} to pick rows by. "
                f"Its columns are: {some(frame.rows.columns)}."
            )
        coded = Coded.of(frame.rows[column])
        if not (keep := picked(coded, value)).any():
            raise NoSuchRows(frame.name, column, value, coded.used().to_pylist())
        frame = replace(frame, rows=frame.rows[keep])
    if output.where:
        notes.append(note_on_where(frame.name, len(frame), total))
    return frame


def note_on_where(file: str, picked: int, total: int) -> Note:
    """Count a system's rows, for the owner alone: the file's other rows may be one person's."""
    return Note("one system has {:,} of its {:,} rows.", picked, total).about(file)


def check_one_list_each(frame: Frame, kind: OutputKind) -> None:
    """Raise if users have several lists, naming the column that tells them apart.

    >>> rows = pd.DataFrame({"user": 1, "item": [7, 8], "rank": 1, "arm": ["A", "B"]})
    >>> check_one_list_each(Frame.of("lists", rows), "lists")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    fairrec.data.question.SeveralSystems: ... Column 'arm' tells them apart: 'A', 'B'. ...
    """
    user, item = (frame.ids(side).codes for side in ("user", "item"))
    rank, score = frame.numbers("rank"), frame.numbers("score")
    if kind == "lists" and rank is not None:
        slot = pd.factorize(without_markers(rank))[0]
        ranked = slot >= 0
        if not _repeats(user[ranked], slot[ranked]):
            return
        sign = _shared_ranks(user[ranked], item[ranked], slot[ranked])
        column = _resolving_column(frame, user, slot)
        if not sign and not (column and names.matching(names.LIST_KEYS, [column])):
            return  # Only rows that are in the file twice.
    else:
        sign = _repeated_pairs(user, item, score) or _restarts(user, item, score)
        column = _dividing_column(frame, kind, user, item)
        if not sign and not column:
            return
        column = column or _resolving_column(frame, user, item)
    raise _refusal(frame, kind, sign, column)


def _repeats(*columns: Ints) -> int:
    """Count the rows that equal an earlier one. The columns hold codes from -1 up."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        size = int(column.max(initial=0)) + 2
        if int(key.max(initial=0)) * size > 2**62:
            key = pd.factorize(key)[0]
        key *= size
        key += column
        key += 1
    key.sort()
    return int(np.count_nonzero(key[1:] == key[:-1]))


def _shared_ranks(user: Ints, item: Ints, slot: Ints) -> str:
    """Describe the ranks that two items of one user share, or return "" if there are none."""
    shared = _repeats(user, slot) - _repeats(user, slot, item)
    return f"a rank is taken again, by another item, in {count(shared, 'row')}" if shared else ""


def _repeated_pairs(user: Ints, item: Ints, score: Floats | None) -> str:
    """Describe the repeated user–item pairs, or return "" if they could be an accident."""
    again, bound = _repeats(user, item), max(2, REPEATED_SHARE * len(user))
    if again > bound and score is not None:
        again -= _repeats(user, item, pd.factorize(score)[0])
    how = "" if score is None else ", with another score"
    return f"{again:,} rows repeat a user's item{how}" if again > bound else ""


def _restarts(user: Ints, item: Ints, score: Floats | None) -> str:
    """Describe how the rows come in several equally long lists for a user, or return ""."""
    starts = np.r_[True, user[1:] != user[:-1]]
    if score is not None:
        starts[1:] |= score[1:] > score[:-1]
    first = np.flatnonzero(starts)
    lengths = np.bincount(np.diff(first, append=len(user)))
    length, users = int(lengths.argmax()), np.count_nonzero(np.bincount(user))
    regular = length > 1 and lengths[length] >= max(4, _MOSTLY * len(first))
    if not regular or len(first) < users + 2:
        return ""
    if len(user) - _repeats(user, item) <= users * length:  # The same lists again, and no more.
        return ""
    return f"it has {len(first):,} runs of about {length} rows for {count(users, 'user')}"


def _sample(frame: Frame, user: Ints) -> tuple[Ints, dict[str, Ints]]:
    """Return all rows of some users, and the other columns' codes, with likely names first."""
    every = len(user) // _SAMPLE_ROWS + 1
    rows = np.flatnonzero((user - user[0]) % every == 0)
    likely = names.matching(names.LIST_KEYS, frame.other_columns)
    columns = dict.fromkeys([*likely, *frame.other_columns])
    return rows, {name: Coded.of(frame.rows[name].iloc[rows]).codes for name in columns}


def _resolving_column(frame: Frame, user: Ints, slot: Ints) -> str | None:
    """Find the column with which a user's repeated ranks or items become distinct."""
    rows, columns = _sample(frame, user)
    user, slot = user[rows], slot[rows]
    before = _repeats(user, slot)

    named = names.matching(names.LIST_KEYS, columns)

    def resolves(name: str) -> bool:
        codes = columns[name]
        left = _repeats(user, slot, codes)
        # A column that differs on every row, such as a price, resolves anything.
        groups_rows = _repeats(user, codes) >= (len(user) - before) / 2
        return left < before if name in named else left <= (1 - _MOSTLY) * before and groups_rows

    found = filter(resolves, columns) if before else ()
    return min(found, key=lambda name: (name not in named, columns[name].max()), default=None)


def _dividing_column(frame: Frame, kind: OutputKind, user: Ints, item: Ints) -> str | None:
    """In a file with no ranks, find a column that divides a user's rows into several lists.

    It must show two of three signs: it is named like a system or a request, its parts have one
    size, and its value does not follow from the item.
    """
    if not frame.other_columns:
        return None
    rows, columns = _sample(frame, user)
    user, item = user[rows], item[rows]
    for name, codes in columns.items():
        sizes = pd.Series(item).groupby([user, codes]).nunique().to_numpy()
        if len(sizes) == len(np.unique(user)) or names.named("rating", [name]):
            continue
        even = sizes.min() > 1 and np.bincount(sizes).max() >= _MOSTLY * len(sizes)
        # Scores of held-out rows often come with each row's time or fold.
        telling = names.LIST_KEYS if kind == "lists" else f"{names.SYSTEMS}|{names.REQUESTS}"
        named = bool(names.matching(telling, [name]))
        if "score" in frame.roles and sizes.max() == 1 and not _repeats(user, item):
            continue
        free_of_item = _repeats(item, codes) < _repeats(item) or not _repeats(item)
        if sum([named, bool(even), free_of_item]) >= 2 and (named or _repeats(item)):
            return name
    return None


def _refusal(frame: Frame, kind: OutputKind, sign: str, column: str | None) -> InputError:
    what = "list" if kind == "lists" else "set of scores"
    cause = f"{frame.name} holds more than one {what} for a user{sign and ': '}{sign}."
    one_each = f"Keep one {what} for each user, such as her latest."
    if column is None:
        ranked = kind == "lists" and "rank" in frame.roles
        own_ranks = "ties" if ranked else "one list"
        advice = f" If it is only {own_ranks}, give each of a user's rows a rank of its own."
        return InputError(
            f"{cause} It may be a log, or several systems, but no column tells them apart. "
            f"{one_each}{advice * (kind == 'lists')}"
        )
    values = sorted(Coded.of(frame.rows[column]).used().to_pylist())
    if len(values) > MAX_SYSTEMS or names.matching(f"{names.REQUESTS}|{names.TIMES}", [column]):
        cause += f" Column {column!r} tells them apart, so this is a log."
        if kind == "scores":
            return InputError(f"{cause} Give it as lists, if it holds what was shown. {one_each}")
        advice = (
            f'Set request = "{column}" under [data.reading."{frame.name}"], and not log = false.'
        )
        return Question(cause, "log", advice)
    cause += f" Column {column!r} tells them apart: {some(values, 8)}."
    return SeveralSystems(cause, frame.name, column, values)
