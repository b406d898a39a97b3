"""The four usual list metrics from two DataFrames, with no audit around them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from fairrec.base import InputError, Ints
from fairrec.data.frame import Frame
from fairrec.data.lists import Impressions, assign_positions, build_lists
from fairrec.data.outputs import check_one_list_each
from fairrec.metrics.accuracy import list_accuracy
from fairrec.metrics.diversity import coverage
from fairrec.metrics.list_set import ListSet
from fairrec.sparse import Rows


def list_metrics(
    lists: pd.DataFrame, heldout: pd.DataFrame, catalogue: Collection[object], size: int = 10
) -> dict[str, float]:
    """Compute NDCG, precision, recall and coverage by the rules of an audit.

    Nothing is guessed here, so the ids must have one type throughout.

    Args:
        lists: The columns user, item and rank. Ranks are positions, as in an audit, so a gap
            leaves a slot empty. A rank in a list that two items share is an error.
        heldout: The columns user and item, with only the relevant rows.
        catalogue: The ids of all items that could be recommended, for coverage.
        size: The number of positions that count in each list.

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

    rank = lists["rank"].to_numpy(float, na_value=np.nan)
    every_item = np.arange(n_items, dtype=np.int32)
    rows = Impressions.one_list_each(listed_user, listed_item, rank)
    parts = assign_positions("lists", [rows], n_users, every_item).parts
    shown = build_lists("lists", parts, (n_users, size), every_item)
    if shown.spilled:
        named = lists.rename(columns=str).assign(rank=rank)
        check_one_list_each(Frame.of("lists", named, time="", score="", rating=""), "lists")
    table = shown.items

    pairs = np.sort(held_user * np.int64(n_items) + held_item)
    user, item = np.divmod(pairs[np.r_[True, pairs[1:] != pairs[:-1]]], n_items)
    truth = Rows(np.searchsorted(user, np.arange(n_users + 1)), item.astype(np.int32))
    means = {
        name: float(np.nanmean(values)) for name, values in list_accuracy(table, truth).items()
    }
    covered = coverage(ListSet(table, len(known)))
    return means | {"coverage": float(covered.value) if covered else np.nan}


def _indices(side: str, *columns: pd.Series) -> tuple[int, list[Ints]]:
    """Number the ids by first appearance. Returns how many there are, and each column's numbers."""
    if len({pd.api.types.is_numeric_dtype(np.asarray(column[:1])) for column in columns}) > 1:
        raise InputError(f"Some {side} ids are numbers and others text. Give them all one type.")
    codes, distinct = pd.factorize(pd.concat(columns, ignore_index=True))
    return len(distinct), np.split(
        codes.astype(np.int32), np.cumsum([len(c) for c in columns[:-1]])
    )
