"""A synthetic log, and what plain pandas makes of it."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01", tz="UTC")


def world(seed=0, users=200, items=40, requests=800, size=4, days=21):
    """The log, its users and its items. A few users ask often, and lists can repeat an item."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1, users)
    user = rng.choice(users, requests, p=activity / activity.sum())
    seconds = rng.choice(days * 86_400, requests, replace=False)
    position = np.tile(np.arange(1, size + 1), requests)
    log = pd.DataFrame(
        {
            "request_id": np.repeat(np.arange(requests), size),
            "user_id": np.repeat(user, size),
            "timestamp": START + pd.to_timedelta(np.repeat(seconds, size), "s"),
            "item_id": rng.integers(items, size=len(position)),
            "position": position,
            "click": (rng.random(len(position)) < 0.3 / position).astype(int),
        }
    )
    people = pd.DataFrame({"user_id": range(users), "gender": np.resize(["F", "M"], users)})
    things = pd.DataFrame({"item_id": range(items), "kind": np.resize(["a", "b", "c"], items)})
    return log.sort_values(["timestamp", "position"], ignore_index=True), people, things


def by_pandas(log, profiles):
    """Each group's click rate, and for groups of items their share of exposure."""
    key, column = profiles.columns
    rows = log.merge(profiles, on=key).assign(weight=lambda r: 1 / np.log2(r["position"] + 1))
    found = {("click_rate", g): rate for g, rate in rows.groupby(column)["click"].mean().items()}
    if key == "item_id":
        shares = rows.groupby(column)["weight"].sum() / rows["weight"].sum()
        found |= {("exposure_share", g): share for g, share in shares.items()}
    return found | {("click_rate", ""): log["click"].mean()}


def by_fairrec(audit, system="log"):
    table = audit.metrics.query("system == @system and metric in ('click_rate', 'exposure_share')")
    return table.set_index(["metric", "group"])["value"].to_dict()
