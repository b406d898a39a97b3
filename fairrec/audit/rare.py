"""Groups of items that only a few users' rows tell of. They are judged, but never passed on.

A group's demand rests on its raters. Its exposure rests on everyone who has a list, so an item file
may name a group that nobody was shown. Without one, the name comes from the lists themselves.
"""

from collections.abc import Sequence

import numpy as np

from fairrec.base import Flags, Ints, tally
from fairrec.data.dataset import Dataset
from fairrec.data.groups import MIN_USERS, Groups, ItemLabels
from fairrec.metrics.providers import first_users


def rare_groups(dataset: Dataset, groups: Groups) -> frozenset[str]:
    """Find the groups that only a few users have rated or, if nobody has, only a few were shown."""
    if groups.level != "item":
        return frozenset()
    users = users_behind(dataset, groups.codes, len(groups.labels))
    if len(dataset.user) and not users.all():
        users = np.where(users > 0, users, _users_shown(dataset, groups.codes, len(users)))
    return named(groups.labels, (users > 0) & (users < MIN_USERS))


def rare_labels(dataset: Dataset, items: ItemLabels) -> frozenset[str]:
    """Find the labels that have too few `users_behind` them. An item may have several labels."""
    item, label = items.of_item.owners, items.of_item.members
    rows, doubtful = _rated(dataset), np.arange(len(items.labels))
    if not len(dataset.user):
        doubtful = np.setdiff1d(doubtful, label[item < dataset.n_items])
        rows = _shown(dataset) if len(doubtful) else []
    every = np.arange(len(dataset.item_ids))
    of_item = first_users(rows, every, len(every), MIN_USERS)

    def is_rare(code: int) -> bool:
        users = of_item[item[label == code]]
        return len(np.unique(users[users >= 0])) < MIN_USERS

    return frozenset(items.labels[code] for code in doubtful.tolist() if is_rare(code))


def users_behind(dataset: Dataset, codes: Ints, count: int) -> Ints:
    """Count each code's raters, or with no ratings those who were shown it, up to `MIN_USERS`."""
    if len(dataset.user):
        return _distinct_users(_rated(dataset), codes, count)
    return _users_shown(dataset, codes, count)


def named(labels: Sequence[str], chosen: Flags) -> frozenset[str]:
    return frozenset(labels[code] for code in np.flatnonzero(chosen).tolist())


def _users_shown(dataset: Dataset, codes: Ints, count: int) -> Ints:
    """Count who was shown each code. One with an item in the catalogue counts as having enough."""
    in_catalogue = tally(codes[: dataset.n_items], count) > 0
    rows = _shown(dataset) if (codes[dataset.n_items :] >= 0).any() else []
    return np.where(in_catalogue, MIN_USERS, _distinct_users(rows, codes, count))


def _distinct_users(rows: list[tuple[Ints, Ints]], codes: Ints, count: int) -> Ints:
    return (first_users(rows, codes, count, MIN_USERS) >= 0).sum(axis=1)


def _rated(dataset: Dataset) -> list[tuple[Ints, Ints]]:
    return [(dataset.user, dataset.item[:, None])]


def _shown(dataset: Dataset) -> list[tuple[Ints, Ints]]:
    """Gather the items that any of the uploaded systems shows."""
    rows = [(output.user, output.item[:, None]) for output in dataset.outputs.values()]
    return rows + [(log.user, log.items) for log in dataset.logs.values()]
