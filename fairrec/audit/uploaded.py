"""The user's own system, tidied into a scorer so that steps and metrics treat it like any other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data.dataset import Output
from fairrec.data.spec import OutputKind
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
    scored: bool = True
    """Whether `scores` are the file's own. If not, they follow from the places."""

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


class Ranking:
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
        rows = np.flatnonzero(np.isfinite(key))
        if not len(rows):
            what = "rank" if by_rank else "score"
            raise InputError(f"No row of the file has a {what}. Check its columns.")
        if tie_order is not None:
            rows = rows[bucket(tie_order[output.item[rows]], len(tie_order)).members]
        rows = rows[np.argsort(key[rows], kind="stable")]
        self.rows = rows = rows[bucket(output.user[rows], self.n_users).members]
        self.user, self.item, self.key = output.user[rows], output.item[rows], key[rows]
        self.same_user = np.r_[False, self.user[1:] == self.user[:-1]]
        self.tied = self.same_user & (self.key == np.roll(self.key, 1))

        pair = self.user * np.int64(n_items) + self.item
        self.by_item = np.argsort(pair, kind="stable")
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


def tidy(output: Output, kind: OutputKind, training: Training, size: int) -> Uploaded:
    """Order each user's rows, and count all that was odd about them.

    Lists are what people were shown: a repeat wastes its slot, and an item that the user had rated
    stays. Scores are raw material: repeats merge, and rated items are not eligible for a list.
    """
    by_rank = kind == "lists" and output.rank is not None
    tie_order = training.ties.rank if kind == "scores" else None
    ranking = Ranking(output, by_rank, (training.n_users, training.n_items), tie_order)
    user, item, repeat = ranking.user, ranking.item, ranking.repeat
    rated = training.seen.find(user, item) >= 0
    takes_slot = ~ranking.doubled() if kind == "lists" else ~repeat & ~rated
    place = ranking.places(takes_slot)
    shown = takes_slot & ~repeat & (place < size)

    basis = "rank" if by_rank else "score"
    tie_rule = "the file's order" if kind == "lists" else "popularity, then id"
    ties = (ranking.tied & shown).sum()
    odd = {
        f"rows have no {basis} and were left out": len(output.user) - len(user),
        "repeats of an item for the same user count once": repeat.sum(),
        f"listed items tie with the one before, and follow {tie_rule}": ties,
    }
    if kind == "lists":
        odd["listed items were already rated in training, and stay in"] = (rated & shown).sum()
        odd[f"rows lie beyond rank {size}, and serve only for reranking"] = (place >= size).sum()
    else:
        odd["scored pairs were rated in training, and enter no list"] = (rated & ~repeat).sum()
    if training.outside < training.n_items:
        outside = shown & (item >= training.n_items - training.outside)
        odd["listed items are outside the catalogue, and do not count for coverage"] = outside.sum()
    notes = [f"{count:,} {what}." for what, count in odd.items() if count]
    if by_rank and ranking.key.min() != 1:
        notes.append(f"Ranks start at {ranking.key.min():g}; each user's lowest is taken as first.")

    scores = None if output.score is None else output.score[ranking.rows]
    scored = scores is not None and bool(
        np.isfinite(scores).all() and not (ranking.same_user & (scores > np.roll(scores, 1))).any()
    )
    if scores is None or not scored:
        scores = 1 / np.log2(place + 2)  # steps need scores that agree with the order
    place = np.where(takes_slot & (shown | ~rated), place, -1)
    distinct = ranking.by_item[~repeat[ranking.by_item]]
    start = np.searchsorted(user[distinct], np.arange(training.n_users + 1))
    rows = Rows(start, item[distinct])
    return Uploaded(rows, scores[distinct], place[distinct], tuple(notes), scored)
