"""All that a metric may see of a system: scores, lists and groups, never a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints, Level
from fairrec.data.groups import Groups
from fairrec.metrics.intervals import Estimate, Resampler
from fairrec.metrics.scores import Comparison, Scores
from fairrec.sparse import Rows, bucket

Kind = Literal["scored", "listed", "judged"]
"""Users with a score, with a list, and with a relevant held-out item to judge a list by."""


class Metric(NamedTuple):
    """How a metric is presented."""

    name: str
    label: str
    better: Literal["higher", "lower"] | None
    about: str
    headline: bool = False
    """Whether the table of all systems shows it."""
    needs_heldout: bool = False
    digits: int = 3
    between_groups: bool = False
    """Whether its overall value is a distance between groups, which a tiny one would swamp."""


class Measure(NamedTuple):
    metric: str
    group: str
    """Empty for the whole population."""
    estimate: Estimate


@dataclass(frozen=True)
class Backdrop:
    """What one fold's lists are judged against. Arrays cover every user and every item."""

    groups: Groups
    catalogue: int
    """The first so many items have a rating; 0 if the catalogue is unknown."""
    truth: Rows | None
    """Each user's relevant held-out items."""
    popularity: Floats | None
    """The share of users who rated each item in training."""
    activity: Ints | None
    """Each user's number of training ratings, unless that is the attribute itself."""
    history: Ints | None
    """For an attribute of items: each user's training ratings in each group."""


@dataclass(frozen=True)
class Evidence:
    """One system's output. Lists are users × size, with -1 for an empty slot; one per fold."""

    lists: Sequence[Ints]
    backdrops: Sequence[Backdrop]
    scores: Scores | None
    contest: Scores | None
    """The pairs that AUC ranks: `scores`, joined for implicit feedback by sampled unseen ones."""
    resampler: Resampler

    @property
    def labels(self) -> tuple[str, ...]:
        return self.backdrops[0].groups.labels

    @property
    def level(self) -> Level | None:
        return self.backdrops[0].groups.level if self.labels else None

    @cached_property
    def user_groups(self) -> Ints:
        """Folds × users, for an attribute of users."""
        return np.array([backdrop.groups.codes for backdrop in self.backdrops])

    @cached_property
    def headcounts(self) -> dict[Kind, Ints]:
        """Users in each group, then users in none, then all of them.

        With an attribute of items or ratings, a user counts for each group that she has a score in.
        """
        users, width = self.resampler.units, len(self.labels) + 1

        def count(user: Ints, group: Ints) -> Ints:
            present = np.zeros((width, users), dtype=bool)
            present[group, user] = True
            return np.append(present.sum(axis=1), present.any(axis=0).sum())

        def among(chosen: list[Flags]) -> Ints:
            fold, user = np.nonzero(chosen)
            return count(
                user, self.user_groups[fold, user] if self.level == "user" else user * 0 - 1
            )

        counts: dict[Kind, Ints] = {}
        if self.scores is not None:
            counts["scored"] = count(self.scores.user, self.scores.group)
        if self.lists:
            counts["listed"] = among([lists[:, 0] >= 0 for lists in self.lists])
            if truths := [b.truth.sizes > 0 for b in self.backdrops if b.truth is not None]:
                counts["judged"] = among(truths)
        return counts

    @cached_property
    def compared(self) -> Comparison | None:
        """The scores of pairs that have a group, if at least two groups have some."""
        if self.scores is None:
            return None
        scores = self.scores
        if (scores.group < 0).any():
            scores = scores.at(np.flatnonzero(scores.group >= 0))
        places = bucket(scores.group, len(self.labels))
        present = np.flatnonzero(places.sizes)
        if len(present) < 2:
            return None
        runs = np.split(places.members, places.start[1:-1])
        return Comparison(scores, present, [runs[g] for g in present])
