"""The two interfaces of this package: a `Model` is settings, and fitting it gives a `Scorer`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints, Level, Settings
from fairrec.compute import kernel, spread
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates, Keep
from fairrec.progress import Progress, no_progress

BLOCK_CELLS = 1 << 19


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows whose dense scores fit the processor's cache, or nearly so."""
    size = max(64, BLOCK_CELLS // max(width, 1))
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


class Scorer(ABC):
    """A fitted system. It scores a block of users at a time, never all users × items."""

    @abstractmethod
    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        """The score of each pair; NaN where the system gives none."""

    @abstractmethod
    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        """The users' eligible items: the best that `keep` asks for, or all of them."""

    def top(self, training: Training, keep: Keep) -> Candidates:
        """Every user's best items."""
        runs = list(blocks(training.n_users, self.width(training)))
        parts = spread(lambda users: self.candidates(training, users, keep), runs, training.threads)
        return Candidates(np.vstack([p.items for p in parts]), np.vstack([p.scores for p in parts]))

    def lists(self, training: Training, size: int) -> Ints:
        """Every user's list, padded with -1."""
        return self.top(training, Keep(size)).items

    @property
    def reported(self) -> "Scorer":
        """Whose scores are judged. A step that only rearranges lists points to its input."""
        return self

    def width(self, training: Training) -> int:
        """The most candidates that a user can have."""
        return training.n_items


class Model(Settings, ABC):
    """A model's settings. The spec and the pages offer its fields, with their descriptions."""

    title: ClassVar[str]
    uses_groups: ClassVar[bool] = False
    calibrated: ClassVar[bool] = False
    """Whether its scores are predictions that mean the same for every user."""

    model: str

    @abstractmethod
    def fit(self, training: Training, progress: Progress = no_progress) -> Scorer: ...

    def for_attribute_of(self, level: Level) -> "Model":
        """These settings with each default filled in that depends on the audit's attribute."""
        return self

    def tuned(self, training: Training) -> "Model":
        """These settings with each "auto" chosen on a validation part of the training rows."""
        return self

    def shared_fit_key(self) -> "Model":
        """Models with equal keys share work, and are handed to `fit_all` together."""
        return self

    @classmethod
    def fit_all(
        cls, models: Sequence[Self], training: Training, progress: Progress
    ) -> Iterator["Fitted"]:
        for model in models:
            tuned = model.tuned(training)
            yield Fitted(tuned, tuned.fit(training, progress))

    def baseline(self) -> "Model":
        """The model that this one is a remedy for; itself if there is none."""
        return self

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        """About how many bytes one fit needs, beyond the data."""
        return 16 * training_rows

    def nanoseconds(self, training_rows: int, users: int, items: int) -> float:
        """About how long one fit takes on one core, with its tuning."""
        return 50 * training_rows


class Fitted(NamedTuple):
    model: Model
    """With every "auto" filled in."""
    scorer: Scorer


class CatalogueScorer(Scorer):
    """A scorer with an opinion on every item that has a training row."""

    @abstractmethod
    def block(self, training: Training, users: slice) -> Floats:
        """A new users × items array, in the order of the scores."""

    def link(self, raw: Floats) -> Floats:
        """From `block`'s scale to the scores'. It runs after the few best are picked."""
        return raw

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        raw = self.block(training, users)
        start = training.seen.start[users.start : users.stop + 1]
        _hide(raw, start, training.seen.members, training.unrated_items)
        everything = np.arange(training.n_items, dtype=np.int32)[None]
        kept = Candidates(everything, raw).keep(keep, training)
        return kept.with_scores(self.link(kept.scores))


@dataclass(frozen=True)
class Factors(CatalogueScorer):
    """Scores that are dot products of a user's row and an item's."""

    users: Floats
    items: Floats

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return self.link(dots(self.users, self.items, pairs.user, pairs.item))

    def block(self, training: Training, users: slice) -> Floats:
        return self.users[users] @ self.items.T


def dots(left: Floats, right: Floats, left_rows: Ints, right_rows: Ints) -> Floats:
    """`left[a] @ right[b]` for each pair of rows."""
    out = np.empty(len(left_rows), dtype=np.float32)
    _dots(left, right, left_rows.astype(np.int32), right_rows.astype(np.int32), out)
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
