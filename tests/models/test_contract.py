"""What every model and every step promises."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairrec.data.training import Pairs, Ties
from fairrec.models import MODELS, P3alpha, RP3beta
from fairrec.models.candidates import Candidates
from fairrec.steps import Align, Balance, Diversify, Popularity
from fairrec.steps.step import assemble, validate_by_refitting
from tests.support import seen_matrix, training

CHAINS = [
    [],
    [Popularity(beta=0.5)],
    [Diversify(strength=4)],
    [Align()],
    [Balance()],
    [Align(), Popularity(), Diversify(strength=1), Balance()],
]


def awkward(**more):
    """User 0 has rated all but two items, user 1 everything and user 2 nothing."""
    data = training(70, 40, 0.3, **more)
    seen = seen_matrix(data)
    seen[0], seen[1], seen[2] = np.arange(40) > 1, True, False
    user, item = (a.astype(np.int32) for a in np.nonzero(seen))
    relevant = np.random.default_rng(0).random(len(user)) < 0.6
    codes = data.groups.codes[user if data.groups.level == "user" else item]
    return replace(data, rows=Pairs(user, item, relevant, codes))


@pytest.mark.parametrize("steps", CHAINS, ids=lambda steps: "+".join(s.kind for s in steps))
@pytest.mark.parametrize("name", MODELS)
def test_lists_hold_distinct_unseen_items_and_repeat(name, steps):
    data = awkward()
    model = MODELS[name]().tuned(data)
    first, again = (
        assemble(model.fit, steps, 5, validate_by_refitting, data).lists(data, 5) for _ in range(2)
    )
    np.testing.assert_array_equal(first, again)
    for seen, row in zip(seen_matrix(data), first, strict=True):
        length = min(5, (~seen).sum())
        assert len(set(row[:length])) == length
        assert (row[:length] >= 0).all() and not seen[row[:length]].any()
        assert (row[length:] == -1).all()


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("level", ["user", "item"])
@pytest.mark.parametrize("name", MODELS)
def test_blocks_and_pairs_give_the_same_scores(name, level, implicit):
    data = awkward(level=level, groups=3, implicit=implicit)
    scorer = MODELS[name]().fit(data)
    user, item = (a.astype(np.int32) for a in np.nonzero(~seen_matrix(data)))
    pairs = Pairs(user, item, user < 0, data.groups.codes[user if level == "user" else item])
    block = scorer.candidates(data, slice(0, data.n_users), None).scores
    np.testing.assert_allclose(block[user, item], scorer.pairs(data, pairs), atol=1e-5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.integers(1, 1500), st.integers(1, 330), st.sampled_from([1, 3, 10**6]), st.integers(0, 99)
)
def test_selection_equals_a_full_sort(width, count, distinct, seed):
    rng = np.random.default_rng(seed)
    scores = (rng.integers(-distinct, distinct, (3, width)) * rng.choice([-1.0, 1], width)).astype(
        "f4"
    )
    scores[rng.random(scores.shape) < rng.random()] = -np.inf
    order = rng.permutation(width).astype(np.int32)
    ties = Ties(order, np.argsort(order).astype(np.int32))
    best = Candidates(np.arange(width, dtype=np.int32)[None], scores).best(count, ties)
    for row, items, values in zip(scores, best.items, best.scores, strict=True):
        expected = [i for i in np.lexsort((ties.rank, -row)) if row[i] > -np.inf][:count]
        assert items.tolist() == expected + [-1] * (count - len(expected))
        assert values[: len(expected)].tolist() == row[expected].tolist()


@pytest.mark.parametrize(
    "model", [P3alpha(alpha=1.3, neighbours=6), RP3beta(alpha=0.8, beta=0.4, neighbours=9)]
)
def test_walks_equal_the_dense_recipe(model):
    data = training(150, 25, 0.5)
    liked = np.zeros((150, 25))
    liked[data.rows.user, data.rows.item] = data.rows.relevant

    def rows_sum_to_one(matrix):
        return matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)

    def cut(matrix):
        return matrix * (matrix >= np.sort(matrix, axis=1)[:, [-model.neighbours]])

    walk = rows_sum_to_one(liked.T) ** model.alpha @ rows_sum_to_one(liked) ** model.alpha
    walk /= liked.sum(axis=0) ** getattr(model, "beta", 0)
    np.fill_diagonal(walk, 0)
    walk = cut(rows_sum_to_one(cut(walk)).T).T
    np.testing.assert_allclose(model.fit(data).block(data, slice(0, 150)), liked @ walk, rtol=1e-4)


@pytest.mark.parametrize(
    ("negatives", "follows_popularity"), [("uniform", True), ("popularity", False)]
)
def test_negatives_decide_whether_popularity_counts(negatives, follows_popularity):
    data = training(400, 200, 0.5, implicit=True)
    keep = (
        np.random.default_rng(0).random(len(data.rows))
        < np.linspace(0.01, 0.15, 200)[data.rows.item]
    )
    data = replace(data, rows=data.rows.take(keep & data.rows.relevant))
    scorer = MODELS["logistic_pmf"](negatives=negatives, regularization=1).fit(data)
    logits = scorer.block(data, slice(0, 400)).mean(axis=0)
    assert (logits[-50:].mean() - logits[:50].mean() > 0.6) == follows_popularity
