"""Synthetic data of awkward shapes and large sizes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import tomli_w

USERS_AT_ONCE = 10_000


def saved(spec: dict[str, Any], folder: Path) -> Path:
    (path := folder / "spec.toml").write_text(tomli_w.dumps(spec))
    return path


def generate(
    folder: Path, users: int, items: int, ratings: int, groups: int = 2, huge_user: bool = False
) -> dict[str, Any]:
    """Write the three files, and return the spec's `data` and `attribute`."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1, users)
    fame = (rng.permutation(items) + 20.0) ** -1.1
    # A pair is user × items + item. Every item gets a rating, and a huge user 0 rates them all.
    pairs = np.arange(items) if huge_user else np.empty(0, np.int64)
    pairs = np.union1d(pairs, rng.integers(users, size=items) * items + np.arange(items))
    while (missing := ratings - len(pairs)) > 0:
        user = np.repeat(np.arange(users), rng.multinomial(missing, activity / activity.sum()))
        item = rng.choice(items, missing, p=fame / fame.sum())
        pairs = np.sort(np.r_[pairs, user * items + item])
        pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
    user, item = np.divmod(pairs, items)

    liking = rng.normal(0, 0.6, users)[user] + rng.normal(0, 0.8, items)[item]
    for _ in range(3):
        liking += 0.5 * rng.normal(size=users)[user] * rng.normal(size=items)[item]
    stars = 1 + np.digitize(liking + rng.logistic(size=len(user)), [-3, -1.5, 0, 2])
    tables = {
        "ratings": {"user": user, "item": item, "rating": stars},
        "users": {"user": np.arange(users), "gender": rng.choice(["F", "M"], users)},
        "items": {
            "item": np.arange(items),
            "maker": np.char.add("m", rng.integers(groups, size=items).astype(str)),
        },
    }
    folder.mkdir(exist_ok=True)
    for name, columns in tables.items():
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")
    return {
        "data": {name: str(folder / f"{name}.csv") for name in tables},
        "attribute": [{"column": "maker"}],
    }


SHAPES = {
    "very sparse": partial(generate, users=100_000, items=30_000, ratings=300_000),
    "100,000 items": partial(generate, users=5_000, items=100_000, ratings=500_000),
    "one huge user": partial(generate, users=5_000, items=30_000, ratings=300_000, huge_user=True),
    "50 groups": partial(generate, users=6_000, items=4_000, ratings=1_000_000, groups=50),
}
"""Each takes a folder."""


def scores(folder: Path, users: int, items: int, candidates: int) -> dict[str, Any]:
    """Write a Parquet file of each user's best candidates, and the users. Returns the spec."""
    rng = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    schema = pa.schema({"user": pa.int64(), "item": pa.int64(), "score": pa.float32()})
    with pyarrow.parquet.ParquetWriter(folder / "scores.parquet", schema) as file:
        for first in range(0, users, USERS_AT_ONCE):
            user = np.arange(first, min(first + USERS_AT_ONCE, users))
            shape = len(user), candidates
            # Popular items come first, and adding each one's place makes a user's items distinct.
            item = np.sort((rng.random(shape) ** 3 * (items - candidates)).astype(int), axis=1)
            item = rng.permuted(item + np.arange(candidates), axis=1)
            score = np.sort(rng.random(shape, np.float32), axis=1)[:, ::-1]
            columns = [user.repeat(candidates), item.ravel(), score.ravel()]
            file.write(pa.table(columns, schema=schema))
    people = {"user": np.arange(users), "gender": rng.choice(["F", "M"], users)}
    pyarrow.parquet.write_table(pa.table(people), folder / "users.parquet")
    return {
        "data": {"users": str(folder / "users.parquet")},
        "attribute": [{"column": "gender"}],
        "systems": {"ours": {"scores": str(folder / "scores.parquet")}},
    }


def scores_as_text(folder: Path, users: int, items: int, candidates: int) -> dict[str, Any]:
    """The same scores and users as CSV files, with ids such as “u123”. Returns the spec."""
    spec = scores(folder, users, items, candidates)
    for name in ("scores", "users"):
        parts = pyarrow.parquet.ParquetFile(folder / f"{name}.parquet").iter_batches()
        with (folder / f"{name}.csv").open("wb") as file:
            for number, part in enumerate(parts):
                columns = dict(zip(part.column_names, part.columns, strict=True))
                for side in columns.keys() & {"user", "item"}:
                    digits = columns[side].cast(pa.string())
                    columns[side] = pc.binary_join_element_wise(side[0], digits, "")
                options = pyarrow.csv.WriteOptions(include_header=not number, quoting_style="none")
                pyarrow.csv.write_csv(pa.table(columns), file, options)
    return spec | {
        "data": {"users": str(folder / "users.csv")},
        "systems": {"ours": {"scores": str(folder / "scores.csv")}},
    }
