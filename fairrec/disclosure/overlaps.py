"""Users whom a sum or difference of uploaded systems would single out.

Two systems can share rows: one log may be audited whole and again without its staff, or a file may
be uploaded twice with a few rows changed. Each system's figures are sums over its rows, so the rows
that only one of them has follow by subtraction.

The requests are sorted into *cells* by which systems have them. If some combination of the systems
cancels on every large cell but not on a small one, then that cell's users are exposed. Figures are
also given by group and by period, so this is tested within each of those too.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from fairrec.audit.study import Study
from fairrec.base import Flags, Ints
from fairrec.data.dataset import Output
from fairrec.data.groups import MIN_USERS
from fairrec.data.log import Log
from fairrec.metrics.periods import Period, first_days


class _Requests(NamedTuple):
    user: Ints
    day: Ints
    digest: np.ndarray
    """A 64-bit hash of the request's user, day, items and clicks."""


def exposed_users(study: Study, group: Ints, period: Period | None, hidden: Flags) -> Flags:
    """Mark the users who must be hidden besides those who are already. `group` codes each user."""
    tables = [t.assign(group=group[t["user"]]) for t in _shared_requests(study, period)]
    exposed = np.zeros_like(hidden)
    while True:  # hiding some users can make another cell small
        shown = ~(hidden | exposed)
        users = [found for t in tables for found in _in_exposed_cells(t[shown[t["user"]]])]
        if not users:
            return exposed
        exposed[np.concatenate(users)] = True


def _shared_requests(study: Study, period: Period | None) -> Iterator[pd.DataFrame]:
    """Yield a table of `_cells` for each way to match requests, if it makes systems share any.

    A log without days or clicks still shares its impressions with one that has them. So requests
    are also matched without whichever of these some log lacks.
    """
    dataset, size = study.dataset, study.evaluation.list_size
    outputs, logs, users = dataset.outputs.values(), dataset.logs.values(), len(dataset.user_ids)
    sources: list[Output | Log] = [*outputs, *logs]
    systems = np.sum([np.bincount(each.user, minlength=users) > 0 for each in sources], axis=0)
    if len(sources) < 2 or (np.max(systems) < 2 and sum(log.anonymous > 0 for log in logs) < 2):
        return
    named = users - sum(log.anonymous for log in logs)
    plain = [_of_output(output, users) for output in outputs]
    days = {log.day is not None for log in logs} or {False}
    clicks = {log.clicked is not None for log in logs} or {False}
    for by_day, by_clicks in product(days, clicks):
        parts = [*plain, *(_of_log(log, size, named, by_day, by_clicks) for log in logs)]
        if (table := _cells(parts, named, period)) is not None:
            yield table


def _cells(parts: list[_Requests], named: int, period: Period | None) -> pd.DataFrame | None:
    """List each user's cells and periods. A cell has a bit for each system that has its requests.

    Only the first `named` users have an id. Any other request has a user of its own in each system,
    and `person` makes one of those. The result is None if no two systems share a request.
    """
    request, distinct = pd.factorize(np.concatenate([part.digest for part in parts]))
    cell, ends = np.zeros(len(distinct), np.int64), np.cumsum([len(part.user) for part in parts])
    for bit, own in enumerate(np.split(request, ends[:-1])):
        cell[own] |= 1 << bit
    if not (cell & (cell - 1)).any():
        return None
    user = np.concatenate([part.user for part in parts])
    day = np.concatenate([part.day for part in parts])
    columns = {
        "user": user,
        "person": np.where(user < named, user, named + request),
        "cell": cell[request],
        "period": first_days(day, period) if period else 0,
    }
    return pd.DataFrame(columns).drop_duplicates(ignore_index=True)


def _in_exposed_cells(table: pd.DataFrame) -> Iterator[Ints]:
    """Yield the users of each small cell that the systems' figures give away."""
    for by in ([], ["group"], ["period"], ["group", "period"]):
        sizes = table.groupby([*by, "cell"])["person"].transform("nunique")
        rows = table.assign(is_small=sizes < MIN_USERS)
        parts = (part for _, part in rows.groupby(by)) if by else [rows]
        for part in (part for part in parts if part["is_small"].any()):
            cells = part.drop_duplicates("cell")
            is_small, codes = cells["is_small"].to_numpy(), cells["cell"].to_numpy()
            # A system with only a few users here has no figure here to subtract.
            systems = range(int(codes.max()).bit_length())
            large = np.array([n for n in systems if _people_of(part, n) >= MIN_USERS], np.int64)
            has = (codes[:, None] >> large & 1).astype(float)
            cancelling = np.eye(len(large)) if is_small.all() else linalg.null_space(has[~is_small])
            given_away = is_small & (np.abs(has @ cancelling) > 1e-9).any(axis=1)
            if given_away.any():
                yield part.loc[part["cell"].isin(codes[given_away]), "user"].to_numpy()


def _people_of(part: pd.DataFrame, system: int) -> int:
    return part.loc[part["cell"].to_numpy() >> system & 1 > 0, "person"].nunique()


def _of_log(log: Log, size: int, named: int, by_day: bool, by_clicks: bool) -> _Requests:
    day = np.zeros(len(log.user), np.int32) if log.day is None else log.day
    digest = _hashed(
        log.user.clip(max=named).astype(np.int64) << 32 | (day * by_day).astype(np.uint32)
    )
    for slot in range(min(log.depth, size)):  # an empty slot adds nothing
        shown = (log.items[:, slot].astype(np.int64) + 1) * 2
        shown += log.clicked[:, slot] if by_clicks and log.clicked is not None else 0
        digest += _hashed(shown << 8 | slot) * (shown > 0)
    if log.anonymous:  # equal requests with no user are different people's, so they are numbered
        alike = digest[anonymous := log.user >= named]
        digest[anonymous] += _hashed(pd.Series(alike).groupby(alike).cumcount().to_numpy())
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
