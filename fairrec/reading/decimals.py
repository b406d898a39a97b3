"""Widen float32 by its decimal digits, so that 3.7 stays 3.7 and does not become 3.70000005."""

import numpy as np

from fairrec.base import Floats
from fairrec.compute import kernel

_POWERS = np.array([float(10**n) for n in range(23)])
"""The powers of ten that a float64 holds exactly."""


def widened(values: Floats) -> Floats:
    """Each value as the float64 of the shortest decimal that stands for it.

    >>> widened(np.array([3.7, -0.1, 1e-30], np.float32)).tolist()
    [3.7, -0.1, 1e-30]
    """
    wide = np.empty(len(values))
    _widen(values, wide)
    extreme = np.flatnonzero(np.isnan(wide) & ~np.isnan(values))
    wide[extreme] = values[extreme].astype(str).astype(np.float64)
    return wide


@kernel()
def _widen(values: Floats, wide: Floats) -> None:
    """NaN where the digits lie too far from the point to be found by rounding."""
    for n, value in enumerate(values):
        if value == 0 or not np.isfinite(value):
            wide[n] = value
            continue
        wide[n] = np.nan
        places = 5 - int(np.floor(np.log10(abs(np.float64(value)))))
        for decimals in range(places, places + 4):  # six digits are always safe, and nine enough
            if abs(decimals) >= len(_POWERS):
                break
            power = _POWERS[abs(decimals)]
            if decimals >= 0:
                rounded = np.rint(value * power) / power
            else:
                rounded = np.rint(value / power) * power
            if np.float32(rounded) == value:
                wide[n] = rounded
                break
