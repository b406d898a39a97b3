"""A synthetic log of an A/B test on the demo's users and films, with two planted changes.

- Over time: from `CHANGE` on, both versions show films from after 1990 less, as if new titles had
  lost their tags.
- Between versions: the candidate keeps to the best-known films. Men click them more than what the
  current version shows, and women less.

Some users come far more often than others, traffic varies, and the last week is partial.
"""

from functools import cache

import numpy as np
import pandas as pd

from fairrec.data.demo import demo_frames

START, CHANGE, END = (np.datetime64(day, "s") for day in ("2026-01-05", "2026-02-23", "2026-03-26"))
NEW_FILMS_KEPT = 0.6
"""The odds that a film from after 1990 is shown fall to this share."""

POSITIONS = 5
REQUESTS = 12_000
CANDIDATE_CLICKS = {"Men": 1.45, "Women": 0.8}


@cache
def demo_log(seed: int = 0) -> pd.DataFrame:
    """user, time, position, item, click, version. Treat it as read-only."""
    frames, rng = demo_frames(), np.random.default_rng([seed, 1])
    users, items = frames["users"], frames["items"]
    in_candidate = rng.permutation(len(users)) % 2 == 1
    appetite = rng.permutation(rng.lognormal(0, 0.6, len(users) // 2 + 1))
    visits = np.empty(len(users))
    for arm in (in_candidate, ~in_candidate):  # so that the two get equal traffic
        visits[arm] = appetite[: arm.sum()]
    user = np.repeat(np.arange(len(users)), np.round(REQUESTS * visits / visits.sum()).astype(int))

    days = np.arange(START, END, np.timedelta64(1, "D"))
    traffic = 1 + 0.25 * np.sin(np.arange(len(days)) / 9)
    seconds = rng.integers(24 * 3600, size=len(user)).astype("m8[s]")
    time = rng.choice(days, len(user), p=traffic / traffic.sum()) + seconds

    raters = (
        frames["ratings"]["item"].value_counts().reindex(items["item"], fill_value=1).to_numpy()
    )
    is_new = items["title"].str.extract(r"\((\d{4})\)$")[0].astype(int).to_numpy() > 1990
    shown = np.empty((len(user), POSITIONS), np.int64)
    for is_candidate, is_later in np.ndindex(2, 2):
        odds = raters ** (2.0 if is_candidate else 1.0) * np.where(
            is_new & is_later, NEW_FILMS_KEPT, 1
        )
        requests = (in_candidate[user] == is_candidate) & ((time >= CHANGE) == is_later)
        shown[requests] = _distinct_draws(rng, odds / odds.sum(), int(requests.sum()))

    interest = 0.16 * rng.lognormal(0, 0.2, len(users))
    interest *= np.where(in_candidate, users["gender"].map(CANDIDATE_CLICKS), 1)
    clicked = rng.random(shown.shape) < interest[user, None] / np.sqrt(np.arange(1, POSITIONS + 1))
    columns = {
        "user": users["user"].to_numpy()[user].repeat(POSITIONS),
        "time": time.repeat(POSITIONS),
        "position": np.tile(np.arange(1, POSITIONS + 1), len(user)),
        "item": items["item"].to_numpy()[shown.ravel()],
        "click": clicked.ravel().astype(np.int8),
        "version": np.where(in_candidate[user], "candidate", "current").repeat(POSITIONS),
    }
    return pd.DataFrame(columns).sort_values(["time", "user", "position"], ignore_index=True)


def _distinct_draws(rng: np.random.Generator, chances: np.ndarray, lists: int) -> np.ndarray:
    """Lists × `POSITIONS` items. A list that holds an item twice is drawn again."""
    drawn, again = np.empty((lists, POSITIONS), np.int64), np.arange(lists)
    while len(again):
        drawn[again] = rng.choice(len(chances), (len(again), POSITIONS), p=chances)
        again = again[(np.diff(np.sort(drawn[again]), axis=1) == 0).any(axis=1)]
    return drawn
