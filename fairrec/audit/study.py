"""A dataset with its groups and folds: what every system of one audit is tried on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairrec.audit.spec import Evaluation
from fairrec.base import Flags, InputError, Ints
from fairrec.data import splits
from fairrec.data.dataset import Dataset
from fairrec.data.groups import Groups, find_attribute, group_sizes, make_groups, small_groups
from fairrec.data.spec import AttributeSpec
from fairrec.data.training import Pairs, Training
from fairrec.metrics.evidence import Backdrop
from fairrec.store.keys import fingerprint

OWN = -2
"""The one "fold" of an uploaded system: the held-out file if there is one, and else no rows."""


class Fold(NamedTuple):
    training: Training
    heldout: Pairs


@dataclass(frozen=True, eq=False)
class Study:
    dataset: Dataset
    attributes: tuple[AttributeSpec, ...]
    evaluation: Evaluation

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the data alone, and derives the rest for itself."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def part(self) -> Ints:
        """The fold that holds each row out, or -1."""
        dataset, settings = self.dataset, self.evaluation
        if not len(dataset.user) or (dataset.heldout is not None and dataset.heldout.all()):
            raise InputError("The built-in models need ratings to train on. Add a ratings file.")
        if dataset.heldout is not None:
            return dataset.heldout.astype(np.int8) - 1
        if settings.split == "time":
            return splits.latest(dataset, settings.heldout_share)
        return splits.random_folds(dataset, settings.folds, settings.seed)

    @property
    def folds(self) -> range:
        random = self.dataset.heldout is None and self.evaluation.split == "random"
        return range(self.evaluation.folds if random else 1)

    @cached_property
    def groups(self) -> Groups:
        """The groups at large. With one split, popularity and activity count its training rows."""
        by_time = self.counted and self.evaluation.split == "time"
        return make_groups(self.dataset, self.attributes, ~self.is_heldout(0) if by_time else None)

    def names_a_small_group(self, message: str) -> bool:
        return any(repr(group) in message for group in small_groups(self.sizes))

    @cached_property
    def sizes(self) -> pd.DataFrame:
        return group_sizes(self.dataset, self.groups)

    @cached_property
    def counted(self) -> set[str]:
        """Which of popularity and activity the groups rest on. Those differ from fold to fold."""
        columns = (find_attribute(self.dataset, spec.column) for spec in self.attributes)
        return {str(self.dataset.attributes[name].kind) for name in columns} & {
            "popularity",
            "activity",
        }

    @cached_property
    def data_key(self) -> str:
        """Changes with anything that a model which ignores groups learns from or is judged on."""
        data, settings = self.dataset, self.evaluation
        split = settings.split, settings.folds, settings.heldout_share, settings.seed
        time = data.time if settings.split == "time" else None
        rows = data.user, data.item, data.relevant, data.heldout, time, data.cutoff
        return fingerprint(*rows, data.n_users, data.n_items, data.feedback, split)

    @cached_property
    def groups_key(self) -> str:
        groups, rules = self.groups, self.attributes if self.counted else ()
        return fingerprint(groups.codes, groups.labels, groups.level, rules)

    def is_heldout(self, fold: int) -> Flags:
        if fold != OWN:
            return self.part == fold
        given = self.dataset.heldout
        return np.zeros(len(self.dataset.user), dtype=bool) if given is None else given

    def fold_groups(self, fold: int) -> Groups:
        if not self.counted:
            return self.groups
        return make_groups(self.dataset, self.attributes, ~self.is_heldout(fold))

    def rows(self, fold: int) -> Pairs:
        """All ratings, with the groups that they have in this fold."""
        data = self.dataset
        group = self.fold_groups(fold).of_rows(data) if self.counted else self._row_groups
        return Pairs(data.user, data.item, data.relevant, group)

    @cached_property
    def _row_groups(self) -> Ints:
        return self.groups.of_rows(self.dataset)

    def fold(self, fold: int, threads: int = 1) -> Fold:
        data, rows, held = self.dataset, self.rows(fold), self.is_heldout(fold)
        shape = (
            (len(data.user_ids), len(data.item_ids))
            if fold == OWN
            else (data.n_users, data.n_items)
        )
        training = Training(
            rows.take(~held),
            *shape,
            self.fold_groups(fold),
            implicit=data.feedback == "implicit",
            seed=self.evaluation.seed,
            threads=threads,
            outside=shape[1] - data.n_items,
        )
        return Fold(training, self.heldout(fold))

    def heldout(self, fold: int) -> Pairs:
        if fold not in self._heldout:
            self._heldout[fold] = self.rows(fold).take(self.is_heldout(fold))
        return self._heldout[fold]

    @cached_property
    def _heldout(self) -> dict[int, Pairs]:
        return {}

    def backdrop(self, fold: int) -> Backdrop:
        if fold not in self._backdrops:
            self._backdrops[fold] = self._backdrop(fold)
        return self._backdrops[fold]

    @cached_property
    def _backdrops(self) -> dict[int, Backdrop]:
        return {}

    def _backdrop(self, fold: int) -> Backdrop:
        data, groups = self.dataset, self.fold_groups(fold)
        held = self.heldout(fold)
        users, items = len(data.user_ids), len(data.item_ids)
        truth = held.take(held.relevant).by_user(users) if len(held) else None
        backdrop = Backdrop(groups, data.n_items, truth, None, None, None)
        if len(held) == len(data.user):
            return backdrop

        activity = self._activity - np.bincount(held.user, minlength=users)
        popularity = self._popularity - np.bincount(held.item, minlength=items)
        backdrop = replace(backdrop, popularity=popularity / np.count_nonzero(activity))
        if groups.level == "item":
            everything = self._history(self.rows(fold)) if self.counted else self._whole_history
            return replace(backdrop, history=everything - self._history(held))
        return backdrop if "activity" in self.counted else replace(backdrop, activity=activity)

    @cached_property
    def _activity(self) -> Ints:
        return np.bincount(self.dataset.user, minlength=len(self.dataset.user_ids))

    @cached_property
    def _popularity(self) -> Ints:
        return np.bincount(self.dataset.item, minlength=len(self.dataset.item_ids))

    @cached_property
    def _whole_history(self) -> Ints:
        return self._history(self.rows(OWN))

    def _history(self, rows: Pairs) -> Ints:
        users, width = len(self.dataset.user_ids), len(self.groups.labels) + 1
        cells = np.bincount(rows.user * np.int64(width) + rows.group + 1, minlength=users * width)
        return cells.reshape(users, width)[:, 1:].astype(np.int32)
