"""The sums under rotated labels, against rotating them one by one."""

import numpy as np
import pytest
from fairrec.checks.rotations import MAX_ROTATIONS, MIN_SHIFT, permuted_sums

from fairrec.stats.intervals import Resampler


@pytest.mark.parametrize("units", [1, 37, 611, 10_250])
@pytest.mark.parametrize(("width", "at_once"), [(1, 50), (3, 2), (17, 7)])
def test_the_sums_are_those_of_each_rotation(units, width, at_once):
    rng, count = np.random.default_rng(units), 103
    labels, rows = rng.integers(4, size=units, dtype=np.int32), rng.integers(9, size=(units, width))
    blocks = list(permuted_sums(labels, 4, rows, Resampler(units, count), at_once=at_once))

    rng, rotations = np.random.default_rng([0, 4]), np.clip(units // MIN_SHIFT, 1, MAX_ROTATIONS)
    expected = []
    while len(expected) < count:
        shuffled = labels[rng.permutation(units)]
        for rotation in range(rotations):
            rotated = np.roll(shuffled, -rotation * (units // rotations))
            expected.append(np.eye(4)[rotated].T @ rows)
    assert np.array_equal(np.concatenate(blocks), expected[:count])
    assert max(map(len, blocks)) <= at_once
