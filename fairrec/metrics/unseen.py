"""How far coverage would move with other users."""

import numpy as np

from fairrec.base import Ints

MOST_TIMES = 4


def coverage_damping(times: Ints) -> float:
    """What to multiply each user's influence on coverage by. `times` counts each item's users.

    Leaving a user out loses the items that she alone gets, which overstates the variance. The
    variance equals the coverage that as many users again would add. Good and Toulmin's alternating
    sum over the items with 1, 2, 3… users estimates that; here it is damped.
    """
    rare = np.bincount(times, minlength=MOST_TIMES + 1)[1 : MOST_TIMES + 1]
    again = rare @ np.array([15, -11, 5, -1]) / 16
    return float(np.sqrt(np.clip(again / max(rare[0], 1), 0.25, 1)))
