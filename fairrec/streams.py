"""A number for each use of an audit's seed, which gives it random numbers of its own.

Changing a number changes results. Uses that share one draw unrelated things.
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
USER_ORDER = SCREENS = 8


def rng(seed: int, stream: int, *more: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, *more])
