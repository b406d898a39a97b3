"""Gather a log's rows into lists, a part at a time. Of each row, six bytes are kept.

A request's rows may lie in any order, and in any parts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.compute import kernel
from fairrec.data.frame import UNIX_SECONDS
from fairrec.data.log import MAX_IMPRESSIONS, MAX_RANK, MAX_REQUESTS, MAX_SLOTS, NO_DAY
from fairrec.data.vocabulary import Hashed, Hashes, TextVocabulary, Vocabulary, combined
from fairrec.data.wording import count
from fairrec.progress import checkpoint

NO_RANK, TOO_DEEP = 255, MAX_RANK + 1
"""Ranks are kept in a byte, with these two marks."""

STRAY_SHARE = 0.05
"""With fewer rows at rank 0 than this share of those at rank 1, a 0 stands for no rank."""

LOST_SHARE = 0.01
"""To stay within `MAX_SLOTS`, up to this share of the rows, the deepest, may be left out."""


def days(seconds: Floats) -> Ints:
    """Days since 1970-01-01 in UTC, and `NO_DAY` for what is no date."""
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
    """For each run, as are `user` and `time`. 0 is a missing request id."""
    time: Floats | None
    item: Hashed
    """For each row, as are the rest."""
    rank: Ints | None
    score: Floats | None
    clicked: Flags | None

    @property
    def is_row_by_row(self) -> bool:
        """With no user and no request id, each row stands for itself."""
        return self.user is None and self.request is None

    def keys(self) -> Hashes:
        """What the runs of one request share. A request ends at midnight, so that a row counts on
        its own day, and request ids may start afresh each day."""
        runs = len(self.starts) - 1
        time = np.zeros(runs) if self.time is None else np.nan_to_num(self.time)
        if self.is_row_by_row:
            return self.item.each()
        user = np.zeros(runs, np.uint64) if self.user is None else self.user.each()
        if self.request is None:
            return combined(user, time)
        when = np.where(self.request == 0, time, days(time))
        return combined(combined(user, self.request), when)


class _Rows(NamedTuple):
    """What is kept of a part."""

    starts: Ints
    request: Ints
    """For each run."""
    item: Ints
    """For each row, as are the rest: a code of `Collector.items`, or -1."""
    rank: Ints
    score: Floats | None
    clicked: Flags


class Requests(NamedTuple):
    user: Ints
    """A code of `Collector.users`, or -1."""
    time: Floats
    key: Hashes
    has_id: Flags


class Shown(NamedTuple):
    """The lists. Rows that found their position taken make further lists, which come last."""

    request: Ints
    """For each list."""
    items: Ints
    clicked: Flags | None
    spilled: int
    """The rows in the further lists."""


class Collector:
    """Takes the parts of one log in turn."""

    def __init__(self, name: str) -> None:
        self.name, self.rows, self.size = name, 0, 0
        self.users, self.items = TextVocabulary(), TextVocabulary()
        self._keys = Vocabulary()
        self._requests: list[Requests] = []
        self._parts: list[_Rows] = []

    def add(self, part: Part, keys: Hashes) -> tuple[Ints, Ints]:
        """Returns the request of each of its runs, and the item of each of its rows."""
        runs = len(keys)
        if part.is_row_by_row:
            new: Ints = np.arange(runs, dtype=np.int32)
            request: Ints = new + np.int32(self.size)
        else:
            request, new = self._keys.add(keys)
        self.rows, self.size = self.rows + int(part.starts[-1]), self.size + len(new)
        _check(self.name, self.rows, MAX_IMPRESSIONS, "rows")
        _check(self.name, self.size, MAX_REQUESTS, "requests")

        user: Ints = np.full(len(new), -1, np.int32)
        if part.user is not None:
            user = self.users.add(part.user)[new]
        time = np.full(len(new), np.nan) if part.time is None else part.time[new]
        has_id = np.zeros(len(new), bool) if part.request is None else part.request[new] != 0
        self._requests.append(Requests(user, time, keys[new], has_id))
        item = self.items.add(part.item)
        rank = np.empty(0, np.uint8) if part.rank is None else part.rank
        clicked = np.empty(0, bool) if part.clicked is None else part.clicked
        self._parts.append(_Rows(part.starts, request, item, rank, part.score, clicked))
        return request, item

    def finish(self, item_codes: Ints, notes: list[str]) -> tuple[Requests, Shown]:
        """`item_codes` replace those of `items`, with -1 for what is no item."""
        requests = Requests(*map(np.concatenate, zip(*self._requests, strict=True)))
        parts, self._parts, self._requests, self._keys = self._parts, [], [], Vocabulary()
        if not len(parts[0].rank):
            parts = list(_ranked_in_order(parts, self.size))
        codes = np.append(item_codes, np.int32(-1))
        first, depth = self._positions(parts, codes, notes)
        items = np.full((self.size, depth), -1, np.int32)
        clicked = np.zeros(items.shape if len(parts[0].clicked) else (0, depth), bool)
        doubled, spills = 0, []
        while parts:
            checkpoint()
            starts, request, item, rank, _, clicks = parts.pop(0)
            spilled = np.empty(len(item), np.int32)
            rows, lists = (starts, request, item, codes, rank, clicks), (items, clicked)
            found, again = _place(*rows, first, requests.has_id, *lists, spilled)
            at, doubled = spilled[:found], doubled + again
            run = np.searchsorted(starts, at, side="right") - 1
            click = clicks[at] if len(clicks) else np.zeros(found, bool)
            spills.append((request[run], rank[at] - first, codes[item[at]], click))
        self._left_out({"sent again with the same request id": doubled}, notes)
        spill = _Spill(*map(np.concatenate, zip(*spills, strict=True)))
        return requests, _with_further_lists(self.name, items, clicked, spill)

    def _positions(self, parts: list[_Rows], codes: Ints, notes: list[str]) -> tuple[int, int]:
        """The rank of the first position, and the number of positions."""
        by_part = np.zeros((len(parts), NO_RANK + 1), np.int64)
        for part, own in zip(parts, by_part, strict=True):
            _count_ranks(part.item, codes, part.rank, own)
        if not (counts := by_part.sum(axis=0)).any():
            raise InputError(f"{self.name}: no row has an item. Check the choice of columns.")
        first = 0 if counts[0] > STRAY_SHARE * counts[1] else 1
        if counts[0] < counts[1] and _start_differently(by_part[:, :TOO_DEEP] > 0):
            raise InputError(
                f"{self.name}: ranks start at 0 in some parts and at 1 in others. Add 1 to the "
                "ranks of the first kind."
            )
        if not (at := counts[first : first + MAX_RANK]).any():
            raise InputError(
                f"{self.name}: no row has a rank from 0 to {MAX_RANK}. Check the rank column."
            )
        depth = int(np.flatnonzero(at[: MAX_SLOTS // self.size]).max(initial=0)) + 1
        if at[depth:].sum() > LOST_SHARE * self.rows:
            _check(self.name, self.size * len(np.trim_zeros(at, "b")), MAX_SLOTS, "positions")
        odd = {
            "with no item": self.rows - counts.sum(),
            "with no rank": counts[:first].sum() + counts[NO_RANK],
            f"beyond position {depth}": counts[first + depth : NO_RANK].sum(),
        }
        self._left_out(odd, notes)
        if not first:
            notes.append(f"{self.name}: ranks start at zero, which is taken as the top.")
        return first, depth

    def _left_out(self, odd: dict[str, int], notes: list[str]) -> None:
        notes += [f"{self.name}: left out {count(n, 'row')} {why}." for why, n in odd.items() if n]


def _start_differently(present: Flags) -> bool:
    """From parts × ranks: whether some have just the ranks of the others, plus one."""
    from_zero, from_one = (present[own].sum(axis=0) > 0 for own in (present[:, 0], ~present[:, 0]))
    return bool(from_zero.sum() > 1 and np.array_equal(from_zero[:-1], from_one[1:]))


def _check(name: str, found: int, limit: int, unit: str) -> None:
    if found > limit:
        raise InputError(
            f"{name} has more than the {limit:,} {unit} that a log may have. Keep a shorter span "
            "of time, the top positions, or a sample of the users."
        )


def _ranked_in_order(parts: list[_Rows], requests: int) -> Iterator[_Rows]:
    """With a rank for each row: by score if there is one, and else as they came."""
    request = np.concatenate([np.repeat(part.request, np.diff(part.starts)) for part in parts])
    scores = [part.score for part in parts if part.score is not None]
    order = np.argsort(-np.concatenate(scores), kind="stable") if scores else slice(None)
    rank = np.empty(len(request), np.uint8)
    rank[order] = np.minimum(_earlier(request[order], requests) + 1, TOO_DEEP)
    ends = np.cumsum([len(part.item) for part in parts])
    for part, own in zip(parts, np.split(rank, ends), strict=False):
        yield part._replace(rank=own, score=None)


class _Spill(NamedTuple):
    """The rows whose position in their request was taken."""

    request: Ints
    slot: Ints
    item: Ints
    clicked: Flags


def _with_further_lists(name: str, items: Ints, clicked: Flags, spill: _Spill) -> Shown:
    """The n-th row at one position of a request goes into its n-th list."""
    request, depth = np.arange(len(items), dtype=np.int32), items.shape[1]
    if len(spill.request):
        places, place = np.unique(spill.request * np.int64(depth) + spill.slot, return_inverse=True)
        turn = _earlier(place, len(places)).astype(np.int64)
        further, row = np.unique(turn * len(items) + spill.request, return_inverse=True)
        _check(name, (len(items) + len(further)) * depth, MAX_SLOTS, "positions")
        row, more = row + len(items), ((0, len(further)), (0, 0))
        request = np.append(request, (further % len(items)).astype(np.int32))
        items = np.pad(items, more, constant_values=-1)
        items[row, spill.slot] = spill.item
        if len(clicked):
            clicked = np.pad(clicked, more)
            clicked[row, spill.slot] = spill.clicked
    return Shown(request, items, clicked if len(clicked) else None, len(spill.request))


@kernel()
def _earlier(codes: Ints, size: int) -> Ints:
    """For each row, how many before it have its code."""
    seen, earlier = np.zeros(size, np.int32), np.empty(len(codes), np.int32)
    for row in range(len(codes)):
        earlier[row] = seen[codes[row]]
        seen[codes[row]] += 1
    return earlier


@kernel()
def _count_ranks(item: Ints, codes: Ints, rank: Ints, counts: Ints) -> None:
    for row in range(len(rank)):
        counts[rank[row]] += codes[item[row]] >= 0


@kernel()
def _place(
    starts: Ints,
    request: Ints,
    item: Ints,
    codes: Ints,
    rank: Ints,
    clicks: Flags,
    first: int,
    has_id: Flags,
    items: Ints,
    clicked: Flags,
    spilled: Ints,
) -> tuple[int, int]:
    """Put a part's rows into the lists. Counts those that spill, and that are doubled."""
    spills = doubled = 0
    for run in range(len(request)):
        into = np.uint32(request[run])
        for row in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            code, slot = codes[item[row]], np.uint32(rank[row] - first)
            if code < 0 or slot >= items.shape[1]:
                continue
            if items[into, slot] < 0 or (items[into, slot] == code and has_id[into]):
                doubled += items[into, slot] >= 0
                items[into, slot] = code
                if len(clicks) > 0 and clicks[row]:
                    clicked[into, slot] = True
            else:
                spilled[spills] = row
                spills += 1
    return spills, doubled
