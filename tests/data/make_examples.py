"""Write the synthetic example files: `python tests/data/make_examples.py`."""

import gzip
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parents[2] / "data"
USERS, ITEMS, RATED, HELD_OUT = 60, 48, 20, 4
GENRES = ["Comedy", "Drama", "Mystery", "Science Fiction"]
WORDS = (
    ["Amber", "Distant", "Hollow", "Paper", "Quiet", "Second", "Silver", "Winter"],
    ["Bridge", "Harbour", "Lantern", "Meadow", "Orchard", "Signal"],
)


def tables():
    random = np.random.default_rng(0)
    users = pd.DataFrame(
        {
            "user": [f"u{n:02}" for n in range(1, USERS + 1)],
            "gender": random.permutation(["F", "M"] * (USERS // 2)),
            "age": random.integers(18, 70, USERS),
            "region": random.permutation(["North", "South", "West"] * (USERS // 3)),
        }
    )
    years = random.integers(1970, 2021, ITEMS)
    items = pd.DataFrame(
        {
            "item": [f"i{n:02}" for n in range(1, ITEMS + 1)],
            "title": [f"{a} {b} ({y})" for (a, b), y in zip(product(*WORDS), years, strict=True)],
            "genres": [
                "|".join(sorted(random.choice(GENRES, random.integers(1, 3), replace=False)))
                for _ in years
            ],
        }
    )
    fame = random.normal(size=ITEMS)
    taste = random.normal(size=(USERS, 2)) @ random.normal(size=(2, ITEMS)) * 0.6 + 0.5 * fame
    picks = np.argsort(-(fame + random.gumbel(size=taste.shape)), axis=1)[:, :RATED]
    user, item = np.repeat(np.arange(USERS), RATED), picks.ravel()
    stars = 3.2 + taste[user, item] + random.normal(0, 0.5, len(user))
    held = np.tile(np.arange(RATED) >= RATED - HELD_OUT, USERS)
    rated = pd.DataFrame(
        {
            "user": users["user"].to_numpy()[user],
            "item": items["item"].to_numpy()[item],
            "rating": stars.round().clip(1, 5).astype(int),
            "timestamp": 1_640_995_200 + np.sort(random.integers(0, 9e7, picks.shape)).ravel(),
        }
    )
    scores = pd.DataFrame(product(users["user"], items["item"]), columns=["user", "item"])
    scores["score"] = (taste + 0.5 * fame + random.normal(0, 0.6, taste.shape)).round(3).ravel()
    scores = scores.drop(index=(user * ITEMS + item)[~held])
    lists = scores.sort_values(["user", "score"], ascending=[True, False]).groupby("user").head(20)
    lists = lists[["user", "item"]].assign(rank=lists.groupby("user").cumcount() + 1)
    plays = rated[~held][["user", "item"]].assign(plays=np.exp(stars[~held]).astype(int) + 1)
    plain = {"ratings": rated[~held], "heldout": rated[held], "users": users, "items": items}
    return plain | {
        "lists": lists,
        "scores": scores,
        "plays": plays,
        "log": log(items["item"].to_numpy()),
    }


def log(items, visitors=600, visits=3, positions=4):
    """Six weeks of other users' lists. Phone users in the North click a third as often."""
    random = np.random.default_rng(1)
    users = pd.DataFrame(
        {
            "user": [f"v{n:03}" for n in range(1, visitors + 1)],
            "gender": random.choice(["F", "M"], visitors),
            "age": random.integers(18, 70, visitors),
            "region": random.choice(["North", "South", "West"], visitors),
            "device": random.choice(["phone", "desktop"], visitors),
        }
    )
    requests = users.loc[users.index.repeat(visits)]
    minutes = pd.to_timedelta(random.integers(42 * 24 * 60, size=len(requests)), "min")
    requests = requests.assign(time=pd.Timestamp("2026-01-05") + minutes).sort_values("time")
    rows = requests.reset_index(drop=True).loc[np.arange(len(requests)).repeat(positions)]
    shown = np.argsort(random.normal(size=ITEMS) + random.gumbel(size=(len(requests), ITEMS)))
    position = np.tile(np.arange(1, positions + 1), len(requests))
    overlooked = (rows["region"] == "North") & (rows["device"] == "phone")
    click = random.random(len(rows)) < np.where(overlooked, 0.1, 0.3) / np.sqrt(position)
    rows = rows.assign(
        position=position, item=items[shown[:, -positions:].ravel()], click=1 * click
    )
    return rows[["time", "user", "position", "item", "click", *users.columns[1:]]]


def main():
    made = tables()
    for name, table in made.items():
        table.to_csv(FOLDER / f"{name}.csv", index=False)
    ratings = made["ratings"]
    ratings.drop(columns="rating").to_csv(FOLDER / "clicks.csv", index=False)
    joined = ratings.merge(made["users"]).merge(made["items"][["item", "genres"]])
    joined.to_csv(FOLDER / "ratings-with-attributes.csv", index=False)

    ratings.to_csv(FOLDER / "ratings.tsv", sep="\t", index=False)
    ratings.to_json(FOLDER / "ratings.jsonl", orient="records", lines=True)
    ratings.to_parquet(FOLDER / "ratings.parquet", index=False)
    ratings.to_excel(FOLDER / "ratings.xlsx", sheet_name="ratings", index=False)
    typed = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
    ratings.to_csv(FOLDER / "ratings.inter", sep="\t", header=typed, index=False)
    bare = ratings.to_csv(header=False, index=False)
    (FOLDER / "ratings.dat").write_text(bare.replace(",", "::"))
    packed = gzip.compress((FOLDER / "ratings.csv").read_bytes(), mtime=0)
    (FOLDER / "ratings.csv.gz").write_bytes(packed)
    with zipfile.ZipFile(FOLDER / "dataset.zip", "w") as archive:
        for name in ("ratings.csv", "users.csv", "items.csv"):
            content = (FOLDER / name).read_bytes()
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
