"""A dataset with its groups and folds: what every system of one audit is tried on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairrec.audit import rare
from fairrec.audit.spec import Evaluation
from fairrec.base import Flags, Ints, PublicError
from fairrec.data import splits
from fairrec.data.dataset import Dataset
from fairrec.data.groups import Groups, find_attribute, group_sizes, make_groups
from fairrec.data.spec import AttributeSpec
from fairrec.data.training import Pairs, Training
from fairrec.metrics.periods import Period, distinct_days, suitable_period
from fairrec.shipping.rules import user_key
from fairrec.store.keys import fingerprint

UPLOADED = -2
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
            raise PublicError("The built-in models need ratings to train on. Add a ratings file.")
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
        """The overall groups. With one split, popularity and activity count its training rows."""
        by_time = self.counted and self.evaluation.split == "time"
        return make_groups(self.dataset, self.attributes, ~self.is_heldout(0) if by_time else None)

    @cached_property
    def sizes(self) -> pd.DataFrame:
        return group_sizes(self.dataset, self.groups)

    @cached_property
    def rare_groups(self) -> frozenset[str]:
        """The groups of items that can be judged, but not passed on."""
        return rare.rare_groups(self.dataset, self.groups)

    @cached_property
    def rare_labels(self) -> frozenset[str]:
        """The rare labels on the item side of an attribute of users with one of items."""
        sides = self.groups.sides
        return rare.rare_labels(self.dataset, sides.items) if sides else frozenset()

    @cached_property
    def counted(self) -> set[str]:
        """Which of popularity and activity the groups rest on. Those differ from fold to fold."""
        columns = (find_attribute(self.dataset, spec.column) for spec in self.attributes)
        return {str(self.dataset.attributes[name].kind) for name in columns} & {
            "popularity",
            "activity",
        }

    @cached_property
    def period(self) -> Period | None:
        """What all of the audit's logs are cut into. It is None if none of them has times."""
        logs = self.dataset.logs.values()
        if not (days := [distinct_days(log.day) for log in logs if log.day is not None]):
            return None
        return self.evaluation.period or suitable_period(np.unique(np.concatenate(days)))

    @cached_property
    def data_key(self) -> str:
        """A key for all that a model which ignores groups learns from or is judged on."""
        data, settings = self.dataset, self.evaluation
        split = settings.split, settings.folds, settings.heldout_share, settings.seed
        time = data.time if settings.split == "time" else None
        rows = data.user, data.item, data.relevant, data.heldout, time, data.cutoff
        return fingerprint(*rows, data.n_users, data.n_items, data.feedback, split)

    @cached_property
    def groups_key(self) -> str:
        groups, rules = self.groups, self.attributes if self.counted else ()
        more: list[Any] = []
        if groups.providers:
            more += [groups.providers.codes, "\0".join(groups.providers.labels.tolist())]
        if groups.sides:
            users, items = groups.sides
            more += [users.codes, users.labels, users.name, items.name, items.labels]
            more += items.of_item
        return fingerprint(groups.codes, groups.labels, groups.level, rules, *more)

    @cached_property
    def user_keys(self) -> Ints:
        """What an uploaded system's steps hash each user's offsets from."""
        return np.fromiter(map(user_key, self.dataset.user_ids.tolist()), np.int64)

    def is_heldout(self, fold: int) -> Flags:
        if fold != UPLOADED:
            return self.part == fold
        given = self.dataset.heldout
        return np.zeros(len(self.dataset.user), dtype=bool) if given is None else given

    def fold_groups(self, fold: int) -> Groups:
        if not self.counted:
            return self.groups
        return make_groups(self.dataset, self.attributes, ~self.is_heldout(fold))

    def heldout(self, fold: int) -> Pairs:
        if fold not in self._heldout:
            self._heldout[fold] = self._ratings.take(self.is_heldout(fold))
        return self._heldout[fold]

    def fold(self, fold: int, threads: int = 1) -> Fold:
        """Give one fold's rows without groups, which is what a model or step sees by default."""
        data = self.dataset
        known = (data.n_users, data.n_items)
        users, items = (len(data.user_ids), len(data.item_ids)) if fold == UPLOADED else known
        training = Training(
            self._ratings.take(~self.is_heldout(fold)),
            users,
            items,
            implicit=data.feedback == "implicit",
            seed=self.evaluation.seed,
            threads=threads,
            outside=items - data.n_items,
            tunings=self._tunings,
        )
        return Fold(training, self.heldout(fold))

    def with_groups(self, fold: int, plain: Fold) -> Fold:
        """Give one fold's rows with their groups, for a model or step that uses them."""
        groups, held = self.fold_groups(fold), self.is_heldout(fold)
        if not groups.labels:  # whatever needs groups says so itself
            return plain

        def grouped(pairs: Pairs, chosen: Flags) -> Pairs:
            unit = {"user": pairs.user, "item": pairs.item}.get(groups.level)
            codes = groups.codes[chosen] if unit is None else groups.codes.take(unit)
            return replace(pairs, given_groups=codes)

        training = replace(plain.training, rows=grouped(plain.training.rows, ~held), groups=groups)
        return Fold(training, grouped(plain.heldout, held))

    @property
    def _ratings(self) -> Pairs:
        return Pairs(self.dataset.user, self.dataset.item, self.dataset.relevant)

    @cached_property
    def _tunings(self) -> dict[str, float]:
        return {}

    @cached_property
    def _heldout(self) -> dict[int, Pairs]:
        return {}
