"""Give every group the same distribution of scores."""

from typing import ClassVar, Literal

import numpy as np

from fairrec.base import Ints, PublicError
from fairrec.data.groups import Groups
from fairrec.data.notes import Note, Public
from fairrec.data.training import Training
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import LEVELS, QuantileMap
from fairrec.steps.ruled import GroupMap, PairMap, Ruled
from fairrec.steps.step import Context, Step

MIN_ROWS = 5
"""A group with fewer validation scores than this keeps its scores."""


class Align(Step):
    """Map each score, by its quantile in its group, onto the groups' mean quantile function.

    Every threshold then selects all groups equally, so MI and CVS vanish at every k.
    """

    title: ClassVar[str] = "Align scores across groups"
    uses_groups: ClassVar[bool] = True
    learns_from_scores: ClassVar[bool] = True

    kind: Literal["align"] = "align"

    def check(self, groups: Groups) -> None:
        if not groups.labels:
            raise PublicError("align needs groups to compare. Add an [[attribute]].")

    def apply(self, scorer: Scorer, context: Context) -> Ruled:
        pairs, scores = context.validation_scores()
        known = np.isfinite(scores) & (pairs.group >= 0)
        scores, group = scores[known].astype(np.float64), pairs.group[known]
        sizes = np.bincount(group)
        codes = np.flatnonzero(sizes >= MIN_ROWS)
        if len(codes) < 2:
            raise PublicError(
                "align has too few scores to learn from: it needs two groups with at least "
                f"{MIN_ROWS} validation scores each. Merge small groups, or supply more scores."
            )
        curves = np.array([np.quantile(scores[group == code], LEVELS) for code in codes])
        target = np.maximum.accumulate(np.average(curves, axis=0, weights=sizes[codes]))
        # All maps meet at the lowest and highest score, and leave alone what lies beyond.
        low, high = curves.min(), curves.max()
        knots = {
            int(code): np.r_[low, curve, high] for code, curve in zip(codes, curves, strict=True)
        }
        groups = context.training.groups
        rule = QuantileMap(
            item_group=groups.codes if groups.level == "item" else None,
            curves=tuple(map(knots.get, range(len(groups.labels)))),
            target=np.r_[low, target.clip(low, high), high],
        )
        applied = PairMap if groups.level == "rating" else Ruled if context.ships else GroupMap
        users = groups if groups.level == "user" else None
        return applied(scorer, rule, context.user_keys, users, reports_own=True)

    def remark(self, lists: Ints, training: Training) -> Note | None:
        if training.groups.level == "item":
            return None
        return Note(
            "For an attribute of {}s, align changes how scores compare between groups, and changes "
            "nobody's own list.",
            Public(training.groups.level),
        )
