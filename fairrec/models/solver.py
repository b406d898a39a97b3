"""Fit logistic PMF by alternating Newton steps over users and items.

With N rows and P = 1 + (K + 1)(users + items) parameters per set, it minimises

    cross-entropy / N  +  η · term(group moments)  +  (λ / P) · ½‖Θ‖²

The η term enters each half-sweep as a price on each group's moments, solved so that it suits the
moments that the step will bring about.

With a parameter set per group, this is one plain factorisation whose "users" are (set, user) pairs,
and likewise its items. With one shared set, only the side that carries the attribute has entities
that lie within a group. The prices are solved there, and the other side steps at those prices.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import spread
from fairrec.data.training import Pairs
from fairrec.models.lanes import LANES
from fairrec.models.newton import (
    FLAG_BITS,
    LIVE,
    MAX_MOVE,
    MAX_RIGHTS,
    PRICES,
    Batches,
    Scratch,
    newton_systems,
    parameter_table,
)
from fairrec.models.terms import Term
from fairrec.progress import Progress, no_progress
from fairrec.sparse import Rows, bucket, count_each

OVERSHOOT = 1.5
"""Alternating steps zigzag; going past each one's own optimum halves the sweeps needed."""

ROWS_PER_JOB = 400_000

MIXED = -1
"""The group code of an entity whose rows belong to several groups."""

START_DEVIATION = 0.1
"""The standard deviation of the items' random starting factors."""


@dataclass(frozen=True)
class Parameters:
    """One row per (set, user) and (set, item): a bias, then the factors."""

    mu: Floats
    tables: tuple[Floats, Floats]
    """The users' and the items' rows, with the spare columns that the kernel needs."""
    columns: int

    @property
    def users(self) -> Floats:
        return self.tables[0][:, : self.columns]

    @property
    def items(self) -> Floats:
        return self.tables[1][:, : self.columns]

    def copy(self) -> Self:
        users, items = (parameter_table(len(table), self.columns) for table in self.tables)
        users[:], items[:] = self.tables
        return replace(self, mu=self.mu.copy(), tables=(users, items))


class _Side(NamedTuple):
    """The training rows, grouped by user or by item."""

    active: Floats
    """Sets × entities: 1 for those that have a row."""
    jobs: Sequence[tuple[int, Batches]]
    """Runs of entities to solve together, each with its group, or else `MIXED`."""


class Penalised(NamedTuple):
    """The groups that the independence term compares."""

    groups: int
    ungrouped: bool
    """True if any user, item or rating has no group. The term leaves those out."""
    positives_only: bool
    shared_by: tuple[int, Ints] | None = None
    """For one shared parameter set: 0 for groups of users or 1 for items, and each one's group."""


def _side(own: Ints, other: Ints, label: Ints, groups: Ints, sets: int) -> _Side:
    """Group rows by their `own` entity. `groups` has an entry for each such entity."""
    members = other.astype(np.int32, copy=False) << FLAG_BITS
    members |= label | LIVE
    if sets == 1 and (own[1:] >= own[:-1]).all():
        rows = Rows(np.searchsorted(own, np.arange(len(groups) + 1, dtype=np.int32)), members)
    else:
        rows = bucket(own, len(groups), members)
    del members
    sizes = rows.sizes
    longest = int(sizes.max(initial=0))
    entities = bucket(longest - sizes, longest + 1).members[: np.count_nonzero(sizes)]
    by_group = bucket(groups[entities] - MIXED, int(groups.max()) + 1 - MIXED, entities)
    jobs = []
    for group, alike in enumerate(np.split(by_group.members, by_group.start[1:-1]), MIXED):
        job_of_batch = sizes[alike[::LANES]].cumsum() * LANES // ROWS_PER_JOB
        runs = np.split(alike, LANES * (1 + np.flatnonzero(np.diff(job_of_batch))))
        jobs += [(group, Batches.of(rows, run)) for run in runs if len(run)]
    return _Side((sizes > 0).astype(np.float32).reshape(sets, -1), jobs)


class Solver:
    """Lays out the rows of one fit once, for any number of values of λ and η.

    Args:
        rows: The training pairs, with their labels and groups.
        shape: The numbers of users and of items.
        penalised: The groups for the independence term, or None for plain logistic PMF.
        threads: The number of threads. Results do not depend on it.
    """

    def __init__(
        self,
        rows: Pairs,
        shape: tuple[int, int],
        penalised: Penalised | None = None,
        threads: int = 1,
    ) -> None:
        self.shape, self.threads, self.size = shape, threads, len(rows)
        self.sets = self.groups = 1
        self.counts: Ints = np.zeros(0, dtype=np.int64)
        """Each group's rows in the independence term."""
        self.positives_only = False
        self.mixed_side: int | None = None
        """With one shared set, the side whose entities have rows in several groups."""
        self.share: Floats = np.ones(1)
        """Each set's part of the rows."""
        user, item = rows.user, rows.item
        if penalised:  # rows with no group form one more, the last
            self.groups = penalised.groups + penalised.ungrouped
            group: Ints = np.where(rows.group < 0, np.int16(self.groups - 1), rows.group)
            counted = group[rows.relevant] if penalised.positives_only else group
            self.counts = count_each(counted, self.groups)[: penalised.groups]
            self.positives_only = penalised.positives_only
            if penalised.shared_by is None:
                self.sets, self.share = self.groups, count_each(group, self.groups) / len(rows)
                user, item = user + group * np.int32(shape[0]), item + group * np.int32(shape[1])
        self.entity_groups = [np.arange(self.sets, dtype=np.int16).repeat(n) for n in shape]
        if penalised and penalised.shared_by:
            side, codes = penalised.shared_by
            self.mixed_side = 1 - side
            self.entity_groups[side] = (codes[: shape[side]] % self.groups).astype(np.int16)
            self.entity_groups[1 - side][:] = MIXED
        label, ends = rows.relevant.view(np.int8), (user, item)
        self.sides = spread(
            lambda n: _side(ends[n], ends[1 - n], label, self.entity_groups[n], self.sets),
            (0, 1),
            threads,
        )
        rate = (np.count_nonzero(label) + 0.5) / (len(label) + 1)
        self.prior = np.log(rate / (1 - rate))

    def ridge(self, regularization: float, factors: int) -> float:
        """Convert λ to the weight of ½‖Θ‖² against the *summed* cross-entropy."""
        return regularization * self.size / (1 + (factors + 1) * sum(self.shape))

    def fit(
        self, factors: int, ridge: float, sweeps: int, seed: int, progress: Progress = no_progress
    ) -> Parameters:
        """Fit without the independence term, from a seeded start. `ridge` is from `ridge()`."""
        users, items = (parameter_table(self.sets * n, factors + 1) for n in self.shape)
        state = Parameters(np.full(self.sets, self.prior), (users, items), factors + 1)
        noise = np.random.default_rng(seed).normal(0, START_DEVIATION, (self.shape[1], factors))
        state.items[:, 1:] = (self.sides[1].active[:, :, None] * noise).reshape(-1, factors)
        prices = np.zeros((self.groups, PRICES))
        for sweep in range(sweeps):
            for side in (0, 1):
                steps, _ = self._systems(state, side, ridge, prices, moments=0)
                if 0 < sweep < sweeps - 1:
                    steps *= OVERSHOOT
                self._move(state, side, steps[0])
            progress((sweep + 1) / sweeps)
        return state

    def enhance(
        self, start: Parameters, ridge: float, eta: float, term: Term, sweeps: int
    ) -> Parameters:
        """Continue from `start` for `sweeps` more sweeps, with the term at the weight `eta`."""
        state, prices = start.copy(), np.zeros((self.groups, PRICES))
        for side in ((1, 0) if self.mixed_side == 1 else (0, 1)) * sweeps:
            steps, response = self._systems(state, side, ridge, prices, term.moments)
            step = steps[0]
            if side != self.mixed_side:
                rise = self._price_rise(response, prices, eta, term)
                prices[:, : term.moments] += rise
                by_entity = rise.T.astype(np.float32)[:, self.entity_groups[side]]
                step = step + (by_entity[:, :, None] * steps[1:]).sum(axis=0)
            self._move(state, side, step.clip(-MAX_MOVE, MAX_MOVE))
        return state

    def _systems(
        self, state: Parameters, side: int, ridge: float, prices: Floats, moments: int
    ) -> tuple[Floats, Floats]:
        own, fixed, columns = state.tables[side], state.tables[1 - side], state.columns
        steps = np.zeros((1 + moments, *own.shape), np.float32)
        if moments and side == self.mixed_side:  # each row pays the price of its other entity
            fixed[:, columns : columns + PRICES] = prices[self.entity_groups[1 - side]]

        def solve(job: tuple[int, Batches]) -> Floats:
            group, batches = job
            paid = np.zeros(PRICES) if group == MIXED else prices[group]
            response = np.zeros((self.groups, PRICES, 1 + MAX_RIGHTS))
            newton_systems(
                batches,
                own,
                fixed,
                columns,
                offset=state.mu[group % self.sets],
                ridge=float(ridge),
                positives_only=self.positives_only,
                prices=paid,
                steps=steps,
                response=response[group],
                scratch=Scratch.of(columns, own),
            )
            return response

        return steps, np.sum(spread(solve, self.sides[side].jobs, self.threads), axis=0)

    def _price_rise(self, response: Floats, prices: Floats, eta: float, term: Term) -> Floats:
        """Solve: price = Nη · ∂term/∂sum, at the sums that this very price leads to."""
        m, rise = term.moments, np.zeros((self.groups, term.moments))
        present = np.flatnonzero(self.counts)
        if len(present) < 2:
            return rise
        counts = self.counts[present]
        per_row = response[present, :m].transpose(1, 2, 0) / counts
        gradient, hessian = term.expand(per_row[:, 0], counts / counts.sum())
        sensitivity = np.block([[np.diag(per_row[a, 2 + b]) for b in range(m)] for a in range(m)])
        scale = np.tile(self.size * eta / counts, m)
        wanted = scale * (gradient + hessian @ per_row[:, 1].ravel())
        system = np.eye(len(scale)) - scale[:, None] * (hessian @ sensitivity)
        solved = np.linalg.solve(system, wanted - prices[present, :m].T.ravel())
        rise[present] = solved.reshape(m, -1).T
        return rise

    def _move(self, state: Parameters, side: int, step: Floats) -> None:
        """Take the step, then move each set's mean bias into μ, which is not penalised."""
        own, active = state.tables[side], self.sides[side].active
        own += step
        bias = own[:, 0].reshape(active.shape)
        mean = bias.sum(axis=1) / np.maximum(active.sum(axis=1), 1)
        bias -= mean[:, None] * active
        state.mu[:] += mean
