"""Groups join a system's output only here, when it is measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Ints, Level
from fairrec.compute import kernel
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.input import Memo, MetricInput
from fairrec.metrics.scores import GroupedScores, Scores
from fairrec.sparse import Rows
from fairrec.stats.regression import Control


class ProviderSet(NamedTuple):
    """Each item's provider, and the few providers that get figures of their own."""

    codes: Ints
    """For each item, an index below `size`, or -1."""
    size: int
    large: tuple[str, ...]
    """The names of the first so many, which are the largest, in order."""
    band: Ints
    """The group that each of those is in."""

    @property
    def large_codes(self) -> Ints:
        """`codes`, with all the other providers as one more."""
        return np.minimum(self.codes, len(self.large))


class Content(NamedTuple):
    """Groups of users, and the labels of the items that they are shown."""

    labels: tuple[str, ...]
    codes: Ints
    item_labels: tuple[str, ...]
    of_item: Sequence[Rows]
    """For each fold, each item's indices into `item_labels`."""
    small: frozenset[str] = frozenset()
    """The groups that have too few users to be judged."""
    rare_item_labels: frozenset[str] = frozenset()
    """The labels of items that only a few users' rows tell of."""


@dataclass(frozen=True, eq=False)
class Grouping(Memo):
    """One division of users, items or ratings. A code is an index into `labels`, or -1."""

    name: str
    level: Level | None
    labels: tuple[str, ...]
    codes: Ints
    by_fold: Ints | None = None
    """Folds × codes, for groups that are counted from each fold's training rows."""
    small: frozenset[str] = frozenset()
    """The groups that have too few users to be judged, whatever the system."""
    ratings: Rows | None = None
    """For groups of ratings: the pairs that the codes belong to."""
    rests_on_activity: bool = False
    """Whether the groups are made from activity, so that it cannot be held equal."""
    controls: Sequence[Control] = ()
    providers: ProviderSet | None = None
    """If there are any, the groups are bands of them by size."""
    content: Content | None = None
    """The two sides of an attribute of users with one of items."""
    rare: frozenset[str] = frozenset()
    """Groups of items that can be judged, but that only a few users' rows tell of."""

    def in_folds(self, folds: int) -> Ints:
        """Return the code of each user, item or rating in each fold, as folds × codes."""
        if self.by_fold is None:
            return np.broadcast_to(self.codes, (folds, len(self.codes)))
        return self.by_fold

    def of_pairs(self, user: Ints, item: Ints, fold: Ints) -> Ints:
        """The code of each pair, in the fold that judges it."""
        if not self.labels:
            return np.full(len(user), -1, np.int16)
        unit = user if self.level == "user" else item
        if self.ratings is not None:
            unit = self.ratings.find(user, item)
        codes = self.codes[unit] if self.by_fold is None else self.by_fold[fold, unit]
        return codes if self.ratings is None else np.where(unit < 0, np.int16(-1), codes)


UNGROUPED = Grouping("", None, (), np.empty(0, np.int16))


def recoded(codes: Ints, labels: Sequence[str], kept: Sequence[str]) -> Ints:
    """Convert indices into `labels` to indices into `kept`, with -1 for a group that it lacks.

    >>> recoded(np.array([0, 2, 1, -1]), ["a", "b", "c"], kept=["c", "a"]).tolist()
    [1, 0, -1, -1]
    """
    places = [kept.index(label) if label in kept else -1 for label in labels]
    return np.array([*places, -1], np.int16)[codes]


class Headcount(NamedTuple):
    """The users behind some figures. With groups of items or ratings, one can count in several."""

    groups: dict[str, int]
    ungrouped: int
    everyone: int

    @property
    def large(self) -> list[str]:
        """The groups with enough users to be judged."""
        return [label for label, count in self.groups.items() if count >= MIN_USERS]

    @property
    def comparable(self) -> list[str]:
        """The groups that a distance is taken among: the large ones, if there are two."""
        large = self.large
        return large if len(large) > 1 else [label for label, n in self.groups.items() if n]


@dataclass(frozen=True, eq=False)
class Grouped(Memo):
    """One system's output, joined with one grouping."""

    output: MetricInput
    grouping: Grouping

    @property
    def labels(self) -> tuple[str, ...]:
        return self.grouping.labels

    @property
    def level(self) -> Level | None:
        return self.grouping.level

    @property
    def codes(self) -> Ints:
        """Folds × users, items or ratings."""
        return self.grouping.in_folds(len(self.output.contexts))

    def headcount(self, counted: Flags) -> Headcount:
        """Count the users who are marked in any row of a table of folds × users."""
        fold, user = np.nonzero(counted)
        group = self.codes[fold, user] if self.level == "user" else np.full(len(user), -1)
        return self._headcount(user, group)

    def groups_of(self, scores: Scores) -> Ints:
        return self.grouping.of_pairs(scores.user, scores.item, scores.fold)

    @cached_property
    def score_groups(self) -> Ints:
        scores = self.output.scores
        return self.groups_of(scores) if scores else np.empty(0, np.int16)

    @cached_property
    def scored(self) -> Headcount:
        """The users who have a score."""
        scores = self.output.scores
        return self._headcount(scores.user if scores else np.empty(0, int), self.score_groups)

    @cached_property
    def scores(self) -> GroupedScores | None:
        """The scores of all groups, if at least two have some."""
        among = [label for label, users in self.scored.groups.items() if users]
        return GroupedScores.of(self.output.scores, self.score_groups, self.labels, among)

    @cached_property
    def comparable_scores(self) -> GroupedScores | None:
        """The scores of the groups that are not small, whose noise would swamp any distance."""
        among = self.scored.comparable
        if self.scores is None or among == self.scores.labels:
            return self.scores
        return GroupedScores.of(self.output.scores, self.score_groups, self.labels, among)

    def _headcount(self, user: Ints, group: Ints) -> Headcount:
        present = np.zeros((len(self.labels) + 1, self.output.resampler.units), dtype=bool)
        _mark(present, group.astype(np.int16, copy=False), user.astype(np.int32, copy=False))
        *counts, ungrouped = present.sum(axis=1).tolist()
        groups = dict(zip(self.labels, counts, strict=True))
        return Headcount(groups, ungrouped, int(present.any(axis=0).sum()))


@kernel()
def _mark(table: Flags, rows: Ints, columns: Ints) -> None:
    """Set `table[rows, columns]`. A scan does this for every division, and NumPy is far slower."""
    for n in range(len(rows)):
        table[rows[n], np.uint32(columns[n])] = True
