"""Sums over a family of overlapping groups, against a mask for each group."""

import numpy as np
import pytest
from scipy import sparse

from fairrec.stats import groups
from fairrec.stats.groups import GroupFamily, Table, distinct_rows
from fairrec.stats.intervals import Resampler

RNG = np.random.default_rng(0)
DIVISIONS = [(count, RNG.integers(-1, count + 2, 500)) for count in (1, 4, 30)]
FAMILY = GroupFamily.of_divisions(DIVISIONS)
OWN = np.array([codes == g for count, codes in DIVISIONS for g in range(count)])
KNOWN = np.array([codes >= 0 for count, codes in DIVISIONS for _ in range(count)])
VALUES = RNG.integers(9, size=(500, 3)).astype(float)


def test_sums_and_sides_are_those_of_the_masks():
    sums = FAMILY.sums(VALUES)
    np.testing.assert_array_equal(sums.own, OWN @ VALUES)
    np.testing.assert_array_equal(sums.rest, (KNOWN & ~OWN) @ VALUES)
    np.testing.assert_array_equal(FAMILY.sizes.known, KNOWN.sum(axis=1))
    codes = [FAMILY.codes(group) for group in range(len(FAMILY))]
    np.testing.assert_array_equal(codes, np.where(KNOWN, 1 - OWN, -1))


def test_a_group_may_hold_several_cells_and_share_them():
    cell = np.array([0, 1, 2, -1], np.int32)
    holds = sparse.csr_array(np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0]], bool))
    profile = np.repeat(np.arange(4, dtype=np.int32), [2, 38, 60, 7])
    family = GroupFamily.of(profile, [Table(cell, holds), Table(cell, holds, True)])
    assert family.sizes.own.tolist() == [40, 98, 2] * 2 and set(family.sizes.known) == {100}
    assert family.tier.tolist() == [0, 1, 1, 2, 3, 3]
    assert family.sums_of_cells(np.array([[1.0], [2], [4]])).own[:3, 0].tolist() == [3, 6, 1]


def permuted(columns, among):
    blocks = FAMILY.permuted(columns, among, Resampler(500, 60))
    return FAMILY.own_and_known(np.concatenate([*blocks]))


def test_permutations_keep_the_size_of_every_group_among_the_chosen_units():
    among = np.arange(500) % 3 > 0
    sums = permuted(np.c_[np.ones(500), VALUES], among)
    assert (sums.own[..., 0] == (OWN & among).sum(axis=1)).all()
    assert (sums.known[..., 0] == (KNOWN & among).sum(axis=1)).all()
    assert sums.own.shape == (60, 35, 4) and sums.own[..., 1:].std(axis=0).all()


def test_permutations_do_not_depend_on_the_memory_that_they_get(monkeypatch):
    expected = permuted(VALUES, np.ones(500, bool))
    monkeypatch.setattr(groups, "BLOCK_BYTES", 1)
    np.testing.assert_array_equal(permuted(VALUES, np.ones(500, bool)), expected)


@pytest.mark.parametrize(("columns", "highest"), [(3, 2), (70, 1), (4, 10**9)])
def test_rows_get_one_number_exactly_if_they_are_equal(columns, highest):
    rng = np.random.default_rng(0)
    rows = rng.integers(-1, highest, (40, columns))[rng.integers(40, size=200)]
    number, first = distinct_rows(list(rows.T))
    np.testing.assert_array_equal(rows[first][number], rows)
    assert sorted(first) == sorted(np.unique(rows, axis=0, return_index=True)[1])
