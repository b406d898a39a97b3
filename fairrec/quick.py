"""The four usual list metrics from two DataFrames, with no audit around them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from fairrec.audit.uploaded import RankedRows
from fairrec.base import InputError, Ints
from fairrec.data.dataset import Output
from fairrec.data.frame import Frame
from fairrec.data.outputs import check_one_list_each
from fairrec.metrics.accuracy import list_accuracy
from fairrec.metrics.diversity import coverage
from fairrec.metrics.list_set import ListSet
from fairrec.sparse import Rows


def list_metrics(
    lists: pd.DataFrame, heldout: pd.DataFrame, catalogue: Collection[object], size: int = 10
) -> dict[str, float]:
    """NDCG, precision, recall and coverage, by the rules of an audit.

    `lists` has the columns user, item and rank. `heldout` has user and item, and only relevant
    rows. Nothing is guessed here, so the ids must have one type throughout. Each user has one
    list: a rank that two of her items share is an error.

    >>> lists = pd.DataFrame({"user": [1, 1, 2, 2], "item": list("abac"), "rank": [1, 2, 1, 2]})
    >>> liked = pd.DataFrame({"user": [1, 2], "item": ["a", "d"]})
    >>> list_metrics(lists, liked, catalogue=list("abcd"), size=2)
    {'ndcg': 0.5, 'precision': 0.25, 'recall': 0.5, 'coverage': 0.75}
    """
    for name, frame, columns in (
        ("lists", lists, ["user", "item", "rank"]),
        ("heldout", heldout, ["user", "item"]),
    ):
        if (
            not set(columns) <= set(frame)
            or frame.empty
            or frame[columns[:2]].isna().any(axis=None)
        ):
            raise InputError(
                f"{name} needs rows with the columns {', '.join(columns)}, and no missing id."
            )
    known = pd.Index(catalogue).unique().to_series()
    n_users, (listed_user, held_user) = _indices("user", lists["user"], heldout["user"])
    n_items, (_, listed_item, held_item) = _indices("item", known, lists["item"], heldout["item"])

    output = Output(listed_user, listed_item, lists["rank"].to_numpy(float, na_value=np.nan), None)
    ranking = RankedRows(output, by_rank=True, shape=(n_users, n_items))
    if ranking.tied.any():
        named = lists.rename(columns=str).assign(rank=output.rank)
        check_one_list_each(Frame.of("lists", named, time="", score="", rating=""), "lists")
    table = ranking.lists(size)

    pairs = np.sort(held_user * np.int64(n_items) + held_item)
    user, item = np.divmod(pairs[np.r_[True, pairs[1:] != pairs[:-1]]], n_items)
    truth = Rows(np.searchsorted(user, np.arange(n_users + 1)), item.astype(np.int32))
    means = {
        name: float(np.nanmean(values)) for name, values in list_accuracy(table, truth).items()
    }
    covered = coverage(ListSet(table, len(known)))
    return means | {"coverage": float(covered.value) if covered else np.nan}


def _indices(side: str, *columns: pd.Series) -> tuple[int, list[Ints]]:
    """Numbers for the ids of all columns, in order of first appearance."""
    if len({pd.api.types.is_numeric_dtype(np.asarray(column[:1])) for column in columns}) > 1:
        raise InputError(f"Some {side} ids are numbers and others text. Give them all one type.")
    codes, distinct = pd.factorize(pd.concat(columns, ignore_index=True))
    return len(distinct), np.split(
        codes.astype(np.int32), np.cumsum([len(c) for c in columns[:-1]])
    )
