"""Each item group's exposure against two yardsticks: its share of the catalogue, and of demand.

Demand is shaped by past exposure, and the catalogue ignores quality, so neither is the truth. What
counts is how far exposure lies outside the range between them.
"""

from functools import partial

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.comparison import (
    NEEDS_LISTS,
    TOO_FEW_GROUPS,
    Adjustment,
    Comparison,
    Interval,
    TopicTest,
    left_untested,
    other_of,
    relative_size,
)
from fairrec.checks.permutation import Scale, permuted_totals
from fairrec.checks.regression import Z
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.exposure import due_shares, exposure, item_exposure, yardsticks
from fairrec.metrics.grouping import Grouped

TOPIC = "exposure"


def test(grouped: Grouped) -> TopicTest:
    shares, weights = exposure(grouped), yardsticks(grouped)
    if not shares:
        listed = "It needs lists with items that have a group."
        return TopicTest.impossible(TOPIC, listed if grouped.output.lists else NEEDS_LISTS)
    if not weights:
        return TopicTest.impossible(TOPIC, "It needs a catalogue: add ratings or an item file.")
    users = grouped.headcount(grouped.output.served).everyone
    tested = [label for label in grouped.labels if label not in grouped.grouping.small]
    if users < MIN_USERS:
        return TopicTest.impossible(TOPIC, f"It needs the lists of at least {MIN_USERS} users.")
    if len(tested) < 2:
        return TopicTest.impossible(TOPIC, TOO_FEW_GROUPS)

    chance = _LogRatios(grouped, weights, [grouped.labels.index(label) for label in tested])
    comparisons = []
    for g, label in enumerate(tested):
        share = Interval.of(shares[label].within(0, 1))
        due = {name: due_shares(grouped, name)[label].value for name in weights}
        least, most = min(due.values()), max(due.values())
        size = Interval(*(relative_size(end, np.clip(end, least, most)) for end in share))
        nearer, further = sorted([least, most], key=lambda x: abs(relative_size(share.value, x)))
        whole = abs(relative_size(share.value, further))
        outside = chance.outside[g] if size.excludes_zero else -np.inf
        left = size.times(np.sign(size.value) or 1)
        accounted = 1 - left.value / whole if whole else 1
        comparisons.append(
            Comparison(
                label,
                "exposure_share",
                share,
                nearer,
                size,
                max(chance.observed[g], outside),
                (users,),
                other_of(label, tested),
                [Adjustment("yardsticks", left, outside, accounted)],
                context=due,
                unadjusted=whole,
                luck=float(chance.luck[g]),
            )
        )
    table = np.array([[c.value.value, *c.context.values()] for c in comparisons])
    untested = left_untested(grouped.grouping, tested, "")
    return TopicTest(TOPIC, comparisons, chance.by_chance, untested, partial(_size_among, table))


def _size_among(table: Floats, g: int, others: Flags) -> float:
    """`table` has each group's share of exposure, and then of each yardstick."""
    share, *due = table[g] / np.maximum(table[g] + table[others].sum(axis=0), 1e-300)
    return relative_size(share, np.clip(share, min(due), max(due)))


class _LogRatios:
    """The permutation test of log((exposure + ½) / (due exposure + ½)), for each yardstick.

    A few items get most exposure, so on the plain scale lucky groups set a bar that even no
    exposure at all cannot clear. On the log scale the lower tail is the long one, so each tail is
    a test of its own.
    """

    def __init__(
        self, grouped: Grouped, weights: dict[str, list[Floats]], tested: list[int]
    ) -> None:
        output, codes = grouped.output, grouped.grouping.codes
        received = np.sum([item_exposure(lists.items, len(codes)) for lists in output.lists], 0)
        columns = np.column_stack([received, *(np.sum(w, axis=0) for w in weights.values())])
        totals = permuted_totals(codes, len(grouped.labels), columns, output.resampler)
        everything = totals.sum(axis=1, keepdims=True)
        logs = np.log(totals / everything * everything[..., :1] + 0.5)[:, tested]
        ratios = logs[..., :1] - logs[..., 1:]  # permutations × groups × yardsticks

        scale = Scale.of_groups(ratios)
        z, real = scale(ratios), ratios[0]
        beyond_range = real.min(axis=1).clip(0) + real.max(axis=1).clip(max=0)
        z_outside = scale(beyond_range[:, None])
        observed, outside, by_chance = [], [], []
        for tail in (1, -1):
            largest = (tail * z).max(axis=(1, 2))
            common = Scale.of_largest(largest)
            by_chance.append(common(largest[1:]))
            observed.append(np.where(tail * real > 0, common(tail * z[0]), -np.inf).max(axis=1))
            statistic = common(tail * z_outside).max(axis=1)
            outside.append(np.where(tail * beyond_range > 0, statistic, -np.inf))

        self.by_chance = np.max(by_chance, axis=0)
        self.observed = np.max(observed, axis=0)
        """How far each group is from any yardstick."""
        self.outside = np.max(outside, axis=0)
        """How far it is from the range between them."""
        self.luck = -np.expm1(-Z * ratios.std(axis=0).min(axis=1))
