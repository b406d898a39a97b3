"""A finished audit: no rows, and small enough to keep in memory. Guests get one of their own."""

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
from fairrec.data.groups import MIN_USERS, small_groups
from fairrec.metrics.intervals import Estimate
from fairrec.steps import Balance
from fairrec.steps.step import Step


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
    tested: bool
    """Whether any difference could be tested against chance."""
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
        types = dict.fromkeys(["system", "metric", "group"], str) | dict.fromkeys(
            ["value", "low", "high"], float
        )
        return pd.DataFrame(rows, columns=list(types)).astype(types)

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
        names = f" ({', '.join(self.groups['group'])})" if 0 < len(self.groups) <= 3 else ""
        return f"{counts}, with {self.level}s grouped by {self.attribute}{names}. {self.split}"

    def to_pass_on(self) -> "Result":
        """For the report: small groups keep their sizes, but a few people's figures stay out."""
        small = small_groups(self.groups)
        return replace(self, summaries={n: s.without(small) for n, s in self.summaries.items()})

    @property
    def main_system(self) -> str:
        """The user's own system, or else the one with the most accurate lists."""
        systems = self.spec.systems
        ndcg = {name: np.nan_to_num(self.summaries[name].value("ndcg")) for name in systems}
        return max(
            subjects(systems),
            key=lambda name: (
                "listed" in self.summaries[name].people,
                bool(systems[name].file),
                ndcg[name],
            ),
        )

    @property
    def verdict(self) -> str | None:
        """What to say in place of findings, if there are none."""
        if self.findings:
            return None
        if self.level is None:
            return "No attribute was chosen, so no groups were compared."
        if (~self.groups["small"]).sum() < 2:
            return f"Fewer than two groups have {MIN_USERS} users, so no difference can be judged."
        if not self.spec.evaluation.resamples:
            return "No difference was tested, since resamples is 0."
        if not self.tested:
            return (
                "No difference could be tested. For groups of users, that needs the ratings, a "
                "held-out file or scores; for groups of ratings, a logistic model or scores."
            )
        return "No difference between the groups is larger than chance would give."


def conclude(auditor: Auditor, guest: bool = False) -> Result:
    """Run the audit. For a guest, small groups are not there at all."""
    spec, study, dataset = auditor.spec, auditor.study, auditor.study.dataset
    if guest and len(dataset.user_ids) < MIN_USERS:
        raise InputError(f"This audit has fewer than {MIN_USERS} users, so only its owner sees it.")
    judged, sizes = auditor.summaries(spec.systems, discreet=True), study.sizes

    def attempt(name: str, system: System) -> Summary:
        try:
            return auditor.summaries({name: system}, discreet=True)[name]
        except InputError as error:
            if study.names_a_small_group(str(error)):  # findings are shown to guests too
                raise InputError("A group that is too small to judge stands in the way.") from None
            raise

    groups = auditor.lens(discreet=True).groups
    findings = find(spec.systems, judged, groups, attempt if spec.evaluation.try_remedies else None)
    summaries = auditor.summaries(spec.systems, discreet=guest)
    trained = any(system.model for system in spec.systems.values())
    cold = _cold(study) if trained else None
    result = Result(
        spec=spec,
        ratings=len(dataset.user),
        users=dataset.n_users or len(dataset.user_ids),
        items=dataset.n_items,
        attribute=study.groups.name,
        level=study.groups.level if study.groups.labels else None,
        split=" ".join(filter(None, [_split(study, trained), cold])),
        groups=sizes,
        ungrouped=_ungrouped(study, guest),
        notes=dataset.notes,
        hashes=dict(dataset.hashes),
        summaries={name: _plain(summary) for name, summary in summaries.items()},
        tested=any(summary.trials for summary in judged.values()),
        findings=findings,
        concentration=list(concentration(spec.systems, summaries)),
    )
    return _for_guests(result) if guest else result


def _for_guests(result: Result) -> Result:
    """Without small groups' names, and with no total from which their size could be worked out."""
    small, spec, notes = result.groups["small"], result.spec, result.notes
    hidden = small_groups(result.groups)

    def public(step: Step) -> Step:
        if isinstance(step, Balance) and isinstance(step.target, dict):
            shares = {group: x for group, x in step.target.items() if group not in hidden}
            return step.model_copy(update={"target": shares})
        return step

    redacted = {
        # A merged category's values may each belong to a few people.
        "attribute": tuple(a.model_copy(update={"merge": None}) for a in spec.attribute),
        "limits": (),
        "systems": {
            name: system.model_copy(update={"steps": tuple(map(public, system.steps))})
            for name, system in spec.systems.items()
        },
    }
    if any(summary.censored for summary in result.summaries.values()):
        notes += (
            f"Whatever rests on fewer than {MIN_USERS} users is left out for guests, "
            "also from totals.",
        )
    if any(a.merge for a in spec.attribute):
        notes += ("The spec that guests get lacks the attribute's merge table.",)
    shown = result.groups[~small].reset_index(drop=True)
    if (
        result.level == "user"
        and len(shown)
        and 0 < result.users - shown["users"].sum() < MIN_USERS
    ):
        result = replace(result, users=shown["users"].sum(), ratings=shown["ratings"].sum())
    return replace(result, spec=spec.model_copy(update=redacted), groups=shown, notes=notes)


def _plain(summary: Summary) -> Summary:
    """Without the resamples, which only the findings need."""
    estimates = {key: Estimate(e.value, e.low, e.high) for key, e in summary.estimates.items()}
    return replace(summary, estimates=estimates, trials={})


def _split(study: Study, trained: bool) -> str:
    dataset, settings = study.dataset, study.evaluation
    if dataset.heldout is not None:
        return f"{np.count_nonzero(dataset.heldout):,} rows come from a held-out file."
    if not trained:
        return "There is no held-out file, so accuracy is not measured."
    if settings.split == "time":
        return f"The latest {np.count_nonzero(study.part == 0):,} ratings are held out."
    return f"Each rating is held out once, in {settings.folds} random folds."


def _cold(study: Study) -> str | None:
    """A warning, if the models are judged to any extent on users whom they never saw."""
    dataset, held = study.dataset, study.heldout(0)
    unseen = np.bincount(held.user, minlength=dataset.n_users) == np.bincount(dataset.user)
    if (share := unseen[held.user].mean()) < 0.05:
        return None
    return f"{share:.0%} of held-out ratings are by users whom the models never saw."


def _ungrouped(study: Study, guest: bool) -> str | None:
    groups, dataset = study.groups, study.dataset
    if not groups.labels or not (units := np.count_nonzero(groups.codes < 0)):
        return None
    ratings = len(dataset.user) - study.sizes["ratings"].sum()
    subject = f"{units:,} {groups.level}{'s have' if units > 1 else ' has'} no {groups.name}"
    if groups.level == "rating" or not ratings or (guest and units < MIN_USERS):
        return f"{subject}, and so no part in comparisons between groups."
    return (
        f"{subject}. Those {ratings:,} ratings train the models, but are left out of "
        "comparisons between groups."
    )
