"""Each use of an audit's seed has a number, which gives it its own stream of random numbers.

Changing a number changes results. Where two uses share a number, they draw unrelated things.
"""

import numpy as np

FOLDS = 0
VALIDATION_ROWS = 1
TRAINING_NEGATIVES = 2
RESAMPLES = 3
PERMUTATIONS = USER_BLOCKS = 4
HELDOUT_NEGATIVES = 5
LEAKAGE = FLOOR_PHASES = 6
USER_HALVES = UNSEEN_CLICKS = 7
USER_ORDER = 8


def rng(seed: int, stream: int, *more: int) -> np.random.Generator:
    """Return the generator for one of the streams above. `more` selects a substream of it."""
    return np.random.default_rng([seed, stream, *more])
