"""Synthetic users with six attributes, and lists whose accuracy is planted."""

import numpy as np
import pandas as pd

from fairrec import run_audit

SIZE, LIKED = 10, 12


def people(rng, count=1000):
    """Women in the North are 8% of them."""
    labels = [
        "|".join(sorted(set(rng.choice(["news", "sport", "film", "music"], 2))))
        for _ in range(count)
    ]
    return pd.DataFrame(
        {
            "user": np.arange(count),
            "gender": rng.choice(["Women", "Men"], count, p=[0.4, 0.6]),
            "region": rng.choice(["North", "East", "South", "West", "Centre"], count),
            "device": rng.choice(["phone", "tablet", "desktop"], count, p=[0.6, 0.1, 0.3]),
            "plan": rng.choice(["free", "paid"], count),
            "age": rng.integers(18, 80, count),
            "interests": labels,
        }
    )


def recommendations(rng, factor, rate=0.3):
    """Lists and held-out items. A slot is a hit with the user's own chance times her `factor`."""
    count = len(factor)
    chance = rng.beta(4, 4 / rate - 4, count) * factor
    hit, slot = rng.random((count, SIZE)) < chance[:, None], np.arange(SIZE)
    lists = pd.DataFrame(
        {
            "user": np.arange(count).repeat(SIZE),
            "item": np.where(hit, slot, LIKED + slot).ravel(),
            "rank": np.tile(slot + 1, count),
        }
    )
    heldout = pd.DataFrame(
        {"user": np.arange(count).repeat(LIKED), "item": np.tile(np.arange(LIKED), count)}
    )
    return lists, heldout


def scanned(seed, plant=None, count=1000, systems=1, resamples=400, **more):
    """`plant` takes the users, and gives the factor on each one's accuracy."""
    rng = np.random.default_rng(seed)
    users = people(rng, count)
    factor = np.ones(count) if plant is None else np.asarray(plant(users), float)
    made = [recommendations(rng, factor) for _ in range(systems)]
    return run_audit(
        users=users,
        heldout=made[0][1],
        systems={f"system {n}": {"lists": lists} for n, (lists, _) in enumerate(made)},
        evaluation={"resamples": resamples, "seed": seed},
        **{"scan": True} | more,
    )


def northern_women(users):
    return 1 - 0.5 * ((users["gender"] == "Women") & (users["region"] == "North"))
