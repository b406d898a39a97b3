"""The baseline that gives everyone the most liked items."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fairrec.base import Ints
from fairrec.compute import kernel
from fairrec.data.training import Training
from fairrec.models.scorer import Factors, Model
from fairrec.progress import Progress, no_progress


@dataclass(frozen=True)
class CommonOrder(Factors):
    """One order of items for everyone, so a list needs only the top of that order."""

    def lists(self, training: Training, size: int) -> Ints:
        order = training.ties.order[: training.n_items - len(training.unrated_items)]
        order = order[np.argsort(-self.items[order, 0], kind="stable")]
        lists = np.full((training.n_users, size), -1, np.int32)
        _first_unseen(order, *training.seen, np.full(training.n_items, -1, np.int32), lists)
        return lists


class Popular(Model):
    """An item's score is the number of its relevant training ratings."""

    title: ClassVar[str] = "Most popular"

    model: Literal["popular"] = "popular"

    def fit(self, training: Training, progress: Progress = no_progress) -> CommonOrder:
        counts = np.bincount(training.liked.members, minlength=training.n_items)
        return CommonOrder(np.ones((training.n_users, 1), np.float32), counts[:, None].astype("f4"))


@kernel()
def _first_unseen(order: Ints, start: Ints, seen: Ints, seen_by: Ints, lists: Ints) -> None:
    for user in range(len(lists)):
        for at in range(start[user], start[user + 1]):
            seen_by[seen[at]] = user
        filled = 0
        for item in order:
            if filled == lists.shape[1]:
                break
            if seen_by[item] != user:
                lists[user, filled] = item
                filled += 1
