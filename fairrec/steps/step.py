"""A step turns one scorer into another, so that steps chain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from fairrec.base import Floats, Ints, Settings
from fairrec.data.groups import Groups
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer

LEVELS = (1 - np.cos(np.linspace(0, np.pi, 513))) / 2
"""The quantiles that maps of scores pass through: closer in the tails, where lists are made."""

PROBES = 1_000_000


@dataclass(frozen=True)
class Context:
    training: Training
    list_size: int
    validation_scores: Callable[[], tuple[Pairs, Floats]]
    """Pairs that are neither trained on nor judged, and their scores from the system so far."""


class Step(Settings, ABC):
    """A step's settings. The spec and the pages offer its fields, with their descriptions."""

    title: ClassVar[str]
    uses_groups: ClassVar[bool] = False
    learns_from_scores: ClassVar[bool] = False
    """Whether it needs `Context.validation_scores`. If not, it only picks among candidates."""

    kind: str

    @abstractmethod
    def apply(self, scorer: Scorer, context: Context) -> Scorer: ...

    def check(self, groups: Groups) -> None:
        """Refuse a senseless request before anything is trained."""

    def remark(self, lists: Ints, training: Training) -> str | None:
        """What a reader must know about this step, given the system's final lists."""
        return None

    @classmethod
    def grid(cls, scorer: Scorer, training: Training, size: int) -> Sequence["Step"]:
        """Settings from gentle to strong that suit this system, for a slider."""
        return ()


Source = Callable[[Training], Scorer]
Validation = Callable[[Source, Scorer, Training], tuple[Pairs, Floats]]


def validate_by_refitting(source: Source, real: Scorer, training: Training) -> tuple[Pairs, Floats]:
    """Fit the system again without the validation rows, and score those.

    The inner model differs from the real system: by chance, and because counts and sums shrink with
    fewer rows. So each group's scores are moved by what separates the two systems' quantiles on
    rows that both were trained on.
    """
    smaller, validation = training.validation_split
    inner_model = source(smaller)
    scores = inner_model.pairs(smaller, validation).astype(np.float64)
    shared = smaller.rows.at(np.arange(0, len(smaller.rows), len(smaller.rows) // PROBES + 1))
    theirs, ours = inner_model.pairs(smaller, shared), real.pairs(training, shared)
    for code in np.intersect1d(validation.group, shared.group):
        own, probes = validation.group == code, shared.group == code
        old, new = (np.quantile(side[probes], LEVELS) for side in (theirs, ours))
        low, high = scores[own].min(), scores[own].max()  # beyond the probes, the ends stay put
        below, above = [low] * int(low < old[0]), [high] * int(high > old[-1])
        scores[own] = np.interp(scores[own], np.r_[below, old, above], np.r_[below, new, above])
    return validation, scores


def assemble(
    source: Source, steps: Sequence[Step], size: int, validation: Validation, training: Training
) -> Scorer:
    """The system that `source` followed by `steps` makes of these training rows."""
    if not steps:
        return source(training)
    before = partial(assemble, source, steps[:-1], size, validation)
    scorer = before(training)
    context = Context(training, size, partial(validation, before, scorer, training))
    return steps[-1].apply(scorer, context)


@dataclass(frozen=True)
class GroupMap(Scorer):
    """Changes scores without changing their order inside an item group.

    Only the best few of each group can then reach a list, so only those are changed.
    """

    inner: Scorer

    @abstractmethod
    def change(self, scores: Floats, user: Ints, item: Ints, group: Ints) -> Floats:
        """New values for finite scores. All arguments are flat and of one length."""

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return self._finite(self.inner.pairs(training, pairs), pairs.user, pairs.item, pairs.group)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        groups = training.groups
        if groups.level == "rating":  # an unrated pair has no group
            return self.inner.candidates(training, users, keep)
        by_item = groups.level == "item"
        wanted = Keep(keep.size, per_group=True) if keep and by_item else keep
        found = self.inner.candidates(training, users, wanted)
        user = np.arange(users.start, users.stop)[:, None]
        group = groups.codes[found.items if by_item else user]
        changed = found.with_scores(self._finite(found.scores, user, found.items, group))
        return changed.keep(keep, training) if by_item else changed

    def lists(self, training: Training, size: int) -> Ints:
        if training.groups.level == "item":
            return super().lists(training, size)
        return self.inner.lists(training, size)

    def width(self, training: Training) -> int:
        return self.inner.width(training)

    def _finite(self, scores: Floats, *keys: Ints) -> Floats:
        finite, result = np.isfinite(scores), scores.copy()
        chosen = (np.broadcast_to(key, scores.shape)[finite] for key in keys)
        result[finite] = self.change(scores[finite].astype(np.float64), *chosen)
        return result


def hashed_uniform(first: Ints, second: Ints) -> Floats:
    """A number in [0, 1) for each pair of indices that looks random and never changes."""
    x = first.astype(np.uint64) << np.uint64(32) | second.astype(np.uint32)
    for _ in range(2):
        x = (x ^ x >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return (x >> np.uint64(11)) / 2.0**53
