"""A log: the lists that a running recommender showed, one for each request."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairrec.base import Flags, Ints, Level
from fairrec.compute import kernel, spread
from fairrec.store.keys import fingerprint

NO_DAY = -1
"""The day of a request with no time."""

MAX_RANK = 200
MAX_IMPRESSIONS = 200_000_000
MAX_REQUESTS = 30_000_000
MAX_SLOTS = 400_000_000
"""The limit on requests times the deepest position. Each slot takes five bytes."""


@dataclass(frozen=True, eq=False)
class Log:
    """Arrays with a row for each request, in no particular order."""

    user: Ints
    items: Ints
    """Requests × positions, with -1 where nothing was logged. A list can hold an item twice."""
    day: Ints | None
    """Each request's day in UTC, counted from 1970-01-01, or `NO_DAY`."""
    clicked: Flags | None
    """Requests × positions."""
    anonymous: int
    """The number of requests with no user id. Each has a user of its own."""
    arms: Mapping[str, tuple[str, ...]]
    """The values of each column that seems to tell systems apart. For the owner's eyes only."""

    @property
    def depth(self) -> int:
        return self.items.shape[1]

    @property
    def nbytes(self) -> int:
        parts = self.user, self.items, self.day, self.clicked
        return sum(part.nbytes for part in parts if part is not None)

    @cached_property
    def impressions(self) -> int:
        return int(np.count_nonzero(self.items >= 0))

    @cached_property
    def key(self) -> str:
        parts = [*np.array_split(self.items, 2), self.clicked, self.user, self.day]
        return fingerprint(*spread(fingerprint, parts, threads=2))

    def describe(self) -> dict[str, int | str | None]:
        dated = () if self.day is None else self.day[self.day != NO_DAY].astype("datetime64[D]")
        return {
            "impressions": self.impressions,
            "lists": len(self.user),
            "positions": self.depth,
            "clicks": None if self.clicked is None else int(self.clicked.sum()),
            "first_day": str(np.min(dated)) if len(dated) else None,
            "last_day": str(np.max(dated)) if len(dated) else None,
        }

    def mark(self, seen: Flags, codes: Ints, level: Level) -> None:
        """Mark whom or what each group met: its items if `codes` group users, else its users."""
        _mark(self.user, self.items, codes, level == "user", seen)


@kernel()
def _mark(user: Ints, items: Ints, codes: Ints, of_users: bool, seen: Flags) -> None:
    for request in range(len(items)):
        for item in items[request]:
            if item >= 0 and of_users:
                seen[codes[user[request]], item] = True
            elif item >= 0:
                seen[codes[item], user[request]] = True
