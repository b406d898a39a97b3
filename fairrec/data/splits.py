"""Which rows are held out, and when. Each split gives every row a fold, or -1 for never."""

import numpy as np

from fairrec.base import InputError, Ints
from fairrec.data.dataset import Dataset


def random_folds(dataset: Dataset, folds: int, seed: int) -> Ints:
    """Every row is held out once. Folds differ in size by at most one row."""
    size = len(dataset.user)
    if size < folds:
        raise InputError(
            f"There are only {size} ratings, fewer than the {folds} folds. "
            "Add ratings, or lower [evaluation] folds."
        )
    part = np.resize(np.arange(folds, dtype=np.int8), size)
    np.random.default_rng([seed, 0]).shuffle(part)
    return part


def latest(dataset: Dataset, share: float) -> Ints:
    """One fold: the latest `share` of rows. Rows with equal times stay together."""
    time = dataset.time
    if time is None or np.isnan(time).all():
        raise InputError(
            'Splitting by time needs a time column. Name one, or use split = "random".'
        )
    later = time > np.nanquantile(time, 1 - share, method="lower")
    if not later.any():
        raise InputError(
            f"Splitting by time holds nothing out: over {share:.0%} of the ratings share the "
            'latest time. Raise heldout_share, or use split = "random".'
        )
    return later.astype(np.int8) - 1
