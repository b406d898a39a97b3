"""A finished audit: no rows, and small enough to keep in memory. It is for the data's owner."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairrec.audit import sides
from fairrec.audit.auditor import Auditor
from fairrec.audit.columns import diversity_column
from fairrec.audit.findings import Assessment, Finding, assess, subjects
from fairrec.audit.spec import Spec
from fairrec.audit.study import Study
from fairrec.audit.summary import Summary
from fairrec.audit.trend import Trend, trend_frame
from fairrec.audit.versions import changes_frame
from fairrec.base import Flags, Level
from fairrec.checks import check
from fairrec.checks.verdicts import VERDICTS, Verdict
from fairrec.data.wording import count
from fairrec.metrics import content
from fairrec.scan.rulings import Ranking

NOTABLE_UNSEEN = 0.05
"""From this share on, the headline says how many held-out ratings are by unseen users."""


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
    assessment: Assessment

    @property
    def findings(self) -> list[Finding]:
        return self.assessment.findings

    def leading_findings(self, count: int) -> list[Finding]:
        """The few to show first: the uploaded systems', and each topic before any comes again.

        The chosen attribute's go before a scan's. Within a topic, a system goes before its
        remedies, which mostly inherit its findings.
        """
        systems, originals = self.spec.systems, subjects(self.spec.systems)
        seen: Counter[tuple[bool, bool, str, str]] = Counter()
        ranks = {}
        for finding in sorted(self.findings, key=lambda f: f.system not in originals):
            kind = bool(finding.attribute), not systems[finding.system].is_own
            ranks[finding] = *kind, seen[*kind, finding.topic, finding.metric], -finding.size
            seen[*kind, finding.topic, finding.metric] += 1
        return sorted(ranks, key=ranks.__getitem__)[:count]

    @cached_property
    def checks(self) -> pd.DataFrame:
        """The columns of `checks.csv`."""
        return check.to_frame(self.all_checks)

    @property
    def scan(self) -> Ranking | None:
        return self.assessment.scan

    @cached_property
    def all_checks(self) -> list[check.Check]:
        """The attribute's and the scan's, by verdict and then by size."""
        return check.ranked([*self.assessment.checks, *(self.scan.checks if self.scan else ())])

    @property
    def verdicts(self) -> list[tuple[str, str, Verdict]]:
        """Each check's topic, system and verdict. Two groups' checks of each other count once."""
        own = [(c.topic, c.system, c.verdict) for c in self.assessment.checks if not c.mirrors]
        return own + (self.scan.verdicts if self.scan else [])

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """system, metric, group, value, low, high"""
        rows = [
            (name, metric, group, float(estimate.value), estimate.low, estimate.high)
            for name, summary in self.summaries.items()
            for (metric, group), estimate in summary.estimates.items()
        ]
        types = dict.fromkeys(["system", "metric", "group"], str) | dict.fromkeys(
            ["value", "low", "high"], float
        )
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The columns of `changes.csv`."""
        return changes_frame(self.assessment.versions.values())

    @property
    def trends(self) -> dict[str, Trend]:
        """For each system that is a log with times."""
        return {name: summary.trend for name, summary in self.summaries.items() if summary.trend}

    @cached_property
    def trend(self) -> pd.DataFrame:
        """The columns of `trend.csv`."""
        return trend_frame(self.trends)

    def table(self, curve: str) -> pd.DataFrame:
        """One of the summaries' curves for all systems that have it, led by a `system` column."""
        return self._tables.get(curve, pd.DataFrame(columns=["system"]))

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        parts: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
        for name, summary in self.summaries.items():
            for curve, table in summary.curves.items():
                parts[curve][name] = table
        return {
            curve: pd.concat(tables, names=["system"]).reset_index(level=0).reset_index(drop=True)
            for curve, tables in parts.items()
        }

    @cached_property
    def curves(self) -> pd.DataFrame:
        """system, k, group, share, mi, cvs"""
        return self.table("top_k").reindex(columns=["system", "k", "group", "share", "mi", "cvs"])

    @cached_property
    def content(self) -> pd.DataFrame:
        """The columns of `content.csv`."""
        return self.table("content").reindex(columns=["system", *content.COLUMNS])

    @property
    def headline(self) -> str:
        """What was audited, in a sentence."""
        rated = f"{self.ratings:,} ratings by" if self.ratings else "Recommendations for"
        counts = f"{rated} {self.users:,} users" + (
            f" of {self.items:,} items" if self.ratings else ""
        )
        split = f"{self.scan.coverage.sentence} {self.split}".strip() if self.scan else self.split
        if self.level is None:
            return f"{counts}. {split}"
        names = f" ({', '.join(self.groups['group'])})" if 0 < len(self.groups) <= 3 else ""
        if "providers" in self.groups:
            names = f" ({self.groups['providers'].sum():,} providers)"
        return f"{counts}, with {self.level}s grouped by {self.attribute}{names}. {split}"

    @property
    def main_system(self) -> str:
        """The user's own system, or else the one with the most accurate lists."""
        systems = self.spec.systems
        ndcg = {name: np.nan_to_num(self.summaries[name].value("ndcg")) for name in systems}
        return max(
            subjects(systems),
            key=lambda name: (
                "listed" in self.summaries[name].people,
                systems[name].is_own,
                ndcg[name],
            ),
        )

    @property
    def verdict_counts(self) -> dict[Verdict, int]:
        counts = Counter(verdict for *_, verdict in self.verdicts)
        return {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]}

    @property
    def conclusion(self) -> str:
        """All verdicts in a sentence or two, which never lets no finding pass for no difference."""
        counts = self.verdict_counts
        if set(counts) <= {"untested"}:
            reasons = dict.fromkeys(c.detail for c in self.all_checks)
            why = f" {next(iter(reasons))}" if len(reasons) == 1 else ""
            return f"Every check is untested, so this audit says nothing about differences.{why}"
        found = counts.pop("finding", 0)
        phrases = {
            "small": "small",
            "explained": "explained",
            "none": "with no difference that matters",
        }
        others = ", ".join(f"{n} {phrases.get(v, v)}" for v, n in counts.items())
        checks = count(found + sum(counts.values()), "check")
        lead = f"{count(found, 'finding') if found else 'No finding'} in {checks}."
        doubt = not found and counts.keys() & {"unclear", "untested"}
        warning = " What is unclear or untested may still hide a difference." if doubt else ""
        return (
            lead
            + (f" {'The others' if found else 'They are'}: {others}." if others else "")
            + warning
        )


def conclude(auditor: Auditor) -> Result:
    """Run the audit."""
    spec, study, dataset = auditor.spec, auditor.study, auditor.study.dataset
    summaries = auditor.summaries(spec.systems)
    scans = auditor.scans()
    notes = (*dataset.notes, *sides.notes(study), *(scans.coverage.notes if scans else ()))
    if any(summary.get("intra_list_diversity") for summary in summaries.values()):
        notes += (f"Intra-list diversity is measured over {diversity_column(study)!r}.",)
    return Result(
        spec=spec,
        ratings=len(dataset.user),
        users=dataset.n_users or len(dataset.user_ids),
        items=dataset.n_items,
        attribute=study.groups.name,
        level=study.groups.level if study.groups.labels else None,
        split=describe_split(spec, study, np.ones(len(dataset.user), dtype=bool)),
        groups=study.sizes,
        ungrouped=_ungrouped(study),
        notes=notes,
        hashes=dict(dataset.hashes),
        summaries={name: summary.without_resamples() for name, summary in summaries.items()},
        assessment=assess(
            spec,
            study.groups.name,
            summaries,
            lambda name, system: auditor.summaries({name: system})[name],
            scans,
        ),
    )


def describe_split(spec: Spec, study: Study, counted: Flags) -> str:
    """How the `counted` ratings are held out."""
    dataset, settings = study.dataset, study.evaluation
    trained = any(system.model for system in spec.systems.values())
    if dataset.heldout is not None:
        split = f"{np.count_nonzero(dataset.heldout & counted):,} rows come from a held-out file."
    elif not trained:
        split = "There is no held-out file, so accuracy is not measured."
    elif settings.split == "time":
        split = (
            f"The latest {np.count_nonzero(study.is_heldout(0) & counted):,} ratings are held out."
        )
    else:
        split = f"Each rating is held out once, in {settings.folds} random folds."
    if any(log.anonymous == len(log.user) for log in dataset.logs.values()):
        split = f"Where a log names no users, each request counts as one. {split}"
    if trained and (share := _share_by_unseen_users(study, counted)) >= NOTABLE_UNSEEN:
        split += f" {share:.0%} of held-out ratings are by users whom the models never saw."
    return split


def _share_by_unseen_users(study: Study, counted: Flags) -> float:
    dataset, held = study.dataset, study.heldout(0)
    unseen = np.bincount(held.user, minlength=dataset.n_users) == np.bincount(dataset.user)
    judged = held.user[counted[study.is_heldout(0)]]
    return float(unseen[judged].mean()) if len(judged) else 0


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
