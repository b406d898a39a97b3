"""Row-level results with the user's own ids. These are for the owner of the data alone."""

from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairrec.audit.auditor import Auditor
from fairrec.audit.join import Joiner
from fairrec.audit.predictions import Predictions, folds_of
from fairrec.audit.spec import System
from fairrec.audit.study import Study
from fairrec.base import Floats, InputError, Ints
from fairrec.data.dataset import Dataset
from fairrec.data.log import NO_DAY
from fairrec.data.training import Pairs
from fairrec.metrics.input import Lists
from fairrec.metrics.per_list import per_user
from fairrec.registry import LIST_METRICS

_TEXT, _INT = pa.string(), pa.int32()
LISTS = pa.schema({"system": _TEXT, "fold": _INT, "user": _TEXT, "rank": _INT, "item": _TEXT})
LOGGED = pa.schema([*LISTS, ("list", _INT), ("date", pa.date32()), ("click", pa.bool_())])
"""The columns of lists in an audit that has a log, where a user can have many lists."""
LISTS_AT_ONCE = 200_000
SCORES = pa.schema(
    {"system": _TEXT, "fold": _INT, "user": _TEXT, "item": _TEXT, "group": _TEXT}
    | {"relevant": pa.bool_(), "score": pa.float64()}
)
USERS = pa.schema(
    dict.fromkeys(["system", "user", "group"], _TEXT)
    | dict.fromkeys([*(m.name for m in LIST_METRICS), "click_rate", "impressions"], pa.float64())
)


def list_rows(auditor: Auditor, systems: Mapping[str, System]) -> Iterator[pa.Table]:
    """Yield tables of system, fold, user, rank (from 1) and item. A log adds the `LOGGED` ones."""
    dataset = auditor.study.dataset
    for name, fold, made in _each(auditor, systems):
        if (lists := made.lists) is None:
            continue
        for first in range(0, len(lists.user), LISTS_AT_ONCE):
            row, place = np.nonzero(lists.items[first : first + LISTS_AT_ONCE] >= 0)
            row += first
            users = _ids(dataset.user_ids, lists.user[row])
            columns = [users, place + 1, _ids(dataset.item_ids, lists.items[row, place])]
            if dataset.logs:
                columns += _logged(lists, row, place)
            yield _table(_schema("lists", dataset), name, fold, *columns)


def _logged(lists: Lists, row: Ints, place: Ints) -> list[object]:
    """Make the columns that `LOGGED` adds to those of plain lists."""
    day = np.full(len(row), NO_DAY, np.int32) if lists.day is None else lists.day[row]
    clicked = pa.nulls(len(row)) if lists.clicked is None else lists.clicked[row, place]
    return [row, pa.array(day, mask=day == NO_DAY), clicked]


def score_rows(auditor: Auditor, systems: Mapping[str, System]) -> Iterator[pa.Table]:
    """Yield a table for each system and fold, with a row for each judged pair."""
    study, dataset = auditor.study, auditor.study.dataset
    for name, fold, made in _each(auditor, systems):
        if made.scores is not None:
            pairs = study.heldout(fold) if made.pairs is None else made.pairs
            ids = _ids(dataset.user_ids, pairs.user), _ids(dataset.item_ids, pairs.item)
            codes = _group_codes(study, fold, pairs)
            group = _ids(pd.Index(study.groups.labels, dtype=str), codes)
            relevant = pairs.relevant if made.pairs is None else pa.nulls(len(pairs))
            scores = pa.array(made.scores, from_pandas=True)
            yield _table(SCORES, name, fold, *ids, group, relevant, scores)


def user_rows(auditor: Auditor, systems: Mapping[str, System]) -> Iterator[pa.Table]:
    """Yield a table for each system, with a row for each user who counts for any metric.

    A value is her mean over her lists, and then over the folds in which she counts.
    """
    study = auditor.study
    for name, system in systems.items():
        output = auditor.joined(name, system).output
        if not output.lists:
            continue
        values = {
            metric.name: _over_folds(per_user(output, metric.per_list)) for metric in LIST_METRICS
        }
        values |= _clicks(output.lists[0])
        known = {metric: column for metric, column in values.items() if column is not None}
        counts = np.any([output.served.any(axis=0), *map(np.isfinite, known.values())], axis=0)
        users = np.flatnonzero(counts)
        groups = study.groups
        codes = (
            groups.codes[users]
            if groups.level == "user" and groups.labels
            else np.full(len(users), -1)
        )
        columns = {
            "system": pa.repeat(name, len(users)),
            "user": _ids(study.dataset.user_ids, users),
            "group": _ids(pd.Index(groups.labels, dtype=str), codes),
        }
        for metric in USERS.names[len(columns) :]:
            columns[metric] = (
                pa.array(known[metric][users], from_pandas=True)
                if metric in known
                else pa.nulls(len(users))
            )
        yield pa.table(columns).cast(USERS)


def _over_folds(values: Floats | None) -> Floats | None:
    if values is None:
        return None
    counted = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.where(counted > 0, counted, np.nan)


def _clicks(lists: Lists) -> dict[str, Floats]:
    if lists.clicks is None:
        return {}
    shown, clicks = (lists.sum_by_user(counts) for counts in (lists.filled, lists.clicks))
    shown = np.where(shown > 0, shown, np.nan)
    return {"impressions": shown, "click_rate": clicks / shown}


KINDS = {"scores": score_rows, "lists": list_rows, "users": user_rows}


def _schema(kind: str, dataset: Dataset) -> pa.Schema:
    return {"scores": SCORES, "lists": LOGGED if dataset.logs else LISTS, "users": USERS}[kind]


def write_parquet(kind: str, auditor: Auditor, file: BinaryIO) -> None:
    with pq.ParquetWriter(file, _schema(kind, auditor.study.dataset)) as writer:
        for table in KINDS[kind](auditor, auditor.spec.systems):
            writer.write_table(table)


def to_frame(
    kind: str, auditor: Auditor, systems: Mapping[str, System] | None = None
) -> pd.DataFrame:
    schema = _schema(kind, auditor.study.dataset)
    tables = KINDS[kind](auditor, systems or auditor.spec.systems)
    return pa.concat_tables([schema.empty_table(), *tables]).to_pandas()


def first_lists(auditor: Auditor, system: System) -> Ints:
    """Give a system's lists in its first fold. Row u is the first list of user u."""
    lists = auditor.predictions({"": system}, "lists")[""][0].lists
    assert lists is not None
    return lists.first_of_each_user()


def listed_users(dataset: Dataset, lists: Ints, most: int) -> list[str]:
    return dataset.user_ids[np.flatnonzero(lists[:, 0] >= 0)[:most]].tolist()


def side_by_side(dataset: Dataset, user: str, lists: Mapping[str, Ints]) -> pd.DataFrame:
    """Set the titles in one user's lists side by side, with a column for each system."""
    index = dataset.user_ids.get_indexer([user.strip()])[0]
    if not 0 <= index < min(map(len, lists.values())):
        raise InputError(f"There is no list for the user {user!r}. Check the id.")
    columns: dict[str, object] = {}
    for title, table in lists.items():
        items = table[index]
        columns["Rank"] = np.arange(1, len(items) + 1)
        columns[title] = np.where(items >= 0, dataset.item_names[items], "")
    return pd.DataFrame(columns)


def _each(
    auditor: Auditor, systems: Mapping[str, System]
) -> Iterator[tuple[str, int, Predictions]]:
    for name, system in systems.items():
        folds = auditor.predictions({name: system})[name]
        for fold, made in zip(folds_of(system, auditor.study), folds, strict=True):
            yield name, fold, made


def _group_codes(study: Study, fold: int, pairs: Pairs) -> Ints:
    grouping = Joiner(study).grouping((fold,))
    return grouping.of_pairs(pairs.user, pairs.item, np.zeros(len(pairs), np.int8))


def _ids(ids: pd.Index, index: Ints) -> pa.Array:
    return pa.array(ids, pa.large_string()).take(pa.array(index, mask=index < 0))


def _table(schema: pa.Schema, name: str, fold: int, *columns: object) -> pa.Table:
    arrays = [pa.array(column) if isinstance(column, np.ndarray) else column for column in columns]
    size = len(arrays[0])  # type: ignore[arg-type]
    lead = [pa.repeat(name, size), pa.repeat(max(fold, 0), size)]
    return pa.table([*lead, *arrays], names=schema.names).cast(schema)
