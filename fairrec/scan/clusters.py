"""The error of a ratio Σa / Σb when whole users or items are resampled, from five sums.

It is what `Resampler.ratio` estimates, and costs no resamples.
"""

import numpy as np

from fairrec.base import Floats


def cluster_moments(a: Floats, b: Floats) -> Floats:
    """What to sum over the users or items, along a new last axis."""
    return np.stack([a, b, a * a, a * b, b * b], axis=-1)


def cluster_variance(sums: Floats) -> Floats:
    a, b, aa, ab, bb = np.moveaxis(sums, -1, 0)
    ratio = a / (b := np.maximum(b, 1e-300))
    return np.maximum(aa - 2 * ratio * ab + ratio**2 * bb, 0) / b / b


def effective_clusters(sums: Floats) -> Floats:
    """The number of users or items, which counts as lower if a few carry most weight."""
    _, b, _, _, bb = np.moveaxis(sums, -1, 0)
    return np.square(b) / bb
