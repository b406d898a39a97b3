"""Each item group's exposure against two yardsticks: its share of the catalogue, and of demand.

Demand is shaped by past exposure, and the catalogue ignores quality, so neither is the truth. What
counts is how far exposure lies outside the range between them.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from fairrec.base import Flags, Floats, Ints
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
from fairrec.data import wording
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.exposure import (
    due_shares,
    exposure,
    large_provider_shares,
    received,
    yardsticks,
)
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.intervals import LEVEL, Estimate

TOPIC = "exposure"

LARGEST = 20
"""So many providers are always judged: even one too small to miss can get far too much."""
CLEAR_BAN = 4
"""Another is judged if no exposure at all would lie so many standard deviations below that of a
random set of as many items. That follows from its size alone, and not from what it got."""
TOO_SMALL_TO_MISS = (
    f"It needs {MIN_USERS} users, and so many items that these lists would hardly miss them all by "
    "chance. Provider Gini and coverage describe such providers together."
)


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
    if grouped.grouping.providers:
        return _of_providers(grouped, tested if len(tested) > 1 else [], users)
    if len(tested) < 2:
        return TopicTest.impossible(TOPIC, TOO_FEW_GROUPS)
    comparisons, by_chance = _of_groups(grouped, tested, users)
    comparisons = [replace(c, other=other_of(c.group, tested)) for c in comparisons]
    untested = left_untested(grouped.grouping, tested, "")
    return TopicTest(
        TOPIC, comparisons, by_chance, untested, partial(_size_among, _table(comparisons))
    )


def _of_groups(grouped: Grouped, tested: list[str], users: int) -> tuple[list[Comparison], Floats]:
    totals = _permuted(grouped, grouped.grouping.codes, len(grouped.labels))
    chance = _LogRatios(totals, [grouped.labels.index(label) for label in tested])
    shares, comparisons = exposure(grouped), []
    for g, label in enumerate(tested):
        due = {name: due_shares(grouped, name)[label].value for name in yardsticks(grouped)}
        comparisons.append(_compare(label, shares[label], due, chance.of(g), users))
    return comparisons, chance.by_chance


def _of_providers(grouped: Grouped, bands: list[str], users: int) -> TopicTest:
    """Each provider that is large enough, and each band of providers by size."""
    providers, (shares, due) = grouped.grouping.providers, large_provider_shares(grouped)
    assert providers is not None
    comparisons, by_chance = _of_groups(grouped, bands, users) if bands else ([], np.empty(0))
    judged: list[int] = []
    if count := len(shares):
        totals = _permuted(grouped, providers.large_codes, count + 1)
        above_none = np.log1p(2 * totals[1:, :count, 0])
        missable = above_none.mean(axis=0) > CLEAR_BAN * above_none.std(axis=0)
        judged = np.flatnonzero(missable | (np.arange(count) < LARGEST)).tolist()
        chance, bar = (
            _LogRatios(totals, judged),
            -scipy.special.ndtri((1 - LEVEL) / 2 / len(judged)),
        )
        by_chance = np.maximum(by_chance, chance.by_chance) if bands else chance.by_chance
        # One user's exposure is much the same in every fold, but she has other held-out ratings.
        counted = totals[0].sum(axis=0)
        amounts = counted[0] / len(grouped.output.lists), counted[-1] if "demand" in due else np.inf
        for place, g in enumerate(judged):
            label, own = providers.large[g], {name: float(x[g]) for name, x in due.items()}
            statistics = chance.of(place)
            if beyond_counting_noise(shares[label], own, *amounts) <= bar:
                statistics = statistics._replace(outside=-np.inf)
            comparisons.append(_compare(label, shares[label], own, statistics, users))
    if not comparisons:
        return TopicTest.impossible(TOPIC, TOO_SMALL_TO_MISS)
    others = providers.size - len(judged)
    untested = {wording.count(others, "smaller provider"): TOO_SMALL_TO_MISS} if others else {}
    place_of = {grouped.labels.index(band): place for place, band in enumerate(bands)}
    within = np.array([-1] * len(bands) + [place_of.get(providers.band[g], -1) for g in judged])
    among = partial(_size_without, _table(comparisons), within)
    return TopicTest(TOPIC, comparisons, by_chance, untested, among)


def beyond_counting_noise(
    share: Estimate, due: dict[str, float], impressions: float, wanted: float
) -> float:
    """By how many standard errors a provider is outside the range, given how few count for it.

    Permuting items gives every provider typical ones. One whose items few people want, or are
    shown, varies more than that, and among a thousand some would look far off.
    """
    nearer = float(np.clip(share.value, min(due.values()), max(due.values())))
    variance = max(share.error**2, nearer / impressions)
    variance += max(due.get("demand", 0), nearer) / wanted
    return abs(share.value - nearer) / np.sqrt(variance or 1)


class _Statistics(NamedTuple):
    observed: float
    """How far a group is from any yardstick."""
    outside: float
    """How far it is from the range between them."""
    luck: float


def _compare(
    label: str, estimate: Estimate, due: dict[str, float], statistics: _Statistics, users: int
) -> Comparison:
    share, least, most = Interval.of(estimate.within(0, 1)), min(due.values()), max(due.values())
    size = Interval(*(relative_size(end, min(max(end, least), most)) for end in share))
    nearer, further = sorted([least, most], key=lambda x: abs(relative_size(share.value, x)))
    whole = abs(relative_size(share.value, further))
    outside = statistics.outside if size.excludes_zero else -np.inf
    left = size.times(np.sign(size.value) or 1)
    accounted = 1 - left.value / whole if whole else 1
    return Comparison(
        label,
        "exposure_share",
        share,
        nearer,
        size,
        max(statistics.observed, outside),
        (users,),
        adjustments=[Adjustment("yardsticks", left, outside, accounted)],
        context=due,
        unadjusted=whole,
        luck=statistics.luck,
    )


def _table(comparisons: list[Comparison]) -> Floats:
    """Each group's share of exposure, and then of each yardstick."""
    return np.array([[c.value.value, *c.context.values()] for c in comparisons])


def _size_among(table: Floats, g: int, others: Flags) -> float:
    return _size_in(table[g], table[g] + table[others].sum(axis=0))


def _size_without(table: Floats, within: Ints, g: int, others: Flags) -> float:
    """The same where rows overlap: `within` has the row of each provider's band, or -1."""
    gone = ~others
    gone[g] = False
    if within[g] >= 0 and gone[within[g]]:  # its whole band is off, so it is judged inside that
        return _size_in(table[g], table[within[g]] - table[gone & (within == within[g])].sum(0))
    outermost = gone & ~np.append(gone, False)[within]
    return _size_in(table[g] - table[gone & (within == g)].sum(0), 1 - table[outermost].sum(0))


def _size_in(own: Floats, total: Floats) -> float:
    share, *due = own.clip(0) / np.maximum(total, 1e-12)
    return relative_size(share, np.clip(share, min(due), max(due)))


def _permuted(grouped: Grouped, codes: Ints, groups: int) -> Floats:
    """(1 + permutations) × groups × columns: totals of exposure, and then of each yardstick."""
    output, weights = grouped.output, yardsticks(grouped)
    shown = np.sum([received(lists, len(codes)) for lists in output.lists], axis=0)
    columns = np.column_stack([shown, *(np.sum(w, axis=0) for w in weights.values())])
    return permuted_totals(codes, groups, columns, output.resampler)


class _LogRatios:
    """The permutation test of log((exposure + ½) / (due exposure + ½)), for each yardstick.

    A few items get most exposure, so on the plain scale lucky groups set a bar that even no
    exposure at all cannot clear. On the log scale the lower tail is the long one, so each tail is
    a test of its own.
    """

    def __init__(self, totals: Floats, tested: list[int]) -> None:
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
        luck = -np.expm1(-Z * ratios.std(axis=0).min(axis=1))
        self._by_group = np.column_stack([np.max(observed, 0), np.max(outside, 0), luck])

    def of(self, g: int) -> _Statistics:
        return _Statistics(*self._by_group[g].tolist())
