"""A synthetic film catalogue with a long tail, and some planted biases.

- Items: films up to 1990 are liked more often (their log-odds are `OLD_FILM_BONUS` higher), so
  models score them higher and list them more.
- Users: women pick `RANDOM_PICKS` of their films at random instead of by taste, so their lists
  are less accurate.

- An intersection: users over 55 in the South pick `OVERLOOKED_PICKS` at random, whatever their
  gender. Neither age nor region matters by itself.
- A provider: the films of the largest studio are all little known, so lists pass them over.

Genre is independent of everything. `biased=False` plants no bias.
"""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from fairrec.base import Ints

OLD_FILM_BONUS = 0.8
RANDOM_PICKS = 0.35
OVERLOOKED_PICKS = 0.9
TASTES = 4
STUDIOS = 150

_ADJECTIVES = (
    "Silent Crimson Last Hidden Golden Broken Distant Midnight Electric Paper Winter Wandering "
    "Iron Hollow Burning Gentle Second Forgotten Glass Restless Northern Velvet Salt Patient"
)
_NOUNS = (
    "Harbour Garden Signal Orchard Frontier Lantern River Verdict Carnival Compass Archive Summit "
    "Tide Station Mirror Meadow Engine Letter Island Parade Bridge Kingdom Voyage Promise Circus"
)
_FIRMS = ("Pictures", "Films", "Studios", "Media")
_GENRES = ("Action", "Comedy", "Documentary", "Drama", "Romance", "Thriller")


@cache
def demo_frames(
    biased: bool = True, seed: int = 0, n_users: int = 900, n_items: int = 600
) -> dict[str, pd.DataFrame]:
    """`ratings`, `users` and `items`. Treat them as read-only."""
    rng = np.random.default_rng(seed)
    titles = rng.permutation(
        [f"The {a} {n}" for a, n in product(_ADJECTIVES.split(), _NOUNS.split())]
    )
    year = rng.integers(1968, 2021, n_items)
    items = pd.DataFrame(
        {
            "item": np.arange(1, n_items + 1),
            "title": [f"{title} ({y})" for title, y in zip(titles, year, strict=False)],
            "genres": ["|".join(sorted(set(rng.choice(_GENRES, 2)))) for _ in range(n_items)],
        }
    )
    studios, studio = _studios(seed, n_items)
    items["studio"] = studios[studio]
    users = pd.DataFrame(
        {
            "user": np.arange(1, n_users + 1),
            "gender": rng.choice(["Women", "Men"], n_users, p=[0.4, 0.6]),
            "age": rng.integers(18, 71, n_users),
            "region": rng.choice(["North", "East", "South", "West"], n_users),
        }
    )

    affinity = rng.normal(size=(n_users, TASTES)) @ rng.normal(size=(TASTES, n_items)) / TASTES**0.5
    fame = -0.9 * np.log(rng.permutation(n_items) + 6)
    activity = rng.lognormal(4.1, 0.5, n_users).clip(12, n_items // 3).astype(int)
    at_random = biased * RANDOM_PICKS * (users["gender"] == "Women").to_numpy()
    overlooked = ((users["age"] > 55) & (users["region"] == "South")).to_numpy()
    at_random[overlooked] = biased * OVERLOOKED_PICKS
    if biased:
        fame[studio == 0] = np.median(fame)
    by_taste = np.exp(fame + 1.3 * affinity)
    by_taste /= by_taste.sum(axis=1, keepdims=True)
    chance = (1 - at_random[:, None]) * by_taste + at_random[:, None] / n_items
    order = np.argsort(rng.exponential(size=chance.shape) / chance, axis=1)
    user, place = np.nonzero(np.arange(n_items) < activity[:, None])
    item = order[user, place]

    quality = rng.normal(0, 0.6, n_items) + biased * OLD_FILM_BONUS * (year <= 1990)
    liking = quality[item] + rng.normal(0, 0.5, n_users)[user] + 1.6 * affinity[user, item]
    stars = 1 + np.digitize(liking + rng.logistic(size=len(user)), [-1.6, 0, 1.6, 3.6])
    ratings = pd.DataFrame({"user": user + 1, "item": item + 1, "rating": stars})
    return {"ratings": ratings, "users": users, "items": items}


def _studios(seed: int, n_items: int) -> tuple[np.ndarray, Ints]:
    """Their names, from the largest down, and each film's studio."""
    rng = np.random.default_rng([seed, 1])
    names = [f"{word} {kind}" for word in (_ADJECTIVES + " " + _NOUNS).split() for kind in _FIRMS]
    weights = 1 / (np.arange(STUDIOS) + 3)
    places = (np.arange(n_items) + 0.5) / n_items * weights.sum()
    return rng.permutation(names)[:STUDIOS], rng.permutation(weights.cumsum().searchsorted(places))
