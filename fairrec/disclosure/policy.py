"""From a full result to a public one."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import TypeVar, overload

import numpy as np

from fairrec.audit.auditor import Auditor
from fairrec.audit.explore import Frontier, Sweep
from fairrec.audit.findings import assess
from fairrec.audit.predictions import Wanted
from fairrec.audit.result import Result, describe_split
from fairrec.audit.spec import Spec, System
from fairrec.audit.summary import Summary
from fairrec.base import InputError
from fairrec.data.groups import MIN_USERS
from fairrec.disclosure.population import shown_population, small_names
from fairrec.disclosure.requests import public_message
from fairrec.disclosure.rounding import round_assessment, round_summary, round_table
from fairrec.disclosure.scan import with_public_scan
from fairrec.disclosure.suppress import few_in, has_few, is_few, suppress
from fairrec.metrics import METRICS
from fairrec.metrics.metric import EVERYONE
from fairrec.steps import Balance
from fairrec.steps.step import Step

Key = TypeVar("Key", bound=Hashable)

WITHHELD = (
    f"Whatever rests on fewer than {MIN_USERS} users is left out, also from totals and counts, and "
    "so are the notes that count rows. The figures can differ a little from the owner's."
)
SHORTENED = "The spec shown here lacks whatever could name or count a small group."


@dataclass(frozen=True)
class PublicResult(Result):
    """A result that may be passed on. Only `publish` makes one."""

    withheld: bool
    """Whether anyone was left out."""


@dataclass(frozen=True)
class PublicSweep(Sweep):
    """A sweep that may be passed on. Only `publish` makes one."""


@dataclass(frozen=True)
class PublicFrontier(Frontier):
    """A frontier that may be passed on. Only `publish` makes one."""


@overload
def publish(full: Result, auditor: Auditor) -> PublicResult: ...
@overload
def publish(full: Sweep, auditor: Auditor) -> PublicSweep: ...
@overload
def publish(full: Frontier, auditor: Auditor) -> PublicFrontier: ...
def publish(
    full: Result | Sweep | Frontier, auditor: Auditor
) -> PublicResult | PublicSweep | PublicFrontier:
    """What may be passed on of something that `auditor` made.

    Totals cannot be corrected afterwards, so where anyone is suppressed, the cached predictions are
    measured again without them.
    """
    policy = _Policy(auditor)
    if isinstance(full, Result):
        return policy.result(full)
    if isinstance(full, Frontier):
        family = policy.family(full.systems, full.wanted)
        return PublicFrontier(full.system, full.points, *family, full.wanted)
    systems, summaries = policy.family(full.systems, "scores")
    has_scores = any("scored" in summary.people for summary in summaries.values())
    movement = round_table(full.movement) * (1 if has_scores else np.nan)
    return PublicSweep(full.system, systems, summaries, movement)


class _Policy:
    def __init__(self, auditor: Auditor) -> None:
        self.auditor, self.population = auditor, shown_population(auditor.study)
        self.small = small_names(auditor.study)

    def result(self, full: Result) -> PublicResult:
        summaries = self.summaries(full.spec.systems, "both")
        assessment = assess(
            full.spec, full.attribute, summaries, self._remedy, self.auditor.scans()
        )
        assessment = with_public_scan(assessment, full.spec, self.auditor.study.dataset)
        remedies = {
            key: replace(remedy, system=self.system(remedy.system))
            for key, remedy in assessment.remedies.items()
        }
        withheld = any(map(self._must_suppress, full.summaries.values()))
        spec, notes = self._spec(full.spec), full.notes
        if withheld:
            notes = (*_without_counts(notes, full.spec.files()), WITHHELD)
        is_shown = full.groups["group"].isin(self.population.groups)
        public = replace(
            self._with_counts(full),
            spec=spec,
            notes=notes if spec == full.spec else (*notes, SHORTENED),
            groups=full.groups[is_shown].reset_index(drop=True),
            ungrouped=full.ungrouped if self.population.shows_ungrouped else None,
            summaries={name: round_summary(summary) for name, summary in summaries.items()},
            assessment=round_assessment(assessment._replace(remedies=remedies)),
        )
        parts = {field.name: getattr(public, field.name) for field in fields(public)}
        return PublicResult(**parts, withheld=withheld)

    def family(
        self, systems: Mapping[Key, System], wanted: Wanted
    ) -> tuple[dict[Key, System], dict[Key, Summary]]:
        """The systems behind a slider, and their summaries."""
        summaries = self.summaries(systems, wanted)
        return (
            {key: self.system(system) for key, system in systems.items()},
            {key: round_summary(summary) for key, summary in summaries.items()},
        )

    def summaries(self, systems: Mapping[Key, System], wanted: Wanted) -> dict[Key, Summary]:
        """With nobody suppressed in them, and not rounded yet."""
        titled = {str(key): system for key, system in systems.items()}
        found = self.auditor.summaries(titled, wanted)
        again = {title: titled[title] for title, s in found.items() if self._must_suppress(s)}
        for title, summary in self.auditor.summaries(again, wanted, suppress).items():
            found[title] = replace(summary, notes=tuple(_without_counts(summary.notes)))
        return {key: _without_thin_figures(found[str(key)]) for key in systems}

    def system(self, system: System) -> System:
        def public(step: Step) -> Step:
            """The shares that are left would give the small groups' away, so none is kept."""
            if self.small and isinstance(step, Balance) and isinstance(step.target, dict):
                return step.model_copy(update={"target": {}})
            return step

        where = system.where and {k: v for k, v in system.where.items() if str(v) not in self.small}
        return system.model_copy(update={"steps": tuple(map(public, system.steps)), "where": where})

    def _must_suppress(self, summary: Summary) -> bool:
        return not self.population.is_everyone or has_few(summary.people)

    def _remedy(self, name: str, system: System) -> Summary:
        try:
            return self.summaries({name: system}, "both")[name]
        except InputError as error:
            raise InputError(public_message(str(error), self.auditor)) from None

    def _with_counts(self, full: Result) -> Result:
        """With only the shown population counted."""
        study, shown = self.auditor.study, self.population
        if is_few(len(shown.users)):
            return replace(full, users=0, items=0, ratings=0, split="")
        if shown.is_everyone:
            return full
        rated = study.dataset.item[shown.ratings]
        return replace(
            full,
            users=full.users if shown.users.all() else int(shown.users.sum()),
            items=len(np.unique(rated)) if len(rated) else int(shown.items[: full.items].sum()),
            ratings=len(rated),
            split=describe_split(full.spec, study, shown.ratings),
        )

    def _spec(self, spec: Spec) -> Spec:
        # A merged category's values may each belong to a few people, and a cut may count them.
        telling = ["label", "cuts", "quantiles", "only"] if self.small else []
        hidden = dict.fromkeys(["merge", *telling])
        shown = (EVERYONE, *self.population.groups)
        return spec.model_copy(
            update={
                "attribute": tuple(a.model_copy(update=hidden) for a in spec.attribute),
                "limits": tuple(limit for limit in spec.limits if limit.group in shown),
                "systems": {name: self.system(system) for name, system in spec.systems.items()},
            }
        )


def _without_thin_figures(summary: Summary) -> Summary:
    """Without what `suppress` cannot take out at the source, since only some metrics rest on it."""
    thin = [
        METRICS[k] for k, count in summary.people.items() if k in METRICS and few_in(count).any()
    ]
    names = {metric.name for base in thin for metric in (base, *base.variants)}
    estimates = {
        (name, group): estimate
        for (name, group), estimate in summary.estimates.items()
        if name not in names and not is_few(estimate.people)
    }
    curves = dict(summary.curves)
    for name, count in {"top_k": "k", "by_size": "full_lists"}.items():
        if name in curves:
            curves[name] = curves[name][curves[name][count] >= MIN_USERS]
    return replace(
        summary,
        estimates=estimates,
        curves={name: table for name, table in curves.items() if len(table)},
        tests=[t for t in summary.tests if not any(c.metric in names for c in t.comparisons)],
        people={kind: count for kind, count in summary.people.items() if kind not in names},
        trend=summary.trend and (summary.trend.public or summary.trend),
    )


def _without_counts(notes: Iterable[str], files: Iterable[str] = ()) -> Iterator[str]:
    """A leading count becomes “Some”. A note with any other number is left out."""
    names = sorted(files, key=len, reverse=True)
    for note in notes:
        note = bare = re.sub(r"^\d[\d,]* (of [\d,]+ )?(?=[a-z])", "Some ", note)
        for name in names:
            bare = bare.replace(name, "")
        if not re.search(r"\d", bare):
            yield note
