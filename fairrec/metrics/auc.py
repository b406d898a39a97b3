"""How well scores tell relevant pairs from irrelevant ones."""

from dataclasses import replace

import numpy as np

from fairrec.base import Flags, Floats, Ints, tally
from fairrec.compute import kernel
from fairrec.metrics.gaps import NO_MEANS, GroupMeans, gap, group_means, ratio
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import memoised
from fairrec.metrics.metric import CustomMetric
from fairrec.metrics.scores import Scores
from fairrec.stats.intervals import Estimate, Resampler


def auc(scores: Scores, resampler: Resampler) -> Estimate:
    """Estimate the AUC as the Mann–Whitney statistic, in which a tie counts half.

    It is NaN unless there are both relevant and irrelevant pairs.
    """
    relevant = scores.relevant
    if relevant is None or relevant.all() or not relevant.any():
        return Estimate(np.nan)
    good = int(np.count_nonzero(relevant))
    sums = np.zeros((resampler.units, 2, 2))
    _count_wins(scores.score, relevant, scores.user, good, sums)
    wins, rows = sums[..., 0], sums[..., 1]
    value = float(wins[:, 1].sum() / good)
    influence = (wins - value * rows) @ (1 / rows.sum(axis=0))
    users = len(scores) ** 2 / np.square(rows.sum(axis=1)).sum()
    estimate = resampler.linear(value, influence, users).within(0, 1)
    return replace(estimate, n=int(rows.any(axis=1).sum()))


@kernel()
def _count_wins(score: Floats, relevant: Flags, user: Ints, good: int, sums: Floats) -> None:
    """Fill `sums`, which is users × (irrelevant, relevant) × (wins, pairs).

    A pair's wins are the share of its comparisons with the other kind that the relevant one wins.
    `score` is in rising order, and `good` is the number of relevant pairs.
    """
    first, good_below = 0, 0
    per_good, per_bad, share = 1 / good, 1 / (len(score) - good), np.empty(2)
    while first < len(score):
        last, good_here = first + 1, int(relevant[first])
        while last < len(score) and score[last] == score[first]:
            good_here += relevant[last]
            last += 1
        good_under = good_below + good_here / 2
        share[0], share[1] = 1 - good_under * per_good, ((first + last) / 2 - good_under) * per_bad
        for n in range(first, last):
            sums[user[n], int(relevant[n]), 0] += share[int(relevant[n])]
            sums[user[n], int(relevant[n]), 1] += 1
        first, good_below = last, good_below + good_here


@memoised
def _by_group(grouped: Grouped) -> GroupMeans:
    pairs, count = grouped.output.auc_pairs, len(grouped.labels)
    if pairs is None or pairs.relevant is None or grouped.level != "user":
        return NO_MEANS
    group = grouped.groups_of(pairs)
    has_both = np.minimum(tally(group[pairs.relevant], count), tally(group[~pairs.relevant], count))
    group = np.where(np.append(has_both, 0)[group] > 0, group, -1)

    def of_some(among: Flags) -> Estimate:
        return auc(pairs.at(np.flatnonzero(among)), grouped.output.resampler)

    return group_means(grouped.labels, group, of_some, grouped.scored.comparable)


_AUC = CustomMetric(
    "auc",
    "AUC",
    "The chance that a relevant pair scores above an irrelevant one.",
    better="higher",
    headline=True,
    needs_heldout=True,
    of_everyone=lambda output: (
        auc(output.auc_pairs, output.resampler) if output.auc_pairs else None
    ),
    of_groups=lambda grouped: _by_group(grouped).own,
)
METRICS = [_AUC, gap(_AUC, _by_group), ratio(_AUC, _by_group)]
