"""The user's own system, tidied into a scorer so that steps and metrics treat it like any other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fairrec.base import Floats, InputError, Ints
from fairrec.data.dataset import Output
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer
from fairrec.sparse import Rows, bucket


@dataclass(frozen=True)
class Uploaded(Scorer):
    """Each user's distinct items, sorted by item. `place` counts from 0; -1 is ineligible."""

    rows: Rows
    scores: Floats
    place: Ints
    notes: tuple[str, ...]

    @property
    def user(self) -> Ints:
        return np.repeat(np.arange(len(self.rows.sizes), dtype=np.int32), self.rows.sizes)

    @cached_property
    def precision(self) -> type:
        """float32, which is quicker to rerank, unless the scores' size or offset needs more."""
        largest = np.abs(self.scores).max()
        fits = 1e-15 < largest < 1e15 and self.scores.std() > 1e-3 * largest
        return np.float32 if fits else np.float64

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return np.append(self.scores, np.nan)[self.rows.find(pairs.user, pairs.item)]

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


def tidy(
    output: Output, kind: Literal["lists", "scores"], training: Training, size: int
) -> Uploaded:
    """Order each user's rows, and count all that was odd about them.

    Lists are what people were shown: a repeat wastes its slot, and an item that the user had rated
    stays. Scores are raw material: repeats merge, and rated items are not eligible for a list.
    """
    user, item, odd = output.user, output.item, {}
    by_rank = kind == "lists" and output.rank is not None
    key = output.rank if by_rank else None if output.score is None else -output.score
    if key is None:
        key = np.arange(len(user), dtype=np.float64)
    usable = np.flatnonzero(np.isfinite(key))
    odd[f"rows have no {'rank' if by_rank else 'score'} and were left out"] = len(key) - len(usable)
    if not len(usable):
        raise InputError(
            f"No row of the file has a {'rank' if by_rank else 'score'}. Check its columns."
        )

    ties = training.ties.rank[item] if kind == "scores" else None
    order = _ordered(usable, user, key, ties, training.n_users)
    user, item, key = user[order], item[order], key[order]
    scores = None if output.score is None else output.score[order]
    same_user = np.r_[False, user[1:] == user[:-1]]
    level = same_user & (key == np.roll(key, 1))

    pair = user * np.int64(training.n_items) + item
    by_item = np.argsort(pair, kind="stable")
    repeat = np.zeros(len(pair), dtype=bool)
    repeat[by_item[1:]] = np.diff(pair[by_item]) == 0
    rated = training.seen.find(user, item) >= 0
    if kind == "lists":  # a row that is in the file twice is no second slot
        first = by_item[np.maximum.accumulate(np.where(repeat[by_item], 0, np.arange(len(pair))))]
        echo = np.zeros(len(pair), dtype=bool)
        echo[by_item] = repeat[by_item] & (key[by_item] == key[first])
        takes_slot = ~echo
    else:
        takes_slot = ~repeat & ~rated
    before = np.cumsum(takes_slot) - takes_slot
    place = before - np.maximum.accumulate(np.where(same_user, 0, before))
    shown = takes_slot & ~repeat & (place < size)

    odd["repeats of an item for the same user count once"] = repeat.sum()
    tie_rule = "the file's order" if kind == "lists" else "popularity, then id"
    odd[f"listed items tie with the one before, and follow {tie_rule}"] = (level & shown).sum()
    if kind == "lists":
        odd["listed items were already rated in training, and stay in"] = (rated & shown).sum()
        odd[f"rows lie beyond rank {size}, and serve only for reranking"] = (place >= size).sum()
    else:
        odd["scored pairs were rated in training, and enter no list"] = (rated & ~repeat).sum()
    if training.outside < training.n_items:
        outside = shown & (item >= training.n_items - training.outside)
        odd["listed items are outside the catalogue, and do not count for coverage"] = outside.sum()
    notes = [f"{count:,} {what}." for what, count in odd.items() if count]
    if by_rank and key.min() != 1:
        notes.append(f"Ranks start at {key.min():g}; each user's lowest is taken as first.")

    if (
        scores is None
        or not np.isfinite(scores).all()
        or (same_user & (scores > np.roll(scores, 1))).any()
    ):
        scores = 1 / np.log2(place + 2)  # steps need scores that agree with the order
    place = np.where(takes_slot & (shown | ~rated), place, -1)
    distinct = by_item[~repeat[by_item]]
    start = np.searchsorted(user[distinct], np.arange(training.n_users + 1))
    return Uploaded(Rows(start, item[distinct]), scores[distinct], place[distinct], tuple(notes))


def _ordered(rows: Ints, user: Ints, key: Floats, ties: Ints | None, users: int) -> Ints:
    """`rows` by user, then key, then `ties` or else file order."""
    if ties is not None:
        rows = rows[bucket(ties[rows], ties.max() + 1).members]
    rows = rows[np.argsort(key[rows], kind="stable")]
    return rows[bucket(user[rows], users).members]
