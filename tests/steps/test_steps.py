from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.stats import ks_2samp

from fairrec.base import InputError
from fairrec.data.training import Pairs
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.diversity import highest_mil, mil_of
from fairrec.metrics.exposure import exposure_shares
from fairrec.models import LogisticPMF, Popular
from fairrec.steps import Align, Balance, Diversify, Popularity
from fairrec.steps.step import Context, assemble, validate_by_refitting
from tests.support import dense, seen_matrix, stepped, training


def ineligible(data):
    """What a user has rated, and what nobody has."""
    return seen_matrix(data) | ~seen_matrix(data).any(axis=0)


def skewed(users, items, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((users, items)) + rng.random(items) * 1.5


@pytest.mark.parametrize("shift", [0.1, -1, -10])
def test_popularity_equals_the_formula_and_never_rewards_it(shift):
    data, scores = training(40, 25), skewed(40, 25) + shift
    data = replace(data, rows=data.rows.take(data.rows.item != 3))  # an item with no rating
    divisor = np.maximum(seen_matrix(data).sum(axis=0), 1) ** 0.7
    expected = np.where(
        ineligible(data), -np.inf, np.where(scores > 0, scores / divisor, scores * divisor)
    )
    lists = stepped(dense(scores), [Popularity(beta=0.7)], data, 4).lists(data, 4)
    np.testing.assert_array_equal(lists, np.argsort(-expected, axis=1)[:, :4])


def test_the_grid_suits_the_scale_of_the_scores():
    data, scores = training(60, 200, 0.1), skewed(60, 200)
    wide, crowded = (
        Popularity.grid(dense(s), data, 5)[-1].beta for s in (scores, 1 + scores / 100)
    )
    assert wide > 20 * crowded


@pytest.mark.parametrize(("groups", "seed"), [(2, 0), (3, 1), (5, 2)])
def test_balance_loses_no_more_than_the_linear_programme(groups, seed):
    users, items, size = 60, 15, 2
    data, scores = training(users, items, 0.1, groups, seed=seed), skewed(users, items, seed)
    lists = stepped(dense(scores), [Balance()], data, size).lists(data, size)
    shares, weights = exposure_shares(lists, data.groups), rank_weights(size)
    assert shares == pytest.approx(np.bincount(data.groups.codes) / items, abs=0.011)

    # One variable for each list that a user could get.
    options = np.array(list(permutations(range(items), size)))
    gain = np.where(seen_matrix(data), -1e3, scores)[:, options] @ weights
    exposure = np.array([(data.groups.codes[options] == g) @ weights for g in range(groups)])
    one_each = sparse.kron(sparse.eye(users), np.ones(len(options)))
    exact = linprog(
        -gain.ravel(),
        A_eq=sparse.vstack([one_each, sparse.csr_array(np.tile(exposure, users))]),
        b_eq=np.r_[np.ones(users), shares * users * weights.sum()],
    )
    assert (np.take_along_axis(scores, lists, 1) @ weights).sum() == pytest.approx(
        -exact.fun, rel=1e-4
    )


@pytest.mark.parametrize("groups", [2, 6, 20])
def test_balance_splits_users_whose_scores_are_all_alike(groups):
    data = training(1500, 200, 0.02, groups)
    lists = stepped(Popular().fit(data), [Balance(target="ratings")], data, 10).lists(data, 10)
    assert exposure_shares(lists, data.groups) == pytest.approx(
        np.bincount(data.rows.group) / len(data.rows), abs=0.005
    )


def test_balance_aims_at_demand():
    data = training(800, 60, 0.1)
    liked = np.bincount(data.rows.group[data.rows.relevant])
    lists = stepped(dense(skewed(800, 60)), [Balance(target="demand")], data, 5).lists(data, 5)
    assert abs(liked[0] / liked.sum() - np.mean(data.rows.group == 0)) > 0.03
    assert exposure_shares(lists, data.groups) == pytest.approx(liked / liked.sum(), abs=0.005)


def test_balance_says_how_close_it_can_come():
    data = training(200, 30, 0.05)
    data = replace(data, groups=replace(data.groups, codes=(np.arange(30) > 0).astype(np.int16)))
    with pytest.raises(InputError, match=r"should get 50\.0% .* closest reachable is (21|79)\.\d%"):
        stepped(dense(skewed(200, 30)), [Balance(target={"g0": 0.5, "g1": 0.5})], data, 10)


@pytest.mark.parametrize(
    ("step", "level", "message"),
    [
        (Balance(), "user", "attribute of users"),
        (Balance(target={"g0": 1}), "item", "one share for each of 'g0', 'g1'"),
        (Balance(target={"g0": 0.5, "g1": 0.2}), "item", "add up to 0.7"),
    ],
)
def test_senseless_balance_is_refused(step, level, message):
    with pytest.raises(InputError, match=message):
        step.check(training(level=level).groups)


@pytest.mark.parametrize("keys", [None, np.arange(60)], ids=["in turns", "at fixed prices"])
@pytest.mark.parametrize(("strength", "seed"), [(0.5, 0), (2, 1), (8, 2), (1000, 3)])
def test_diversify_comes_close_to_the_exact_optimum(strength, seed, keys):
    users, items, size = 60, 20, 3
    data, scores = training(users, items, 0.1, seed=seed), skewed(users, items, seed)
    unseen = np.where(ineligible(data), np.nan, scores)
    gain = unseen - np.nanmin(unseen, axis=1, keepdims=True)
    gain = np.nan_to_num(
        gain / -np.sort(-gain, axis=1)[:, :size].mean(axis=1, keepdims=True), nan=-1e3
    )

    def objective(lists):
        return (
            np.take_along_axis(gain, lists, 1).sum()
            - strength * np.square(np.bincount(lists.ravel())).sum() / users
        )

    # A min-cost flow: the n-th recommendation of an item costs 2n − 1. Its optimum is integral.
    cost = np.tile(strength * (2 * np.arange(1, users + 1) - 1) / users, items)
    takes, carries = (
        sparse.kron(sparse.eye(users), np.ones(items)),
        sparse.kron(np.ones(users), sparse.eye(items)),
    )
    flows = sparse.block_array(
        [[takes, None], [carries, -sparse.kron(sparse.eye(items), np.ones(users))]]
    )
    exact = -linprog(
        np.r_[-gain.ravel(), cost],
        A_eq=flows,
        b_eq=np.r_[[size] * users, [0] * items],
        bounds=(0, 1),
    ).fun

    spread = Diversify(strength=strength).apply(dense(scores), Context(data, size, None, keys))
    ours = objective(spread.lists(data, size))
    plain = objective(dense(scores).lists(data, size))
    assert ours <= exact + 1e-6
    assert (ours - plain) / (exact - plain) > 0.98


@pytest.mark.parametrize("mil", [0.93, 0.97, 0.99])
def test_diversify_reaches_the_mil_and_little_more(mil):
    data = training(400, 600, 0.02)
    lists = stepped(dense(skewed(400, 600)), [Diversify(mil=mil)], data, 5).lists(data, 5)
    assert mil <= mil_of(lists) < mil + 0.002


def test_a_mil_above_the_maximum_is_refused():
    assert highest_mil(4, 2, 4) == pytest.approx(mil_of(np.array([[0, 1], [2, 3], [0, 2], [1, 3]])))
    with pytest.raises(InputError, match=r"the maximum is 0\.7747"):
        stepped(dense(skewed(30, 20)), [Diversify(mil=0.99)], training(), 5)


def test_a_later_step_that_undoes_a_target_is_pointed_out():
    data, steps = training(300, 80, 0.05), [Diversify(mil=0.9), Popularity(beta=4)]
    lists = stepped(dense(skewed(300, 80)), steps, data, 5).lists(data, 5)
    assert "Put diversify last" in str(steps[0].remark(lists, data))


@pytest.mark.parametrize("rounded", [False, True])
def test_align_equalises_new_scores_even_with_ties(rounded):
    rng, data = np.random.default_rng(0), training(400, 300, 0.01, groups=3)
    scores = rng.normal(data.groups.codes, 1 + data.groups.codes, (400, 300)).astype(np.float32)
    scores = scores.clip(0).round() if rounded else scores
    user, item = np.indices(scores.shape, np.int32).reshape(2, -1)
    pairs = Pairs(user, item, user < 0, data.groups.codes[item])
    learnt, judged = pairs.take(user < 200), pairs.take(user >= 200)
    context = Context(data, 5, lambda: (learnt, scores[learnt.user, learnt.item]))
    aligned = Align().apply(dense(scores), context).pairs(data, judged)
    before = scores[judged.user, judged.item]
    assert ks_2samp(before[judged.group == 0], before[judged.group == 2]).statistic > 0.4
    assert 0 < ks_2samp(aligned[judged.group == 0], aligned[judged.group == 2]).statistic < 0.025


def test_align_changes_nobodys_list_for_an_attribute_of_users():
    data = training(120, 50, level="user")
    model = LogisticPMF(regularization=0.5)
    lists = assemble(model.fit, [Align()], 5, validate_by_refitting, data).lists(data, 5)
    np.testing.assert_array_equal(lists, model.fit(data).lists(data, 5))
    assert "changes nobody's own list" in str(Align().remark(lists, data))
