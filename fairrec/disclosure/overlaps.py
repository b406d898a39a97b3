"""Users whom a sum or difference of uploaded systems would single out.

Two systems can share rows: one log may be audited whole and again without its staff, or a file may
be uploaded twice with a few rows changed. Each system's figures are sums over its rows, so the rows
that only one of them has follow by subtraction.

The requests are sorted into *cells* by which systems have them. If some combination of the systems
cancels on every large cell but not on a small one, then that cell's users are exposed. Figures are
also given by group and by period, so this is tested within each of those too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from fairrec.base import Flags, Ints
from fairrec.data.dataset import Dataset, Output
from fairrec.data.groups import MIN_USERS
from fairrec.data.log import Log
from fairrec.metrics.periods import Period, first_days


class _Requests(NamedTuple):
    user: Ints
    day: Ints
    digest: np.ndarray
    """A 64-bit hash of the request's user, day, items and clicks."""


def exposed_users(dataset: Dataset, group: Ints, period: Period | None, hidden: Flags) -> Flags:
    """Mark the users who must be hidden besides those who are already. `group` codes each user."""
    exposed = np.zeros_like(hidden)
    if (table := _shared_requests(dataset, period)) is None:
        return exposed
    table["group"] = group[table["user"]]
    while True:  # hiding some users can make another cell small
        left = table[~(hidden | exposed)[table["user"]]]
        users = [*_in_exposed_cells(left)]
        if not users:
            return exposed
        exposed[np.concatenate(users)] = True


def _shared_requests(dataset: Dataset, period: Period | None) -> pd.DataFrame | None:
    """List each user's cells and periods. A cell has a bit for each system that has its requests.

    The result is None if no two systems share a request, as with the arms of a test.
    """
    sources: list[Output | Log] = [*dataset.outputs.values(), *dataset.logs.values()]
    users = len(dataset.user_ids)
    systems = np.sum([np.bincount(each.user, minlength=users) > 0 for each in sources], axis=0)
    if len(sources) < 2 or np.max(systems) < 2:
        return None
    parts = [_of_log(s) if isinstance(s, Log) else _of_output(s, users) for s in sources]
    request, distinct = pd.factorize(np.concatenate([part.digest for part in parts]))
    cell = np.zeros(len(distinct), np.int64)
    for bit, own in enumerate(
        np.split(request, np.cumsum([len(part.user) for part in parts[:-1]]))
    ):
        cell[own] |= 1 << bit
    if not (cell & (cell - 1)).any():
        return None
    day = np.concatenate([part.day for part in parts])
    columns = {
        "user": np.concatenate([part.user for part in parts]),
        "cell": cell[request],
        "period": first_days(day, period) if period else 0,
    }
    return pd.DataFrame(columns).drop_duplicates(ignore_index=True)


def _in_exposed_cells(table: pd.DataFrame) -> Iterator[Ints]:
    """Yield the users of each small cell that the systems' figures give away."""
    for by in ([], ["group"], ["period"], ["group", "period"]):
        sizes = table.groupby([*by, "cell"])["user"].transform("nunique")
        rows = table.assign(is_small=sizes < MIN_USERS)
        parts = (part for _, part in rows.groupby(by)) if by else [rows]
        for part in (part for part in parts if part["is_small"].any()):
            cells = part.drop_duplicates("cell")
            has = (cells["cell"].to_numpy()[:, None] >> np.arange(63) & 1).astype(float)
            is_small = cells["is_small"].to_numpy()
            # A system with only a few users here has no figure here to subtract.
            has = has[
                :,
                [
                    _users_of(part, bit) >= MIN_USERS if has[:, bit].any() else False
                    for bit in range(63)
                ],
            ]
            cancelling = (
                linalg.null_space(has[~is_small]) if (~is_small).any() else np.eye(has.shape[1])
            )
            given_away = is_small & (np.abs(has @ cancelling) > 1e-9).any(axis=1)
            if given_away.any():
                yield part.loc[part["cell"].isin(cells["cell"][given_away]), "user"].to_numpy()


def _users_of(part: pd.DataFrame, system: int) -> int:
    return part.loc[part["cell"].to_numpy() >> system & 1 > 0, "user"].nunique()


def _of_log(log: Log) -> _Requests:
    day = np.zeros(len(log.user), np.int32) if log.day is None else log.day
    digest = _hashed(log.user.astype(np.int64) << 32 | day.astype(np.uint32))
    for slot in range(log.depth):  # an empty slot adds nothing, so the depth makes no difference
        shown = (log.items[:, slot].astype(np.int64) + 1) * 2
        shown += 0 if log.clicked is None else log.clicked[:, slot]
        digest += _hashed(shown << 8 | slot) * (shown > 0)
    return _Requests(log.user, day, digest)


def _of_output(output: Output, users: int) -> _Requests:
    """All rows of one user count as one request."""
    rows = _hashed(output.item.astype(np.int64))
    for column in (output.rank, output.score):
        rows = rows if column is None else _hashed(rows ^ _hashed(column))
    digest = _hashed(np.arange(users, dtype=np.int64) << 32)
    np.add.at(digest, output.user, rows)
    user = np.flatnonzero(np.bincount(output.user, minlength=users))
    return _Requests(user, np.zeros(len(user), np.int32), digest[user])


def _hashed(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(values, categorize=False)
