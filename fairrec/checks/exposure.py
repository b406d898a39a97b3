"""Each item group's exposure against two yardsticks: its share of the catalogue, and of demand.

Demand is shaped by past exposure, and the catalogue ignores quality, so neither is the truth. What
counts is how far exposure lies outside the range between them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import (
    NEEDS_LISTS,
    TOO_FEW_GROUPS,
    TOO_SMALL,
    Adjustment,
    Comparison,
    Interval,
    TopicTest,
    other_of,
    relative_size,
)
from fairrec.checks.normal import bonferroni_z, size_by_chance
from fairrec.checks.permutation import Scale, permuted_totals
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.exposure import (
    due_shares,
    exposure,
    large_provider_shares,
    received,
    yardsticks,
)
from fairrec.metrics.grouping import Grouped, recoded
from fairrec.metrics.intervals import Estimate

TOPIC = "exposure"

LARGEST = 20
"""So many providers are always judged: even one too small to miss can get far too much."""
CLEAR_BAN = 4
"""Another is judged if no exposure at all would lie so many standard deviations below that of a
random set of as many items. That follows from its size alone, and not from what it got."""
OTHERS = "all other providers"
TOO_SMALL_TO_MISS = (
    f"It needs a provider with {MIN_USERS} users, and with so many items that lists would hardly "
    "miss them all by chance. Provider Gini and coverage describe all providers together."
)


def test(grouped: Grouped) -> TopicTest:
    shares, weights = exposure(grouped), yardsticks(grouped)
    if not shares:
        ungrouped = "It needs lists with items that have a group."
        return TopicTest.impossible(TOPIC, ungrouped if grouped.output.lists else NEEDS_LISTS)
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
    measured, by_chance = _of_groups(grouped, tested)
    comparisons = [replace(_compare(m, users), other=other_of(m.label, tested)) for m in measured]
    untested = {label: TOO_SMALL for label in grouped.labels if label not in tested}
    return TopicTest(
        TOPIC, comparisons, by_chance, untested, partial(_size_among, _table(comparisons))
    )


class _Statistics(NamedTuple):
    observed: float
    """How far a group is from any yardstick."""
    outside: float
    """How far it is from the range between them."""
    luck: float


class _Measured(NamedTuple):
    """A group or a provider."""

    label: str
    share: Estimate
    due: dict[str, float]
    statistics: _Statistics


def _of_groups(grouped: Grouped, tested: list[str]) -> tuple[list[_Measured], Floats]:
    """With the largest statistic of each permutation."""
    totals = _permuted(grouped, grouped.grouping.codes, len(grouped.labels))
    statistics, by_chance = _permutation_test(totals, [*map(grouped.labels.index, tested)])
    shares, measured = exposure(grouped), []
    due = {name: due_shares(grouped, name) for name in yardsticks(grouped)}
    for label, found in zip(tested, statistics, strict=True):
        own = {name: of_all[label].value for name, of_all in due.items()}
        measured.append(_Measured(label, shares[label], own, found))
    return measured, by_chance


def _of_large_providers(grouped: Grouped) -> tuple[list[_Measured], Floats]:
    """The same for those that are large enough to judge."""
    providers, (shares, due) = grouped.grouping.providers, large_provider_shares(grouped)
    assert providers is not None
    totals = _permuted(grouped, providers.large_codes, len(shares) + 1)
    above_none = np.log1p(2 * totals[1:, :-1, 0])  # log(exposure + ½) less log(½)
    ban_would_show = above_none.mean(axis=0) > CLEAR_BAN * above_none.std(axis=0)
    judged = np.flatnonzero(ban_would_show | (np.arange(len(shares)) < LARGEST)).tolist()
    (statistics, by_chance), measured = _permutation_test(totals, judged), []
    for g, found in zip(judged, statistics, strict=True):
        label, own = providers.large[g], {name: float(x[g]) for name, x in due.items()}
        measured.append(_Measured(label, shares[label], own, found))
    return measured, by_chance


def _of_providers(grouped: Grouped, bands: list[str], users: int) -> TopicTest:
    """Each band of providers by size, and each provider that is large enough."""
    providers = grouped.grouping.providers
    assert providers is not None
    parts = [_of_groups(grouped, bands)] if bands else []
    parts += [_of_large_providers(grouped)] if providers.large else []
    if not parts:
        return TopicTest.impossible(TOPIC, TOO_SMALL_TO_MISS)
    measured = [each for part, _ in parts for each in part]
    comparisons = [_compare(each, users) for each in _unless_noise(grouped, measured)]
    judged = measured[len(bands) :]
    untested = {OTHERS: TOO_SMALL_TO_MISS} if len(judged) < providers.size else {}
    row_of_band = recoded(providers.band, grouped.labels, bands).tolist()
    row_of = dict(zip(providers.large, row_of_band, strict=True))
    within = np.array([-1] * len(bands) + [row_of[each.label] for each in judged])
    by_chance = np.max([largest for _, largest in parts], axis=0)
    among = partial(_size_without, _table(comparisons), within)
    return TopicTest(TOPIC, comparisons, by_chance, untested, among)


def _unless_noise(grouped: Grouped, measured: list[_Measured]) -> Iterator[_Measured]:
    """None is outside the range unless that is also more than the noise of its own counts.

    Permuting gives every provider typical items. One whose items few people want, or are shown,
    varies more than that, and among a thousand some would look far off.
    """
    folds, items = grouped.output.lists, grouped.grouping.codes >= 0
    weights = rank_weights(folds[0].size)
    # A user's lists are much the same in every fold, but her held-out ratings are others.
    shown = np.mean([received(lists, len(items)) @ items for lists in folds])
    impressions = shown * weights.sum() / np.square(weights).sum()
    wanted = sum(float(fold @ items) for fold in yardsticks(grouped).get("demand", ()))
    bar = bonferroni_z(len(measured))

    for each in measured:
        clear = beyond_counting_noise(each.share, each.due, impressions, wanted) > bar
        yield each if clear else each._replace(statistics=each.statistics._replace(outside=-np.inf))


def beyond_counting_noise(
    share: Estimate, due: Mapping[str, float], impressions: float, wanted: float
) -> float:
    """By how many standard errors a share is outside the range, given how few count for it."""

    def distance(yardstick: str) -> float:
        variance = max(share.error**2, due[yardstick] / impressions)
        if yardstick == "demand":
            variance += max(due[yardstick], share.value) / wanted
        return abs(share.value - due[yardstick]) / np.sqrt(variance or 1)

    return 0 if min(due.values()) <= share.value <= max(due.values()) else min(map(distance, due))


def against_yardsticks(
    label: str, estimate: Estimate, due: Mapping[str, float], users: int, luck: float
) -> Comparison:
    """A share of exposure against the range between those that are `due`, with no statistic yet."""
    share, least, most = Interval.of(estimate.within(0, 1)), min(due.values()), max(due.values())
    return Comparison(
        group=label,
        metric="exposure_share",
        value=share,
        reference=min(least, most, key=lambda x: abs(relative_size(share.value, x))),
        size=Interval(*(relative_size(end, min(max(end, least), most)) for end in share)),
        statistic=-np.inf,
        users=(users,),
        due=due,
        luck=luck,
    )


def _compare(measured: _Measured, users: int) -> Comparison:
    """The difference is that from the further yardstick, and the nearer one may explain it."""
    label, share, due, statistics = measured
    found = against_yardsticks(label, share, due, users, statistics.luck)
    whole = max(abs(relative_size(share.value, x)) for x in due.values())
    outside = statistics.outside if found.size.excludes_zero else -np.inf
    left = found.size.absolute
    accounted = 1 - left.value / whole if whole else 1
    return replace(
        found,
        statistic=max(statistics.observed, outside),
        adjustments=[Adjustment("yardsticks", left, outside, accounted)],
        unadjusted=whole,
    )


def _table(comparisons: list[Comparison]) -> Floats:
    """Each group's share of exposure, and then of each yardstick."""
    return np.array([[c.value.value, *c.due.values()] for c in comparisons])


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
    """That of one row of the table, taken as a part of `total`."""
    share, *due = own.clip(0) / np.maximum(total, 1e-12)
    return relative_size(share, np.clip(share, min(due), max(due)))


def _permuted(grouped: Grouped, codes: Ints, groups: int) -> Floats:
    """(1 + permutations) × groups × columns: totals of exposure, and then of each yardstick."""
    output, weights = grouped.output, yardsticks(grouped)
    shown = np.sum([received(lists, len(codes)) for lists in output.lists], axis=0)
    columns = np.column_stack([shown, *(np.sum(w, axis=0) for w in weights.values())])
    return permuted_totals(codes, groups, columns, output.resampler)


def log_ratios(own: Floats, total: Floats) -> Floats:
    """log((exposure + ½) / (due exposure + ½)), for each yardstick.

    The last axis of both has exposure and then the yardsticks. A few items get most exposure, so
    on the plain scale lucky groups set a bar that even no exposure at all cannot clear.
    """
    logs = np.log(own / total.clip(1e-30) * total[..., :1] + 0.5)
    return logs[..., :1] - logs[..., 1:]


def outside_range(ratios: Floats) -> Floats:
    """From groups × yardsticks: the log ratio to the nearer one, or 0 between the two."""
    return ratios.min(axis=1).clip(0) + ratios.max(axis=1).clip(max=0)


def _permutation_test(totals: Floats, tested: list[int]) -> tuple[list[_Statistics], Floats]:
    """Each tested group's statistics, and each permutation's largest.

    On the log scale the lower tail is the long one, so each tail is a test of its own.
    """
    ratios = log_ratios(totals[:, tested], totals.sum(axis=1, keepdims=True))
    scale, real = Scale.of_groups(ratios), ratios[0]
    z, beyond = scale(ratios), outside_range(real)
    observed, outside, by_chance = [], [], []
    for tail in (1, -1):
        largest = (tail * z).max(axis=(1, 2))
        common = Scale.of_largest(largest)
        by_chance.append(common(largest[1:]))
        observed.append(np.where(tail * real > 0, common(tail * z[0]), -np.inf).max(axis=1))
        statistic = common(tail * scale(beyond[:, None])).max(axis=1)
        outside.append(np.where(tail * beyond > 0, statistic, -np.inf))
    luck = size_by_chance(ratios.std(axis=0).min(axis=1))
    by_group = np.column_stack([np.max(observed, axis=0), np.max(outside, axis=0), luck])
    return [_Statistics(*row) for row in by_group.tolist()], np.max(by_chance, axis=0)
