"""The RP³β-style reranker: divide any system's scores by popularity."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fairrec.base import PublicError
from fairrec.data.training import Training
from fairrec.models.candidates import Keep
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import Divide
from fairrec.steps.ruled import Ruled
from fairrec.steps.step import Context, Step

MAX_BETA = 4
GRID_POINTS = 8
SURVIVORS = 0.1
"""The slider ends at the β that leaves about this share of the original lists' items in place."""


def _divided(scorer: Scorer, training: Training, beta: float) -> Ruled:
    if not len(training.rows):
        raise PublicError("The popularity step counts ratings, and there are none. Add them.")
    return Ruled(scorer, Divide(beta=beta, popularity=training.popularity), reports_own=True)


class Popularity(Step):
    """score / popularity^β, where popularity is the number of training ratings, at least 1."""

    title: ClassVar[str] = "Divide by popularity"

    kind: Literal["popularity"] = "popularity"
    beta: float = Field(0.3, ge=0, le=MAX_BETA, description="β, the power on popularity")

    def apply(self, scorer: Scorer, context: Context) -> Ruled:
        return _divided(scorer, context.training, self.beta)

    @classmethod
    def grid(cls, scorer: Scorer, training: Training, size: int) -> list["Popularity"]:
        sample = slice(0, min(training.n_users, 256))

        def lists(beta: float) -> np.ndarray:
            return _divided(scorer, training, beta).candidates(training, sample, Keep(size)).items

        before = lists(0)

        def surviving(beta: float) -> float:
            kept = (before[:, :, None] == lists(beta)[:, None, :]).any(axis=2)
            return float(kept[before >= 0].mean()) if (before >= 0).any() else 1

        # With few candidates some survive any β, so measure from what the strongest leaves.
        least = surviving(MAX_BETA)
        enough = least + SURVIVORS * (1 - least)
        spacings = (m * 10.0**e for e in range(-4, 0) for m in (1, 1.5, 2.5, 5))
        spacing = next(
            (r for r in spacings if surviving(r * GRID_POINTS) <= enough), MAX_BETA / GRID_POINTS
        )
        return [cls(beta=round(spacing * n, 6)) for n in range(1, GRID_POINTS + 1)]
