"""Whom a public result counts, and which groups and systems it may name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fairrec.audit import sides
from fairrec.audit.auditor import Auditor
from fairrec.audit.inspector import Inspector
from fairrec.audit.rare import rare_groups
from fairrec.audit.study import Study
from fairrec.base import Flags, Ints, tally
from fairrec.data.dataset import Attribute, Dataset
from fairrec.data.divide import FEW_NUMBERS
from fairrec.data.groups import MIN_USERS, group_sizes, small_groups
from fairrec.data.log import Log
from fairrec.data.spec import OutputSpec
from fairrec.disclosure.overlaps import exposed_users
from fairrec.metrics.periods import Period, distinct_days, suitable_period

FEW_HIDDEN = 0.05
"""If more than this share of the users would be hidden, longer periods are tried."""

_PERIODS: tuple[Period, ...] = ("day", "week", "month")


def is_few(users: float) -> bool:
    return 0 < users < MIN_USERS


def deepest_position(items: Ints) -> int:
    """Return the last position, from 1, at which any of these lists has an item."""
    positions = range(items.shape[1], 1, -1)
    return next((n for n in positions if items[:, n - 1].max(initial=-1) >= 0), 1)


def shown_groups(
    labels: Sequence[str], small: Collection[str], bands: bool = False
) -> tuple[str, ...]:
    """List the large groups. One alone compares with nothing, and its name may imply the other's.

    That does not hold for `bands` of providers.
    """
    large = tuple(label for label in labels if label not in small)
    return large if len(large) > 1 or bands else ()


@dataclass(frozen=True, eq=False)
class Population:
    study: Study
    hidden: Flags
    """The users whose rows count for nothing in a public result."""
    small_outputs: frozenset[OutputSpec]
    """The uploaded lists, logs and scores that have only a few users."""
    shortest: Period
    """The shortest period that figures may be given for."""

    @classmethod
    def of(cls, auditor: Auditor) -> Self:
        """Hide the members of small groups, and whoever else could be found by subtraction.

        In short periods, two systems on one log can differ by a few users again and again. To hide
        all those would distort every figure, so longer periods are tried first.
        """
        study, scan, tried = auditor.study, Inspector(auditor).plan, []
        columns = scan.columns("user") if scan else []
        scanned = [_categories(study.dataset.attributes[name]) for name in columns]
        for shortest in _PERIODS if study.period and len(study.dataset.logs) > 1 else _PERIODS[:1]:
            tried.append(population := cls._hiding(study, scanned, shortest))
            if population.hidden.mean() <= FEW_HIDDEN:
                break
        return min(tried, key=lambda population: population.hidden.sum())

    @classmethod
    def _hiding(cls, study: Study, scanned: Sequence[Ints], shortest: Period) -> Self:
        dataset = study.dataset
        hidden, of_users = np.zeros(len(dataset.user_ids), dtype=bool), _groups_of_users(study)
        for codes in scanned:
            if is_few((rare := _in_small_groups(codes, hidden)).sum()):
                hidden |= rare
        while True:  # hiding some users can make another group small
            small = {
                key: users
                for key, users in _users_by_output(dataset, hidden)
                if len(users) < MIN_USERS
            }
            more = _too_few_to_show(of_users, hidden)
            for users in small.values():
                more[users] = True
            if not more.any():
                more = exposed_users(study, of_users, _period(study, hidden, shortest), hidden)
            if not more.any():
                return cls(study, hidden, frozenset(small), shortest)
            hidden |= more

    @cached_property
    def dataset(self) -> Dataset:
        """The data without the hidden users' rows and values. Every index stays as it is."""
        return (
            _without(self.study.dataset, self.hidden) if self.hidden.any() else self.study.dataset
        )

    @cached_property
    def period(self) -> Period | None:
        return _period(self.study, self.hidden, self.shortest)

    @cached_property
    def has_longer_periods(self) -> bool:
        """True if the period is longer than these users' days or the settings ask for."""
        return self.period != _period(self.study, self.hidden, _PERIODS[0])

    @cached_property
    def sizes(self) -> pd.DataFrame:
        """The table of `group_sizes`, without the hidden users."""
        study, groups = self.study, self.study.groups
        if not self.hidden.any() or not groups.labels:
            return study.sizes
        codes = groups.codes
        if groups.level == "user":
            codes = np.where(self.hidden, np.int16(-1), codes)
        elif groups.level == "rating":
            codes = codes[~self.hidden[study.dataset.user]]
        sizes = group_sizes(self.dataset, replace(groups, codes=codes))
        return sizes.assign(users=sizes["users"].clip(upper=np.count_nonzero(~self.hidden)))

    @cached_property
    def small_groups(self) -> frozenset[str]:
        rare = self.study.rare_groups
        if self.hidden.any():  # They do not count towards a group's raters.
            rare |= rare_groups(self.dataset, self.study.groups)
        return rare | small_groups(self.sizes)

    @cached_property
    def small_names(self) -> frozenset[str]:
        """Every group that must not be named, on either side of the attribute."""
        content = sides.content(self.study, folds=())
        return self.small_groups | (content.small | content.rare_item_labels if content else set())

    @cached_property
    def groups(self) -> tuple[str, ...]:
        groups = self.study.groups
        return shown_groups(groups.labels, self.small_groups, bands=bool(groups.providers))

    @cached_property
    def shows_ungrouped(self) -> bool:
        """Whether the users or ratings with no group are counted."""
        dataset, groups = self.study.dataset, self.study.groups
        if not self.groups:
            return False
        if groups.level == "user":
            return not self.hidden[groups.codes < 0].all() or not (groups.codes < 0).any()
        users = dataset.user[groups.of_rows(dataset) < 0]
        return not is_few(len(np.unique(users[~self.hidden[users]])))

    @cached_property
    def is_everyone(self) -> bool:
        """True if nobody and nothing is left out."""
        has_all = self.shows_ungrouped or not self.groups
        left_out = self.small_names or self.small_outputs or self.has_longer_periods
        return has_all and not (self.hidden.any() or left_out)

    @cached_property
    def ratings(self) -> Flags:
        """Mark the ratings that are counted."""
        dataset = self.study.dataset
        return self._is_shown(self.study.groups.of_rows(dataset)) & ~self.hidden[dataset.user]

    @cached_property
    def items(self) -> Flags:
        """Mark the items that are counted."""
        if self.study.groups.level == "item":
            return self._is_shown(self.study.groups.codes)
        return np.ones(len(self.study.dataset.item_ids), dtype=bool)

    def _is_shown(self, codes: Ints) -> Flags:
        if not self.groups:  # with no group to show, there are no parts to subtract
            return np.ones(len(codes), dtype=bool)
        shown = [label in self.groups for label in self.study.groups.labels]
        return np.array([*shown, self.shows_ungrouped])[codes]


def _period(study: Study, hidden: Flags, shortest: Period) -> Period | None:
    """Choose the period as an audit does, but by the days of those who are not hidden."""
    if (period := study.period) and hidden.any() and not study.evaluation.period:
        logs = study.dataset.logs.values()
        days = [distinct_days(log.day[~hidden[log.user]]) for log in logs if log.day is not None]
        period = suitable_period(np.unique(np.concatenate(days)))
    return max(period, shortest, key=_PERIODS.index) if period else None


def _groups_of_users(study: Study) -> Ints:
    """Code each user by the attribute's side of users. Without one, all are in one group."""
    groups = study.groups.sides.users if study.groups.sides else study.groups
    if groups.level == "user" and groups.labels:
        return groups.codes
    return np.zeros(len(study.dataset.user_ids), np.int16)


def _categories(attribute: Attribute) -> Ints:
    """Code the values of a column of which a scan makes one group each. Other columns get -1."""
    if (values := attribute.values) is None:
        return np.empty(0, int)
    has_categories = attribute.kind == "category" or values.nunique() <= FEW_NUMBERS
    return pd.factorize(values)[0] if has_categories else np.empty(0, int)


def _in_small_groups(codes: Ints, hidden: Flags) -> Flags:
    """Mark the users who are not hidden yet, and share their code with too few such users."""
    if not len(codes):
        return np.zeros_like(hidden)
    return np.append(tally(codes[~hidden], codes.max() + 1) < MIN_USERS, False)[codes] & ~hidden


def _too_few_to_show(codes: Ints, hidden: Flags) -> Flags:
    """Mark the members of the attribute's small groups, and those with no group if they are few.

    With fewer than two large groups no parts are shown, so many such users can stay in the totals.
    """
    few = _in_small_groups(codes, hidden)
    large = len(np.unique(codes[(codes >= 0) & ~few & ~hidden]))
    if is_few((ungrouped := (codes < 0) & ~hidden).sum()):
        few |= ungrouped
    return few if large > 1 or (large and is_few(few.sum())) else np.zeros_like(hidden)


def _users_by_output(dataset: Dataset, hidden: Flags) -> list[tuple[OutputSpec, Ints]]:
    sources: dict[OutputSpec, Ints] = {
        key: source.user for each in (dataset.outputs, dataset.logs) for key, source in each.items()
    }
    counts = {key: np.bincount(user, minlength=len(hidden)) for key, user in sources.items()}
    return [(key, np.flatnonzero(count * ~hidden)) for key, count in counts.items()]


def _without(dataset: Dataset, hidden: Flags) -> Dataset:
    kept = ~hidden[dataset.user]

    def column(attribute: Attribute) -> Attribute:
        if attribute.values is None or attribute.level == "item":
            return attribute
        if attribute.level == "user":
            return replace(attribute, values=attribute.values.mask(hidden))
        return replace(attribute, values=attribute.values[kept].reset_index(drop=True))

    def requests(log: Log) -> Log:
        parts = {name: getattr(log, name) for name in ("user", "items", "day", "clicked")}
        own = ~hidden[log.user]
        return replace(log, **{name: x[own] for name, x in parts.items() if x is not None})

    names = "user", "item", "relevant", "time", "heldout", "rating"
    rows = {name: x[kept] for name in names if (x := getattr(dataset, name)) is not None}
    return replace(
        dataset,
        **rows,
        events=None,
        attributes={name: column(attribute) for name, attribute in dataset.attributes.items()},
        outputs={k: x.at(np.flatnonzero(~hidden[x.user])) for k, x in dataset.outputs.items()},
        logs={key: requests(log) for key, log in dataset.logs.items()},
    )
