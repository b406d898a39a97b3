"""How unlike each other the items of one list are, by an attribute such as genre."""

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.input import FoldContext, Lists, memoised
from fairrec.metrics.metric import ChangeRule
from fairrec.metrics.per_list import ListMetric


def intra_list_diversity(lists: Lists, context: FoldContext) -> Floats | None:
    """The mean Jaccard distance between the labels of two items in a list.

    Items with no label are passed over, and a list with fewer than two others does not count.
    """
    return None if context.item_labels is None else _of_labelled(lists, context)


@memoised
def _of_labelled(lists: Lists, context: FoldContext) -> Floats:
    labels, values = context.item_labels, np.full(len(lists.items), np.nan)
    assert labels is not None
    count = labels.members.max(initial=0) + 1
    if labels.sizes.max(initial=0) > 1:
        _mean_distances(lists.items, *labels, count, labels.sizes.max(), values)
    else:
        label = np.full(len(labels.sizes) + 1, count, np.int32)
        label[:-1][labels.sizes > 0] = labels.members
        _shares_of_unequal_pairs(lists.items, label, count, values)
    return values


@kernel()
def _shares_of_unequal_pairs(lists: Ints, label: Ints, none: int, out: Floats) -> None:
    """Take the mean distance where each item has one label. An empty slot has the last `label`."""
    earlier, own = np.zeros(none + 1, np.int64), np.empty(lists.shape[1], np.uint32)
    for row in range(len(lists)):
        equal = 0
        for slot in range(len(own)):
            own[slot] = label[lists[row, slot]]
            equal += earlier[own[slot]]
            earlier[own[slot]] += 1
        unlabelled = earlier[none]
        for code in own:
            earlier[code] = 0
        items = len(own) - unlabelled
        if items > 1:
            out[row] = 1 - (2 * equal - unlabelled * (unlabelled - 1)) / (items * (items - 1))


@kernel()
def _mean_distances(
    lists: Ints, start: Ints, labels: Ints, count: int, most: int, out: Floats
) -> None:
    size = lists.shape[1]
    # For each label, a chain through the earlier items of this list that have it.
    latest = np.full(count, -1)
    room = size * most
    holder, before = np.empty(room, np.int64), np.empty(room, np.int64)
    sizes, common = np.empty(size, np.int64), np.zeros(size, np.int64)
    for row in range(len(lists)):
        items, links, similarity = 0, 0, 0.0
        for item in lists[row]:
            if item < 0 or start[item] == start[item + 1]:
                continue
            sizes[items] = start[item + 1] - start[item]
            for at in range(start[item], start[item + 1]):
                link = before[links] = latest[labels[at]]
                holder[links], latest[labels[at]] = items, links
                links += 1
                while link >= 0:
                    common[holder[link]] += 1
                    link = before[link]
            for other in range(items):
                similarity += common[other] / (sizes[items] + sizes[other] - common[other])
                common[other] = 0
            items += 1
        for item in lists[row]:
            for at in range(start[max(item, 0)], start[item + 1]):
                latest[labels[at]] = -1
        if items > 1:
            out[row] = 1 - similarity / (items * (items - 1) / 2)


METRICS = [
    ListMetric(
        "intra_list_diversity",
        "Intra-list diversity",
        "How much two items of one list differ in their labels: 0 if not at all, 1 if in all.",
        better="higher",
        diversity=True,
        change=ChangeRule(by_group=False),
        per_list=intra_list_diversity,
    )
]
