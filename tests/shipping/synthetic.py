"""A synthetic recommender with candidates for each user, and an audit of it."""

from functools import cache

import numpy as np
import pandas as pd

import fairrec

SIZE = 5
ERA = {"column": "era"}


@cache
def frames(users=400, items=240, depth=60):
    """Its scores favour old items, and show women romance and men none."""
    rng = np.random.default_rng(0)
    user_ids, item_ids = np.arange(100, 100 + users), np.array([f"i{n}" for n in range(items)])
    old, romance, woman = rng.random(items) < 0.4, rng.random(items) < 0.3, rng.random(users) < 0.4
    taste = rng.normal(size=(users, 4)) @ rng.normal(size=(4, items)) / 2 + rng.normal(size=items)
    user, item = np.nonzero(taste + 2 * rng.normal(size=taste.shape) > 3)
    ratings = pd.DataFrame({"user": user_ids[user], "item": item_ids[item], "rating": 5})
    held = rng.random(len(ratings)) < 0.3
    score = taste + old + 0.7 * np.where(woman, 1, -1)[:, None] * romance
    best = np.argsort(-score, axis=1)[:, :depth]
    candidates = {
        "user": user_ids.repeat(depth),
        "item": item_ids[best.ravel()],
        "rank": np.tile(np.arange(1, depth + 1), users),
        "score": np.take_along_axis(score, best, axis=1).ravel(),
    }
    genres = np.char.add(np.where(romance, "Romance", "Drama"), np.where(old, "|Classic", ""))
    about = {"era": np.where(old, "old", "new"), "genres": genres}
    sellers = np.char.add("s", (np.arange(items) // 2).astype(str))
    return {
        "ratings": ratings[~held],
        "heldout": ratings[held],
        "users": pd.DataFrame({"user": user_ids, "gender": np.where(woman, "F", "M")}),
        "items": pd.DataFrame({"item": item_ids, "seller": sellers} | about),
        "candidates": pd.DataFrame(candidates),
    }


def audited(steps, attribute=ERA, kind="lists", candidates=None, **evaluation):
    """The system is named “fixed”, and “plain” without its steps."""
    data = dict(frames())
    own = data.pop("candidates")
    plain = {kind: own if candidates is None else candidates}
    return fairrec.run_audit(
        **data,
        attribute=attribute,
        systems={"plain": plain, "fixed": plain | {"steps": steps}},
        evaluation={"list_size": SIZE, "resamples": 0, "try_remedies": False} | evaluation,
    )


def rows(lists, system=None):
    """A set of (user, item, rank), with ids as text."""
    lists = lists if system is None else lists[lists["system"] == system]
    return set(
        zip(lists["user"].astype(str), lists["item"].astype(str), lists["rank"], strict=True)
    )
