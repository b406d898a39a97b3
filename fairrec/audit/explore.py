"""Families of systems behind the sliders: a sweep of η, and the rerankers' frontiers."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy

from fairrec.audit import logs
from fairrec.audit.auditor import Auditor
from fairrec.audit.predictions import FoldRunner, Wanted, blaming, folds_of
from fairrec.audit.spec import Spec, System
from fairrec.audit.summary import Summary
from fairrec.base import Floats, InputError, PublicError
from fairrec.data.wording import some
from fairrec.metrics.metric import EVERYONE
from fairrec.models import IndependentPMF
from fairrec.steps import STEPS, Diversify, Popularity
from fairrec.steps.popularity import GRID_POINTS
from fairrec.steps.step import Step

ETAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass(frozen=True)
class Sweep:
    """An independence-enhanced system at each η."""

    system: str
    systems: dict[float, System]
    summaries: dict[float, Summary]
    movement: pd.DataFrame
    """How far each η's scores are from those at the least η, in columns change and spearman."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each η, with the columns eta, auc, ks, cdf_area, change and spearman."""
        rows = [
            {"eta": eta} | {metric: summary.value(metric) for metric in ("auc", "ks", "cdf_area")}
            for eta, summary in self.summaries.items()
        ]
        return pd.DataFrame(rows).join(self.movement)

    @cached_property
    def means(self) -> pd.DataFrame:
        """A row for each η and group, with the columns eta, group and mean_score."""
        rows = [
            (eta, group, estimate.value)
            for eta, summary in self.summaries.items()
            for (metric, group), estimate in summary.estimates.items()
            if metric == "mean_score"
        ]
        return pd.DataFrame(rows, columns=["eta", "group", "mean_score"])


class Point(NamedTuple):
    """One setting of one reranker."""

    kind: str
    setting: str
    value: float
    step: Step | None
    """It is None for the unchanged system, which is where each reranker starts."""


@dataclass(frozen=True)
class Frontier:
    """A system under each reranker, from gentle to strong."""

    system: str
    points: list[Point]
    systems: dict[Step | None, System]
    summaries: dict[Step | None, Summary]
    wanted: Wanted = "lists"

    @property
    def steps(self) -> list[Step | None]:
        """The step behind each row of `table`."""
        return [point.step for point in self.points]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each point, with the columns step, setting, value and the list metrics."""
        rows = []
        for kind, setting, value, step in self.points:
            estimates = self.summaries[step].estimates.items()
            overall = {metric: e.value for (metric, group), e in estimates if group == EVERYONE}
            rows.append({"step": kind, "setting": setting, "value": value} | overall)
        return pd.DataFrame(rows)


def sweepable(spec: Spec) -> list[str]:
    return [
        name for name, system in spec.systems.items() if isinstance(system.model, IndependentPMF)
    ]


def workload(
    spec: Spec, kind: Literal["sweep", "frontier", "shipment"], name: str, step: Step | None = None
) -> Spec:
    """Describe an audit that is about as much work as a sweep or frontier, to estimate its cost."""
    system = spec.systems[name]
    if kind == "sweep":
        variants = [system] * len(ETAS)
    elif kind == "shipment":  # it is fitted to all users, and to each half
        variants = [system.then(step) if step else system] * 3
    elif step:
        variants = [system, system.then(step)]
    else:
        variants = [system.then(s) for s in (Popularity(), Diversify(strength=1))] * GRID_POINTS
    systems = {str(n): variant for n, variant in enumerate(variants)}
    settings = spec.evaluation.model_copy(update={"resamples": 0, "try_remedies": False})
    return spec.model_copy(update={"systems": systems, "evaluation": settings})


def sweep(auditor: Auditor, name: str | None = None) -> Sweep:
    """Measure an independence-enhanced system at each η of the grid, and at its own."""
    choices = sweepable(auditor.spec)
    name = name or next(iter(choices), None)
    if name not in choices:
        raise PublicError('A sweep of η needs a system with model = "independent_pmf".')
    own = auditor.spec.systems[name]
    model = own.model
    assert isinstance(model, IndependentPMF)
    systems = {
        eta: own.model_copy(update={"model": model.model_copy(update={"eta": eta})})
        for eta in sorted({*ETAS, model.eta} - {0})
    }
    titled = {f"{name} at η = {eta!r}": system for eta, system in systems.items()}
    summaries = dict(zip(systems, auditor.summaries(titled, "scores").values(), strict=True))

    moved: list[tuple[float, float]] = []
    first = None
    for title, system in titled.items():
        auditor.progress("Comparing scores", len(moved) / len(titled))
        folds = auditor.predictions({title: system}, "scores")[title]
        scores = np.concatenate([made.scores for made in folds if made.scores is not None])
        ranks = _unit_ranks(scores)
        first_scores, first_ranks = first = first or (scores, ranks)
        moved.append((float(np.abs(scores - first_scores).mean()), float(ranks @ first_ranks)))
    return Sweep(name, systems, summaries, pd.DataFrame(moved, columns=["change", "spearman"]))


def _unit_ranks(values: Floats) -> Floats:
    """Centre the mid-ranks and scale them to length 1. The dot product of two is Spearman's ρ."""
    ranks = scipy.stats.rankdata(values).astype(np.float64) - (len(values) + 1) / 2
    return ranks / (np.linalg.norm(ranks) or 1)


def trial(auditor: Auditor, name: str, step: Step) -> Frontier:
    """Measure a system without and with one step that has no slider, on scores as well as lists."""
    system = auditor.spec.systems[name]
    systems = {None: system, step: system.then(step)}
    titled = {f"{name} + {step.kind}" if key else name: stepped for key, stepped in systems.items()}
    summaries = dict(zip(systems, auditor.summaries(titled).values(), strict=True))
    points = [Point(step.kind, "applied", float(bool(key)), key) for key in systems]
    return Frontier(name, points, systems, summaries, "both")


def frontier(auditor: Auditor, name: str) -> Frontier:
    """Measure a system under each reranker, from gentle to strong. Nothing is retrained."""
    if name not in auditor.spec.systems:
        raise InputError(f"There is no system {name!r}. There are: {some(auditor.spec.systems)}.")
    system, study = auditor.spec.systems[name], auditor.study
    if logs.log_of(system, study.dataset):
        raise PublicError(logs.NO_STEPS)
    auditor.predictions({name: system})
    fold = folds_of(system, study)[0]
    runner = FoldRunner(study, fold)
    runner.fitted |= auditor.cached_fits({name: system}, fold)
    grids = {}
    with blaming(name):
        scorer, training = runner.scorer(system), runner.rows_for(system).training
        for kind, reranker in STEPS.items():
            with suppress(InputError):  # popularity, when there are no ratings to count
                grids[kind] = reranker.grid(scorer, training, runner.size)
        # If the system cannot be reranked, the refusal should bear its own name.
        runner.scorer(system.then(grids["diversify"][0]))

    points = []
    for kind, grid in grids.items():
        for step in (None, *grid) if grid else ():
            [(setting, value)] = (step or grid[0]).model_dump(exclude_unset=True).items()
            points.append(Point(kind, setting, value if step else 0.0, step))
    systems = {p.step: system.then(p.step) if p.step else system for p in points}
    titled = {f"{name}: {step!r}" if step else name: stepped for step, stepped in systems.items()}
    summaries = dict(zip(systems, auditor.summaries(titled, "lists").values(), strict=True))
    return Frontier(name, points, systems, summaries)
