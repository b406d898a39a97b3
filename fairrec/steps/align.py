"""Give every group the same distribution of scores."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fairrec.base import Floats, InputError, Ints
from fairrec.data.groups import Groups
from fairrec.data.training import Training
from fairrec.models.scorer import Scorer
from fairrec.steps.step import LEVELS, Context, GroupMap, Step, hashed_uniform

MIN_ROWS = 5
"""A group with fewer validation scores than this keeps its scores."""


@dataclass(frozen=True)
class Aligned(GroupMap):
    quantiles: dict[int, Floats]
    target: Floats

    def change(self, scores: Floats, user: Ints, item: Ints, group: Ints) -> Floats:
        result = scores.copy()
        inside = (scores >= self.target[0]) & (scores <= self.target[-1])
        for code, knots in self.quantiles.items():
            rows = np.flatnonzero(inside & (group == code))
            values = scores[rows]
            result[rows] = np.interp(values, knots, self.target)
            # Many pairs with one score span a range of quantiles. Spread them over all of it.
            atoms = np.unique(knots[2:-1][knots[2:-1] == knots[1:-2]])
            tied = rows[np.isin(values, atoms)]
            first = np.searchsorted(knots, scores[tied], "left").clip(1) - 1
            last = np.searchsorted(knots, scores[tied], "right").clip(max=len(knots) - 1) - 2
            level = LEVELS[first] + hashed_uniform(user[tied], item[tied]) * (
                LEVELS[last] - LEVELS[first]
            )
            result[tied] = np.interp(level, LEVELS, self.target[1:-1])
        return result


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
            raise InputError("align needs groups to compare. Add an [[attribute]].")

    def apply(self, scorer: Scorer, context: Context) -> Aligned:
        pairs, scores = context.validation_scores()
        known = np.isfinite(scores) & (pairs.group >= 0)
        scores, group = scores[known].astype(np.float64), pairs.group[known]
        sizes = np.bincount(group)
        codes = np.flatnonzero(sizes >= MIN_ROWS)
        if len(codes) < 2:
            raise InputError(
                "align has too few scores to learn from: it needs two groups with at least "
                f"{MIN_ROWS} validation scores each. Merge small groups, or supply more scores."
            )
        curves = np.array([np.quantile(scores[group == code], LEVELS) for code in codes])
        target = np.maximum.accumulate(np.average(curves, axis=0, weights=sizes[codes]))
        # All maps meet at the lowest and highest score, and leave alone what lies beyond.
        low, high = curves.min(), curves.max()
        quantiles = {
            int(c): np.r_[low, curve, high] for c, curve in zip(codes, curves, strict=True)
        }
        return Aligned(scorer, quantiles, np.r_[low, target.clip(low, high), high])

    def remark(self, lists: Ints, training: Training) -> str | None:
        if training.groups.level == "item":
            return None
        return (
            f"For an attribute of {training.groups.level}s, align changes how scores compare "
            "between groups, and changes nobody's own list."
        )
