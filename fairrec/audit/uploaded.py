"""The user's own system, tidied into a scorer so that steps and metrics treat it like any other."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.compute import spread
from fairrec.data.dataset import Output
from fairrec.data.spec import OutputKind
from fairrec.data.training import Pairs, Training
from fairrec.data.wording import count
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import score_of_place
from fairrec.sparse import Rows, bucket, runs_of_rows, stable_order

ROWS_AT_ONCE = 1 << 16
"""Sorting so few stays within the processor's cache, and takes no memory to speak of."""

FLOAT32_RANGE, FLOAT32_SPREAD = 1e15, 1e-3
"""float32 serves scores up to this size, whose deviation is at least this share of their size."""


@dataclass(frozen=True)
class Uploaded(Scorer):
    """Each user's distinct items, sorted by item. `place` counts from 0; -1 is ineligible."""

    rows: Rows
    user: Ints
    scores: Floats
    place: Ints
    notes: tuple[str, ...]
    scored: bool = True
    """Whether `scores` are the file's own. If not, they follow from the places."""

    @cached_property
    def precision(self) -> type:
        """float32, which is quicker to rerank, unless the scores' size or offset needs more."""
        largest = max(self.scores.max(), -self.scores.min())
        fits = 1 / FLOAT32_RANGE < largest < FLOAT32_RANGE
        fits = fits and self.scores.std() > FLOAT32_SPREAD * largest
        return np.float32 if fits else np.float64

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        if pairs.user is self.user and pairs.item is self.rows.members:
            return np.broadcast_to(self.scores, len(pairs))  # a view that cannot be written to
        found = self.rows.find(pairs.user, pairs.item)
        return np.where(found >= 0, self.scores[found], np.nan)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        start = self.rows.start[users.start : users.stop + 1]
        run, sizes = slice(start[0], start[-1]), np.diff(start)
        filled = np.arange(max(sizes.max(), 1)) < sizes[:, None]
        items = np.full(filled.shape, -1, np.int32)
        scores: Floats = np.full(filled.shape, -np.inf, self.precision)
        items[filled] = self.rows.members[run]
        scores[filled] = np.where(self.place[run] >= 0, self.scores[run], -np.inf)
        return Candidates(items, scores).keep(keep, training)

    def lists(self, training: Training, size: int) -> Ints:
        lists = np.full((training.n_users, size), -1, np.int32)
        shown = (self.place >= 0) & (self.place < size)
        lists[self.user[shown], self.place[shown]] = self.rows.members[shown]
        return lists

    def width(self, training: Training) -> int:
        return int(self.place.max()) + 1


def _ranked_rows(output: Output, by_rank: bool) -> Flags:
    key = output.rank if by_rank else output.score
    ranked = np.ones(len(output.user), dtype=bool) if key is None else np.isfinite(key)
    if not ranked.any():
        what = "rank" if by_rank else "score"
        raise InputError(f"No row of the file has a {what}. Check its columns.")
    return ranked


class RankedRows:
    """An output's rows in the order of each user's list, less those with no rank or score.

    `tie_order` gives each item's place among equals; without it, the file's order decides.
    """

    def __init__(
        self, output: Output, by_rank: bool, shape: tuple[int, int], tie_order: Ints | None = None
    ) -> None:
        self.n_users, n_items = shape
        key = output.rank if by_rank else None if output.score is None else -output.score
        if key is None:
            key = np.arange(len(output.user), dtype=np.float64)
        rows = np.flatnonzero(_ranked_rows(output, by_rank))
        if tie_order is not None:
            rows = rows[stable_order(tie_order[output.item[rows]])]
        rows = rows[np.argsort(key[rows], kind="stable")]
        self.rows = rows = rows[stable_order(output.user[rows])]
        self.user, self.item, self.key = output.user[rows], output.item[rows], key[rows]
        self.same_user = np.r_[False, self.user[1:] == self.user[:-1]]
        self.tied = self.same_user & (self.key == np.roll(self.key, 1))

        pair = self.user * np.int64(n_items) + self.item
        self.by_item = stable_order(pair)
        self.repeat = np.zeros(len(pair), dtype=bool)
        """Whether the user has this item at an earlier place too."""
        self.repeat[self.by_item[1:]] = np.diff(pair[self.by_item]) == 0

    def doubled(self) -> Flags:
        """The rows that are in the file twice: the same item at the same rank."""
        by_item, repeat = self.by_item, self.repeat[self.by_item]
        first = by_item[np.maximum.accumulate(np.where(repeat, 0, np.arange(len(repeat))))]
        doubled = np.zeros(len(repeat), dtype=bool)
        doubled[by_item] = repeat & (self.key[by_item] == self.key[first])
        return doubled

    def places(self, takes_slot: Flags) -> Ints:
        """How many of the user's earlier rows take a slot."""
        before: Ints = np.cumsum(takes_slot) - takes_slot
        return before - np.maximum.accumulate(np.where(self.same_user, 0, before))

    def lists(self, size: int) -> Ints:
        """Users × `size` items as they were shown, with -1 for an empty slot or a repeat."""
        place = self.places(~self.doubled())
        shown = ~self.repeat & (place < size)
        lists = np.full((self.n_users, size), -1, np.int32)
        lists[self.user[shown], place[shown]] = self.item[shown]
        return lists


class _Tidied(NamedTuple):
    """What `tidy` makes of a run of users."""

    rows: Ints
    """The output's rows that hold each user's distinct items, in the order of the items."""
    place: Ints
    """Among all that take a slot."""
    eligible: Flags
    odd: Counter[tuple[str, str]]
    """By what is counted, and what became of it."""
    lowest_key: float
    scored: bool


def tidy(output: Output, kind: OutputKind, training: Training, size: int) -> Uploaded:
    """Order each user's rows, and count all that was odd about them.

    Lists are what people were shown: a repeat wastes its slot, and an item that the user had rated
    stays. Scores are raw material: repeats merge, and rated items are not eligible for a list.
    """
    by_rank = kind == "lists" and output.rank is not None
    ranked = _ranked_rows(output, by_rank)
    left_out = len(output.user) - np.count_nonzero(ranked)
    # Rows with no rank go to one more user, who is passed over.
    start, order = bucket(np.where(ranked, output.user, training.n_users), training.n_users + 1)

    def of_users(users: slice) -> _Tidied:
        rows = order[start[users.start] : start[users.stop]]
        return _tidy_rows(output, rows, kind, by_rank, training, size)

    parts = spread(of_users, runs_of_rows(start[:-1], ROWS_AT_ONCE), training.threads)
    odd = Counter({("row", f"had no {'rank' if by_rank else 'score'}, and stayed out"): left_out})
    for part in parts:
        odd.update(part.odd)
    notes = [f"{count(number, noun)} {fate}." for (noun, fate), number in odd.items() if number]
    if by_rank and (lowest := min(part.lowest_key for part in parts)) != 1:
        notes.append(f"Ranks start at {lowest:g}; each user's lowest is taken as first.")

    scored = all(part.scored for part in parts)
    rows = np.concatenate([part.rows for part in parts])
    place = np.concatenate([part.place for part in parts])
    eligible = np.concatenate([part.eligible for part in parts])
    is_tidy = len(rows) == len(output.user) and (rows[1:] > rows[:-1]).all()
    distinct = output if is_tidy else output.at(rows)
    # Steps need scores that agree with the order.
    scores = distinct.score if scored and distinct.score is not None else score_of_place(place)
    place[~eligible] = -1
    start = np.searchsorted(distinct.user, np.arange(training.n_users + 1, dtype=np.int32))
    return Uploaded(Rows(start, distinct.item), distinct.user, scores, place, tuple(notes), scored)


def _tidy_rows(
    output: Output, rows: Ints, kind: OutputKind, by_rank: bool, training: Training, size: int
) -> _Tidied:
    own = output.at(rows)
    tie_order = training.ties.rank if kind == "scores" else None
    ranking = RankedRows(own, by_rank, (training.n_users, training.n_items), tie_order)
    user, item, repeat = ranking.user, ranking.item, ranking.repeat
    rated = training.seen.find(user, item) >= 0
    takes_slot = ~ranking.doubled() if kind == "lists" else ~repeat & ~rated
    place = ranking.places(takes_slot).astype(np.int32)
    shown = takes_slot & ~repeat & (place < size)

    tie_rule = "the file's order" if kind == "lists" else "popularity, then id"
    odd = {
        ("repeat", "of an item for the same user did not count again"): repeat,
        ("listed item", f"tied with the one before, and followed {tie_rule}"): ranking.tied & shown,
    }
    if kind == "lists":
        odd["listed item", "had been rated in training, and stayed in"] = rated & shown
        odd["row", f"lay beyond rank {size}, and served only for reranking"] = place >= size
    else:
        odd["scored pair", "had been rated in training, and entered no list"] = rated & ~repeat
    if training.outside < training.n_items:
        outside = shown & (item >= training.n_items - training.outside)
        odd["listed item", "lay outside the catalogue, and did not count for coverage"] = outside

    scores = None if own.score is None else own.score[ranking.rows]
    scored = scores is not None and bool(
        np.isfinite(scores).all() and not (ranking.same_user & (scores > np.roll(scores, 1))).any()
    )
    distinct = ranking.by_item[~repeat[ranking.by_item]]
    return _Tidied(
        rows[ranking.rows[distinct]],
        place[distinct],
        (takes_slot & (shown | ~rated))[distinct],
        Counter({what: np.count_nonzero(marked) for what, marked in odd.items()}),
        ranking.key.min(),
        scored,
    )
