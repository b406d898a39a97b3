"""A finished audit: no rows, and small enough to keep in memory. It is for the data's owner."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairrec.audit import findings, sides
from fairrec.audit.assessment import Assessment, assess, subjects
from fairrec.audit.auditor import Auditor
from fairrec.audit.columns import diversity_column
from fairrec.audit.findings import Finding
from fairrec.audit.inspector import Inspector
from fairrec.audit.spec import Spec
from fairrec.audit.study import Study
from fairrec.audit.summary import Summary
from fairrec.base import Flags, Level
from fairrec.changes.trend import Trend, trend_frame
from fairrec.checks.check import VERDICTS, Check, Verdict
from fairrec.data.notes import Note, Public
from fairrec.data.wording import count
from fairrec.metrics import content
from fairrec.scan.plan import Coverage
from fairrec.words.changes import changes_frame
from fairrec.words.checks import checks_frame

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

    @cached_property
    def findings(self) -> list[Finding]:
        """The uploaded systems' findings come first, and then the largest."""
        assessment, systems = self.assessment, self.spec.systems
        return [
            findings.finding_of(advice, assessment.remedies, systems[advice.check.system])
            for advice in assessment.advice
        ]

    @cached_property
    def concentration(self) -> list[Finding]:
        """How alike the lists are, for each system that is no remedy."""
        remedies, spreaders = self.assessment.remedies, self.assessment.spreaders.items()
        each = (
            findings.concentration_of(n, self.summaries[n], remedies.get(k or ""))
            for n, k in spreaders
        )
        return [*filter(None, each)]

    @property
    def below_popular(self) -> list[str]:
        return findings.below_popular(self.assessment, self.summaries)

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
        """The table of `checks.csv`."""
        return checks_frame(self.assessment.checks)

    @cached_property
    def named_checks(self) -> list[Check]:
        """The checks of the attribute and of changes, without the scan's."""
        return [check for check in self.assessment.checks if not check.is_scanned]

    @property
    def scan(self) -> Coverage | None:
        return self.assessment.scan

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
        return changes_frame(self.assessment.versions)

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
        if not self.users:
            return "This audit has too few users for anything to be passed on."
        rated = f"{self.ratings:,} ratings by" if self.ratings else "Recommendations for"
        counts = f"{rated} {self.users:,} users" + (
            f" of {self.items:,} items" if self.ratings else ""
        )
        split = f"{self.scan.sentence} {self.split}".strip() if self.scan else self.split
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
        counts = Counter(verdict for *_, verdict in self.assessment.verdicts)
        return {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]}

    @property
    def conclusion(self) -> str:
        """All verdicts in a sentence or two, which never lets no finding pass for no difference."""
        counts = self.verdict_counts
        if set(counts) <= {"untested"}:
            reasons = dict.fromkeys(check.obstacle for check in self.assessment.checks)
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
    assessment = assess(Inspector(auditor), summaries)
    return Result(
        spec=spec,
        ratings=len(dataset.user),
        users=dataset.n_users or len(dataset.user_ids),
        items=dataset.n_items,
        attribute=study.groups.name,
        level=study.groups.level if study.groups.labels else None,
        split=describe_split(spec, study, np.ones(len(dataset.user), dtype=bool)),
        groups=study.sizes,
        ungrouped=ungrouped(study),
        notes=tuple(map(str, collect_notes(study, summaries, assessment.scan))),
        hashes=dict(dataset.hashes),
        summaries={name: summary.without_resamples() for name, summary in summaries.items()},
        assessment=assessment,
    )


def collect_notes(
    study: Study, summaries: Mapping[str, Summary], scan: Coverage | None
) -> list[Note]:
    """Gather the notes on the whole audit. Those on one system are in its summary."""
    notes = [*study.dataset.notes, *sides.notes(study), *(scan.notes if scan else ())]
    if any(summary.get("intra_list_diversity") for summary in summaries.values()):
        column = Public(diversity_column(study))
        notes.append(Note("Intra-list diversity is measured over {!r}.", column))
    return notes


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


def ungrouped(study: Study, hidden: Flags | None = None) -> str | None:
    """Say how many have no group. The `hidden` users and their ratings are not counted."""
    groups, dataset = study.groups, study.dataset
    if not groups.labels:
        return None
    shown = np.ones(len(dataset.user_ids), dtype=bool) if hidden is None else ~hidden
    ratings = np.count_nonzero((groups.of_rows(dataset) < 0) & shown[dataset.user])
    lacking = (groups.codes < 0) & (shown if groups.level == "user" else True)
    if not (units := ratings if groups.level == "rating" else np.count_nonzero(lacking)):
        return None
    subject = f"{units:,} {groups.level}{'s have' if units > 1 else ' has'} no {groups.name}"
    if groups.level == "rating" or not ratings:
        return f"{subject}, and so no part in comparisons between groups."
    return (
        f"{subject}. Those {ratings:,} ratings train the models, but are left out of "
        "comparisons between groups."
    )
