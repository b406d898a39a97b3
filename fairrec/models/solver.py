"""Fit logistic PMF by alternating Newton steps over users and items.

With N rows and P = 1 + (K + 1)(users + items) parameters per set, it minimises

    cross-entropy / N  +  η · term(group moments)  +  (λ / P) · ½‖Θ‖²

Each group has a parameter set of its own. Here that is one plain factorisation whose "users" are
(set, user) pairs, and likewise its items. The η term enters each half-sweep as a price on each
group's moments, solved so that it suits the moments that the step will bring about.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import spread
from fairrec.data.training import Pairs
from fairrec.models.newton import MAX_MOVE, newton_systems
from fairrec.models.terms import Term
from fairrec.progress import Progress, no_progress
from fairrec.sparse import Rows, bucket

OVERSHOOT = 1.5
"""Alternating steps zigzag; going past each one's own optimum halves the sweeps needed."""

ROWS_PER_JOB = 200_000


@dataclass(frozen=True)
class Parameters:
    """One row per (set, user) and (set, item): a bias, then the factors."""

    mu: Floats
    users: Floats
    items: Floats

    def copy(self) -> Self:
        return replace(self, mu=self.mu.copy(), users=self.users.copy(), items=self.items.copy())


class _Side(NamedTuple):
    """The rows, gathered by user or by item."""

    rows: Rows
    """Each member is twice the other side's entity, plus 1 if the row is relevant."""
    active: Sequence[Ints]
    """For each set, the entities that have a row."""
    jobs: Sequence[tuple[int, Ints]]


def _side(own: Ints, other: Ints, label: Ints, size: int, sets: int) -> _Side:
    packed = other + other + label
    if sets == 1 and (own[1:] >= own[:-1]).all():
        rows = Rows(np.searchsorted(own, np.arange(size + 1, dtype=np.int32)), packed)
    else:
        rows = bucket(own, sets * size, packed)
    active = [np.flatnonzero(n) + s * size for s, n in enumerate(rows.sizes.reshape(sets, size))]
    jobs = [
        (s, run)
        for s, entities in enumerate(active)
        for run in np.split(entities, np.flatnonzero(np.diff(rows.start[entities] // ROWS_PER_JOB)))
    ]
    return _Side(rows, active, jobs)


class Solver:
    """The rows of one fit, laid out once for any number of λ and η.

    `rows.group` picks each row's parameter set out of `sets`. The first `compared` sets enter the
    independence term; with `positives_only`, through their relevant rows alone.
    """

    def __init__(
        self,
        rows: Pairs,
        shape: tuple[int, int],
        *,
        sets: int = 1,
        compared: int = 0,
        positives_only: bool = False,
        threads: int = 1,
    ) -> None:
        self.shape, self.sets, self.threads, self.size = shape, sets, threads, len(rows)
        self.counted_from = int(positives_only)
        user, item = rows.user, rows.item
        self.counts = np.zeros(0, dtype=np.int64)
        if sets > 1:
            user = user + rows.group * np.int32(shape[0])
            item = item + rows.group * np.int32(shape[1])
            counted = rows.group[rows.relevant] if positives_only else rows.group
            self.counts = np.bincount(counted, minlength=sets)[:compared]
        label = rows.relevant.view(np.int8)
        self.sides = spread(
            lambda side: _side(side[0], side[1], label, side[2], sets),
            [(user, item, shape[0]), (item, user, shape[1])],
            threads,
        )
        rate = (np.count_nonzero(label) + 0.5) / (len(label) + 1)
        self.prior = np.log(rate / (1 - rate))

    def ridge(self, regularization: float, factors: int) -> float:
        """λ as the weight of ½‖Θ‖² against the *summed* cross-entropy."""
        return regularization * self.size / (1 + (factors + 1) * sum(self.shape))

    def fit(
        self, factors: int, ridge: float, sweeps: int, seed: int, progress: Progress = no_progress
    ) -> Parameters:
        """The fit with no independence term, from a seeded start."""
        users, items = (np.zeros((self.sets * n, factors + 1), np.float32) for n in self.shape)
        noise = np.random.default_rng(seed).normal(0, 0.1, (self.shape[1], factors))
        for entities in self.sides[1].active:
            items[entities, 1:] = noise[entities % self.shape[1]]
        state = Parameters(np.full(self.sets, self.prior), users, items)
        prices = np.zeros((self.sets, 2))
        for sweep in range(sweeps):
            for side in (0, 1):
                steps, _ = self._systems(state, side, ridge, prices, moments=0)
                self._move(state, side, steps[0] * (OVERSHOOT if 0 < sweep < sweeps - 1 else 1))
            progress((sweep + 1) / sweeps)
        return state

    def enhance(
        self, start: Parameters, ridge: float, eta: float, term: Term, sweeps: int
    ) -> Parameters:
        """Carry a fit on with the independence term switched on."""
        state, prices = start.copy(), np.zeros((self.sets, 2))
        for side in (0, 1) * sweeps:
            steps, response = self._systems(state, side, ridge, prices, term.moments)
            rise = self._price_rise(response, prices, eta, term)
            prices[:, : term.moments] += rise
            by_entity = np.repeat(rise.T.astype(np.float32), self.shape[side], axis=1)
            step = steps[0] + (by_entity[:, :, None] * steps[1:]).sum(axis=0)
            self._move(state, side, step.clip(-MAX_MOVE, MAX_MOVE))
        return state

    def _systems(
        self, state: Parameters, side: int, ridge: float, prices: Floats, moments: int
    ) -> tuple[Floats, Floats]:
        own, fixed = (state.items, state.users) if side else (state.users, state.items)
        rows, _, jobs = self.sides[side]
        steps = np.zeros((1 + moments, *own.shape), np.float32)

        def solve(job: tuple[int, Ints]) -> Floats:
            s, entities = job
            response = np.zeros((self.sets, 2, 4))
            newton_systems(
                *(entities, *rows, own, fixed, state.mu[s], float(ridge)),
                *(self.counted_from, prices[s], steps, response[s], (0,) * own.shape[1]),
            )
            return response

        return steps, np.sum(spread(solve, jobs, self.threads), axis=0)

    def _price_rise(self, response: Floats, prices: Floats, eta: float, term: Term) -> Floats:
        """Solve: price = Nη · ∂term/∂sum, at the sums that this very price leads to."""
        m, rise = term.moments, np.zeros((self.sets, term.moments))
        present = np.flatnonzero(self.counts)
        if len(present) < 2:
            return rise
        counts = self.counts[present]
        per_row = response[present, :m].transpose(1, 2, 0) / counts
        gradient, hessian = term.expand(per_row[:, 0], counts / counts.sum())
        answer = np.block([[np.diag(per_row[a, 2 + b]) for b in range(m)] for a in range(m)])
        scale = np.tile(self.size * eta / counts, m)
        wanted = scale * (gradient + hessian @ per_row[:, 1].ravel())
        system = np.eye(len(scale)) - scale[:, None] * (hessian @ answer)
        solved = np.linalg.solve(system, wanted - prices[present, :m].T.ravel())
        rise[present] = solved.reshape(m, -1).T
        return rise

    def _move(self, state: Parameters, side: int, step: Floats) -> None:
        """Take the step, then hand each set's mean bias to μ, which pays no penalty for it."""
        own = state.items if side else state.users
        own += step
        for s, entities in enumerate(self.sides[side].active):
            if len(entities):
                mean = own[entities, 0].mean()
                own[entities, 0] -= mean
                state.mu[s] += mean
