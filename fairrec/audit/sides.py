"""What measuring needs of an attribute with providers, or with a user side and an item side."""

from collections.abc import Sequence

import numpy as np

from fairrec.audit.rare import named, users_behind
from fairrec.audit.study import Study
from fairrec.base import tally
from fairrec.data.groups import MIN_USERS
from fairrec.data.notes import Figure, Note, Public
from fairrec.metrics.grouping import Content, ProviderSet

MAX_LARGE = 1000


def providers(study: Study) -> ProviderSet | None:
    """The providers, numbered so that the large ones come first.

    Large are the biggest of those with `MIN_USERS` users behind them. All may be passed on.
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
    eligible = users_behind(dataset, codes, count) >= MIN_USERS
    large = order[eligible[order]][:MAX_LARGE]

    # A band less its large providers leaves the others, who must not come down to a few users.
    others = np.where(np.isin(codes, large), -1, groups.codes)
    users = users_behind(dataset, others, len(groups.labels))
    for few in np.flatnonzero((users > 0) & (users < MIN_USERS)):
        large = np.delete(large, np.flatnonzero(band[large] == few)[-1:])

    place = np.full(count + 1, -1, np.int32)
    place[np.r_[large, order[~np.isin(order, large)]]] = np.arange(count)
    return ProviderSet(place[codes], count, tuple(labels[large]), band[large])


def content(study: Study, folds: Sequence[int]) -> Content | None:
    """For an attribute of users with one of items."""
    if (sides := study.groups.sides) is None:
        return None
    users, items = sides
    by_fold = ((study.fold_groups(fold).sides or sides).items.of_item for fold in folds)
    return Content(
        labels=users.labels,
        codes=users.codes,
        item_labels=items.labels,
        of_item=list(by_fold),
        small=named(users.labels, tally(users.codes, len(users.labels)) < MIN_USERS),
        rare_item_labels=study.rare_labels,
    )


def notes(study: Study) -> list[Note]:
    if (sides := study.groups.sides) is None or not sides.items.left_out:
        return []
    items = sides.items
    values = Public(len(items.labels)), Public(items.name), Figure(items.left_out)
    return [Note("Content covers the {} commonest labels of {!r}, and not {:,} more.", *values)]
