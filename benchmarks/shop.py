"""A synthetic shop, as a company would export it: CSV files with text ids and rows in no order."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

RATINGS_EACH, HELD_OUT_EACH, CANDIDATES, LIST_SIZE = 15, 3, 40, 10
REQUESTS_EACH, WEEKS = 4, 26
USER_ATTRIBUTES = {"gender": 2, "plan": 3, "device": 4, "channel": 6, "region": 12, "city": 60}
"""Each has this many values. Users also have an age."""
CATEGORIES = 25

Ids = NDArray[np.int64]


class Shop(NamedTuple):
    users: int
    items: int
    sellers: int

    def write(self, folder: Path) -> None:
        """users, items, ratings, heldout, candidates, the lists v1 and v2, and log."""
        rng = np.random.default_rng(0)
        user_ids = pa.array([f"{n:016x}" for n in rng.integers(2**62, size=self.users)])
        item_ids = pa.array([f"SKU-{n:07}" for n in rng.permutation(self.items)])

        def save(name: str, **columns: NDArray) -> None:
            ids = {"user_id": user_ids, "item_id": item_ids}
            table = pa.table({c: ids[c].take(v) if c in ids else v for c, v in columns.items()})
            pyarrow.csv.write_csv(table.take(rng.permutation(len(table))), folder / f"{name}.csv")

        def save_by_user(name: str, items: Ids, **columns: NDArray) -> None:
            """Each argument has a row for each user, or is the same for all."""
            columns |= {"user_id": np.arange(self.users)[:, None], "item_id": items}
            save(name, **{c: np.broadcast_to(v, items.shape).ravel() for c, v in columns.items()})

        def labels(name: str, values: int, count: int) -> NDArray[np.str_]:
            return np.char.add(f"{name} ", _skewed(rng, values, count).astype(str))

        profiles = {name: labels(name, n, self.users) for name, n in USER_ATTRIBUTES.items()}
        save(
            "users", user_id=np.arange(self.users), age=rng.integers(18, 80, self.users), **profiles
        )
        save(
            "items",
            item_id=np.arange(self.items),
            seller=labels("seller", self.sellers, self.items),
            category=labels("category", CATEGORIES, self.items),
        )

        drawn = self._distinct_items(rng, self.users, RATINGS_EACH + 2 * CANDIDATES)
        rated, unrated = np.hsplit(drawn, [RATINGS_EACH])
        offered = unrated[:, :CANDIDATES]
        save_by_user("ratings", rated, rating=rng.integers(1, 6, rated.shape))
        held = rng.permuted(unrated, axis=1)[:, :HELD_OUT_EACH]
        save_by_user("heldout", held, rating=rng.integers(3, 6, held.shape))
        fame = -np.log1p(offered)
        save_by_user("candidates", offered, score=(fame + rng.normal(size=fame.shape)).round(4))
        ranks = np.arange(1, LIST_SIZE + 1)
        save_by_user("v1", offered[:, :LIST_SIZE], rank=ranks)
        save_by_user("v2", np.sort(offered, axis=1)[:, :LIST_SIZE], rank=ranks)

        requests = self.users * REQUESTS_EACH
        seconds = rng.integers(WEEKS * 7 * 86_400, size=requests)
        position = np.tile(ranks, requests)
        save(
            "log",
            user_id=_skewed(rng, self.users, requests).repeat(LIST_SIZE),
            timestamp=(np.datetime64("2024-01-01T00:00:00") + seconds).repeat(LIST_SIZE),
            item_id=self._distinct_items(rng, requests, LIST_SIZE).ravel(),
            position=position,
            click=rng.random(len(position)) < 0.1 / position,
        )

    def _distinct_items(self, rng: np.random.Generator, rows: int, each: int) -> Ids:
        """Adding its place to each of a row's sorted draws makes them distinct."""
        drawn = np.sort(_skewed(rng, self.items - each, (rows, each)), axis=1)
        return rng.permuted(drawn + np.arange(each), axis=1)


def _skewed(rng: np.random.Generator, values: int, shape: int | tuple[int, int]) -> Ids:
    """Whole numbers below `values`, of which the low ones are far more common."""
    return (values * rng.random(shape) ** 2).astype(np.int64)
