"""Which attributes a scan looks at, and the conditions that each one gives."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats, Ints, PublicError, tally
from fairrec.data import names
from fairrec.data.dataset import Attribute, Dataset
from fairrec.data.divide import FEW_NUMBERS, PROVIDERS, holds_provider_ids, labels_of
from fairrec.data.groups import (
    MIN_USERS,
    MISSING,
    divide_column,
    find_attribute,
    intersection_label,
)
from fairrec.data.notes import Note, Public
from fairrec.data.spec import AttributeSpec, Side
from fairrec.stats.groups import distinct_rows

MIN_MEMBERS: dict[Side, int] = {"user": MIN_USERS, "item": 5}
"""A smaller group is not checked, and neither is one that leaves fewer outside it."""
DECILES = np.arange(1, 10) / 10
NEAR = 0.02
"""A cut may leave its decile by this share of the users or items, to be a round number."""
MOST_CATEGORIES, MOST_LABELS = 1000, 100
"""Of a column with more, only the most common are checked."""
NEARLY_UNIQUE = 0.9
"""Categories with more distinct values than this share of their cells are ids or free text."""


class Condition(NamedTuple):
    """One group of one attribute, such as “age is 25 or less”."""

    spec: AttributeSpec
    """The attribute of an audit that has this group in `only`."""
    bound: Literal[-1, 0, 1] = 0
    """-1 for the numbers up to a cut, and 1 for those above it."""
    opposite: str | None = None
    """The other group, if this division makes just two."""

    @property
    def label(self) -> str:
        return self.spec.only or ""


@dataclass(frozen=True)
class Subgroup:
    """The users or items that meet one condition, or two."""

    conditions: tuple[Condition, ...]

    @property
    def specs(self) -> tuple[AttributeSpec, ...]:
        """The attributes of an audit that compares it with everyone else."""
        return tuple(condition.spec for condition in self.conditions)

    @property
    def attribute(self) -> str:
        return " × ".join(dict.fromkeys(spec.column for spec in self.specs))

    @property
    def label(self) -> str:
        """Its name in that audit."""
        return intersection_label([(c.spec.column, c.label) for c in self.conditions])

    @property
    def title(self) -> str:
        """A name that needs no attribute beside it."""
        return " & ".join(f"{c.spec.column}: {c.label}" for c in self.conditions)

    @property
    def opposite(self) -> str | None:
        return self.conditions[0].opposite if len(self.conditions) == 1 else None


class Column(NamedTuple):
    """An attribute, with users or items sorted into bins that no condition splits."""

    name: str
    bins: Ints
    """The bin of each user or item, or -1 if its value is missing."""
    conditions: list[Condition]
    holds: Flags
    """Which bins each condition holds, as conditions × bins."""
    overlapping: bool
    """Whether it has labels, two of which make a pair too."""


class Selection(NamedTuple):
    columns: dict[Side, list[Column]]
    notes: list[Note]
    """What was skipped, and why."""


def select(
    dataset: Dataset, wanted: Sequence[str] | None, controls: Collection[str], absent: Flags | None
) -> Selection:
    """Choose the `wanted` columns, or else every usable one.

    The `absent` users have no values, and are not among those whose value is missing either.
    """
    held = {find_attribute(dataset, name) for name in controls}
    chosen = dict.fromkeys(find_attribute(dataset, name) for name in wanted or dataset.attributes)
    found: dict[str, Column] = {}
    skipped: dict[str, list[str]] = {}
    encoded_by = _encodings(dataset, chosen)
    for name in chosen:
        if name in encoded_by.values():
            continue
        reason = _unfit(name, dataset.attributes[name], held, named=bool(wanted))
        if not reason and (column := _column(dataset, name, encoded_by.get(name))):
            found[name] = column
        else:
            skipped.setdefault(reason or _TOO_THIN, []).append(name)
    if wanted and skipped:
        reason, (name, *_) = next(iter(skipped.items()))
        raise PublicError(f"The scan cannot use {name!r}: {reason}. Leave that column out.")
    if not found:
        counts = (_column(dataset, name) for name in skipped.pop(_COUNTED, ()))
        found = {column.name: column for column in counts if column}
    columns: dict[Side, list[Column]] = {
        side: [c for name, c in found.items() if dataset.attributes[name].level == side]
        for side in MIN_MEMBERS
    }
    for column in columns["user"] if absent is not None else ():
        column.bins[absent] = -1
    for side, own in columns.items():
        own += filter(None, [_missing(column, side, absent) for column in own])
    notes = [
        Note("The scan skipped {}: {}.", Public(", ".join(which)), Public(why))
        for why, which in skipped.items()
    ]
    return Selection(columns, [*notes, *_truncated(found)])


def options(dataset: Dataset) -> list[str]:
    """The columns that can be named for a scan."""
    return [name for name, column in dataset.attributes.items() if column.level != "rating"]


_TOO_THIN = "no value is shared by enough users or items and leaves enough others to compare with"
_COUNTED = (
    "counts of ratings differ under nearly any recommender, so they are scanned only if named"
)


def _unfit(name: str, attribute: Attribute, controls: Collection[str], named: bool) -> str | None:
    if attribute.level == "rating":
        return "only attributes of users and items are scanned, not those of single ratings"
    if name in controls:
        return "controls are held equal"
    if named:
        return None
    if attribute.values is None:
        return _COUNTED
    distinct = attribute.values.nunique()
    singles_out = names.matching(names.PERSONAL, [name]) and attribute.kind != "labels"
    if attribute.level == "item" and names.matching(PROVIDERS, [name]):
        singles_out = False
    mostly_unique = (
        attribute.kind == "category" and distinct > NEARLY_UNIQUE * attribute.values.count()
    )
    if distinct > FEW_NUMBERS and (singles_out or mostly_unique):
        return "ids and free text make no groups"
    return None


def _encodings(dataset: Dataset, chosen: Collection[str]) -> dict[str, str]:
    """For each category that a column of numbers only repeats in code, that column.

    MovieLens writes the ages 35 to 44 as 35, so “35 or less” would mislead.
    """
    columns = ((name, dataset.attributes[name]) for name in chosen)
    few = {
        name: (column.kind, (column.level, pd.factorize(column.values)[0].tobytes()))
        for name, column in columns
        if column.level != "rating"
        and column.values is not None
        and column.values.nunique() <= FEW_NUMBERS
    }
    numbers = {partition: name for name, (kind, partition) in few.items() if kind == "number"}
    named = ((name, partition) for name, (kind, partition) in few.items() if kind == "category")
    return {name: numbers[partition] for name, partition in named if partition in numbers}


def _truncated(columns: dict[str, Column]) -> Iterator[Note]:
    for name, column in columns.items():
        most = MOST_LABELS if column.overlapping else MOST_CATEGORIES
        if len(column.conditions) == most:
            yield Note(
                "The scan checked only the {:,} most common values of {}.",
                Public(most),
                Public(name),
            )


def _column(dataset: Dataset, name: str, ordered_by: str | None = None) -> Column | None:
    """Sort one attribute into bins. It is None if no group is large enough and leaves enough."""
    attribute = dataset.attributes[name]
    least = MIN_MEMBERS["user" if attribute.level == "user" else "item"]
    conditions: list[Condition] = []
    divisions: list[Ints] = []
    groups = []
    for spec in chain(_divisions(dataset, name, least), _spans(dataset, name, ordered_by, least)):
        labels, codes = divide_column(dataset, spec)
        sizes = tally(codes, len(labels))
        fit = np.flatnonzero((sizes >= least) & (sizes.sum() - sizes >= least))
        if spec.label:  # those without a label are no group of their own
            fit = fit[fit == 0]
        fit = np.sort(fit[np.argsort(-sizes[fit], kind="stable")[:MOST_CATEGORIES]])
        present = np.flatnonzero(sizes).tolist()
        for code in fit.tolist():
            opposite = labels[sum(present) - code] if len(present) == 2 else None
            bound: Literal[-1, 0, 1] = (1 if code else -1) if spec.cuts or spec.merge else 0
            conditions.append(
                Condition(spec.model_copy(update={"only": labels[code]}), bound, opposite)
            )
            groups.append((len(divisions), code))
        if len(fit):
            divisions.append(np.where(np.isin(codes, fit) | (codes < 0), codes, len(labels)))
    if not conditions:
        return None
    bins, first = distinct_rows(divisions)
    known = divisions[0][first] >= 0
    holds = np.array([divisions[division][first] == code for division, code in groups])
    bins = np.where(known, known.cumsum() - 1, -1).astype(np.int32)[bins]
    return Column(name, bins, conditions, holds[:, known], attribute.kind == "labels")


def _missing(column: Column, side: Side, absent: Flags | None) -> Column | None:
    """Set those with no value against all the others. No other group's reference holds them."""
    bins = (column.bins < 0).astype(np.int32)
    if side == "user" and absent is not None:
        bins[absent] = -1
    if np.count_nonzero(bins > 0) < MIN_MEMBERS[side]:
        return None
    condition = Condition(AttributeSpec(column=column.name, only=MISSING))
    holds = np.array([[False, True]])
    return Column(column.name, bins, [condition], holds, overlapping=False)


def _divisions(dataset: Dataset, name: str, least: int) -> Iterator[AttributeSpec]:
    """Divide by each label, by category, or at the deciles. A few numbers may be codes.

    A cut at one of a few numbers would name it, so it needs `least` members of its own.
    """
    attribute = dataset.attributes[name]
    if attribute.kind == "labels":
        labels = labels_of(attribute)[:MOST_LABELS]
        yield from (AttributeSpec(column=name, label=label) for label in labels)
        return
    if attribute.kind == "category" or holds_provider_ids(name, attribute):
        yield AttributeSpec(column=name)
        return
    if attribute.values is None:
        rated = dataset.user if attribute.level == "user" else dataset.item
        numbers = np.bincount(rated if dataset.heldout is None else rated[~dataset.heldout])
    else:
        numbers = attribute.values.dropna().to_numpy()
    if len(distinct := np.unique(numbers)) < 2:
        return
    if attribute.values is not None and len(distinct) <= FEW_NUMBERS:
        yield AttributeSpec(column=name)
        inner = distinct[1:-2].tolist()  # the others cut off one value, which is a group already
        cuts = [cut for cut in inner if np.count_nonzero(numbers == cut) >= least]
    else:
        cuts = round_deciles(numbers, distinct)
    yield from (AttributeSpec(column=name, cuts=(float(cut),)) for cut in cuts)


def round_deciles(numbers: Floats, distinct: Floats) -> list[float]:
    """The roundest number near each decile. The decile itself is some user's exact value.

    >>> incomes = np.arange(100) * 103.37 + 9000
    >>> round_deciles(incomes, incomes)
    [10000.0, 11000.0, 12000.0, 13000.0, 14000.0, 15000.0, 16000.0, 17000.0, 18000.0]
    """
    around = DECILES[:, None] + [-NEAR, 0, NEAR]
    found = np.quantile(numbers, around, method="inverted_cdf").clip(max=distinct[-2])
    cuts: dict[int, float] = {}
    for low, decile, high in found.tolist():
        beyond = distinct[distinct.searchsorted(high, "right")]
        coarsest = -len(f"{max(abs(low), abs(beyond)):.0f}")
        rounded = (
            round(number, digits)
            for digits in range(coarsest, 17)
            for number in (decile, (low + beyond) / 2)
        )
        cut = next((number for number in rounded if low <= number < beyond), decile)
        cuts.setdefault(int(distinct.searchsorted(cut, "right")), float(cut))
    return sorted(cuts.values())


def _spans(
    dataset: Dataset, name: str, ordered_by: str | None, least: int
) -> Iterator[AttributeSpec]:
    """Cut a category in the order that a column of numbers gives its values.

    A range is never named after a value that has fewer than `least` members.
    """
    if ordered_by is None:
        return
    both = pd.DataFrame({n: dataset.attributes[n].values for n in (name, ordered_by)})
    order = both.dropna().drop_duplicates().sort_values(ordered_by)[name].tolist()
    is_large = both[name].value_counts() >= least
    for cut in range(2, len(order) - 1):
        last, following = order[cut - 1], order[cut]
        if not is_large[last]:
            continue
        upper = f"from {following}" if is_large[following] else f"above {last}"
        merge = {f"up to {last}": order[:cut], upper: order[cut:]}
        yield AttributeSpec.model_validate({"column": name, "merge": merge})
