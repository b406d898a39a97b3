from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

from fairrec import InputError
from fairrec.data.groups import Providers
from fairrec.metrics.accuracy import rank_weights
from fairrec.models import Popular
from fairrec.steps import Balance
from fairrec.steps.market import Market
from tests.shipping.synthetic import audited, frames
from tests.support import dense, seen_matrix, stepped, training

HISTORY = {"kind": "balance", "target": "history"}


def with_providers(users, items, count, seed=0):
    """Providers of very different sizes, some items with none, and scores that favour a few."""
    rng, data = np.random.default_rng(seed), training(users, items, 0.05, seed=seed)
    codes = (rng.random(items) ** 2 * (count + 1)).astype(np.int32) - 1
    groups = replace(data.groups, providers=Providers(pd.RangeIndex(count).astype(str), codes))
    scores = rng.normal(size=(users, items)) + 1.5 * rng.normal(size=count + 1)[codes]
    return replace(data, groups=groups), codes, scores


def exposure_and_due(lists, codes):
    shown = pd.DataFrame(codes[lists]).melt(var_name="place", value_name="provider")
    shown = shown[shown["provider"] >= 0]
    exposure = (1 / np.log2(shown["place"].astype(int) + 2)).groupby(shown["provider"]).sum()
    due = pd.Series(codes[codes >= 0]).value_counts(normalize=True) * exposure.sum()
    return exposure.reindex(due.index, fill_value=0), due


@pytest.mark.parametrize(("floor", "alike"), [(0.3, False), (0.9, False), (0.6, True)])
def test_every_provider_gets_its_floor(floor, alike):
    data, codes, scores = with_providers(500, 900, 200)
    scorer, step = Popular().fit(data) if alike else dense(scores), Balance(floor=floor)
    before, due = exposure_and_due(scorer.lists(data, 5), codes)
    assert (before < floor * due).mean() > 0.5
    lists = stepped(scorer, [step], data, 5).lists(data, 5)
    after, due = exposure_and_due(lists, codes)
    assert (after >= floor * due * (1 - 1e-9)).all() and step.remark(lists, data) is None
    assert not np.take_along_axis(seen_matrix(data), lists, axis=1).any()
    assert all(len(set(row)) == 5 for row in lists.tolist())


def test_a_floor_costs_little_more_than_the_linear_programme():
    users, items, size = 150, 30, 2
    data, codes, scores = with_providers(users, items, 10)
    codes[codes < 0] = 0
    weights, unseen = rank_weights(size), np.where(seen_matrix(data), -1e3, scores)
    plain, ours = (
        (np.take_along_axis(scores, scorer.lists(data, size), 1) @ weights).sum()
        for scorer in (dense(scores), stepped(dense(scores), [Balance(floor=0.7)], data, size))
    )
    # One variable for each user, item and place.
    each_place = sparse.kron(sparse.eye(users), np.tile(np.eye(size), items))
    each_item = sparse.kron(sparse.eye(users * items), np.ones(size))
    exposure = np.tile(np.kron(codes == np.arange(10)[:, None], weights), users)
    owed = 0.7 * np.bincount(codes, minlength=10) / items * users * weights.sum()
    exact = -linprog(
        -np.kron(unseen.ravel(), weights),
        sparse.vstack([each_item, -exposure]),
        np.r_[np.ones(users * items), -owed],
        each_place,
        np.ones(users * size),
    ).fun
    assert 1 <= (plain - ours) / (plain - exact) < 1.15


def test_a_floor_that_the_candidates_cannot_give_is_counted():
    candidates = frames()["candidates"]
    audit = audited([{"kind": "balance", "floor": 0.5}], "seller", "lists", candidates)
    [note] = [note for note in audit.notes if "floor" in note]
    sellers = frames()["items"].set_index("item")["seller"]
    never = sellers.nunique() - candidates["item"].map(sellers).nunique()
    assert 0 < never <= int(note.split(": ")[1].split()[0]) and "too rarely" in note


def test_each_group_of_users_gets_its_own_historys_shares():
    audit, data = audited([HISTORY], ["gender", "genres"]), frames()
    labels = data["items"].set_index("item")["genres"].str.get_dummies()

    def shares(rows):
        by_user = labels.loc[rows["item"]].groupby(rows["user"].astype(int).to_numpy()).mean()
        return by_user.groupby(data["users"].set_index("user")["gender"]).mean()

    lists = dict(list(audit.lists().groupby("system")))
    misses = {name: (shares(rows) - shares(data["ratings"])).abs() for name, rows in lists.items()}
    assert misses["plain"]["Romance"].max() > 0.15 and misses["fixed"].max(axis=None) < 0.01


def test_senseless_settings_are_refused():
    with pytest.raises(InputError, match="attribute of users together with one of items"):
        audited([HISTORY])
    with pytest.raises(InputError, match="cannot follow history"):
        audited([HISTORY | {"floor": 0.5}])


@pytest.mark.parametrize(("width", "size"), [(1, 1), (7, 10), (100, 10), (232, 11), (700, 200)])
@pytest.mark.parametrize("level", [0, 1e9, -1e300])
def test_picks_equal_a_stable_sort(width, size, level):
    rng = np.random.default_rng(width)
    scores = level + rng.integers(40, size=(50, width)) / 8
    scores[rng.random(scores.shape) < rng.random((50, 1))] = -np.inf
    columns, prices = (
        rng.integers(30, size=scores.shape, dtype=np.int32),
        rng.integers(9, size=30) / 4,
    )
    columns[scores == -np.inf] = -1
    picked, values = Market(scores, columns, size).picks(prices)
    for user, priced in enumerate(scores + prices[columns]):
        best = [at for at in np.argsort(-priced, kind="stable")[:size] if priced[at] > -np.inf]
        spare = size - len(best)
        assert picked[user].tolist() == [*columns[user, best], *[-1] * spare]
        assert values[user].tolist() == [*priced[best], *[0] * spare]
