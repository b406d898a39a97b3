"""Turn attributes into the groups that an audit compares."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats, InputError, Ints, Level, tally
from fairrec.data import names
from fairrec.data.dataset import Dataset
from fairrec.data.divide import (
    Division,
    divide,
    divide_by_size,
    divide_counts,
    divide_labels,
    labels_of,
)
from fairrec.data.limits import MAX_GROUPS
from fairrec.data.spec import AttributeSpec
from fairrec.data.wording import some
from fairrec.sparse import Rows

MIN_USERS = 10
"""A group with fewer users is too small to judge, and is never shown to a guest."""

REST: dict[Level, str] = {
    "user": "everyone else",
    "item": "all other items",
    "rating": "all other ratings",
}
"""The other group, where an attribute's `only` singles one out."""
MISSING = "(missing)"
"""`only` can name those who have no value, too."""

MAX_PROVIDERS = 1_000_000

Chosen = list[tuple[str, AttributeSpec]]
"""`[[attribute]]` tables, each with its column's own name."""


class Providers(NamedTuple):
    """The values of an item attribute that has too many to make a group of each."""

    labels: pd.Index
    codes: Ints
    """An index into `labels` (int32) for each item; -1 where it is missing."""


class ItemLabels(NamedTuple):
    """Groups of items that may overlap, as genres do."""

    name: str
    labels: tuple[str, ...]
    of_item: Rows
    """Each item's indices into `labels`, sorted."""
    left_out: int = 0
    """How many rarer labels there are, past the most that can be compared."""

    @classmethod
    def of(cls, groups: "Groups") -> Self:
        known = groups.codes >= 0
        rows = Rows(np.r_[0, known.cumsum()], groups.codes[known].astype(np.int32))
        return cls(groups.name, groups.labels, rows)


class Sides(NamedTuple):
    """An attribute of users with one of items, each by itself."""

    users: "Groups"
    items: ItemLabels


@dataclass(frozen=True)
class Groups:
    """An index into `labels` (int16) for each user, item or rating; -1 where it is missing."""

    name: str
    level: Level
    labels: tuple[str, ...]
    codes: Ints
    providers: Providers | None = None
    """If there are any, the groups are bands of them by size."""
    sides: Sides | None = None
    """If there are two, the groups are their intersection, or failing that the users' side."""

    def of_rows(self, dataset: Dataset) -> Ints:
        """The code of each rating."""
        if not self.labels:
            return np.full(len(dataset.user), -1, np.int16)
        return _of_rows(dataset, self.level, self.codes)

    def shares(self, first: int, weights: Floats | None = None) -> Floats:
        """Each group's part of the `first` so many users or items, or of their weight."""
        totals = tally(self.codes[:first], len(self.labels), weights)
        return totals / (totals.sum() or 1)


NO_GROUPS = Groups("", "user", (), np.empty(0, np.int16))


def make_groups(
    dataset: Dataset, attributes: Sequence[AttributeSpec], train: Flags | None = None
) -> Groups:
    """The intersection of the attributes' groups.

    Popularity and activity are counted from the rows that `train` marks, by default all that are
    not held out. The labels are those of that default, whatever `train` is.
    """
    if not attributes:
        return NO_GROUPS
    chosen = [(find_attribute(dataset, spec.column), spec) for spec in attributes]
    by_level = {
        level: [pair for pair in chosen if dataset.attributes[pair[0]].level == level]
        for level in ("user", "item", "rating")
    }
    if by_level["rating"] or not (by_level["user"] and by_level["item"]):
        return _groups(dataset, chosen, train)

    users = _groups(dataset, by_level["user"], train)
    if (items := _overlapping(dataset, by_level["item"])) is None:
        items = ItemLabels.of(plain := _groups(dataset, by_level["item"], train))
        if len(dataset.user) and not plain.providers:
            with suppress(_TooMany):
                return replace(_groups(dataset, chosen, train), sides=Sides(users, items))
    return replace(users, sides=Sides(users, items))


def _groups(dataset: Dataset, chosen: Chosen, train: Flags | None) -> Groups:
    title = " × ".join(dict.fromkeys(name for name, _ in chosen))
    levels = {dataset.attributes[name].level for name, _ in chosen}
    level: Level = levels.pop() if len(levels) == 1 else "rating"
    if level == "rating" and not len(dataset.user):
        raise InputError(f"{title} needs ratings. Choose attributes of users or of items.")

    labels, codes = _intersect(dataset, chosen, level, _not_held_out(dataset))
    plain = len(chosen) == 1 and dataset.attributes[title].kind in ("category", "number")
    if level == "item" and plain and len(labels) > MAX_GROUPS:
        return _of_providers(dataset, title, Providers(pd.Index(labels, dtype="str"), codes))
    _check(dataset, title, labels, [name for name, _ in chosen])
    if train is not None and any(dataset.attributes[name].values is None for name, _ in chosen):
        own, codes = _intersect(dataset, chosen, level, train)
        codes = np.append(pd.Index(labels).get_indexer(own), -1)[codes]
    return Groups(title, level, tuple(labels), codes.astype(np.int16))


def _of_providers(dataset: Dataset, name: str, providers: Providers) -> Groups:
    if len(providers.labels) > MAX_PROVIDERS:
        raise InputError(
            f"{name} has {len(providers.labels):,} values, and the limit is {MAX_PROVIDERS:,}. "
            "Choose a coarser attribute."
        )
    labels, codes = _occurring(*divide_by_size(providers.codes, dataset.n_items))
    return Groups(name, "item", tuple(labels), codes.astype(np.int16), providers)


def _overlapping(dataset: Dataset, chosen: Chosen) -> ItemLabels | None:
    """The labels of a multi-label column, if that is all that was chosen."""
    (name, spec), *others = chosen
    attribute = dataset.attributes[name]
    if others or attribute.kind != "labels" or spec != AttributeSpec(column=spec.column):
        return None
    labels, rows = divide_labels(attribute, MAX_GROUPS)
    left_out = len(labels_of(attribute)) - MAX_GROUPS if len(labels) == MAX_GROUPS else 0
    _check(dataset, name, labels, [name])
    return ItemLabels(name, tuple(labels), rows, left_out)


def divide_column(dataset: Dataset, spec: AttributeSpec) -> Division:
    """One attribute's groups, however many or few they are."""
    return _divide(dataset, find_attribute(dataset, spec.column), spec, _not_held_out(dataset))


def _not_held_out(dataset: Dataset) -> Flags | None:
    return None if dataset.heldout is None else ~dataset.heldout


def intersection_label(groups: Sequence[tuple[str, str]]) -> str:
    """The name of those who are in all of these groups, each given as its column and label.

    >>> intersection_label([("gender", "Women"), ("smoker", "no")])
    'Women & smoker no'
    """
    return " & ".join(_beside_others(*group) if len(groups) > 1 else group[1] for group in groups)


def find_attribute(dataset: Dataset, column: str) -> str:
    """The attribute's own name, from any spelling of it."""
    if name := names.find(column, dataset.attributes):
        return name
    offer = ", ".join(dataset.attributes) or "none; add a user or an item file"
    raise InputError(f"There is no attribute {column!r}. On offer: {offer}.")


def group_sizes(dataset: Dataset, groups: Groups) -> pd.DataFrame:
    """The users, items and ratings of each group, and whether it is too small to judge.

    The users of an item group are those who rated, or were recommended, one of its items. With no
    ratings to train on, they are all who have a list: a group's exposure rests on every one.
    """
    size = len(groups.labels)
    if not size:
        return pd.DataFrame(columns=["group", "users", "items", "ratings"]).assign(small=False)
    rated = groups.of_rows(dataset)
    pairs = [(dataset.user, dataset.item, rated)]
    trained = len(rated) and (dataset.heldout is None or not dataset.heldout.all())
    if shown := groups.level == "item" or (groups.level == "user" and not len(rated)):
        for output in dataset.outputs.values():
            unit = output.user if groups.level == "user" else output.item
            pairs.append((output.user, output.item, groups.codes[unit]))

    def members(level: Level, total: int) -> Ints:
        if groups.level == level:
            return tally(groups.codes, size)
        seen = np.zeros((size + 1, total), dtype=bool)
        for user, item, codes in pairs:
            seen[codes, user if level == "user" else item] = True
        for log in dataset.logs.values() if shown else ():
            log.mark(seen, groups.codes, groups.level)
        return seen[:size].sum(axis=1)

    everyone, items = len(dataset.user_ids), members("item", len(dataset.item_ids))
    if groups.level == "item" and not trained:
        users = np.full(size, everyone)
    else:
        users = members("user", everyone)
    columns = {"users": users, "items": items, "ratings": tally(rated, size)}
    if groups.providers:
        band = np.full(len(groups.providers.labels) + 1, -1)
        band[groups.providers.codes] = groups.codes
        columns["providers"] = tally(band, size)
    return pd.DataFrame({"group": list(groups.labels)} | columns | {"small": users < MIN_USERS})


def small_groups(sizes: pd.DataFrame) -> set[str]:
    """The groups in a `group_sizes` table that are too small to judge."""
    return set(sizes.loc[sizes["small"], "group"])


def _intersect(dataset: Dataset, chosen: Chosen, level: Level, train: Flags | None) -> Division:
    divisions, singled_out = [], []
    for name, spec in chosen:
        own = dataset.attributes[name].level
        labels, codes = _divide(dataset, name, spec, train)
        if spec.only:
            labels, codes = _single_out(name, (labels, codes), spec.only, REST[own])
        singled_out.append((name, labels[0]) if spec.only else None)
        if len(chosen) > 1:
            labels = [_beside_others(name, label) for label in labels]
        divisions.append((labels, codes if own == level else _of_rows(dataset, own, codes)))
    if all(singled_out):
        label = intersection_label([*filter(None, singled_out)])
        inside = np.all([codes == 0 for _, codes in divisions], axis=0)
        known = np.all([codes >= 0 for _, codes in divisions], axis=0)
        return _occurring([label, REST[level]], np.where(known, ~inside, -1))

    divisions = [_occurring(*division) for division in divisions]
    labels, codes = divisions[0]
    for more, other in divisions[1:]:
        if max(len(labels), len(more)) > MAX_GROUPS:
            return max((labels, codes), (more, other), key=lambda division: len(division[0]))
        both = np.where((codes < 0) | (other < 0), -1, codes * len(more) + other)
        labels, codes = _occurring([f"{a} & {b}" for a in labels for b in more], both)
    return labels, codes


def _beside_others(column: str, label: str) -> str:
    """A label with its column in front, where alone it would say nothing, as in “0 & yes”."""
    return (
        f"{column} {label}"
        if re.fullmatch(r"(?i)[\d.-]+|true|false|yes|no|none|\(missing\)", label)
        else label
    )


def _single_out(name: str, division: Division, wanted: str, rest: str) -> Division:
    labels, codes = division
    if wanted == MISSING and wanted not in labels:
        return [wanted, rest], (codes >= 0).astype(np.int8)
    if wanted not in labels:
        raise InputError(f"{name!r} has no group {wanted!r}. It has: {some(labels)}.")
    return [wanted, rest], np.where(codes < 0, -1, codes != labels.index(wanted))


def _divide(dataset: Dataset, name: str, spec: AttributeSpec, train: Flags | None) -> Division:
    attribute = dataset.attributes[name]
    if attribute.values is not None:
        return divide(name, attribute, spec)
    index, ids, size = (
        (dataset.item, dataset.item_ids, dataset.n_items)
        if attribute.level == "item"
        else (dataset.user, dataset.user_ids, dataset.n_users)
    )
    counts = np.bincount(index if train is None else index[train], minlength=len(ids))
    return divide_counts(name, counts, size, spec)


def _occurring(labels: list[str], codes: Ints) -> Division:
    """Without the groups that have no member."""
    kept = np.flatnonzero(tally(codes, len(labels)))
    places = np.full(len(labels) + 1, -1, dtype=np.int32)
    places[kept] = np.arange(len(kept))
    return [labels[code] for code in kept], places[codes]


class _TooMany(InputError):
    """More groups than can be compared."""


def _check(dataset: Dataset, title: str, labels: list[str], chosen: list[str]) -> None:
    if len(labels) < 2:
        found = f"only one group ({labels[0]})" if labels else "no group, as it is always missing"
        raise InputError(
            f"{title} gives {found}, so there is nothing to compare. "
            "Choose another attribute, or other cuts."
        )
    if len(labels) > MAX_GROUPS:
        multiple = any(dataset.attributes[name].kind == "labels" for name in chosen)
        fix = "Choose one of its labels with label" if multiple else "Use merge or cuts"
        raise _TooMany(
            f"{title} gives {len(labels):,} groups, and the limit is {MAX_GROUPS}. "
            f"{fix}, or choose another attribute."
        )


def _of_rows(dataset: Dataset, level: Level, codes: Ints) -> Ints:
    return codes if level == "rating" else codes[dataset.user if level == "user" else dataset.item]
