"""Recommenders whose truth is known, on any ratings."""

import numpy as np
import pandas as pd

from fairrec import run_audit

SIZE = 10


def split(ratings, seed=0):
    held = ratings.sample(frac=0.2, random_state=seed)
    return ratings.drop(held.index), held


def top(candidates, size=SIZE):
    """The first rows of each user, as lists."""
    lists = candidates.groupby("user").head(size)[["user", "item"]]
    return lists.assign(rank=lists.groupby("user").cumcount() + 1)


def perfect(held, seed=0):
    """Each user's relevant held-out items, and nothing else."""
    return top(held[held["rating"] >= 4].sample(frac=1, random_state=seed))


def uniform(train, seed=0):
    """Unrated items, drawn uniformly."""
    rng, users, items = np.random.default_rng(seed), train["user"].unique(), train["item"].unique()
    drawn = pd.DataFrame({"user": users.repeat(8 * SIZE)})
    drawn = drawn.assign(item=rng.choice(items, len(drawn))).drop_duplicates()
    merged = drawn.merge(train[["user", "item"]], how="left", indicator=True)
    return top(merged[merged["_merge"] == "left_only"])


def trained(train, held, model, size=60):
    """A built-in model's candidates, best first."""
    settings = {"list_size": size, "resamples": 0}
    lists = run_audit(train, heldout=held, systems={"x": model}, evaluation=settings).lists()
    return lists[["user", "item", "rank"]].astype(int).sort_values(["user", "rank"])


def spoilt(lists, others, users):
    """`lists`, with those of `others` for these users."""
    return pd.concat([lists[~lists["user"].isin(users)], others[others["user"].isin(users)]])


def verdicts(audit, topic, system="mine"):
    checks = audit.checks
    rows = checks[(checks["topic"] == topic) & (checks["system"] == system)]
    return dict(zip(rows["group"], rows["verdict"], strict=True))
