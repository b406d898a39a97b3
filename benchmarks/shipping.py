"""One request of 100 candidates: the shipped reranker against the same join and sort in pandas."""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fairrec
from benchmarks.common import table

USERS, ITEMS, CANDIDATES, SIZE = 2000, 20_000, 100, 10
STEPS: dict[str, dict[str, Any]] = {
    "popularity": {"kind": "popularity", "beta": 0.3},
    "align": {"kind": "align"},
    "balance": {"kind": "balance"},
    "diversify": {"kind": "diversify", "strength": 8},
}


def synthetic() -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Ratings and items, and each user's scored candidates."""
    rng = np.random.default_rng(0)
    chance = 1 / np.arange(20, ITEMS + 20)
    drawn = [rng.choice(ITEMS, 2 * CANDIDATES, False, chance / chance.sum()) for _ in range(USERS)]
    user, (rated, offered) = np.arange(USERS).repeat(CANDIDATES), np.hsplit(np.array(drawn), 2)
    old = rng.random(ITEMS) < 0.4
    data = {
        "ratings": pd.DataFrame({"user": user, "item": rated.ravel()}),
        "items": pd.DataFrame({"item": np.arange(ITEMS), "era": np.where(old, "old", "new")}),
    }
    score = rng.random(len(user)) + 0.1 * old[offered.ravel()]
    return data, pd.DataFrame({"user": user, "item": offered.ravel(), "score": score})


def in_pandas(prices: pd.DataFrame, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The least that any step needs: one figure for each item, joined by a prepared index."""
    rows = pd.DataFrame({"item": items, "score": scores}).join(prices, on="item")
    rows["score"] += rows["price"].fillna(0)
    return rows.sort_values("score", ascending=False)["item"].to_numpy()[:SIZE]


def microseconds(*rivals: Callable[[], object]) -> list[float]:
    """Each one's least processor time over many short turns, taken in alternation."""
    turns = [
        [timeit.timeit(rival, timer=time.process_time, number=20) / 20 for rival in rivals]
        for _ in range(100)
    ]
    return (1e6 * np.min(turns, axis=0)).tolist()


def rows() -> Iterator[list[object]]:
    data, scores = synthetic()
    systems = {name: {"scores": scores, "steps": [step]} for name, step in STEPS.items()}
    audit = fairrec.run_audit(**data, attribute="era", systems=systems, evaluation={"resamples": 0})
    by_group = audit.reranker("balance").remedy
    rule = by_group.steps[0]
    ids, price = np.array(by_group.items), rule.prices[0][rule.item_group]
    request = scores[:CANDIDATES]
    own = request["score"].to_numpy()
    for kind, as_ids in {"integers": np.int64, "text": object}.items():
        items = request["item"].to_numpy().astype(str).astype(as_ids)
        prices = pd.DataFrame({"price": price}, ids.astype(as_ids).tolist())
        rival = partial(in_pandas, prices, items, own)
        for name in STEPS:
            ours = partial(audit.reranker(name).rerank_one, items, own, user=0)
            assert name != "balance" or (ours() == rival()).all()
            mine, theirs = microseconds(ours, rival)
            yield [name, kind, round(mine), round(theirs), f"{theirs / mine:.1f}×"]


def run() -> None:
    header = ["Step", "Ids", "fairrec (µs)", "pandas (µs)", "Faster by"]
    table("One request of 100 candidates", header, rows())
