"""The typed input of a `Dataset`: a DataFrame, and which of its columns plays which role."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats, InputError
from fairrec.data.coded import Coded
from fairrec.data.notes import Count, Note, Public

UNIX_SECONDS = (1e8, 1e10)
"""Times between these, 1973 and 2286, are Unix seconds. Other numbers only order the rows."""


@dataclass(frozen=True)
class Frame:
    """A DataFrame whose types are taken at their word.

    `roles` names the column for each of user, item, rating, time, rank, score and title that the
    frame has. Ids may have any type, and are compared as text. Ratings, ranks and scores are
    numbers, and times are datetimes or Unix seconds. `name` is for notes and messages.

    >>> rows = pd.DataFrame({"who": [1], "item": [7], "device": ["tv"]})
    >>> frame = Frame.of("plays", rows, user="who")
    >>> frame.roles, frame.other_columns
    ({'user': 'who', 'item': 'item'}, ['device'])
    """

    name: str
    rows: pd.DataFrame
    roles: Mapping[str, str]

    @classmethod
    def of(cls, name: str, rows: pd.DataFrame, **roles: str) -> Self:
        """Make a frame. A role that is not given goes to the column of that name, if any."""
        every = ("user", "item", "rating", "time", "rank", "score", "title")
        columns = {role: roles.get(role, role) for role in every}
        if lacking := [column for column in roles.values() if column and column not in rows]:
            raise InputError(f"{name} has no column {lacking[0]!r}.")
        return cls(name, rows, {role: column for role, column in columns.items() if column in rows})

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def other_columns(self) -> list[str]:
        """The columns with no role. A title is an attribute like any other."""
        taken = {column for role, column in self.roles.items() if role != "title"}
        return [name for name in self.rows.columns if name not in taken]

    def column(self, role: str) -> pd.Series:
        if role not in self.roles:
            raise InputError(f"{self.name} needs a column for the {role}.")
        return self.rows[self.roles[role]]

    def ids(self, role: str) -> Coded:
        return Coded.of(self.column(role))

    def numbers(self, role: str) -> Floats | None:
        """Return a role's column as floats, with NaN where missing, or None if there is none."""
        if role not in self.roles:
            return None
        column = self.column(role)
        if column.dtype.kind == "M":
            return unix_seconds(column)
        if column.dtype.kind not in "biuf":
            raise InputError(f"{self.name}: column {column.name!r} must hold numbers.")
        return np.asarray(column.astype(np.float64))

    def without(self, drop: Flags, reason: str, notes: list[Note]) -> Self:
        """Leave out some rows, and count them in a note. The `reason` must quote no cell."""
        if not drop.any():
            return self
        if drop.all():
            raise InputError(f"{self.name}: every row has {reason}. Check the choice of columns.")
        rows = Count(drop.sum(), "row")
        notes.append(Note("left out {} with {}.", rows, Public(reason)).about(self.name))
        return replace(self, rows=self.rows[~drop])

    def identified(self, notes: list[Note]) -> Self:
        """Keep the rows that have both a user and an item, and count the others in a note."""
        blank = self.column("user").isna() | self.column("item").isna()
        return self.without(blank.to_numpy(), "no user or no item", notes)


def unix_seconds(moments: pd.Series) -> Floats:
    """Turn datetimes into seconds since 1970. A time with no zone is taken as UTC."""
    epoch = pd.Timestamp(0, tz="UTC").as_unit("s")
    return (pd.to_datetime(moments, utc=True) - epoch).dt.total_seconds().to_numpy()
