"""Which users and ratings a public result counts."""

from typing import NamedTuple

import numpy as np

from fairrec.audit import sides
from fairrec.audit.study import Study
from fairrec.base import Flags
from fairrec.data.groups import small_groups
from fairrec.disclosure.suppress import is_few, shown_groups


class Population(NamedTuple):
    users: Flags
    items: Flags
    ratings: Flags
    groups: tuple[str, ...]
    shows_ungrouped: bool
    """Whether those with no group are counted."""
    is_everyone: bool
    """Whether there is no small group, and no few without a group."""


def shown_population(study: Study) -> Population:
    """All but the members of small groups, and those with no group if they are few too."""
    dataset, groups, hidden = study.dataset, study.groups, _hidden_groups(study)
    small = np.array([label in hidden for label in groups.labels], dtype=bool)
    users, items = (np.ones(len(ids), dtype=bool) for ids in (dataset.user_ids, dataset.item_ids))
    labels = shown_groups(groups.labels, hidden, bands=bool(groups.providers))
    if not labels:  # with no group to show, there are no parts to subtract
        ratings = np.ones(len(dataset.user), dtype=bool)
        return Population(users, items, ratings, labels, False, is_everyone=not len(small))

    of_ratings = groups.of_rows(dataset)
    if groups.level == "user":
        ungrouped = int((groups.codes < 0).sum())
    else:
        ungrouped = len(np.unique(dataset.user[of_ratings < 0]))
    shown = np.append(~small, not is_few(ungrouped))
    if groups.level == "user":
        users = shown[groups.codes]
    elif groups.level == "item":
        items = shown[groups.codes]
    is_everyone = bool(shown.all()) and not _hidden_in_content(study)
    return Population(users, items, shown[of_ratings], labels, bool(shown[-1]), is_everyone)


def small_names(study: Study) -> set[str]:
    """Every group that must not be named."""
    return _hidden_groups(study) | _hidden_in_content(study)


def _hidden_groups(study: Study) -> set[str]:
    return small_groups(study.sizes) | study.rare_groups


def _hidden_in_content(study: Study) -> frozenset[str]:
    """The groups of users and the labels of items, of an attribute that has both."""
    content = sides.content(study, folds=())
    return content.small | content.rare_item_labels if content else frozenset()
