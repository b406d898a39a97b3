"""What measuring needs of an attribute with providers, or with a user side and an item side."""

from collections.abc import Sequence

import numpy as np

from fairrec.audit.study import Study
from fairrec.base import Flags, Ints, tally
from fairrec.data.dataset import Dataset
from fairrec.data.groups import MIN_USERS, Groups, ItemLabels
from fairrec.metrics.grouping import Content, ProviderSet
from fairrec.metrics.providers import first_users

MAX_LARGE = 1000


def providers(study: Study) -> ProviderSet | None:
    """The providers, numbered so that the large ones come first.

    Large are the biggest of those that `MIN_USERS` users have rated. All may be passed on.
    """
    dataset, groups = study.dataset, study.groups
    if groups.providers is None:
        return None
    labels, codes = groups.providers
    count, band = len(labels), np.zeros(len(labels), np.int16)
    band[codes[codes >= 0]] = groups.codes[codes >= 0]
    items = tally(codes[: dataset.n_items or None], count)
    wanted = tally(codes, count, np.bincount(dataset.item, dataset.relevant, len(codes)))
    size = items / (items.sum() or 1) + wanted / (wanted.sum() or 1)
    order = np.argsort(-size, kind="stable")
    eligible = _raters(dataset, codes, count) >= (MIN_USERS if len(dataset.user) else 0)
    large = order[eligible[order]][:MAX_LARGE]

    # A band less its large providers leaves the others, who must not come down to a few users.
    others = np.where(np.isin(codes, large), -1, groups.codes)
    raters = _raters(dataset, others, len(groups.labels))
    for few in np.flatnonzero((raters > 0) & (raters < MIN_USERS)):
        large = np.delete(large, np.flatnonzero(band[large] == few)[-1:])

    place = np.full(count + 1, -1, np.int32)
    place[np.r_[large, order[~np.isin(order, large)]]] = np.arange(count)
    return ProviderSet(place[codes], count, tuple(labels[large]), band[large])


def seldom_rated(dataset: Dataset, groups: Groups) -> frozenset[str]:
    """The groups of items that some users have rated, but fewer than `MIN_USERS`."""
    if groups.level != "item":
        return frozenset()
    raters = _raters(dataset, groups.codes, len(groups.labels))
    return _named(groups.labels, (raters > 0) & (raters < MIN_USERS))


def _raters(dataset: Dataset, codes: Ints, count: int) -> Ints:
    """How many users rated an item of each code, up to `MIN_USERS`."""
    users = first_users([(dataset.user, dataset.item[:, None])], codes, count, MIN_USERS)
    return (users >= 0).sum(axis=1)


def content(study: Study, folds: Sequence[int]) -> Content | None:
    if (sides := study.groups.sides) is None:
        return None
    users, items = sides
    by_fold = ((study.fold_groups(fold).sides or sides).items.of_item for fold in folds)
    return Content(
        labels=users.labels,
        codes=users.codes,
        item_labels=items.labels,
        of_item=list(by_fold),
        relevant=study.dataset.relevant,
        small=_named(users.labels, tally(users.codes, len(users.labels)) < MIN_USERS),
        rare_item_labels=_named(items.labels, _rated_by_few(study.dataset, items)),
    )


def notes(study: Study) -> list[str]:
    if (sides := study.groups.sides) is None or not sides.items.left_out:
        return []
    name, labels, _, left_out = sides.items
    return [
        f"Content covers the {len(labels)} commonest labels of {name!r}, and not {left_out:,} more."
    ]


def small_sides(study: Study) -> frozenset[str]:
    """The small groups of users and of items, of an attribute that has both."""
    found = content(study, ())
    return found.small | found.rare_item_labels if found else frozenset()


def _named(labels: Sequence[str], chosen: Flags) -> frozenset[str]:
    return frozenset(labels[code] for code in np.flatnonzero(chosen).tolist())


def _rated_by_few(dataset: Dataset, items: ItemLabels) -> Flags:
    """With no ratings, a label's shares rest on everyone who has a list."""
    if not len(dataset.user):
        return np.zeros(len(items.labels), dtype=bool)
    every = np.arange(len(dataset.item_ids))
    raters = first_users([(dataset.user, dataset.item[:, None])], every, len(every), MIN_USERS)
    owner = np.repeat(every, items.of_item.sizes)
    of_label = (raters[owner[items.of_item.members == code]] for code in range(len(items.labels)))
    return np.array([len(np.unique(users[users >= 0])) < MIN_USERS for users in of_label])
