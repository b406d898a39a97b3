"""Fit logistic PMF by alternating Newton steps over users and items.

With N rows and P = 1 + (K + 1)(users + items) parameters per set, it minimises

    cross-entropy / N  +  η · term(group moments)  +  (λ / P) · ½‖Θ‖²

The η term enters each half-sweep as a price on each group's moments, solved so that it suits the
moments that the step will bring about.

With a parameter set per group, this is one plain factorisation whose "users" are (set, user) pairs,
and likewise its items. With one shared set, only the side that carries the attribute has entities
that lie within a group. The prices are solved there, and the other side steps at those prices.
"""

from collections.abc import Mapping, Sequence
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
MIXED = -1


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
    """Runs of entities to solve together, each with its group, or else `MIXED`."""


class Penalised(NamedTuple):
    """The groups that the independence term compares."""

    groups: int
    ungrouped: bool
    """Whether any user, item or rating has no group. Those are compared with none."""
    positives_only: bool
    shared_by: tuple[int, Ints] | None = None
    """For one shared parameter set: 0 for groups of users or 1 for items, and each one's group."""


def _side(own: Ints, other: Ints, label: Ints, size: int, sets: int) -> _Side:
    packed = other + other + label
    if sets == 1 and (own[1:] >= own[:-1]).all():
        rows = Rows(np.searchsorted(own, np.arange(size + 1, dtype=np.int32)), packed)
    else:
        rows = bucket(own, sets * size, packed)
    active = [np.flatnonzero(n) + s * size for s, n in enumerate(rows.sizes.reshape(sets, size))]
    return _Side(rows, active, _jobs(rows, dict(enumerate(active))))


def _jobs(rows: Rows, by_group: Mapping[int, Ints]) -> list[tuple[int, Ints]]:
    return [
        (group, run)
        for group, entities in by_group.items()
        for run in np.split(entities, np.flatnonzero(np.diff(rows.start[entities] // ROWS_PER_JOB)))
    ]


class Solver:
    """The rows of one fit, laid out once for any number of λ and η."""

    def __init__(
        self,
        rows: Pairs,
        shape: tuple[int, int],
        penalised: Penalised | None = None,
        threads: int = 1,
    ) -> None:
        self.shape, self.threads, self.size = shape, threads, len(rows)
        self.sets = self.groups = 1
        self.counts, self.counted_from = np.zeros(0, dtype=np.int64), 0
        self.price_of: Ints = np.empty(0, np.int16)
        self.mixed_side: int | None = None
        user, item = rows.user, rows.item
        if penalised:  # rows with no group form one more, the last
            self.groups = penalised.groups + penalised.ungrouped
            group = rows.group % self.groups
            counted = group[rows.relevant] if penalised.positives_only else group
            self.counts = np.bincount(counted, minlength=self.groups)[: penalised.groups]
            self.counted_from = int(penalised.positives_only)
            if penalised.shared_by is None:
                self.sets = self.groups
                user, item = user + group * np.int32(shape[0]), item + group * np.int32(shape[1])
        label = rows.relevant.view(np.int8)
        self.sides = spread(
            lambda side: _side(side[0], side[1], label, side[2], self.sets),
            [(user, item, shape[0]), (item, user, shape[1])],
            threads,
        )
        if penalised and penalised.shared_by:
            self._share(*penalised.shared_by)
        rate = (np.count_nonzero(label) + 0.5) / (len(label) + 1)
        self.prior = np.log(rate / (1 - rate))

    def _share(self, side: int, codes: Ints) -> None:
        """Run one side's entities group by group, and let the other's rows pay by their group."""
        self.price_of, self.mixed_side = (codes % self.groups).astype(np.int16), 1 - side
        grouped, mixed = self.sides[side], self.sides[1 - side]
        entities = grouped.active[0]
        by_group = {g: entities[self.price_of[entities] == g] for g in range(self.groups)}
        self.sides[side] = grouped._replace(jobs=_jobs(grouped.rows, by_group))
        self.sides[1 - side] = mixed._replace(jobs=_jobs(mixed.rows, {MIXED: mixed.active[0]}))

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
        prices = np.zeros((self.groups, 2))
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
        state, prices = start.copy(), np.zeros((self.groups, 2))
        for side in ((1, 0) if self.mixed_side == 1 else (0, 1)) * sweeps:
            steps, response = self._systems(state, side, ridge, prices, term.moments)
            step = steps[0]
            if side != self.mixed_side:
                rise = self._price_rise(response, prices, eta, term)
                prices[:, : term.moments] += rise
                by_entity = rise.T.astype(np.float32)[:, self._entity_groups(side)]
                step = step + (by_entity[:, :, None] * steps[1:]).sum(axis=0)
            self._move(state, side, step.clip(-MAX_MOVE, MAX_MOVE))
        return state

    def _entity_groups(self, side: int) -> Ints:
        if self.mixed_side is None:
            return np.repeat(np.arange(self.sets), self.shape[side])
        return self.price_of[: self.shape[side]]

    def _systems(
        self, state: Parameters, side: int, ridge: float, prices: Floats, moments: int
    ) -> tuple[Floats, Floats]:
        own, fixed = (state.items, state.users) if side else (state.users, state.items)
        rows, _, jobs = self.sides[side]
        steps = np.zeros((1 + moments, *own.shape), np.float32)

        def solve(job: tuple[int, Ints]) -> Floats:
            group, entities = job
            paid = prices if group == MIXED else prices[group : group + 1]
            price_of = self.price_of if group == MIXED else None
            response = np.zeros((self.groups, 2, 4))
            newton_systems(
                *(entities, *rows, own, fixed, state.mu[group % self.sets], float(ridge)),
                *(self.counted_from, paid, price_of, steps, response[group], (0,) * own.shape[1]),
            )
            return response

        return steps, np.sum(spread(solve, jobs, self.threads), axis=0)

    def _price_rise(self, response: Floats, prices: Floats, eta: float, term: Term) -> Floats:
        """Solve: price = Nη · ∂term/∂sum, at the sums that this very price leads to."""
        m, rise = term.moments, np.zeros((self.groups, term.moments))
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
