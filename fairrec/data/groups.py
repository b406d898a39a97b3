"""Turn attributes into the groups that an audit compares."""

from dataclasses import dataclass

from fairrec.base import Ints, Level

MIN_USERS = 10
"""A group with fewer users is too small to judge, and is never shown to a guest."""


@dataclass(frozen=True)
class Groups:
    """An index into `labels` (int16) for each user, item or rating; -1 where it is missing."""

    name: str
    level: Level
    labels: tuple[str, ...]
    codes: Ints
