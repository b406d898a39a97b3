"""Collect a log's rows a part at a time, keeping about six bytes of each, and then build its lists.

A request's rows may lie in any order, and in any parts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel
from fairrec.data.frame import UNIX_SECONDS
from fairrec.data.lists import (
    Impressions,
    Ranks,
    Shown,
    assign_positions,
    build_lists,
    check_limit,
    notes_on,
)
from fairrec.data.log import MAX_IMPRESSIONS, MAX_RANK, MAX_REQUESTS, MAX_SLOTS, NO_DAY
from fairrec.data.notes import Count, Note, Public
from fairrec.data.vocabulary import Hashed, Hashes, TextVocabulary, Vocabulary, combined

LOST_SHARE = 0.01
"""To stay within `MAX_SLOTS`, up to this share of the rows, the deepest, may be left out."""


def days(seconds: Floats) -> Ints:
    """Turn Unix seconds into days since 1970-01-01 in UTC, with `NO_DAY` for what is no date."""
    found = np.empty(len(seconds), np.int32)
    _days(seconds, *UNIX_SECONDS, found)
    return found


@kernel()
def _days(seconds: Floats, earliest: float, latest: float, found: Ints) -> None:
    for row, time in enumerate(seconds):
        found[row] = time / 86_400 if earliest < time < latest else NO_DAY


@dataclass(frozen=True)
class Part:
    """Some rows of a log. A run is a stretch of rows with one user, request id and time."""

    starts: Ints
    """Each run's first row, and then the number of rows."""
    user: Hashed | None
    request: Hashes | None
    """`user`, `request` and `time` have an entry for each run. A missing request id is 0."""
    time: Floats | None
    item: Hashed
    """`item` and the fields below have an entry for each row."""
    rank: Ranks | None
    score: Floats | None
    clicked: Flags | None

    @property
    def is_row_by_row(self) -> bool:
        """True if there is no user and no request id, so that each row is its own request."""
        return self.user is None and self.request is None

    def keys(self) -> Hashes:
        """Return a hash for each run, which is equal for the runs of one request.

        A request ends at midnight, so that a row counts on its own day, and request ids may start
        afresh each day.
        """
        runs = len(self.starts) - 1
        time = np.zeros(runs) if self.time is None else np.nan_to_num(self.time)
        if self.is_row_by_row:
            return self.item.each()
        user = np.zeros(runs, np.uint64) if self.user is None else self.user.each()
        if self.request is None:
            return combined(user, time)
        when = np.where(self.request == 0, time, days(time))
        return combined(combined(user, self.request), when)


class Requests(NamedTuple):
    """Arrays with an entry for each request of a log."""

    user: Ints
    """A code of `Collector.users`, or -1."""
    time: Floats
    key: Hashes
    has_id: Flags


class Collector:
    """Numbers the requests, users and items of one log as its parts arrive."""

    def __init__(self, name: str) -> None:
        self.name, self.rows, self.size = name, 0, 0
        self.users, self.items = TextVocabulary(), TextVocabulary()
        self._keys = Vocabulary()
        self._requests: list[Requests] = []
        self._parts: list[Impressions] = []
        self._is_row_by_row = False

    def add(self, part: Part, keys: Hashes) -> tuple[Ints, Ints]:
        """Keep a part, and return the request of each of its runs and the item of each row.

        `keys` are those of `part.keys()`, which a worker has computed.
        """
        runs, self._is_row_by_row = len(keys), part.is_row_by_row
        if part.is_row_by_row:
            new: Ints = np.arange(runs, dtype=np.int32)
            request: Ints = new + np.int32(self.size)
        else:
            request, new = self._keys.add(keys)
        self.rows, self.size = self.rows + int(part.starts[-1]), self.size + len(new)
        check_limit(self.name, self.rows, MAX_IMPRESSIONS, "rows")
        check_limit(self.name, self.size, MAX_REQUESTS, "requests")

        user: Ints = np.full(len(new), -1, np.int32)
        if part.user is not None:
            user = self.users.add(part.user)[new]
        time = np.full(len(new), np.nan) if part.time is None else part.time[new]
        has_id = np.zeros(len(new), bool) if part.request is None else part.request[new] != 0
        self._requests.append(Requests(user, time, keys[new], has_id))
        item = self.items.add(part.item)
        kept = Impressions(part.starts, request, item, part.rank, part.score, part.clicked)
        self._parts.append(kept)
        return request, item

    def finish(
        self, item_codes: Ints, user_codes: Ints, notes: list[Note]
    ) -> tuple[Requests, Shown]:
        """Build the lists, and free the parts.

        `item_codes` and `user_codes` give the final code for each code of `items` and `users`, or
        -1 for a cell that turned out to be no id. The result has the final codes.
        """
        requests = Requests(*map(np.concatenate, zip(*self._requests, strict=True)))
        requests.user[:] = np.append(user_codes, np.int32(-1))[requests.user]
        codes = np.append(item_codes, np.int32(-1))
        parts, self._parts, self._requests, self._keys = self._parts, [], [], Vocabulary()
        parts, rows_at, with_item, said = assign_positions(self.name, parts, self.size, codes)
        depth = self._depth(rows_at)
        user = requests.user
        one_each = self.size <= len(user_codes) and user.min() >= 0 and np.bincount(user).max() == 1
        one_by_one = (parts.pop(0) for _ in range(len(parts)))
        shape = self.size, depth
        shown = build_lists(self.name, one_by_one, shape, codes, requests.has_id, bool(one_each))
        left_out = {
            "with no item": self.rows - with_item,
            f"beyond position {depth}": rows_at[depth:].sum(),
        }
        said += [
            Note("Left out {} {}.", Count(rows, "row"), Public(why))
            for why, rows in left_out.items()
            if rows
        ]
        said += () if self._is_row_by_row else notes_on(shown)
        notes += [note.about(self.name) for note in said]
        return requests, shown

    def _depth(self, rows_at: Ints) -> int:
        """Return the deepest position that is kept, given the number of rows at each position."""
        rows_at = rows_at[:MAX_RANK]
        depth = int(np.flatnonzero(rows_at[: MAX_SLOTS // self.size]).max(initial=0)) + 1
        if rows_at[depth:].sum() > LOST_SHARE * self.rows:
            slots = self.size * len(np.trim_zeros(rows_at, "b"))
            check_limit(self.name, slots, MAX_SLOTS, "positions")
        return depth
