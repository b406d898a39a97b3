"""An uploaded system's fitted steps as a file, and what they do for users whom the fit never saw.

The file's steps are fitted to all users, as the audit's are. To judge them, the users are split in
two, the steps are fitted again to each half, and each fit serves the other half.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairrec import streams
from fairrec.audit.auditor import Auditor
from fairrec.audit.predictions import FoldRunner, blaming
from fairrec.audit.remedies import effect
from fairrec.audit.result import Result
from fairrec.audit.spec import System
from fairrec.audit.study import UPLOADED
from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data.training import Pairs, Training
from fairrec.data.wording import free_name, some
from fairrec.metrics.accuracy import list_accuracy
from fairrec.metrics.diversity import mil_of
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer
from fairrec.shipping.file import Input, RemedyFile, file_names
from fairrec.stats.intervals import Resampler
from fairrec.stats.sizes import size_of_ratio
from fairrec.steps.ruled import layers
from fairrec.store.keys import fingerprint

COLUMNS = ["measure", "before", "fitted", "unseen", "style"]


class NothingToShip(InputError):
    """The system has no step that could be applied elsewhere."""


@dataclass(frozen=True)
class Shipment:
    """A fitted remedy. It is for the owner alone, since its file counts each item's ratings."""

    json: str
    sentences: tuple[str, ...]
    table: pd.DataFrame
    """Each measure with no step, for the users that the steps were fitted to, and for others."""
    user_attribute: str
    """What the reranker must be told about each user, if anything."""
    reorders: bool
    """Whether it changes lists, and not only scores."""

    def for_people(self) -> pd.DataFrame:
        rows = [
            (row.measure, *(format(v, row.style) for v in (row.before, row.fitted, row.unseen)))
            for row in self.table.itertuples()
        ]
        return pd.DataFrame(rows, columns=["Measure", "No step", "Users in the fit", "New users"])


def shipment(auditor: Auditor, name: str, system: System) -> Shipment:
    if system.output not in auditor.study.dataset.outputs or not system.steps:
        raise NothingToShip(
            f"“{name}” has nothing to ship: a remedy is the steps of uploaded lists or scores."
        )
    names = auditor.study.dataset.item_ids.tolist(), auditor.study.groups.name
    key = fingerprint("shipment", auditor.key(system), *names)
    cache = auditor.cache_for(system)
    if (made := cache.get(key)) is None:
        with blaming(name):
            shipper = _Shipper(auditor, system)
        made = shipper.shipment()
        cache.put(key, made)
    return made


def of_result(auditor: Auditor, result: Result, name: str) -> Shipment:
    if name not in (systems := _systems(result)):
        raise InputError(f"There is no system {name!r}. There are: {some(systems)}.")
    return shipment(auditor, name, systems[name])


def remedy_files(auditor: Auditor, result: Result) -> dict[str, str]:
    """Give the file of each system or measured remedy that has one, by the system's name."""
    made = {}
    for name, system in _systems(result).items():
        with suppress(NothingToShip):
            made[name] = shipment(auditor, name, system).json
    return {file: made[name] for name, file in file_names(made).items()}


def _systems(result: Result) -> dict[str, System]:
    """List the audit's own systems, and then the remedies that it measured."""
    systems = dict(result.spec.systems)
    for remedy in result.assessment.remedies.values():
        if not remedy.in_audit:
            systems[free_name(remedy.name, systems)] = remedy.system
    return systems


@dataclass(frozen=True)
class _ForSomeUsers(Scorer):
    """A system with scores and candidates for `users` only."""

    inner: Scorer
    users: Flags

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return np.where(self.users[pairs.user], self.inner.pairs(training, pairs), np.nan)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        found = self.inner.candidates(training, users, None)
        hidden = np.where(self.users[users, None], found.scores, -np.inf)
        return found.with_scores(hidden).keep(keep, training)

    def width(self, training: Training) -> int:
        return self.inner.width(training)


class _Measure(NamedTuple):
    label: str
    of_lists: Callable[[Ints], float]
    style: str
    factor: float = 1


class _Shipper:
    def __init__(self, auditor: Auditor, system: System) -> None:
        for step in system.steps:
            step.check(auditor.study.groups)
        self.auditor, self.system = auditor, system
        self.runner = FoldRunner(auditor.study, UPLOADED)
        self.upload, self.scorer = self.runner.upload(system), self.runner.scorer(system)
        self.training, self.heldout = self.runner.rows_for(system)

    def shipment(self) -> Shipment:
        if not (fitted := layers(self.scorer)):
            raise NothingToShip(
                "align has nothing to ship for groups of ratings, since a candidate is in none."
            )
        sentences, table = self._on_scores(), pd.DataFrame(columns=COLUMNS)
        if not (reorders := any(layer.rule.reorders for layer in fitted)):
            sentences.append("It changes scores, and nobody's own list.")
        elif not self.runner.is_sampled(self.system):
            more, table = self._on_lists()
            sentences += more
        outcomes = (
            f"{row.measure}: {row.unseen:{row.style}} for them, from {row.before:{row.style}}."
            for row in table.itertuples()
        )
        users = next((layer.user_groups for layer in fitted if layer.user_groups), None)
        file = RemedyFile(
            description=self.system.describe(),
            evidence=(*sentences, *outcomes),
            list_size=self.runner.size,
            input=Input(
                kind="lists" if self.system.lists else "scores",
                scored=self.upload.scored,
                precision="float32" if self.upload.precision is np.float32 else "float64",
            ),
            user_attribute=users.name if users else "",
            user_groups=users.labels if users else (),
            items=self.auditor.study.dataset.item_ids.tolist(),
            tie_rank=self.training.ties.rank,
            steps=[layer.rule for layer in fitted],
        )
        return Shipment(file.to_json(), tuple(sentences), table, file.user_attribute, reorders)

    def _on_scores(self) -> list[str]:
        """Take the audit's own figures, which judge align on users whom it did not learn from."""
        if not any(step.learns_from_scores for step in self.system.steps):
            return []
        plain = self.system.model_copy(update={"steps": ()})
        before, after = self.auditor.summaries({"before": plain, "after": self.system}).values()
        moves = [
            f"{name.upper()} is {after.value(name):.3f} ({before.value(name):.3f} before)"
            for name in ("ks", "auc")
            if before.get(name) and after.get(name)
        ]
        return [f"For users whom align did not learn from, {' and '.join(moves)}."] if moves else []

    def _on_lists(self) -> tuple[list[str], pd.DataFrame]:
        training, size = self.training, self.runner.size
        before, fitted = (scorer.lists(training, size) for scorer in (self.upload, self.scorer))
        listed = np.flatnonzero((before >= 0).any(axis=1))
        first = np.zeros(training.n_users, dtype=bool)
        first[streams.rng(training.seed, streams.USER_HALVES).permutation(listed)[::2]] = True
        try:
            unseen = np.where(first[:, None], self._fitted_to(~first), self._fitted_to(first))
        except InputError as error:
            cause = "Its effect on new users is unknown: it cannot be fitted to half of the users."
            return [f"{cause} There, {error}"], pd.DataFrame(columns=COLUMNS)

        def in_halves(measure: _Measure, lists: Ints) -> float:
            """Two fits' errors would cancel, and their lists would differ, if they were pooled."""
            halves = (np.where(half[:, None], lists, -1) for half in (first, ~first))
            return float(np.mean([*map(measure.of_lists, halves)]))

        ndcg, cost = self._accuracy(before, fitted, unseen)
        rows = [("NDCG", *ndcg, ".3f")] if ndcg else []
        for measure in self._measures():
            values = measure.of_lists(before), measure.of_lists(fitted), in_halves(measure, unseen)
            if np.isfinite(values).all():
                rows.append((measure.label, *np.multiply(values, measure.factor), measure.style))
        sentence = f"For users whom the fit never saw, this remedy {cost}."
        return [sentence], pd.DataFrame(rows, columns=COLUMNS)

    def _fitted_to(self, users: Flags) -> Ints:
        """Make everyone's lists with steps that know only these users' candidates and ratings."""
        self.auditor.progress("Fitting to half of the users", 0.5)
        rows = self.training.rows
        known = replace(self.training, rows=rows.take(users[rows.user]))
        scorer: Scorer = self.upload
        for layer in layers(
            self.runner.refit(self.system, _ForSomeUsers(self.upload, users), known)
        ):
            scorer = replace(layer, inner=scorer)
        return scorer.lists(self.training, self.runner.size)

    def _accuracy(self, *lists: Ints) -> tuple[list[float], str]:
        """Measure the NDCG of each set of lists, and say how the last differs from the first."""
        held = self.heldout
        truth = held.take(held.relevant).by_user(self.training.n_users)
        resampler = Resampler(self.training.n_users, seed=self.training.seed, pooled=True)
        each = (list_accuracy(items, truth)["ndcg"][None] for items in lists if len(truth.members))
        ndcg = [resampler.mean(values, np.isfinite(values)) for values in each]
        if not ndcg:
            return [], "has a cost in accuracy that needs held-out data"
        if not ndcg[0].value:
            return [], "has a cost in accuracy that cannot be measured on this held-out data"
        size = size_of_ratio(ndcg[-1] / ndcg[0])
        cost = effect("NDCG", size) if size.value else "leaves NDCG as it is"
        return [estimate.value for estimate in ndcg], cost

    def _measures(self) -> Iterator[_Measure]:
        for step in self.system.steps:
            if (goal := step.goal(self.training)) and goal.in_points:
                yield _Measure(f"{goal.label}, in points", goal.shortfall, ".1f", 100)
            elif goal:
                yield _Measure(goal.label, goal.shortfall, ".1%")
        yield _Measure("MIL", mil_of, ".3f")
