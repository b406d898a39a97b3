"""Does a group of items get its share of exposure?

There are two yardsticks: the group's share of the catalogue, and its share of demand. Demand is
shaped by past exposure, and the catalogue ignores quality, so neither is the truth. What counts is
how far exposure lies outside the range between them.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairrec.base import Floats
from fairrec.checks.comparison import Allowance, Comparison, Gross, Group
from fairrec.checks.phrases import Words, figures, less_or_more, name_of, share_format, span
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.exposure import (
    EXPOSURE_SHARE,
    due_shares,
    exposure,
    large_provider_shares,
    received,
    yardsticks,
)
from fairrec.metrics.grouping import Grouped, recoded
from fairrec.metrics.input import memoised
from fairrec.stats.contrasts import log_ratios, outside_range
from fairrec.stats.intervals import TAILS, Estimate
from fairrec.stats.permutation import permuted_totals
from fairrec.stats.sizes import Interval, relative_size, size_of_log_ratio
from fairrec.steps import Balance
from fairrec.topics.topic import (
    NEEDS_LISTS,
    TOO_FEW_GROUPS,
    TOO_SMALL,
    Division,
    Eligible,
    Evidence,
    RemedyContext,
    Shares,
    Topic,
    Untestable,
)

LARGEST = 20
"""This many providers are always judged, since even one too small to miss can get far too much."""
CLEAR_BAN = 4
"""Another provider is judged if no exposure at all would lie this many standard deviations below
that of a random set of as many items. That follows from its size alone, not from what it got."""
FLOOR = 0.8
"""The remedy for providers guarantees each of them this part of its due exposure."""
RANDOM_SETS = 400
"""The most random sets of items that an interval is taken from."""

OTHER_PROVIDERS = "all other providers"
TOO_SMALL_TO_MISS = (
    f"It needs a provider with {MIN_USERS} users, and with so many items that lists would hardly "
    "miss them all by chance. Provider Gini and coverage describe all providers together."
)
BETWEEN = Allowance("against the nearer of the two", "that is explained: it lies between the two")
NEARER = BETWEEN._replace(explanation="that is explained: it is far closer to the nearer one")
_NAMES = {"catalogue": "the catalogue", "demand": "demand"}


class Details(NamedTuple):
    due: Mapping[str, float]
    """The group's share of each yardstick that is known."""
    is_provider: bool
    """Whether it is one of many providers, and not a group of the audit."""


class Exposure(Topic):
    name, metric, levels = "exposure", EXPOSURE_SHARE, ("item",)
    about = (
        "places in lists, where higher ones count more, beside a group's share of the catalogue "
        "and of the ratings that show liking (its demand)"
    )
    has_own_chart = True
    shortfall = "its items get {} less exposure than either catalogue or demand would give them"

    def require(self, grouped: Grouped) -> None:
        if not grouped.output.lists:
            raise Untestable(NEEDS_LISTS)
        if not _columns(grouped)[grouped.grouping.codes >= 0, 0].any():
            raise Untestable("It needs lists with items that have a group.")
        if not yardsticks(grouped):
            raise Untestable("It needs a catalogue: add ratings or an item file.")
        if _listed_users(grouped) < MIN_USERS:
            raise Untestable(f"It needs the lists of at least {MIN_USERS} users.")

    def eligible(self, grouped: Grouped) -> Eligible:
        """Every item that has a group serves as reference, also if its own group is not tested."""
        grouping, providers = grouped.grouping, grouped.grouping.providers
        large = [label for label in grouped.labels if label not in grouping.small]
        divisions = [_among_all(large, grouping.labels, grouping.codes)] if len(large) > 1 else []
        if providers is None:
            if not divisions:
                raise Untestable(TOO_FEW_GROUPS)
            return Eligible(divisions, dict.fromkeys(sorted(grouping.small), TOO_SMALL))

        judged = []
        if providers.large:
            above_none = np.log1p(2 * _random_sets(grouped, of_providers=True)[1:, :-1, 0])
            ban_would_show = above_none.mean(axis=0) > CLEAR_BAN * above_none.std(axis=0)
            ban_would_show[:LARGEST] = True
            judged = [providers.large[n] for n in np.flatnonzero(ban_would_show)]
            divisions.append(_among_all(judged, (*providers.large, ""), providers.large_codes))
        if not divisions:
            raise Untestable(TOO_SMALL_TO_MISS)
        has_others = len(judged) < providers.size
        return Eligible(divisions, {OTHER_PROVIDERS: TOO_SMALL_TO_MISS} if has_others else {})

    def compare(self, grouped: Grouped, group: Group) -> Comparison:
        if is_provider := group.label not in grouped.labels:
            shares, of_all = large_provider_shares(grouped)
            g = [*shares].index(group.label)
            estimate, due = shares[group.label], {name: float(x[g]) for name, x in of_all.items()}
        else:
            g, estimate = grouped.labels.index(group.label), exposure(grouped)[group.label]
            due = {y: due_shares(grouped, y)[group.label].value for y in yardsticks(grouped)}
        share, least, most = (
            Interval.of(estimate.within(0, 1)),
            min(due.values()),
            max(due.values()),
        )
        size = Interval(*(relative_size(end, min(max(end, least), most)) for end in share))
        whole = max((relative_size(share.value, x) for x in due.values()), key=abs)

        ratios = _log_ratios(grouped, is_provider)[:, g]
        real, by_chance = ratios[0], ratios[1:]
        below, above = np.quantile(by_chance, TAILS, axis=0)
        ends = (float(outside_range(real - noise)) for noise in (above.clip(0), below.clip(max=0)))
        z_of_whole = np.abs(real - by_chance.mean(axis=0)) / by_chance.std(axis=0).clip(1e-6)
        return Comparison(
            group=group,
            metric=self.metric.name,
            value=share,
            reference=min(least, most, key=lambda x: abs(relative_size(share.value, x))),
            size=size,
            size_across_items=Interval(size.value, *map(size_of_log_ratio, ends)).covering(size),
            users=(_listed_users(grouped),),
            z=_z_of_counts(grouped, estimate, due),
            gross=Gross(NEARER if size.value else BETWEEN, whole, float(z_of_whole.max())),
            details=Details(due, is_provider),
        )

    def unit_values(self, grouped: Grouped) -> Shares:
        return Shares(_columns(grouped))

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        share, due = comparison.value, comparison.details.due
        own, *others = figures(share.value, *due.values(), as_percent=True)
        against = " and ".join(f"{x} of {_NAMES[y]}" for x, y in zip(others, due, strict=True))
        sentence = (
            f"“{system}” gives items in {name_of(comparison.group)} {own} of exposure, against "
            f"{against}"
        )
        if size.value:
            amount, way, interval = less_or_more(size)
            sentence += f": {amount} {way} than {'either' if len(due) > 1 else 'that'} {interval}"
        form = share_format(max(share.value, comparison.reference))
        return Words(
            f"{sentence}.",
            f"These items have {share.value:{form}} of exposure {span(share, form)}, from the "
            f"lists of {comparison.users[0]:,} users."
            + " The interval of the gap also allows for which items happen to be in the group."
            * (size.value != 0 and size != comparison.size),
        )

    def no_difference(self, system: str, comparison: Comparison, margin: str) -> str:
        if len(comparison.details.due) < 2:
            return super().no_difference(system, comparison, margin)
        sentence = self.statement(system, comparison, Interval(0.0)).sentence
        return f"{sentence} That is between the two, or within {margin}."

    def movement(self, before: Comparison, after: Comparison) -> str:
        values = before.value.value, after.value.value
        old, new = (f"{value:{share_format(max(values))}}" for value in values)
        if before.group.title:
            old, new = figures(*values, as_percent=True)
        return f"the exposure of {name_of(before.group)} from {old} to {new}"

    def remedy(self, comparison: Comparison, context: RemedyContext) -> Balance:
        (due, is_provider), has_ratings = comparison.details, context.has_ratings
        if is_provider:  # most providers are due less than one impression
            return Balance(target="demand" if has_ratings else "catalogue", floor=FLOOR)
        to_demand = has_ratings and comparison.reference == due.get("demand")
        return Balance(target="demand" if to_demand else "catalogue")  # the nearer one costs less

    def evidence(self, system: str, comparison: Comparison) -> Evidence:
        is_provider = comparison.details.is_provider
        view = {"exposure": "Providers" if is_provider else "Item groups", "exposed": system}
        chart = "worst_served" if is_provider else "exposure"
        return Evidence(chart, "exposure", "See the exposure", view)


TOPIC = Exposure()


def _among_all(tested: list[str], labels: tuple[str, ...], codes: np.ndarray) -> Division:
    own = recoded(codes, labels, tested)
    return Division(tested, np.where((own < 0) & (codes >= 0), len(tested), own))


@memoised
def _listed_users(grouped: Grouped) -> int:
    return int(grouped.output.served.any(axis=0).sum())


@memoised
def _columns(grouped: Grouped) -> Floats:
    """Each item's exposure, and then its weight under each yardstick, summed over the folds."""
    items = len(grouped.grouping.codes)
    shown = np.sum([received(lists, items) for lists in grouped.output.lists], axis=0)
    return np.column_stack([shown, *(np.sum(w, axis=0) for w in yardsticks(grouped).values())])


@memoised
def _random_sets(grouped: Grouped, *, of_providers: bool) -> Floats:
    """Sum `_columns` for each group, and then for random sets of as many items."""
    columns, grouping, resampler = _columns(grouped), grouped.grouping, grouped.output.resampler
    codes, count = grouping.codes, len(grouping.labels)
    if of_providers and grouping.providers:
        codes, count = grouping.providers.large_codes, len(grouping.providers.large) + 1
    fewer = replace(resampler, count=min(resampler.count, RANDOM_SETS))
    return permuted_totals(np.where(columns.any(axis=1), codes, -1), count, columns, fewer)


@memoised
def _log_ratios(grouped: Grouped, of_providers: bool) -> Floats:
    totals = _random_sets(grouped, of_providers=of_providers)
    return log_ratios(totals, totals.sum(axis=1, keepdims=True))


def _z_of_counts(grouped: Grouped, share: Estimate, due: Mapping[str, float]) -> float:
    """Find how many standard errors a share lies outside the range, given how few rows count.

    A random set has typical items. A group whose items few people want, or are shown, varies more
    than such a set does, and among a thousand providers some would look far off.
    """
    if min(due.values()) <= share.value <= max(due.values()):
        return 0.0
    totals, folds = _totals(grouped), grouped.output.lists
    weights = rank_weights(folds[0].size)
    # A user's lists are much the same in every fold, but her held-out ratings are different ones.
    impressions = totals[0] / len(folds) * weights.sum() / np.square(weights).sum()

    def z(yardstick: str) -> float:
        variance = max(share.error**2, due[yardstick] / impressions)
        if yardstick == "demand":
            variance += max(due[yardstick], share.value) / totals[-1]
        return abs(share.value - due[yardstick]) / np.sqrt(variance or 1)

    return min(map(z, due))


@memoised
def _totals(grouped: Grouped) -> Floats:
    return (grouped.grouping.codes >= 0) @ _columns(grouped)
