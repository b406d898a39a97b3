"""The two interfaces of this package: a `Model` is settings, and fitting it gives a `Scorer`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from fairrec.base import Flags, Floats, Ints, Level, Settings
from fairrec.compute import kernel, spread
from fairrec.data.training import Pairs, Training
from fairrec.models.boxes import MAX_LENGTH, BoxTree
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.keys import EMPTY
from fairrec.progress import Progress, checkpoint, no_progress

T = TypeVar("T")

BLOCK_CELLS, LEAST_BLOCK_ROWS = 1 << 19, 64
NANOSECONDS_PER_SCORE = 1.5
CELLS_PER_SLOT = 8
"""A slot of a searched list, with its key and its copies, takes the memory of this many scores."""
FEW_SLOTS, ITEMS_PER_SLOT = 32, 150
"""A tree is searched for lists up to `FEW_SLOTS` long, or one slot per `ITEMS_PER_SLOT` items.

Finding one item in a tree costs about as much as scoring `ITEMS_PER_SLOT` items.
"""
SAMPLED_USERS = 1000
"""This many users are sampled to estimate the typical size of each coordinate of their vectors."""


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Split `rows` rows of `width` scores into slices that roughly fit the processor's cache."""
    size = max(LEAST_BLOCK_ROWS, BLOCK_CELLS // max(width, 1))
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


class Scorer(ABC):
    """A fitted system. It scores a block of users at a time, never all users × items."""

    @abstractmethod
    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        """Return one score for each pair of user and item, or NaN where the system gives none."""

    @abstractmethod
    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        """Return the eligible items of a block of users, with their scores.

        Args:
            training: The fold that the system was fitted to.
            users: A slice of user indices. The result has one row for each.
            keep: How many of the best items to return, in order. None returns all of them.
        """

    def top(self, training: Training, keep: Keep) -> Candidates:
        """Return every user's best items, as many as `keep` asks for."""
        runs = list(blocks(training.n_users, self.cells_per_user(training, keep)))
        parts = spread(lambda users: self.candidates(training, users, keep), runs, training.threads)
        return Candidates(np.vstack([p.items for p in parts]), np.vstack([p.scores for p in parts]))

    def lists(self, training: Training, size: int) -> Ints:
        """Return users × `size` item indices, from best to worst, and padded with -1."""
        return self.top(training, Keep(size)).items

    @property
    def reported(self) -> "Scorer":
        """The scorer whose scores are judged. A step that only rearranges lists gives its input."""
        return self

    def width(self, training: Training) -> int:
        """Return the most candidates that a user can have."""
        return training.n_items

    def divided(self, divisor: Floats) -> "Scorer | None":
        """Return a scorer whose scores are divided by `divisor`, which is at least 1 per item.

        Returns None if that scorer could not find its lists as quickly as this one.
        """
        return None

    def cells_per_user(self, training: Training, keep: Keep) -> int:
        """Estimate how many scores `candidates` holds for each user, to set a block's size."""
        return self.width(training)


class Model(Settings, ABC):
    """A model's settings. The spec and the pages offer its fields, with their descriptions."""

    title: ClassVar[str]
    uses_groups: ClassVar[bool] = False
    calibrated: ClassVar[bool] = False
    """True if the scores are predictions that can be compared between users."""

    model: str

    @abstractmethod
    def fit(self, training: Training, progress: Progress = no_progress) -> Scorer:
        """Fit the model to one fold's training rows, and tell `progress` the share that is done."""

    def for_attribute_of(self, level: Level) -> "Model":
        """Return these settings with any defaults that depend on the attribute's level set."""
        return self

    def tuned(self, training: Training) -> "Model":
        """Return these settings with each "auto" chosen on a validation part of the rows."""
        return self

    def shared_fit_key(self) -> "Model":
        """Return a key that is equal for models that can share work in one call of `fit_all`."""
        return self

    @classmethod
    def fit_all(
        cls, models: Sequence[Self], training: Training, progress: Progress
    ) -> Iterator["Fitted"]:
        """Tune and fit models that have the same `shared_fit_key`, and yield them in order."""
        for model in models:
            tuned = model.tuned(training)
            yield Fitted(tuned, tuned.fit(training, progress))

    def baseline(self) -> "Model":
        """Return the model that this one is a remedy for, or this model if there is none."""
        return self

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        """Estimate the bytes that one fit needs beyond the data, from the counts given."""
        return 16 * training_rows

    def nanoseconds(self, training_rows: int, users: int, items: int) -> float:
        """Estimate how long one fit takes on one core, including its tuning."""
        return 50 * training_rows

    def nanoseconds_per_list(self, items: int) -> float:
        """Estimate how long it takes to find one user's few best items."""
        return 500 + NANOSECONDS_PER_SCORE * items


class Fitted(NamedTuple):
    model: Model
    """The settings, with every "auto" filled in."""
    scorer: Scorer


class CatalogueScorer(Scorer):
    """A scorer that can score every item that has a training row."""

    @abstractmethod
    def block(self, training: Training, users: slice) -> Floats:
        """Return a new users × items array of raw scores, which `link` turns into scores."""

    def link(self, raw: Floats) -> Floats:
        """Turn raw scores into scores, keeping their order. It runs after the best are picked."""
        return raw

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        raw = self.block(training, users)
        _hide(raw, *training.seen.run(users), training.unrated_items)
        everything = np.arange(training.n_items, dtype=np.int32)[None]
        kept = Candidates(everything, raw).keep(keep, training)
        return kept.with_scores(self.link(kept.scores))


class Piece(NamedTuple):
    """Vectors whose dot products are the scores of some users for some items.

    `users` and `items` have a row for every user and item. The two masks say which rows count.
    """

    users: Floats
    items: Floats
    of_users: Flags
    of_items: Flags

    @classmethod
    def whole(cls, users: Floats, items: Floats) -> Self:
        return cls(users, items, np.ones(len(users), bool), np.ones(len(items), bool))


def _kept_with_training(build: Callable[..., T]) -> Callable[..., T]:
    """Cache a method's result on the `Training`, so that it is not saved with the fitted model."""

    def once(scorer: Scorer, training: Training, *more: Hashable) -> T:
        if (key := (build, scorer, *more)) not in training.indexes:
            training.indexes[key] = build(scorer, training, *more)
        return training.indexes[key]

    return once


class VectorScorer(CatalogueScorer):
    """A scorer of dot products. Short vectors are searched in a tree, and long ones in full."""

    @abstractmethod
    def pieces(self, training: Training) -> list[Piece]:
        """Return the vectors, in pieces that partition either the users or the items."""

    def block(self, training: Training, users: slice) -> Floats:
        pieces = self._pieces(training)
        if all(piece.of_users[users].all() for piece in pieces):
            return np.hstack([piece.users[users] for piece in pieces]) @ self._items(training).T
        out = np.empty((users.stop - users.start, training.n_items), np.float32)
        for piece in pieces:
            rows = piece.of_users[users]
            out[rows] = piece.users[users][rows] @ piece.items.T
        return out

    def cells_per_user(self, training: Training, keep: Keep) -> int:
        if not self._is_searched(training, keep):
            return super().cells_per_user(training, keep)
        return CELLS_PER_SLOT * keep.size * keep.runs(training)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        if keep is None or not self._is_searched(training, keep):
            return super().candidates(training, users, keep)
        heaps = np.full((keep.runs(training), users.stop - users.start, keep.size), EMPTY)
        seen = training.seen.run(users)
        for piece, run, tree in self._trees(training, keep.per_group):
            rows = np.flatnonzero(piece.of_users[users])
            tree.search(piece.users[users], rows, seen, training.ties, heaps[run])
        runs = [Candidates.of_keys(keys, keep.size, training.ties) for keys in heaps]
        kept = Candidates.side_by_side(runs)
        return kept.with_scores(self.link(kept.scores))

    def _is_searched(self, training: Training, keep: Keep) -> bool:
        is_few = keep.size <= max(FEW_SLOTS, training.n_items // ITEMS_PER_SLOT)
        return is_few and self._pieces(training)[0].items.shape[1] <= MAX_LENGTH

    @_kept_with_training
    def _pieces(self, training: Training) -> list[Piece]:
        return self.pieces(training)

    @_kept_with_training
    def _items(self, training: Training) -> Floats:
        """Stack the pieces' item vectors side by side, with zeros for items that a piece lacks."""
        pieces = self._pieces(training)
        if len(pieces) == 1:
            return pieces[0].items
        return np.hstack([piece.items * piece.of_items[:, None] for piece in pieces])

    @_kept_with_training
    def _trees(self, training: Training, per_group: bool) -> list[tuple[Piece, int, BoxTree]]:
        """Build a tree over the rated items of each piece and run."""
        run_of, trees = Keep(0, per_group).run_of_items(training), []
        for piece in self._pieces(training):
            checkpoint()
            user_scale = np.abs(piece.users[:: len(piece.users) // SAMPLED_USERS + 1]).mean(axis=0)
            listed = np.flatnonzero(piece.of_items & (training.popularity > 0))
            for run in np.unique(run_of[listed]):
                items = listed[run_of[listed] == run]
                tree = BoxTree.of(piece.items[items], training.ties.rank[items], user_scale)
                trees.append((piece, run, tree))
        return trees


@dataclass(frozen=True, eq=False)
class Factors(VectorScorer):
    """Scores that are dot products of a user's row and an item's."""

    users: Floats
    items: Floats

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return self.link(dots(self.users, self.items, pairs.user, pairs.item))

    def pieces(self, training: Training) -> list[Piece]:
        return [Piece.whole(self.users, self.items)]


def dots(left: Floats, right: Floats, left_rows: Ints, right_rows: Ints) -> Floats:
    """Return `left[a] @ right[b]` for each a in `left_rows` and matching b in `right_rows`."""
    out = np.empty(len(left_rows), dtype=np.float32)
    _dots(left, right, *(r.astype(np.int32, copy=False) for r in (left_rows, right_rows)), out)
    return out


@kernel()
def _dots(left: Floats, right: Floats, left_rows: Ints, right_rows: Ints, out: Floats) -> None:
    for n in range(len(out)):
        a, b, total = left_rows[n], right_rows[n], 0.0
        for k in range(left.shape[1]):
            total += left[a, k] * right[b, k]
        out[n] = total


@kernel()
def _hide(scores: Floats, start: Ints, members: Ints, from_everyone: Ints) -> None:
    for row in range(len(scores)):
        for item in from_everyone:
            scores[row, np.uint64(item)] = -np.inf
        for at in range(start[row], start[row + 1]):
            scores[row, members[at]] = -np.inf
