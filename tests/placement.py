"""An example of a topic for groups of items: are a group's items shown further down the lists?

It is no part of fairrec. `test_new_topic.py` adds it to the registry, as the manual describes.
"""

import numpy as np

from fairrec.checks.comparison import Comparison
from fairrec.checks.phrases import Words, from_users, less_or_more, name_of, name_of_reference
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.input import memoised
from fairrec.metrics.metric import CustomMetric
from fairrec.metrics.timeline import Rate, Sums
from fairrec.stats.sizes import Interval, size_between
from fairrec.topics.topic import NEEDS_LISTS, Means, Topic, Untestable, large_groups


def ranks_and_impressions(lists, codes, groups, by=None):
    """Sum the ranks, and count the impressions, by user (or `by` row) and by the item's code."""
    ranks = np.arange(1.0, lists.size + 1)
    return Sums(lists.totals(codes, groups, ranks, by), lists.totals(codes, groups, None, by))


@memoised
def by_user(grouped):
    """Add up the folds, as 2 × users × groups."""
    folds = zip(grouped.output.lists, grouped.codes, strict=True)
    return np.sum([ranks_and_impressions(*fold, len(grouped.labels)) for fold in folds], axis=0)


def mean_rank(grouped, labels):
    """Estimate the mean rank of these groups together. The interval resamples users."""
    ranks, shown = by_user(grouped) @ np.isin(grouped.labels, labels)
    return grouped.output.resampler.ratio(ranks, shown)


def of_groups(grouped):
    if grouped.level != "item" or not grouped.output.lists:
        return {}
    return {label: mean_rank(grouped, [label]) for label in grouped.labels}


def of_requests(timeline, level):
    def sums(columns, rows):
        lists, by = rows.of(timeline.lists), (rows.row, rows.rows)
        return ranks_and_impressions(lists, columns.codes, columns.groups + 1, by)

    return [Rate(sums)] if level == "item" else []


class Placement(Topic):
    name, levels = "placement", ("item",)
    about = "how far down the lists a group's items stand"
    metric = CustomMetric(
        "mean_rank",
        "Mean rank",
        "The mean position at which a group's items are shown.",
        better="lower",
        bounds=(1, np.inf),
        of_groups=of_groups,
        of_requests=of_requests,
    )

    def require(self, grouped):
        if not grouped.output.lists:
            raise Untestable(NEEDS_LISTS)

    def eligible(self, grouped):
        large = [label for label, mean in of_groups(grouped).items() if mean.n >= MIN_USERS]
        return large_groups(grouped.grouping, large, "who were shown its items")

    def compare(self, grouped, group):
        others = [label for label in self.eligible(grouped).labels if label != group.label]
        own, rest = mean_rank(grouped, [group.label]), mean_rank(grouped, others)
        return Comparison(
            group=group,
            metric=self.metric.name,
            value=Interval.of(own),
            reference=rest.value,
            size=size_between(own, rest),
            users=(int(own.n),),
        )

    def unit_values(self, grouped):
        ranks, shown = np.zeros((2, len(grouped.grouping.codes)))
        for lists in grouped.output.lists:
            row, slot = np.nonzero(lists.items >= 0)
            ranks += np.bincount(lists.items[row, slot], slot + 1, len(ranks))
            shown += np.bincount(lists.items[row, slot], minlength=len(ranks))
        means = (ranks / shown.clip(1))[:, None]
        return Means(means, means, shown > 0)

    def statement(self, system, comparison, size):
        amount, way, interval = less_or_more(size)
        return Words(
            f"Under “{system}”, the mean rank of {name_of(comparison.group)} is {amount} {way} "
            f"than that of {name_of_reference(comparison.group)} {interval}.",
            f"It is {comparison.value.value:.2f} against {comparison.reference:.2f}, "
            f"{from_users(comparison)}.",
        )


TOPIC = Placement()
