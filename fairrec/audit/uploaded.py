"""An uploaded system as a `Scorer`, so that steps and metrics treat it like a built-in one."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints, PublicError
from fairrec.compute import spread
from fairrec.data.dataset import Output
from fairrec.data.lists import (
    ROWS_AT_ONCE,
    Impressions,
    assign_positions,
    build_lists,
    notes_on,
    number_within,
)
from fairrec.data.notes import Count, Figure, Note, Public
from fairrec.data.spec import OutputKind
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import score_of_place
from fairrec.sparse import Rows, bucket, runs_of_rows, stable_order

FLOAT32_RANGE, FLOAT32_SPREAD = 1e15, 1e-3
"""Scores fit float32 up to this size, if their deviation is at least this share of their size."""

STEPS_FILL_GAPS = (
    "Steps fill the gaps between ranks, which by itself changes the metrics. To see the effect of "
    "a step alone, renumber the ranks."
)


@dataclass(frozen=True)
class Uploaded(Scorer):
    """An uploaded system's lists, and the candidates that steps may choose from.

    `rows` holds each user's distinct items, sorted by item. `user`, `scores` and `place` have an
    entry for each of those.
    """

    rows: Rows
    user: Ints
    scores: Floats
    place: Ints
    """The candidate's place in its user's order, from 0 and with no gaps; -1 if not eligible."""
    notes: tuple[Note, ...]
    scored: bool = True
    """True if `scores` are the file's own. Otherwise they follow from the places."""
    shown: Ints | None = None
    """Users × list size: the uploaded lists. None if the upload holds scores."""

    @cached_property
    def precision(self) -> type:
        """The type to rerank in: float32, unless the scores' size or offset needs float64."""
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
        if self.shown is not None:
            assert size == self.shown.shape[1], "the lists were built for another list size"
            return self.shown
        lists = np.full((training.n_users, size), -1, np.int32)
        best = (self.place >= 0) & (self.place < size)
        lists[self.user[best], self.place[best]] = self.rows.members[best]
        return lists

    def width(self, training: Training) -> int:
        return int(self.place.max()) + 1


def tidy(output: Output, kind: OutputKind, training: Training, size: int) -> Uploaded:
    """Make a scorer of an uploaded file, with notes that count all that was odd about its rows.

    Args:
        output: The file's rows, in the audit's indices of users and items.
        kind: "lists" are what people were shown, so an item that the user had rated stays in.
            "scores" are raw material: repeats merge, and rated items enter no list.
        training: The ratings that tell which items each user had rated.
        size: The number of positions in a list.
    """
    position, shown, notes = None, None, list[Note]()
    if kind == "lists":
        position, shown, notes = _lists(output, training, size)
        usable = position > 0
    else:
        usable = (
            np.ones(len(output.user), bool) if output.score is None else np.isfinite(output.score)
        )
        if not usable.any():
            raise PublicError("No row of the file has a score. Check its columns.")
        if unscored := len(usable) - np.count_nonzero(usable):
            notes.append(Note("{} had no score, and stayed out.", Count(unscored, "row")))
    # One more user takes the rows that are in no list, and is passed over.
    start, order = bucket(np.where(usable, output.user, training.n_users), training.n_users + 1)

    def of_users(users: slice) -> _Candidates:
        rows = order[start[users.start] : start[users.stop]]
        return _candidates(output, rows, position, training, size)

    parts = spread(of_users, runs_of_rows(start[:-1], ROWS_AT_ONCE), training.threads)
    odd = Counter[tuple[str, str]]()
    for part in parts:
        odd.update(part.odd)
    notes += [Note("{} {}.", Count(n, noun), Public(fate)) for (noun, fate), n in odd.items() if n]

    scored, has_gaps = all(part.scored for part in parts), any(part.has_gaps for part in parts)
    rows = np.concatenate([part.rows for part in parts])
    place = np.concatenate([part.place for part in parts])
    eligible = np.concatenate([part.eligible for part in parts])
    parts.clear()  # They are as large as the result.
    is_tidy = len(rows) == len(output.user) and (rows[1:] > rows[:-1]).all()
    distinct = output if is_tidy else output.at(rows)
    # Steps need scores that agree with the order.
    scores = distinct.score if scored and distinct.score is not None else score_of_place(place)
    place[~eligible] = -1
    if has_gaps and place.max() >= size:
        notes.append(Note(STEPS_FILL_GAPS, Figure(has_gaps)))  # One person's gap is enough.
    start = np.searchsorted(distinct.user, np.arange(training.n_users + 1, dtype=np.int32))
    candidates = Rows(start, distinct.item)
    return Uploaded(candidates, distinct.user, scores, place, tuple(notes), scored, shown)


def _lists(output: Output, training: Training, size: int) -> tuple[Ints, Ints, list[Note]]:
    """Return each row's position (from 1, or 0 for none), the users × `size` lists, and notes."""
    users, every_item = training.n_users, np.arange(training.n_items, dtype=np.int32)
    rows = Impressions.one_list_each(output.user, output.item, output.rank, output.score)
    parts, _, _, notes = assign_positions("The file", [rows], users, every_item, training.threads)
    shown = build_lists("The file", parts, (users, size), every_item)
    assert parts[0].position is not None
    return parts[0].position, shown.items[:users], [*notes, *notes_on(shown)]


class _Candidates(NamedTuple):
    """The distinct items of some users, sorted by user and then item."""

    rows: Ints
    """The row of the output that stands for each."""
    place: Ints
    eligible: Flags
    odd: Counter[tuple[str, str]]
    """The counts for the notes, by the noun that is counted and what became of it."""
    scored: bool
    """True if the file's scores agree with the order of the lists."""
    has_gaps: bool
    """True if a step would move rows up into empty slots."""


def _candidates(
    output: Output, rows: Ints, position: Ints | None, training: Training, size: int
) -> _Candidates:
    """Order some users' rows by `position`, or by score if there is none, and merge repeats."""
    if position is not None:
        rows = rows[stable_order(output.user[rows] * np.int64(2**32) + position[rows])]
    else:
        rows = rows[stable_order(training.ties.rank[output.item[rows]])]
        if output.score is not None:
            rows = rows[np.argsort(-output.score[rows], kind="stable")]
        rows = rows[stable_order(output.user[rows])]
    user, item = output.user[rows], output.item[rows]
    score = None if output.score is None else output.score[rows]
    is_first = np.r_[True, user[1:] != user[:-1]]

    pair = user * np.int64(training.n_items) + item
    by_item, repeat = stable_order(pair), np.zeros(len(rows), dtype=bool)
    repeat[by_item[1:]] = np.diff(pair[by_item]) == 0
    rated = training.seen.find(user, item) >= 0
    odd: dict[tuple[str, str], Flags] = {}

    if position is not None:
        slot = position[rows].astype(np.int64) - 1
        is_copy = ~is_first & (slot == np.roll(slot, 1))
        place, listed = number_within(~is_copy, is_first), ~is_copy & (slot < size)
        has_gaps = ((place < size) & (place < slot) & ~is_copy).any()
        # As in a shipped reranker, a rated item may stay in a list but is not promoted into one.
        eligible = (place < size) | ~rated
        odd["repeat", "of an item in one list counted for exposure, but not as another hit"] = (
            repeat & listed
        )
        odd["listed item", "had been rated in training, and stayed in"] = rated & listed
        odd["row", f"lay beyond rank {size}, and served only for reranking"] = slot >= size
    else:
        eligible = ~repeat & ~rated
        place = number_within(eligible, is_first)
        listed, has_gaps = eligible & (place < size), False
        odd["repeat", "of an item for the same user did not count again"] = repeat
        if score is not None:
            tied = listed & ~is_first & (score == np.roll(score, 1))
            odd["listed item", "tied with the one before, and followed popularity, then id"] = tied
        odd["scored pair", "had been rated in training, and entered no list"] = rated & ~repeat
    if training.outside < training.n_items:
        outside = listed & (item >= training.n_items - training.outside)
        odd["listed item", "lay outside the catalogue, and did not count for coverage"] = outside

    scored = score is not None and bool(
        np.isfinite(score).all() and not (~is_first & (score > np.roll(score, 1))).any()
    )
    distinct = by_item[~repeat[by_item]]
    counts = Counter({what: int(np.count_nonzero(marked)) for what, marked in odd.items()})
    return _Candidates(
        rows[distinct],
        place[distinct].astype(np.int32),
        eligible[distinct],
        counts,
        scored,
        bool(has_gaps),
    )
