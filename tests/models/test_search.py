"""Lists that are found without scoring every item equal those of a full sort, ties included."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairrec.data.training import Pairs
from fairrec.models import MODELS
from fairrec.models.candidates import Keep
from fairrec.models.logistic import LogisticScorer
from fairrec.models.scorer import Factors
from fairrec.models.walk import Similarity
from fairrec.sparse import Rows
from fairrec.steps import Popularity
from tests.support import seen_matrix, stepped, training

USERS = 12
cases = given(
    items=st.sampled_from([1, 2, 15, 16, 17, 40, 256, 257, 700, 4500]),
    keep=st.builds(Keep, st.sampled_from([1, 2, 10, 32]), st.booleans()),
    distinct=st.sampled_from([1, 2, 200]),
    seed=st.integers(0, 999),
)
many = settings(max_examples=60, deadline=None, derandomize=True)


def ragged(items, seed, level="item"):
    """Some items are unrated or have no group, and users have seen from nothing to everything."""
    rng = np.random.default_rng(seed)
    density = np.r_[0, rng.random(USERS - 2) ** 3, rng.choice([0.1, 1])][:, None]
    data = training(USERS, items, density, 3, level, seed)
    data.groups.codes[rng.random(len(data.groups.codes)) < 0.1] = -1
    return data


def assert_equals_a_full_sort(scorer, data, scores, keep):
    """`scores` are whole numbers, so that every way of summing them agrees."""
    found = scorer.candidates(data, slice(2, USERS), keep)
    found = np.vstack([scorer.candidates(data, slice(0, 2), keep).items, found.items])
    popularity = np.bincount(data.rows.item, minlength=data.n_items)
    runs = [data.groups.codes == g for g in (0, 1, 2, -1)] if keep.per_group else [True]
    for own, seen, row in zip(scores, seen_matrix(data), found, strict=True):
        order, expected = np.lexsort((-popularity, -own)), []
        for run in runs:
            best = order[(run & ~seen & (popularity > 0))[order]][: keep.size].tolist()
            expected += best + [-1] * (keep.size - len(best))
        assert row.tolist() == expected


@many
@cases
def test_dot_products(items, keep, distinct, seed):
    rng, length = np.random.default_rng(seed), seed % 17 + 1
    left, right = (rng.integers(-distinct, distinct + 1, (n, length)) for n in (USERS, items))
    left[seed % USERS] = 0
    scorer = Factors(left.astype("f4"), right.astype("f4"))
    assert_equals_a_full_sort(scorer, ragged(items, seed), left @ right.T, keep)


@pytest.mark.parametrize("level", ["user", "item", "rating"])
@many
@cases
def test_a_parameter_set_per_group(level, items, keep, distinct, seed):
    rng, data = np.random.default_rng(seed), ragged(items, seed, level)
    left, right = (rng.integers(-distinct, distinct + 1, (4, n, 3)) for n in (USERS, items))
    by_set, codes = left @ right.transpose(0, 2, 1), data.groups.codes
    user, item = np.indices((USERS, items))
    if level == "rating":
        scores = by_set.sum(axis=0)
    else:
        scores = by_set[codes[user if level == "user" else item], user, item]
    scorer = LogisticScorer(left.astype("f4"), right.astype("f4"), np.full(4, 0.25))
    keep = Keep(keep.size, keep.per_group and level == "item")
    assert_equals_a_full_sort(scorer, data, scores, keep)


@many
@cases
def test_walks(items, keep, distinct, seed):
    rng, items = np.random.default_rng(seed), min(items, 700)
    data = ragged(items, seed)
    linked = (rng.random((items, items)) < rng.random() ** 4) & (data.popularity > 0)
    weights = rng.integers(0, distinct + 1, linked.shape) * linked
    rows = Rows(np.r_[0, linked.sum(axis=1).cumsum()], np.nonzero(linked)[1].astype(np.int32))
    liked = seen_matrix(replace(data, rows=data.rows.take(data.rows.relevant)))
    scorer, scores = Similarity(rows, weights[linked].astype("f4")), liked @ weights
    assert_equals_a_full_sort(scorer, data, scores, keep)
    user, item = (a.astype(np.int32) for a in np.nonzero(rng.random(scores.shape) < 0.2))
    assert scorer.pairs(data, Pairs(user, item, user < 0)).tolist() == scores[user, item].tolist()


@pytest.mark.parametrize("keep", [Keep(10), Keep(4, per_group=True)])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "als"])
def test_fitted_models_find_what_scoring_everything_finds(name, keep):
    data = training(200, 900, 0.03, 3)
    scorer = MODELS[name]().fit(data)
    found, everything = scorer.top(data, keep), scorer.candidates(data, slice(0, 200), None)
    np.testing.assert_allclose(found.scores, everything.keep(keep, data).scores, rtol=1e-5)
    listed = found.items >= 0
    own = np.take_along_axis(everything.scores, found.items, axis=1)
    np.testing.assert_allclose(found.scores[listed], own[listed], rtol=1e-5)


@pytest.mark.parametrize("beta", [0, 0.3, 4])
@pytest.mark.parametrize("keep", [Keep(10), Keep(4, per_group=True)])
@pytest.mark.parametrize("name", ["p3alpha", "popular"])
def test_dividing_by_popularity_while_searching_changes_no_list(name, keep, beta):
    data = training(200, 900, 0.01, 3)
    scorer = stepped(MODELS[name]().fit(data), [Popularity(beta=beta)], data, 10)
    plain = scorer.candidates(data, slice(0, 200), None).keep(keep, data)
    np.testing.assert_array_equal(scorer.top(data, keep).items, plain.items)
    np.testing.assert_array_equal(scorer.top(data, keep).scores, plain.scores)
