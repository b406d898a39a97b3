"""The float32 solver against a plain float64 objective and SciPy's optimiser."""

from dataclasses import replace
from itertools import combinations

import numba
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from fairrec.models import IndependentPMF, LogisticPMF
from fairrec.models.lanes import LANES, load, store
from fairrec.models.newton import _sigmoid, newton_systems
from fairrec.models.solver import Solver
from tests.support import training


def objective(theta, data, sets, factors, regularization, eta=0, term="mean"):
    rows, users, items = data.rows, data.n_users, data.n_items
    mu, rest = theta[:sets], theta[sets:].reshape(sets, users + items, factors + 1)
    s, groups = rows.group % sets, len(data.groups.labels)
    p, q = rest[s, rows.user], rest[s, users + rows.item]
    logit = mu[s] + p[:, 0] + q[:, 0] + (p[:, 1:] * q[:, 1:]).sum(axis=1)
    loss = np.logaddexp(0, np.where(rows.relevant, -logit, logit)).mean()
    loss += regularization / (1 + (factors + 1) * (users + items)) * np.square(rest).sum() / 2
    if not eta:
        return loss
    parts = [expit(logit[rows.group == g]) for g in range(groups)]
    if term == "mean":
        return loss + eta * np.mean([(a.mean() - b.mean()) ** 2 for a, b in combinations(parts, 2)])
    within = sum(len(part) / len(logit) * np.log(part.var()) for part in parts)
    return loss + eta * (np.log(expit(logit).var()) - within) / 2


def parameters(scorer, data):
    """Undo the scorer's folding. At the optimum a set's user biases sum to 0, which gives μ."""
    users, items = np.delete(scorer.users, 1, 2).astype(float), np.delete(scorer.items, 0, 2)
    sets = len(users)
    active = [np.unique(data.rows.user[data.rows.group % sets == s]) for s in range(sets)]
    mu = np.array([users[s, who, 0].mean() for s, who in enumerate(active)])
    users[:, :, 0] -= mu[:, None]
    return np.r_[mu, np.concatenate([users, items], axis=1).ravel()]


@pytest.mark.parametrize(
    ("groups", "level", "settings"),
    [
        (1, "item", None),
        (2, "item", {"eta": 10}),
        (2, "user", {"eta": 100, "parameters": "per_group"}),
        (2, "user", {"eta": 100, "parameters": "shared"}),
        (3, "item", {"eta": 10, "parameters": "shared"}),
        (3, "user", {"eta": 5, "term": "normal", "parameters": "shared"}),
        (3, "rating", {"eta": 1}),
        (2, "item", {"eta": 5, "term": "normal"}),
        (3, "user", {"eta": 5, "term": "normal", "parameters": "per_group"}),
    ],
)
def test_the_fit_is_the_objectives_optimum(groups, level, settings):
    data = training(14, 12, 0.7, groups, level)
    common = {"factors": 2, "regularization": 0.6, "sweeps": 400}
    model = IndependentPMF(**common, **settings) if settings else LogisticPMF(**common)
    scorer = model.fit(data)
    theta, sets = parameters(scorer, data), len(scorer.users)
    penalty = {key: value for key, value in (settings or {}).items() if key != "parameters"}

    def loss(theta):
        return objective(theta, data, sets, 2, 0.6, **penalty)

    polished = minimize(loss, theta, method="L-BFGS-B", options={"maxiter": 40})
    assert loss(theta) == pytest.approx(polished.fun, abs=2e-5)
    assert loss(theta) < loss(theta * 0) - 0.05 if settings is None else loss(theta) < np.log(2)


def test_it_matches_an_optimiser_that_starts_elsewhere():
    data = training(14, 12, 0.7, 1)
    ours = parameters(LogisticPMF(factors=2, regularization=0.6, sweeps=200).fit(data), data)
    start = np.random.default_rng(1).normal(0, 0.3, len(ours))
    theirs = minimize(objective, start, (data, 1, 2, 0.6), "L-BFGS-B")
    assert objective(ours, data, 1, 2, 0.6) == pytest.approx(theirs.fun, abs=1e-4)


def test_the_quick_sigmoid_is_accurate():
    @numba.njit
    def each_row(table):
        for row in range(len(table)):
            store(table, row, _sigmoid(load(table, row)))
        return table

    points = np.linspace(-30, 30, 1200, dtype=np.float32).reshape(-1, LANES)
    assert each_row(points.copy()) == pytest.approx(expit(points), abs=2e-6)


def test_a_path_of_etas_equals_separate_fits_on_any_number_of_threads():
    data = training(900, 400, 0.7)
    path = IndependentPMF(regularization=1).fit_path(replace(data, threads=3), [0.1, 10])
    for eta, scorer in zip([0.1, 10], path, strict=True):
        alone = IndependentPMF(regularization=1, eta=eta).fit(data)
        np.testing.assert_array_equal(scorer.users, alone.users)


@pytest.mark.parametrize("term", ["mean", "normal"])
@pytest.mark.parametrize("regularization", [1e-6, 1, 1e4])
@pytest.mark.parametrize("eta", [0, 100, 1e6])
@pytest.mark.parametrize("level", ["user", "item"])
def test_extreme_settings_stay_finite(term, regularization, eta, level):
    data = training(40, 30, 0.2, 7, level)
    scores = (
        IndependentPMF(regularization=regularization, eta=eta, term=term)
        .fit(data)
        .pairs(data, data.rows)
    )
    assert ((scores >= 0) & (scores <= 1)).all()


def test_the_normal_term_also_matches_variances():
    data = training(200, 60, 0.5)

    def spreads(term):
        scores = (
            IndependentPMF(regularization=0.3, eta=100, term=term).fit(data).pairs(data, data.rows)
        )
        return [
            np.ptp([f(scores[data.rows.group == g]) for g in (0, 1)]) for f in (np.mean, np.std)
        ]

    assert max(spreads("normal")) < 0.002
    assert spreads("mean")[0] < 0.005 < spreads("mean")[1]


@pytest.mark.parametrize("factors", [1, 3, 5, 6, 7, 16])
def test_one_compiled_kernel_takes_the_newton_step_for_any_number_of_factors(factors):
    data, ridge, rng = training(37, 50, 0.5), 30.0, np.random.default_rng(factors)
    rows, solver = data.rows, Solver(data.rows, (data.n_users, data.n_items))
    state = solver.fit(factors, ridge, sweeps=1, seed=0)
    state.users[:], state.items[:] = (
        rng.normal(0, 0.2, t.shape) for t in (state.users, state.items)
    )
    steps = solver._systems(state, 0, ridge, np.zeros((1, 2)), moments=0)[0][0]
    for user, theta in enumerate(state.users):
        items, liked = state.items[rows.item[rows.user == user]], rows.relevant[rows.user == user]
        x = np.c_[np.ones(len(items)), items[:, 1:]]
        score = expit(state.mu[0] + items[:, 0] + x @ theta)
        hessian = x.T * (score * (1 - score)) @ x + ridge * np.eye(factors + 1)
        newton = -np.linalg.solve(hessian, x.T @ (score - liked) + ridge * theta)
        assert steps[user, : factors + 1] == pytest.approx(newton, abs=1e-3)
    assert len(newton_systems.signatures) == 1
