"""The baseline that gives everyone the most liked items."""

from typing import ClassVar, Literal

import numpy as np

from fairrec.base import Floats
from fairrec.data.training import Training
from fairrec.models.scorer import Factors, Model
from fairrec.progress import Progress, no_progress
from fairrec.sparse import count_each


class Counts(Factors):
    """A scorer that gives all users the same scores. Each user's vector is a single 1."""

    def block(self, training: Training, users: slice) -> Floats:
        return self.items.T.repeat(users.stop - users.start, axis=0)

    def divided(self, divisor: Floats) -> Factors:
        return Factors(self.users, self.items / divisor[:, None])


class Popular(Model):
    """An item's score is the number of its relevant training ratings."""

    title: ClassVar[str] = "Most popular"

    model: Literal["popular"] = "popular"

    def fit(self, training: Training, progress: Progress = no_progress) -> Counts:
        counts = count_each(training.liked.members, training.n_items)
        return Counts(np.ones((training.n_users, 1), np.float32), counts[:, None].astype("f4"))

    def nanoseconds_per_list(self, items: int) -> float:
        return 300
