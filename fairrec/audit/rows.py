"""Row-level results with the user's own ids. These are for the owner of the data alone."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairrec.audit.auditor import Auditor
from fairrec.audit.outcomes import Outcome, folds_of
from fairrec.audit.spec import System
from fairrec.base import Ints

_TEXT, _INT = pa.string(), pa.int32()
LISTS = pa.schema({"system": _TEXT, "fold": _INT, "user": _TEXT, "rank": _INT, "item": _TEXT})
SCORES = pa.schema(
    {"system": _TEXT, "fold": _INT, "user": _TEXT, "item": _TEXT, "group": _TEXT}
    | {"relevant": pa.bool_(), "score": pa.float64()}
)


def list_rows(auditor: Auditor, systems: Mapping[str, System]) -> Iterator[pa.Table]:
    """A table per system and fold: system, fold, user, rank (from 1), item."""
    dataset = auditor.study.dataset
    for name, fold, outcome in _each(auditor, systems):
        assert outcome.lists is not None
        user, place = np.nonzero(outcome.lists >= 0)
        users, items = (
            _ids(dataset.user_ids, user),
            _ids(dataset.item_ids, outcome.lists[user, place]),
        )
        yield _table(LISTS, name, fold, users, place + 1, items)


def score_rows(auditor: Auditor, systems: Mapping[str, System]) -> Iterator[pa.Table]:
    """A table per system and fold, with a row for each judged pair."""
    study, dataset = auditor.study, auditor.study.dataset
    for name, fold, outcome in _each(auditor, systems):
        if outcome.scores is not None:
            pairs = study.heldout(fold) if outcome.pairs is None else outcome.pairs
            ids = _ids(dataset.user_ids, pairs.user), _ids(dataset.item_ids, pairs.item)
            group = _ids(pd.Index(study.groups.labels, dtype=str), pairs.group)
            relevant = pairs.relevant if outcome.pairs is None else pa.nulls(len(pairs))
            yield _table(
                SCORES,
                name,
                fold,
                *ids,
                group,
                relevant,
                pa.array(outcome.scores, from_pandas=True),
            )


def write_parquet(tables: Iterator[pa.Table], schema: pa.Schema, file: Path | BinaryIO) -> None:
    with pq.ParquetWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(table)


def to_frame(tables: Iterator[pa.Table], schema: pa.Schema) -> pd.DataFrame:
    return pa.concat_tables([schema.empty_table(), *tables]).to_pandas()


def _each(auditor: Auditor, systems: Mapping[str, System]) -> Iterator[tuple[str, int, Outcome]]:
    for name, system in systems.items():
        outcomes = auditor.outcomes({name: system})[name]
        for fold, outcome in zip(folds_of(system, auditor.study), outcomes, strict=True):
            yield name, fold, outcome


def _ids(ids: pd.Index, index: Ints) -> pa.Array:
    return pa.array(ids, pa.large_string()).take(pa.array(index, mask=index < 0))


def _table(schema: pa.Schema, name: str, fold: int, *columns: object) -> pa.Table:
    arrays = [pa.array(column) if isinstance(column, np.ndarray) else column for column in columns]
    size = len(arrays[0])  # type: ignore[arg-type]
    lead = [pa.repeat(name, size), pa.repeat(max(fold, 0), size)]
    return pa.table([*lead, *arrays], names=schema.names).cast(schema)
