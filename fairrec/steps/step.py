"""A step turns one scorer into another, so that steps chain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from fairrec.base import Floats, Ints, Settings
from fairrec.data.groups import Groups
from fairrec.data.notes import Note
from fairrec.data.training import Pairs, Training
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import LEVELS

PROBES = 1_000_000
"""About this many training rows at most are scored to compare two fits' quantiles."""


@dataclass(frozen=True)
class Context:
    """What a step is fitted on, besides the scorer that it follows."""

    training: Training
    list_size: int
    validation_scores: Callable[[], tuple[Pairs, Floats]]
    """Returns pairs that are neither trained on nor judged, and the system's scores for them."""
    user_keys: Ints | None = None
    """Each user's `user_key`, if the system can be shipped. Its steps must then be plain rules."""

    @property
    def ships(self) -> bool:
        """True if the fitted step must be a `Rule`, which production can apply."""
        return self.user_keys is not None

    @property
    def keys(self) -> Ints:
        """The key that seeds each user's offsets: her `user_key`, or else her index."""
        return np.arange(self.training.n_users) if self.user_keys is None else self.user_keys


class Goal(NamedTuple):
    """A step's own measure of success, with its label for readers."""

    label: str
    shortfall: Callable[[Ints], float]
    """Takes users × list size item indices, and returns how far they miss the goal, or 0."""
    in_points: bool = True
    """True if the shortfall is a difference of two shares, and False if it is a share."""


class Step(Settings, ABC):
    """A step's settings. The spec and the pages offer its fields, with their descriptions."""

    title: ClassVar[str]
    uses_groups: ClassVar[bool] = False
    learns_from_scores: ClassVar[bool] = False
    """True if it needs `Context.validation_scores`. If not, it only picks among candidates."""

    kind: str

    @abstractmethod
    def apply(self, scorer: Scorer, context: Context) -> Scorer:
        """Fit the step to the system so far, and return the system with the step applied."""

    @property
    def holds_shortlists(self) -> bool:
        """True if the step holds many candidates for every user at once. For cost estimates."""
        return False

    @property
    def searches(self) -> bool:
        """True if the step passes over those candidates very many times. For cost estimates."""
        return False

    def check(self, groups: Groups) -> None:
        """Raise `InputError` if the step cannot apply to these groups, before any training."""

    def remark(self, lists: Ints, training: Training) -> Note | None:
        """Return a note for the reader about this step, given the system's final lists, or None."""
        return None

    def goal(self, training: Training) -> Goal | None:
        """Return what the step aims at, or None if a metric already measures that."""
        return None

    @classmethod
    def grid(cls, scorer: Scorer, training: Training, size: int) -> Sequence["Step"]:
        """Return a slider's settings, from gentle to strong, for this scorer's lists of `size`."""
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
    """Build a system from a model and its steps.

    Args:
        source: Returns the scorer before any step, for some training rows.
        steps: The steps, in the order that they apply.
        size: The length of a list.
        validation: Returns validation pairs and their scores, for a step that needs them.
        training: The rows to fit to.
        user_keys: Each user's `user_key`, if the system can be shipped.
    """
    if not steps:
        return source(training)
    before = partial(assemble, source, steps[:-1], size, validation, user_keys=user_keys)
    scorer = before(training)
    context = Context(training, size, partial(validation, before, scorer, training), user_keys)
    return steps[-1].apply(scorer, context)
