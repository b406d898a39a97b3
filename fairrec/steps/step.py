"""A step turns one scorer into another, so that steps chain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from fairrec.base import Floats, Ints, Settings
from fairrec.data.groups import Groups
from fairrec.data.training import Pairs, Training
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import LEVELS

PROBES = 1_000_000


@dataclass(frozen=True)
class Context:
    training: Training
    list_size: int
    validation_scores: Callable[[], tuple[Pairs, Floats]]
    """Pairs that are neither trained on nor judged, and their scores from the system so far."""
    user_keys: Ints | None = None
    """Each user's `user_key`, if the system can be shipped. Its steps must then be plain rules."""

    @property
    def ships(self) -> bool:
        return self.user_keys is not None

    @property
    def keys(self) -> Ints:
        """What each user's offsets are hashed from."""
        return np.arange(self.training.n_users) if self.user_keys is None else self.user_keys


class Goal(NamedTuple):
    label: str
    shortfall: Callable[[Ints], float]
    """Of some users' lists. It is 0 if the goal is met."""
    in_points: bool = True
    """Whether that is a difference of two shares, and not a share."""


class Step(Settings, ABC):
    """A step's settings. The spec and the pages offer its fields, with their descriptions."""

    title: ClassVar[str]
    uses_groups: ClassVar[bool] = False
    learns_from_scores: ClassVar[bool] = False
    """Whether it needs `Context.validation_scores`. If not, it only picks among candidates."""

    kind: str

    @abstractmethod
    def apply(self, scorer: Scorer, context: Context) -> Scorer: ...

    @property
    def holds_shortlists(self) -> bool:
        """For estimates: whether it keeps many candidates for each user at once."""
        return False

    @property
    def searches(self) -> bool:
        """For estimates: whether it goes over those candidates very many times."""
        return False

    def check(self, groups: Groups) -> None:
        """Refuse a senseless request before anything is trained."""

    def remark(self, lists: Ints, training: Training) -> str | None:
        """What a reader must know about this step, given the system's final lists."""
        return None

    def goal(self, training: Training) -> Goal | None:
        """What the step aims at, if no metric measures that."""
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
    source: Source,
    steps: Sequence[Step],
    size: int,
    validation: Validation,
    training: Training,
    user_keys: Ints | None = None,
) -> Scorer:
    """The system that `source` followed by `steps` makes of these training rows."""
    if not steps:
        return source(training)
    before = partial(assemble, source, steps[:-1], size, validation, user_keys=user_keys)
    scorer = before(training)
    context = Context(training, size, partial(validation, before, scorer, training), user_keys)
    return steps[-1].apply(scorer, context)
