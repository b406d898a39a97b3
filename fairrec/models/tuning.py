"""Choose one positive setting on validation rows."""

from collections.abc import Callable
from functools import cache

MAX_STEPS = 5
USUAL_TRIALS = 4


def climb(quality: Callable[[float], float], start: float, factor: float) -> float:
    """Return the value start·factorⁿ with the highest `quality`, found by hill climbing on n.

    It usually takes three or four trials, and goes at most `MAX_STEPS` steps either way.
    """
    at = cache(lambda n: quality(start * factor**n))
    direction = 1 if at(1) > at(0) else -1
    n = 0
    while abs(n) < MAX_STEPS and at(n + direction) > at(n):
        n += direction
    return start * factor**n
