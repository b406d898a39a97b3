"""The sums under rotated labels, against rotating them one by one."""

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.intervals import Resampler
from fairrec.stats.permutation import MAX_ROTATIONS, MIN_SHIFT, permuted_sums, permuted_totals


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


@pytest.mark.parametrize("units", [150, 3000, 20_000])
def test_rotated_labels_give_the_distribution_of_shuffled_ones(units):
    """This holds even if the values follow the order of the units, and the labels do too."""
    values, codes = np.linspace(0, 1, units) ** 4, (np.arange(units) > units // 5).astype(np.int16)
    ours = permuted_totals(codes, 2, values[:, None], Resampler(units, 2000))[:, 0, 0]
    rng = np.random.default_rng(0)
    theirs = [values[rng.permutation(codes) == 0].sum() for _ in range(1000)]
    assert ours[0] == pytest.approx(values[codes == 0].sum(), rel=1e-3)
    assert ours[1:].std() == pytest.approx(np.std(theirs), rel=0.15)
    assert stats.ks_2samp(ours[1:], theirs).statistic < 0.08


def test_counts_are_hypergeometric_and_units_with_no_label_take_no_part():
    codes, marked = np.repeat([0, 1, -1], [300, 700, 200]), np.arange(1200) % 10 == 0
    totals = permuted_totals(codes, 2, np.c_[marked, np.ones(1200)], Resampler(1200, 4000))
    assert (totals[..., 1] == [300, 700]).all() and (totals[..., 0].sum(axis=1) == 100).all()
    counts, expected = totals[1:, 0, 0], stats.hypergeom(1000, 100, 300)
    assert counts.mean() == pytest.approx(expected.mean(), rel=0.01)
    assert counts.std() == pytest.approx(expected.std(), rel=0.04)
