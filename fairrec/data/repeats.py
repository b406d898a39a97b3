"""Merge the rows of a repeated user–item pair into one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats, Ints
from fairrec.data.attributes import gather
from fairrec.data.dataset import Attribute
from fairrec.data.spec import Repeats
from fairrec.sparse import bucket, runs_of_rows, stable_order

_SORTED_AT_ONCE = 1 << 16

RULES: dict[Repeats, str] = {
    "latest": "keeping the latest",
    "mean": "taking their mean",
    "max": "keeping the highest",
    "sum": "adding them up",
}


@dataclass(frozen=True)
class Merged:
    """One row for each pair, sorted by key."""

    key: Ints
    rating: Floats
    time: Floats | None
    order: Ints
    """The rows that came in, sorted by key and with each pair's deciding row last."""
    last: Flags
    rule: Repeats

    def pairs(self) -> Ints:
        """Return the pair that each row was merged into."""
        pair = np.empty(len(self.order), dtype=np.int32)
        pair[self.order] = np.cumsum(self.last, dtype=np.int32) - self.last
        return pair

    def deciding_rows(self) -> Ints:
        """Return the rows whose other columns describe their pair: the latest, or else all."""
        return self.order[self.last] if self.rule == "latest" else self.order

    def codes(self, codes: Ints) -> tuple[Ints, int]:
        """Merge the rows' codes into one for each pair, and count the pairs that conflict."""
        rows = self.deciding_rows()
        gathered, conflicting = gather(self.pairs()[rows], codes[rows], len(self.key))
        return gathered, len(conflicting)

    def attribute(self, of_rows: Attribute) -> Attribute:
        """Merge an attribute with a value for each row into one with a value for each pair."""
        codes, distinct = pd.factorize(of_rows.values)
        codes, conflicts = self.codes(codes)
        values = pd.Series(distinct.array.take(codes, allow_fill=True))
        return replace(of_rows, values=values, merged_away=conflicts)


def pair_order(user: Ints, item: Ints) -> Ints:
    """Return the stable order by user and then item, sorting a run of users at a time.

    >>> pair_order(np.array([1, 0, 1, 0]), np.array([7, 9, 5, 9])).tolist()
    [1, 3, 2, 0]
    """
    start, order = bucket(user, int(user.max()) + 1)
    width = np.int64(item.max()) + 1
    for users in runs_of_rows(start, _SORTED_AT_ONCE):
        rows = order[start[users.start] : start[users.stop]]
        rows[:] = rows[stable_order(user[rows] * width + item[rows])]
    return order


def merge(key: Ints, rating: Floats, time: Floats | None, rule: Repeats) -> Merged:
    """Merge the rows that share a key. The order in which they came changes nothing.

    >>> merged = merge(np.array([5, 3, 5]), np.array([1.0, 2.0, 4.0]), None, "mean")
    >>> merged.key.tolist(), merged.rating.tolist()
    ([3, 5], [2.0, 2.5])
    """
    if (key[1:] > key[:-1]).all():
        order = np.arange(len(key), dtype=np.int32)
        return Merged(key, rating, time, order, np.ones(len(key), dtype=bool), rule)
    order = np.argsort(key).astype(np.int32)
    key = key[order]
    last = np.append(key[1:] != key[:-1], True)
    shared = np.flatnonzero(~last | np.append(False, ~last[:-1]))
    rows = order[shared]
    when = np.zeros(len(rows)) if time is None else np.nan_to_num(time[rows], nan=-np.inf)
    ties = [when, rating[rows]] if rule == "max" else [rating[rows], when]
    order[shared] = rows[np.lexsort([*ties, key[shared]])]

    key, kept, extra = key[last], order[last], np.flatnonzero(~last)
    merged, into = rating[kept], extra - np.arange(len(extra))
    if rule in ("sum", "mean"):
        np.add.at(merged, into, rating[order[extra]])
    if rule == "mean":
        pairs, counts = np.unique(into, return_counts=True)
        merged[pairs] = (merged[pairs] / (counts + 1)).round(12)
    return Merged(key, merged, None if time is None else time[kept], order, last, rule)
