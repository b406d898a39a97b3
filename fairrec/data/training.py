"""What a model or a step may learn from. Held-out rows are not in here, so they cannot leak."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fairrec import streams
from fairrec.base import Flags, Ints
from fairrec.data.groups import NO_GROUPS, Groups
from fairrec.sparse import Rows, count_each

VALIDATION_SHARE = 0.2
ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Pairs:
    """User–item pairs, sorted by user."""

    user: Ints
    item: Ints
    relevant: Flags
    given_groups: Ints | None = None
    """Only a model or step that uses groups is given any."""

    @property
    def group(self) -> Ints:
        """Each pair's group, or -1 where it has none."""
        if self.given_groups is None:
            return np.full(len(self), -1, np.int16)
        return self.given_groups

    def __len__(self) -> int:
        return len(self.user)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """End to end, and so no longer sorted."""
        columns = zip(*(part._columns() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, keep: Flags) -> Self:
        """A run at a time, since the rows' numbers would take as much room as the pairs."""
        columns, count, done = self._columns(), np.count_nonzero(keep), 0
        kept = [np.empty(count, column.dtype) for column in columns]
        for first in range(0, len(keep), ROWS_AT_ONCE):
            rows = np.flatnonzero(keep[first : first + ROWS_AT_ONCE])
            for column, out in zip(columns, kept, strict=True):
                column[first:].take(rows, out=out[done : done + len(rows)], mode="clip")
            done += len(rows)
        return type(self)(*kept)

    def at(self, rows: Ints) -> Self:
        return type(self)(*(column[rows] for column in self._columns()))

    def _columns(self) -> list[np.ndarray]:
        return [column for column in vars(self).values() if column is not None]

    def by_user(self, n_users: int) -> Rows:
        bounds = np.arange(n_users + 1, dtype=self.user.dtype)
        return Rows(np.searchsorted(self.user, bounds), self.item)


class Ties(NamedTuple):
    """The items in the order that breaks ties, and each item's place in it."""

    order: Ints
    rank: Ints


@dataclass(frozen=True)
class Training:
    """The training rows of one fold, sorted by user and then item."""

    rows: Pairs
    n_users: int
    n_items: int
    groups: Groups = NO_GROUPS
    """Only a model or step that uses groups is given any."""
    implicit: bool = False
    seed: int = 0
    threads: int = 1
    """How many threads a model or step may use. No result depends on it."""
    outside: int = 0
    """How many of the last items are outside the catalogue. Only uploaded systems have any."""
    tunings: dict[str, float] = field(default_factory=dict, repr=False)
    """Tuned settings by a hash of all that they rest on. One audit's models share them."""

    @cached_property
    def seen(self) -> Rows:
        return self.rows.by_user(self.n_users)

    @cached_property
    def liked(self) -> Rows:
        return self.rows.take(self.rows.relevant).by_user(self.n_users)

    @cached_property
    def popularity(self) -> Ints:
        return count_each(self.rows.item, self.n_items)

    @cached_property
    def unrated_items(self) -> Ints:
        """Items with no training row. A model cannot know that they exist, so it lists none."""
        return np.flatnonzero(self.popularity == 0)

    @cached_property
    def ties(self) -> Ties:
        """Among equal scores the more rated item wins, and then the earlier id."""
        order = np.argsort(-self.popularity, kind="stable").astype(np.int32)
        return Ties(order, np.argsort(order).astype(np.int32))

    @cached_property
    def indexes(self) -> dict[Hashable, Any]:
        """What scorers have built in order to search these items. It goes when the fold does."""
        return {}

    def unseen_pairs(self, like: Pairs, item: Ints) -> Pairs:
        """`like` with `item` for its items, as irrelevant pairs, less those rated in training."""
        group = self.groups.codes[item] if self.groups.level == "item" else like.given_groups
        pairs = Pairs(like.user, item, np.zeros(len(item), dtype=bool), group)
        return pairs.take(self.seen.find(like.user, item) < 0)

    @cached_property
    def validation_split(self) -> tuple[Self, Pairs]:
        """A smaller training set and the validation rows that it lacks, for choosing settings."""
        rng = streams.rng(self.seed, streams.VALIDATION_ROWS)
        draws = rng.random(len(self.rows), dtype=np.float32)
        aside = draws <= max(VALIDATION_SHARE, draws.min())
        return replace(self, rows=self.rows.take(~aside)), self.rows.take(aside)
