"""Notice scores whose candidates were picked with the held-out rows in hand.

A common way to evaluate scores each held-out item among a few sampled others. Lists made of such
candidates are full of hits whatever the scores are, so none are made.
"""

import numpy as np
import scipy

from fairrec.audit.uploaded import Uploaded
from fairrec.base import Flags, Ints
from fairrec.data.training import Pairs, Training

NO_LISTS = (
    "The scored pairs were picked from the held-out rows, so lists made of them would look far "
    "better than they are, and none are made. For list metrics and reranking, upload each user's "
    "top items, or scores for all items."
)

NEARLY_ALL = 0.9
ALL = 0.99
CHANCE = 1e-3
"""A pattern counts only if candidates picked blindly would show it less often than this."""

SURE_HITS = 20
"""With this many candidates, nearly all of them held out, no test is needed."""

SKIPPED_ONE_IN = 5
"""Held-out items with no score at all are excused, up to one pair in this many."""

ONE_HIT_USERS, ONE_HIT_SHARE = 10, 0.7
"""Leave-one-out shows when at least this share of at least so many users has exactly one hit."""


def picked_from_heldout(upload: Uploaded, training: Training, heldout: Pairs) -> bool:
    """True if the candidates hold the held-out pairs more surely than a recommender's would.

    Only users and items that the file scores at all are looked at: a system may skip new ones.
    """
    found = upload.rows.find(heldout.user, heldout.item) >= 0
    if not found.any():
        return False
    candidates = np.bincount(upload.user[upload.place >= 0], minlength=training.n_users)
    has_scores = np.bincount(upload.rows.members, minlength=training.n_items) > 0
    unrated = np.maximum(training.n_items - training.seen.sizes, 1)
    blind = np.minimum(candidates / unrated, 1)[heldout.user]
    due = candidates[heldout.user] > 0

    def is_beyond_chance(hits: int, trials: int, chance: float) -> bool:
        return bool(scipy.special.bdtrc(hits - 1, trials, chance) < CHANCE)

    chance = float(blind[due].mean()) if due.any() else 1
    if found.sum() >= NEARLY_ALL * candidates.sum() and chance < NEARLY_ALL:
        return is_beyond_chance(found.sum(), due.sum(), chance) or found.sum() >= SURE_HITS
    for among in (due, due & heldout.relevant):
        hits, skippable = found[among].sum(), (~has_scores[heldout.item[among]]).sum()
        trials = among.sum() - min(skippable, among.sum() // SKIPPED_ONE_IN)
        least = NEARLY_ALL if chance < 0.5 else ALL
        if (
            hits >= least * trials
            and chance < NEARLY_ALL
            and is_beyond_chance(hits, trials, chance)
        ):
            return True
    return chance < 0.5 and _one_hit_each(heldout.user[due], found[due], heldout.relevant[due])


def _one_hit_each(user: Ints, found: Flags, relevant: Flags) -> bool:
    """True if users with several relevant held-out items have just one among their candidates."""
    wanted, hits = np.bincount(user, relevant), np.bincount(user, found & relevant)
    hits = hits[wanted > 1]
    if len(hits) < ONE_HIT_USERS:
        return False
    return bool((hits == 1).mean() >= ONE_HIT_SHARE and (hits >= 1).mean() >= NEARLY_ALL)
