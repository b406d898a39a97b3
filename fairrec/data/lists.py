"""Build lists from uploaded rows. Logs, plain lists and `list_metrics` all come through here.

A plain list is a log with one request for each user. `assign_positions` gives every row its
position in its request's list, and `build_lists` puts the rows into a table of lists. Both take the
rows in parts, and a request's rows may lie in any order and in any parts.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.compute import kernel, spread
from fairrec.data.log import MAX_RANK, MAX_SLOTS
from fairrec.data.notes import Count, Figure, Note, Public
from fairrec.progress import checkpoint
from fairrec.sparse import bucket, count_each, runs_of_rows, stable_order

ROWS_AT_ONCE = 1 << 16
"""So many rows are sorted at a time, which fits the processor's cache and takes little memory."""

STRAY_ZERO_SHARE = 0.05
"""A rank of 0 marks a row with no rank if it is at most this common, relative to a rank of 1."""

FIRST_PAGE = 10
"""Ranks that start at up to this count from 1: something else, such as an advert, was on top."""

MIN_SORT_KEY_STEP = 5
"""Ranks that are all multiples of one number, this or a larger one, are keys to sort by."""


class Ranks(NamedTuple):
    """A column of ranks, which takes one byte a row if they are as small as positions usually are.

    Row r has the rank `values[codes[r]]`, which is NaN if the row has none.
    """

    values: Floats
    codes: Ints

    @classmethod
    def of(cls, ranks: np.ndarray) -> Self:
        """Encode an array of integers or floats."""
        if ranks.min() >= 0 and (highest := ranks.max()) < max(256, len(ranks) / 8):
            codes = ranks.astype(np.min_scalar_type(int(highest)))
            if ranks.dtype.kind != "f" or np.array_equal(codes, ranks):
                return cls(np.arange(highest + 1.0), codes)
        if len(pd.unique(ranks[:ROWS_AT_ONCE])) > ROWS_AT_ONCE / 2:  # Too varied to be worth it.
            found, values = np.arange(len(ranks), dtype=np.uint32), ranks
        else:
            found, values = pd.factorize(ranks, use_na_sentinel=False)
        if values.dtype.kind != "f" or np.isinf(values).any():
            values = np.where(np.isinf(values), np.nan, values)
        return cls(values, found.astype(np.min_scalar_type(len(values) - 1), copy=False))


class Impressions(NamedTuple):
    """One part of a file's rows. A run is a stretch of rows that belong to one request."""

    starts: Ints
    """Each run's first row, and then the number of rows."""
    request: Ints
    """Each run's request, counted from 0."""
    item: Ints
    """Each row's index into `item_codes`. The fields below also have one entry for each row."""
    rank: Ranks | None = None
    score: Floats | None = None
    """It orders the lists if there is no rank. The highest comes first."""
    clicked: Flags | None = None
    position: Ints | None = None
    """From 1, or 0 for a row that is in no list. `assign_positions` fills it in."""

    @classmethod
    def one_list_each(
        cls, user: Ints, item: Ints, rank: Floats | None, score: Floats | None = None
    ) -> Self:
        """Make the rows of plain lists, in which each user is a request."""
        starts = np.flatnonzero(np.r_[True, user[1:] != user[:-1], True]).astype(np.int32)
        return cls(starts, user[starts[:-1]], item, None if rank is None else Ranks.of(rank), score)


class Positioned(NamedTuple):
    """What `assign_positions` returns."""

    parts: list[Impressions]
    """Each has its `position`, and no longer its rank or score."""
    rows_at: Ints
    """The number of rows at each position from 1 to `MAX_RANK`, and then of all deeper rows."""
    with_item: int
    """The number of rows that have an item, with or without a position."""
    notes: list[Note]


class Shown(NamedTuple):
    """A table of lists: one for each request, and then any further lists of those requests."""

    request: Ints
    """Each list's request."""
    items: Ints
    """Lists × positions, with -1 for an empty slot."""
    clicked: Flags | None
    """Lists × positions."""
    spilled: int = 0
    """The number of rows in the further lists. Each found its position taken."""
    copies: int = 0
    """The number of rows that were copies of another, and did not count again."""
    with_gaps: int = 0
    """The number of requests whose list has an empty position above one of its rows."""


def assign_positions(
    name: str, parts: Sequence[Impressions], requests: int, item_codes: Ints, threads: int = 1
) -> Positioned:
    """Give each row its position in its request's list.

    Ranks are positions, and a gap stays a gap. If the lowest rank is below 1 or above `FIRST_PAGE`,
    it is the top. Ranks that cannot be positions only order each list, as scores do, and as the
    order of the rows does without either.

    Args:
        name: What error messages call the rows.
        parts: The rows. Either all parts have a rank (or a score), or none has.
        requests: The number of requests.
        item_codes: The item index for each value of `Impressions.item`, or -1 for no item.
        threads: The number of threads that sort rows. It does not change the result.

    >>> def positions(ranks):
    ...     user, item = np.zeros(4, np.int32), np.arange(4, dtype=np.int32)
    ...     rows = Impressions.one_list_each(user, item, np.array(ranks))
    ...     return assign_positions("lists", [rows], 1, item).parts[0].position.tolist()
    >>> positions([1, 2, 9, 10]), positions([100, 101, 108, 109]), positions([10, 20, 90, 100])
    ([1, 2, 9, 10], [1, 2, 9, 10], [1, 2, 3, 4])
    """
    columns = [part.rank for part in parts if part.rank is not None]
    if not columns:
        scores = [part.score for part in parts if part.score is not None]
        if not scores:
            return _in_file_order(name, parts, requests, item_codes)
        return _in_order_of(name, parts, _joined(scores), "score", requests, item_codes, threads)

    counts = [np.zeros(len(column.values), np.int32) for column in columns]
    for part, column, own in zip(parts, columns, counts, strict=True):
        _count_ranks(part.item, item_codes, column.codes, own)
    if len(parts) > 1:
        _refuse_mixed_starts(name, [c.values[n > 0] for c, n in zip(columns, counts, strict=True)])
    all_ranks, all_counts = _joined([column.values for column in columns]), _joined(counts)
    markers = _markers(all_ranks, all_counts)
    is_ranked = (all_counts > 0) & ~np.isnan(all_ranks) & ~np.isin(all_ranks, markers)
    if not is_ranked.any():
        raise InputError(f"{name} has no row with an item and a rank. Check its columns.")
    ranks, rows = all_ranks, all_counts
    if not is_ranked.all():
        ranks, rows = ranks[is_ranked], rows[is_ranked]
    unranked = int(all_counts.sum() - rows.sum())

    if reason := _why_not_positions(ranks, rows, parts, requests):
        key = _joined([_blanked(column.values, markers)[column.codes] for column in columns])
        found = _in_order_of(name, parts, key, "rank", requests, item_codes, threads)
        if ranks.min() != 1 or not _is_as_ranked(found, columns):
            found.notes.append(
                Note("Ranks only order each list, with no gaps, since {}.", Public(reason))
            )
        return found

    top = 1 if 1 <= ranks.min() <= FIRST_PAGE else ranks.min()
    notes = [Note("{} with no rank stayed out.", Count(unranked, "row"))] * bool(unranked)
    notes += [Note("Ranks start at {:.0f}, which is taken as the top.", Figure(top))] * bool(
        top != 1
    )
    placed = [
        part._replace(rank=None, score=None, position=_from_top(column, top, markers))
        for part, column in zip(parts, columns, strict=True)
    ]
    slot = np.minimum(ranks - top, MAX_RANK).astype(np.int64)
    rows_at = np.bincount(slot, rows, MAX_RANK + 1).astype(np.int64)
    return Positioned(placed, rows_at, int(all_counts.sum()), notes)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate the arrays, without copying a single one."""
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def _refuse_mixed_starts(name: str, ranks_by_part: Sequence[Floats]) -> None:
    """Raise if some parts have exactly the ranks of the other parts, plus one."""
    with_zero = [ranks for ranks in ranks_by_part if (ranks == 0).any()]
    others = [ranks for ranks in ranks_by_part if not (ranks == 0).any()]
    if not with_zero or not others:
        return
    from_zero, from_one = (np.unique(np.concatenate(kind)) for kind in (with_zero, others))
    from_zero, from_one = from_zero[from_zero >= 0], from_one[from_one >= 0]
    if len(from_zero) > 1 and np.array_equal(from_zero + 1, from_one):
        raise InputError(
            f"{name}: ranks start at 0 in some parts and at 1 in others. Add 1 to the ranks of the "
            "first kind."
        )


def _markers(ranks: Floats, rows: Ints) -> list[float]:
    """Find the ranks that stand for no rank: a lone negative one, such as -1, and a stray 0."""
    negative = np.unique(ranks[(ranks < 0) & (rows > 0)])
    if len(negative) > 1:
        return []
    is_stray = 0 < rows[ranks == 0].sum() <= STRAY_ZERO_SHARE * rows[ranks == 1].sum()
    return [*negative, *[0.0] * bool(is_stray)]


def _blanked(ranks: Floats, markers: list[float]) -> Floats:
    return np.where(np.isin(ranks, markers), np.nan, ranks) if markers else ranks


def without_markers(ranks: Floats) -> Floats:
    """Return a column of ranks with NaN for those that stand for no rank, such as -1."""
    return _blanked(ranks, _markers(ranks, np.ones(len(ranks), np.uint8)))


def _why_not_positions(
    ranks: Floats, rows: Ints, parts: Sequence[Impressions], requests: int
) -> str:
    """Say why the ranks cannot be positions on a page, or return "" if they can.

    `rows` is the number of rows that have each of `ranks`, which need not be distinct.
    """
    if (ranks != np.floor(ranks)).any():
        return "they are not all whole numbers"
    top = ranks.min()
    if 2 * rows[ranks < top + MAX_RANK].sum() < rows.sum():
        return f"most lie more than {MAX_RANK} places below the top"
    distinct = np.unique(ranks)
    step = np.gcd.reduce(distinct.clip(-(2**62), 2**62).astype(np.int64))
    is_numbering = len(distinct) == rows.sum()
    if step < MIN_SORT_KEY_STEP and not is_numbering:
        return ""
    lists = np.count_nonzero(sum(count_each(part.request, requests) for part in parts))
    if rows.sum() <= lists:  # Lists of one row have no order to give.
        return ""
    if step >= MIN_SORT_KEY_STEP:
        return f"they are all multiples of {step}"
    return "no two rows of the file share one" if lists > 1 else ""


def _from_top(column: Ranks, top: float, markers: list[float]) -> Ints:
    """Turn ranks into positions from 1, with 0 for a row that has none."""
    is_ranked = (column.values >= top) & ~np.isin(column.values, markers)
    positions = np.where(is_ranked, np.minimum(column.values - top + 1, 2**31), 0)
    if np.array_equal(positions, np.arange(len(positions))):
        return column.codes
    return positions.astype(np.min_scalar_type(int(positions.max())))[column.codes]


def _is_as_ranked(found: Positioned, columns: Sequence[Ranks]) -> bool:
    """True if every row's position equals its rank."""
    return all(
        np.array_equal(part.position, column.values[column.codes])  # type: ignore[arg-type]
        for part, column in zip(found.parts, columns, strict=True)
    )


def _in_file_order(
    name: str, parts: Sequence[Impressions], requests: int, item_codes: Ints
) -> Positioned:
    """Number each request's rows from 1, as they come."""
    lengths, positions = np.zeros(requests, np.int32), []
    for part in parts:
        position = np.zeros(len(part.item), np.int32)
        _number_rows(part.starts, part.request, part.item, item_codes, lengths, position)
        positions.append(position.astype(np.min_scalar_type(position.max())))
    if not lengths.any():
        raise InputError(f"{name} has no row with an item. Check its columns.")
    return _positioned(parts, positions, int(lengths.sum()), [])


def _in_order_of(
    name: str,
    parts: Sequence[Impressions],
    key: Floats,
    role: Literal["rank", "score"],
    requests: int,
    item_codes: Ints,
    threads: int,
) -> Positioned:
    """Number each request's rows from 1, in the order of `key`, which is their rank or score.

    Rows of equal rank share a position. Among equal scores the file's order decides, and only the
    copies of one item share a position.
    """
    item = _joined([part.item for part in parts])
    request = _joined([np.repeat(part.request, np.diff(part.starts)) for part in parts])
    usable = (item_codes >= 0)[item]
    with_item = int(np.count_nonzero(usable))
    usable &= np.isfinite(key)
    if not usable.any():
        raise InputError(f"{name} has no row with an item and a {role}. Check its columns.")
    request[~usable] = requests  # One more request takes these rows, and is passed over.
    start, by_request = bucket(request, requests + 1)
    position = np.zeros(len(item), np.min_scalar_type(np.diff(start[:-1]).max()))

    def number(some: slice) -> int:
        rows = by_request[start[some.start] : start[some.stop]]
        owner, value = request[rows], key[rows] if role == "rank" else -key[rows]
        is_first = np.r_[True, owner[1:] != owner[:-1]]
        if not (is_first | (value >= np.roll(value, 1))).all():
            dense = np.unique(value, return_inverse=True)[1]
            order = stable_order(owner * np.int64(len(rows)) + dense)
            rows, value = rows[order], value[order]
        is_tied = ~is_first & (value == np.roll(value, 1))
        if not is_tied.any():
            position[rows] = number_within(~is_tied, is_first) + 1
            return 0
        alike = np.cumsum(~is_tied) << 32 | (item_codes[item[rows]] if role == "score" else 0)
        _, first, kind = np.unique(alike, return_index=True, return_inverse=True)
        takes_slot = first[kind] == np.arange(len(rows))
        position[rows] = number_within(takes_slot, is_first)[first[kind]] + 1
        return int(np.count_nonzero(is_tied & takes_slot))

    tied = sum(spread(number, runs_of_rows(start[:-1], ROWS_AT_ONCE), threads))
    odd = {
        f"with no {role} stayed out": with_item - int(start[requests]),
        "tied with the one before, and followed the file's order": tied,
    }
    notes = [Note("{} {}.", Count(rows, "row"), Public(fate)) for fate, rows in odd.items() if rows]
    ends = np.cumsum([len(part.item) for part in parts])
    return _positioned(parts, np.split(position, ends[:-1]), with_item, notes)


def _positioned(
    parts: Sequence[Impressions], positions: Sequence[Ints], with_item: int, notes: list[Note]
) -> Positioned:
    """Give each part its positions, and count the rows at each position."""
    placed, rows_at = [], np.zeros(MAX_RANK + 1, np.int64)
    for part, position in zip(parts, positions, strict=True):
        placed.append(part._replace(rank=None, score=None, position=position))
        rows_at += count_each(np.minimum(position, MAX_RANK + 1), MAX_RANK + 2)[1:]
    return Positioned(placed, rows_at, with_item, notes)


def number_within(counted: Flags, is_first: Flags) -> Ints:
    """For each row, count the earlier rows of its list that are `counted`.

    The rows are sorted by list, and `is_first` marks the first row of each.
    """
    before: Ints = np.cumsum(counted) - counted
    return before - np.maximum.accumulate(np.where(is_first, before, 0))


def build_lists(
    name: str,
    parts: Iterable[Impressions],
    shape: tuple[int, int],
    item_codes: Ints,
    has_id: Flags | None = None,
    one_request_each: bool = True,
) -> Shown:
    """Put rows into a table of lists, each at its position.

    A copy of a row counts once if it has the same request id, or if no user has a second list. Any
    other row whose position is taken starts a further list. A list can hold an item twice.

    Args:
        name: What error messages call the rows.
        parts: The rows, from `assign_positions`.
        shape: The number of requests, and of positions. Deeper rows are left out.
        item_codes: The item index for each value of `Impressions.item`, or -1 for no item.
        has_id: Whether each request has an id in the file. By default none has.
        one_request_each: Whether each request belongs to a named user who has no other.
    """
    has_id = np.zeros(shape[0], bool) if has_id is None else has_id
    items, clicked = np.full(shape, -1, np.int32), np.zeros((0, shape[1]), bool)
    goes_deeper, copies, spills = np.zeros(shape[0], bool), 0, []
    for starts, request, item, _, _, clicks, position in parts:
        checkpoint()
        assert position is not None
        if clicks is None:
            clicks = np.empty(0, bool)
        elif not len(clicked):
            clicked = np.zeros(shape, bool)
        spilled = np.empty(len(item), np.int32)
        rows = starts, request, item, item_codes, position, clicks
        found, again = _place(*rows, has_id, items, clicked, goes_deeper, spilled)
        at, copies = spilled[:found], copies + again
        run = np.searchsorted(starts, at, side="right") - 1
        click = clicks[at] if len(clicks) else np.zeros(found, bool)
        spills.append((request[run], position[at].astype(int) - 1, item_codes[item[at]], click))
    spill = _Spill(*map(np.concatenate, zip(*spills, strict=True)))
    with_gaps = _count_lists_with_gaps(items, goes_deeper)

    slots = spill.request, spill.slot
    are_copies = np.array_equal(items[slots], spill.item) and (
        not len(clicked) or np.array_equal(clicked[slots], spill.clicked)
    )
    if one_request_each and are_copies:
        copies += len(spill.item)
        spill = _Spill._make(column[:0] for column in spill)
    shown = _with_further_lists(name, items, clicked, spill)
    return shown._replace(copies=copies, with_gaps=with_gaps)


def notes_on(shown: Shown) -> Iterator[Note]:
    """Yield a note on copies of rows, and one on gaps between ranks, if there were any."""
    if shown.copies:
        yield Note("{} only repeated another, and did not count again.", Count(shown.copies, "row"))
    if shown.with_gaps:
        yield Note(
            "{} had gaps between ranks. Ranks are taken as positions, so those slots stay empty. "
            "If later items moved up, renumber the ranks.",
            Count(shown.with_gaps, "list"),
        )


def check_limit(name: str, found: int, limit: int, unit: str) -> None:
    """Raise if a log has more rows, requests or positions than it may."""
    if found > limit:
        raise InputError(
            f"{name} has more than the {limit:,} {unit} that a log may have. Keep a shorter span "
            "of time, the top positions, or a sample of the users."
        )


class _Spill(NamedTuple):
    """The rows whose position in their request was taken. Slots count from 0."""

    request: Ints
    slot: Ints
    item: Ints
    clicked: Flags


def _with_further_lists(name: str, items: Ints, clicked: Flags, spill: _Spill) -> Shown:
    """Append lists so that the n-th row at one position of a request is in its n-th list."""
    request, depth = np.arange(len(items), dtype=np.int32), items.shape[1]
    if len(spill.request):
        places = spill.request * np.int64(depth) + spill.slot
        order, turn = stable_order(places), np.empty(len(places), np.int64)
        is_first = np.r_[True, np.diff(places[order]) != 0]
        turn[order] = number_within(np.ones(len(places), bool), is_first)
        further, row = np.unique(turn * len(items) + spill.request, return_inverse=True)
        check_limit(name, (len(items) + len(further)) * depth, MAX_SLOTS, "positions")
        row, more = row + len(items), ((0, len(further)), (0, 0))
        request = np.append(request, (further % len(items)).astype(np.int32))
        items = np.pad(items, more, constant_values=-1)
        items[row, spill.slot] = spill.item
        if len(clicked):
            clicked = np.pad(clicked, more)
            clicked[row, spill.slot] = spill.clicked
    return Shown(request, items, clicked if len(clicked) else None, len(spill.request))


@kernel()
def _count_ranks(item: Ints, item_codes: Ints, rank_codes: Ints, counts: Ints) -> None:
    for row in range(len(rank_codes)):
        counts[rank_codes[row]] += item_codes[item[row]] >= 0


@kernel()
def _number_rows(
    starts: Ints, request: Ints, item: Ints, item_codes: Ints, lengths: Ints, position: Ints
) -> None:
    for run in range(len(request)):
        for row in range(starts[run], starts[run + 1]):
            if item_codes[item[row]] >= 0:
                lengths[request[run]] += 1
                position[row] = lengths[request[run]]


@kernel()
def _place(
    starts: Ints,
    request: Ints,
    item: Ints,
    item_codes: Ints,
    position: Ints,
    clicks: Flags,
    has_id: Flags,
    items: Ints,
    clicked: Flags,
    goes_deeper: Flags,
    spilled: Ints,
) -> tuple[int, int]:
    """Put one part's rows into `items` and `clicked`, and those whose slot is taken into `spilled`.

    Returns the numbers of rows that spilled, and that were sent again with the same request id.
    """
    spills = sent_again = 0
    for run in range(len(request)):
        into = np.uint32(request[run])
        for row in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            code, slot = item_codes[item[row]], np.uint32(position[row] - 1)
            if code < 0 or slot >= items.shape[1]:
                goes_deeper[into] |= code >= 0 and position[row] > 0
            elif items[into, slot] < 0 or (items[into, slot] == code and has_id[into]):
                sent_again += items[into, slot] >= 0
                items[into, slot] = code
                if len(clicks) > 0 and clicks[row]:
                    clicked[into, slot] = True
            else:
                spilled[spills] = row
                spills += 1
    return spills, sent_again


@kernel()
def _count_lists_with_gaps(items: Ints, goes_deeper: Flags) -> int:
    lists = 0
    for row in range(len(items)):
        has_gap = goes_deeper[row] and items[row, -1] < 0
        for slot in range(1, items.shape[1]):
            has_gap |= (items[row, slot - 1] < 0) & (items[row, slot] >= 0)
        lists += has_gap
    return lists
