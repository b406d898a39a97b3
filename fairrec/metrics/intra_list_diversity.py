"""How unlike each other the items of one list are, by an attribute such as genre."""

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.input import FoldContext, Lists
from fairrec.metrics.per_list import ListMetric


def intra_list_diversity(lists: Lists, context: FoldContext) -> Floats | None:
    """The mean Jaccard distance between the labels of two items in a list.

    Items with no label are passed over, and a list with fewer than two others does not count.
    """
    if (labels := context.item_labels) is None:
        return None
    values = np.full(len(lists.items), np.nan)
    _mean_distances(lists.items, *labels, labels.members.max(initial=0) + 1, values)
    return values


@kernel()
def _mean_distances(lists: Ints, start: Ints, labels: Ints, count: int, out: Floats) -> None:
    size = lists.shape[1]
    # For each label, a chain through the earlier items of this list that have it.
    latest = np.full(count, -1)
    room = size * np.diff(start).max()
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
        per_list=intra_list_diversity,
    )
]
