"""Families of systems behind the sliders: a sweep of η, and the rerankers' frontiers."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairrec.audit.auditor import Auditor
from fairrec.audit.predictions import FoldRunner, blaming, folds_of
from fairrec.audit.spec import Spec
from fairrec.audit.summary import Summary
from fairrec.base import Floats, InputError
from fairrec.models import IndependentPMF
from fairrec.steps import STEPS
from fairrec.steps.step import Step

ETAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass(frozen=True)
class Sweep:
    system: str
    table: pd.DataFrame
    """eta, auc, ks, cdf_area, and how far scores are from those at the least η: change, spearman"""
    means: pd.DataFrame
    """eta, group, mean_score"""
    summaries: dict[float, Summary]


@dataclass(frozen=True)
class Frontier:
    system: str
    table: pd.DataFrame
    """step, setting, value, and the list metrics. Each step starts from the system as it is."""
    steps: list[Step | None]
    """For each row."""


def sweepable(spec: Spec) -> list[str]:
    return [
        name for name, system in spec.systems.items() if isinstance(system.model, IndependentPMF)
    ]


def sweep(auditor: Auditor, name: str | None = None, guest: bool = False) -> Sweep:
    """An independence-enhanced system at each η, its own included."""
    choices = sweepable(auditor.spec)
    name = name or next(iter(choices), None)
    if name not in choices:
        raise InputError('A sweep of η needs a system with model = "independent_pmf".')
    own = auditor.spec.systems[name]
    model = own.model
    assert isinstance(model, IndependentPMF)
    etas = sorted({*ETAS, model.eta} - {0})
    systems = {
        f"{name} at η = {eta!r}": own.model_copy(
            update={"model": model.model_copy(update={"eta": eta})}
        )
        for eta in etas
    }
    measured = auditor.summaries(systems, guest, intervals=False, wanted="scores")
    summaries = dict(zip(etas, measured.values(), strict=True))

    rows: list[dict[str, object]] = []
    first = None
    for (eta, summary), (title, system) in zip(summaries.items(), systems.items(), strict=True):
        auditor.progress("Comparing scores", len(rows) / len(etas))
        outcomes = auditor.outcomes({title: system}, "scores")[title]
        scores = np.concatenate([o.scores for o in outcomes if o.scores is not None])
        ranks = _unit_ranks(scores)
        first = first or (scores, ranks)
        moved = {"change": float(np.abs(scores - first[0]).mean()), "spearman": ranks @ first[1]}
        rows.append({"eta": eta} | {m: summary.value(m) for m in ("auc", "ks", "cdf_area")} | moved)
    means = [
        (eta, group, estimate.value)
        for eta, summary in summaries.items()
        for (metric, group), estimate in summary.estimates.items()
        if metric == "mean_score"
    ]
    return Sweep(
        name,
        pd.DataFrame(rows),
        pd.DataFrame(means, columns=["eta", "group", "mean_score"]),
        summaries,
    )


def _unit_ranks(values: Floats) -> Floats:
    """Mid-ranks, centred and of length 1: the dot product of two is Spearman's ρ."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2 - len(values) / 2)[position]
    return ranks / (np.linalg.norm(ranks) or 1)


def frontier(auditor: Auditor, name: str, guest: bool = False) -> Frontier:
    """A system under each reranker, from gentle to strong. Nothing is retrained."""
    system, study = auditor.spec.systems[name], auditor.study
    auditor.outcomes({name: system})
    fold = folds_of(system, study)[0]
    runner = FoldRunner(study, fold)
    runner.fitted |= auditor.cached_fits({name: system}, fold)
    grids = {}
    with blaming(name):
        scorer = runner.scorer(system)
        for kind, reranker in STEPS.items():
            with suppress(InputError):  # popularity, when there are no ratings to count
                grids[kind] = reranker.grid(scorer, runner.training, runner.size)
        # If the system cannot be reranked, the refusal should bear its own name.
        runner.scorer(system.then(grids["diversify"][0]))

    steps = {f"{name}: {step!r}": step for grid in grids.values() for step in grid}
    systems = {name: system} | {title: system.then(step) for title, step in steps.items()}
    summaries = auditor.summaries(systems, guest, intervals=False, wanted="lists")
    rows, chosen = [], []
    for kind, grid in grids.items():
        for step in (None, *grid) if grid else ():
            [(setting, value)] = (step or grid[0]).model_dump(exclude_unset=True).items()
            summary = summaries[f"{name}: {step!r}" if step else name]
            metrics = {
                metric: e.value for (metric, group), e in summary.estimates.items() if not group
            }
            rows.append(
                {"step": kind, "setting": setting, "value": value if step else 0.0} | metrics
            )
            chosen.append(step)
    return Frontier(name, pd.DataFrame(rows), chosen)
