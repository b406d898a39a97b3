"""A finished audit: aggregates only, small enough to keep in memory and to show to anyone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairrec.audit.auditor import Auditor
from fairrec.audit.findings import Finding, concentration, find, subjects
from fairrec.audit.spec import Spec, System
from fairrec.audit.study import Study
from fairrec.audit.summary import Summary
from fairrec.base import InputError, Level
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.intervals import Estimate
from fairrec.steps import Balance
from fairrec.steps.step import Step

GUEST_DIGITS = 3


@dataclass(frozen=True)
class Result:
    spec: Spec
    ratings: int
    users: int
    items: int
    attribute: str
    level: Level | None
    split: str
    groups: pd.DataFrame
    """group, users, items, ratings, small"""
    ungrouped: str | None
    """How many ratings are left out of the comparisons, as a sentence."""
    notes: tuple[str, ...]
    hashes: dict[str, str]
    summaries: dict[str, Summary]
    findings: list[Finding]
    concentration: list[Finding]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """system, metric, group, value, low, high"""
        rows = [
            (name, metric, group, float(estimate.value), estimate.low, estimate.high)
            for name, summary in self.summaries.items()
            for (metric, group), estimate in summary.estimates.items()
        ]
        return pd.DataFrame(rows, columns=["system", "metric", "group", "value", "low", "high"])

    def table(self, curve: str) -> pd.DataFrame:
        """One of the summaries' curves for all systems that have it, led by a `system` column."""
        parts = {name: s.curves[curve] for name, s in self.summaries.items() if curve in s.curves}
        if not parts:
            return pd.DataFrame(columns=["system"])
        return pd.concat(parts, names=["system"]).reset_index(level=0).reset_index(drop=True)

    @property
    def curves(self) -> pd.DataFrame:
        """system, k, group, share, mi, cvs"""
        return self.table("top_k").reindex(columns=["system", "k", "group", "share", "mi", "cvs"])

    @property
    def headline(self) -> str:
        """What was audited, in a sentence."""
        rated = f"{self.ratings:,} ratings by" if self.ratings else "Recommendations for"
        counts = f"{rated} {self.users:,} users" + (
            f" of {self.items:,} items" if self.ratings else ""
        )
        if self.level is None:
            return f"{counts}. {self.split}"
        return f"{counts}, with {self.level}s grouped by {self.attribute}. {self.split}"

    @property
    def main_system(self) -> str:
        """The user's own system, or else the one with the most accurate lists."""
        systems = self.spec.systems
        ndcg = {name: np.nan_to_num(self.summaries[name].value("ndcg")) for name in systems}
        return max(subjects(systems), key=lambda name: (bool(systems[name].file), ndcg[name]))

    @property
    def verdict(self) -> str | None:
        """What to say in place of findings, if there are none."""
        if self.findings:
            return None
        if self.level is None:
            return "No attribute was chosen, so no groups were compared."
        if (~self.groups["small"]).sum() < 2:
            return f"Fewer than two groups have {MIN_USERS} users, so no difference can be judged."
        if not any(summary.trials for summary in self.summaries.values()):
            return "No difference was tested: that needs resamples, and lists or scores to compare."
        return "No difference between the groups is larger than chance would give."


def conclude(auditor: Auditor, guest: bool = False) -> Result:
    """Run the audit. For a guest, small groups are not there at all."""
    spec, study, dataset = auditor.spec, auditor.study, auditor.study.dataset
    if guest and len(dataset.user_ids) < MIN_USERS:
        raise InputError(f"This audit has fewer than {MIN_USERS} users, so only its owner sees it.")
    judge, sizes = auditor.lens(small_groups=False), study.sizes
    judged, large = auditor.summaries(spec.systems, judge), sizes[~sizes["small"]]

    def attempt(name: str, system: System) -> Summary:
        return auditor.summaries({name: system}, judge)[name]

    findings = find(
        spec.systems, judged, judge.groups, large, attempt if spec.evaluation.try_remedies else None
    )
    summaries = judged if guest else auditor.summaries(spec.systems, auditor.lens())
    result = Result(
        spec=spec,
        ratings=len(dataset.user),
        users=dataset.n_users or len(dataset.user_ids),
        items=dataset.n_items,
        attribute=study.groups.name,
        level=study.groups.level if study.groups.labels else None,
        split=_split(study, any(system.model for system in spec.systems.values())),
        groups=sizes,
        ungrouped=_ungrouped(study),
        notes=dataset.notes,
        hashes=dict(dataset.hashes),
        summaries={name: _plain(summary) for name, summary in summaries.items()},
        findings=findings,
        concentration=list(concentration(spec.systems, summaries)),
    )
    return _for_guests(result) if guest else result


def _for_guests(result: Result) -> Result:
    """Without small groups' names, and too coarse to work their figures out from the totals."""
    small, spec, notes = result.groups["small"], result.spec, result.notes
    hidden = set(result.groups.loc[small, "group"])

    def public(step: Step) -> Step:
        if isinstance(step, Balance) and isinstance(step.target, dict):
            shares = {group: x for group, x in step.target.items() if group not in hidden}
            return step.model_copy(update={"target": shares})
        return step

    redacted = {
        # A merged category's values may each belong to a few people.
        "attribute": tuple(a.model_copy(update={"merge": None}) for a in spec.attribute),
        "limits": tuple(limit for limit in spec.limits if limit.group not in hidden),
        "systems": {
            name: system.model_copy(update={"steps": tuple(map(public, system.steps))})
            for name, system in spec.systems.items()
        },
    }
    if hidden:
        notes += (f"Groups of fewer than {MIN_USERS} users are hidden from guests.",)
    digits = GUEST_DIGITS if hidden or result.ungrouped else None
    return replace(
        result,
        spec=spec.model_copy(update=redacted),
        groups=result.groups[~small].reset_index(drop=True),
        notes=notes,
        summaries={name: _plain(s, digits) for name, s in result.summaries.items()},
    )


def _plain(summary: Summary, digits: int | None = None) -> Summary:
    """Without the resamples, which only the findings need; and rounded, if asked."""

    def shown(value: float) -> float:
        return float(f"{value:.{digits}g}") if digits and value % 1 else value

    estimates = {
        key: Estimate(shown(e.value), shown(e.low), shown(e.high))
        for key, e in summary.estimates.items()
    }
    return replace(summary, estimates=estimates)


def _split(study: Study, trained: bool) -> str:
    dataset, settings = study.dataset, study.evaluation
    if dataset.heldout is not None:
        return f"{np.count_nonzero(dataset.heldout):,} rows come from a held-out file."
    if not trained:
        return "There is no held-out file, so accuracy is not measured."
    if settings.split == "time":
        return f"The latest {np.count_nonzero(study.part == 0):,} ratings are held out."
    return f"Each rating is held out once, in {settings.folds} random folds."


def _ungrouped(study: Study) -> str | None:
    groups, dataset = study.groups, study.dataset
    if not groups.labels or not (units := np.count_nonzero(groups.codes < 0)):
        return None
    ratings = len(dataset.user) - study.sizes["ratings"].sum()
    subject = f"{units:,} {groups.level}{'s have' if units > 1 else ' has'} no {groups.name}"
    if groups.level == "rating" or not ratings:
        return f"{subject}, and so no part in comparisons between groups."
    return (
        f"{subject}. Those {ratings:,} ratings train the models, but are left out of "
        "comparisons between groups."
    )
