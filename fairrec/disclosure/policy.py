"""From a full result to a public one."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TypeVar, overload

import numpy as np

from fairrec.audit.assessment import assess
from fairrec.audit.auditor import Auditor
from fairrec.audit.explore import Frontier, Sweep
from fairrec.audit.inspector import Inspector
from fairrec.audit.logs import log_of
from fairrec.audit.predictions import Wanted
from fairrec.audit.result import Result, collect_notes, describe_split, ungrouped
from fairrec.audit.spec import Spec, System
from fairrec.audit.summary import Summary
from fairrec.base import Flags
from fairrec.checks.comparison import Family
from fairrec.data.dataset import Dataset
from fairrec.data.groups import MIN_USERS
from fairrec.disclosure.checks import public_assessment
from fairrec.disclosure.files import short_names
from fairrec.disclosure.notes import public_notes
from fairrec.disclosure.population import Population, deepest_position, is_few
from fairrec.disclosure.rounding import round_summary, round_table
from fairrec.disclosure.suppress import Suppression, few_in, has_few
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import METRICS
from fairrec.steps import Balance
from fairrec.steps.step import Step

Key = TypeVar("Key", bound=Hashable)

WITHHELD = (
    f"Whatever rests on fewer than {MIN_USERS} users is left out, also from totals and counts, and "
    "so are the notes that count rows. The figures can differ a little from the owner's."
)
OWNERS_NOTES = "The audit's owner has more notes on how its files were read."
LONGER_PERIODS = (
    "Changes over time are shown by {}. In shorter periods, two systems would differ by only a few "
    "users."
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


class _Policy(Inspector):
    """Measures and compares just as the owner's audit does, but without whatever rests on few."""

    def __init__(self, auditor: Auditor) -> None:
        super().__init__(auditor)
        self.population = Population.of(auditor)
        self._suppression, self.period = Suppression(self.population), self.population.period

    def restriction(self, system: System) -> Suppression | None:
        [summary] = self.auditor.summaries({system.title: system}).values()
        return self._suppression if self._must_suppress(summary) else None

    def scanned_data(self) -> tuple[Dataset, Flags | None]:
        hidden = self.population.hidden
        return self.population.dataset, hidden if hidden.any() else None

    def summaries(
        self, systems: Mapping[str, System], wanted: Wanted = "both"
    ) -> dict[str, Summary]:
        """Nobody who is suppressed counts in these, but they are not rounded yet."""
        found = self.auditor.summaries(systems, wanted)
        again = {name: systems[name] for name, s in found.items() if self._must_suppress(s)}
        found |= self.auditor.summaries(again, wanted, self._suppression)
        return {
            name: replace(_without_thin_figures(s), notes=public_notes(s.notes, {}, name in again))
            for name, s in found.items()
        }

    def scans(self, systems: Mapping[str, System]) -> dict[str, list[Family]]:
        summaries = self.auditor.summaries(systems)
        return {
            name: _without_metrics(families, self._thin_metrics(systems[name], summaries[name]))
            for name, families in super().scans(systems).items()
        }

    def result(self, full: Result) -> PublicResult:
        population = self.population
        self.spec = self._with_shown_depth(self._without_small_systems(full.spec))
        summaries = self.summaries(self.spec.systems)
        names = self._short_names(*self._hashed_files(full))
        assessment = public_assessment(
            assess(self, summaries), population, partial(self.system, names=names)
        )
        withheld = not population.is_everyone or any(
            map(self._must_suppress, full.summaries.values())
        )
        own_notes = collect_notes(self.auditor.study, summaries, assessment.scan)
        spec, notes = self._spec(names), public_notes(own_notes, names, withheld)
        is_shortened = (spec.attribute, spec.limits) != (full.spec.attribute, full.spec.limits)
        sizes = population.sizes
        public = replace(
            self._with_counts(full),
            spec=spec,
            notes=(
                *map(str, notes),
                *[WITHHELD if withheld else OWNERS_NOTES]
                * (withheld or len(notes) < len(own_notes)),
                *[LONGER_PERIODS.format(self.period)] * population.has_longer_periods,
                *[SHORTENED] * (is_shortened or not population.is_everyone),
            ),
            hashes={names[file]: full.hashes[file] for file in self._hashed_files(full)},
            groups=sizes[sizes["group"].isin(population.groups)].reset_index(drop=True),
            ungrouped=ungrouped(self.auditor.study, population.hidden)
            if population.shows_ungrouped
            else None,
            summaries={name: round_summary(summary) for name, summary in summaries.items()},
            assessment=assessment,
        )
        parts = {field.name: getattr(public, field.name) for field in fields(public)}
        return PublicResult(**parts, withheld=withheld)

    def family(
        self, systems: Mapping[Key, System], wanted: Wanted
    ) -> tuple[dict[Key, System], dict[Key, Summary]]:
        """Publish the systems behind a slider, and their summaries."""
        summaries = self.summaries({str(key): system for key, system in systems.items()}, wanted)
        names = self._short_names()
        return (
            {key: self.system(system, names) for key, system in systems.items()},
            {key: round_summary(summaries[str(key)]) for key in systems},
        )

    def system(self, system: System, names: Mapping[str, str]) -> System:
        """Drop what could tell on a small group from a system's settings, and shorten its file."""

        def public(step: Step) -> Step:
            """The shares that are left would give the small groups' away, so none is kept."""
            has_shares = isinstance(step, Balance) and isinstance(step.target, dict)
            if has_shares and self.population.small_names:
                return step.model_copy(update={"target": {}})
            return step

        files = {
            kind: names[file] for kind in ("lists", "scores") if (file := getattr(system, kind))
        }
        is_small = system.output in self.population.small_outputs
        where = None if is_small else system.where
        return system.model_copy(
            update={"steps": tuple(map(public, system.steps)), "where": where} | files
        )

    def _short_names(self, *more: str) -> dict[str, str]:
        small = self.population.small_outputs
        left_out = [name for name, s in self.auditor.spec.systems.items() if s.output in small]
        return short_names([*self.spec.files(), *more], left_out)

    def _must_suppress(self, summary: Summary) -> bool:
        return not self.population.is_everyone or has_few(summary.people)

    def _thin_metrics(self, system: System, summary: Summary) -> set[str]:
        if self._must_suppress(summary):
            [summary] = self.auditor.summaries({"": system}, "both", self._suppression).values()
        return _thin_metrics(summary)

    def _without_small_systems(self, spec: Spec) -> Spec:
        """A system of only a few users is left out whole, since its name may say who they are."""
        systems = {
            n: s for n, s in spec.systems.items() if s.output not in self.population.small_outputs
        }
        baseline = spec.evaluation.baseline if spec.evaluation.baseline in systems else None
        limits = [
            x for x in spec.limits if x.system in (None, *systems) and (baseline or not x.change)
        ]
        evaluation = spec.evaluation.model_copy(update={"baseline": baseline})
        return spec.model_copy(
            update={"systems": systems, "evaluation": evaluation, "limits": tuple(limits)}
        )

    def _with_shown_depth(self, spec: Spec) -> Spec:
        """Lower a list size that only a hidden user's requests reach, if all systems are logs."""
        logs = [log_of(system, self.population.dataset) for system in spec.systems.values()]
        if not (self.population.hidden.any() and logs and all(logs)):
            return spec
        depth = max(deepest_position(log.items) for log in logs if log)
        size = {"list_size": min(depth, spec.evaluation.list_size)}
        return spec.model_copy(update={"evaluation": spec.evaluation.model_copy(update=size)})

    def _hashed_files(self, full: Result) -> list[str]:
        """The hashed files, less those that only a system which is left out reads."""
        gone = tuple(set(full.spec.files()) - set(self.spec.files()))
        return [
            file for file in full.hashes if file in self.spec.files() or not file.startswith(gone)
        ]

    def _with_counts(self, full: Result) -> Result:
        """Count only the shown population.

        The catalogue stays whole, as it does in coverage. Otherwise the two would differ by the
        items that only the hidden users rated.
        """
        study, shown = self.auditor.study, self.population
        users = np.count_nonzero(~shown.hidden[: full.users])
        if users < MIN_USERS:
            return replace(full, users=0, items=0, ratings=0, split="")
        if shown.is_everyone:
            return full
        return replace(
            full,
            users=int(users),
            items=int(shown.items[: full.items].sum()),
            ratings=int(shown.ratings.sum()),
            split=describe_split(self.spec, study, shown.ratings),
        )

    def _spec(self, names: Mapping[str, str]) -> Spec:
        # A merged category's values may each belong to a few people, and a cut may count them.
        telling = ["label", "cuts", "quantiles", "only"] if self.population.small_names else []
        hidden, spec = dict.fromkeys(["merge", *telling]), self.spec
        reading = {file: how for file, how in spec.data.reading.items() if file in names}
        data = spec.data.model_copy(update={"reading": reading})
        return spec.model_copy(
            update={
                "data": Spec(data=data).renamed(names.__getitem__).data,
                "attribute": tuple(a.model_copy(update=hidden) for a in spec.attribute),
                "limits": tuple(
                    x for x in spec.limits if x.group in (EVERYONE, *self.population.groups)
                ),
                "systems": {name: self.system(s, names) for name, s in spec.systems.items()},
            }
        )


def _thin_metrics(summary: Summary) -> set[str]:
    """Name the metrics that rest on a few users of some group, with all their variants."""
    thin = (
        METRICS[k] for k, count in summary.people.items() if k in METRICS and few_in(count).any()
    )
    return {metric.name for base in thin for metric in (base, *base.variants)}


def _without_metrics(families: Iterable[Family], names: Collection[str]) -> list[Family]:
    return [f for f in families if not any(c.metric in names for c in f.comparisons)]


def _without_thin_figures(summary: Summary) -> Summary:
    """Drop what cannot be suppressed at the source, because only some metrics rest on it."""
    names = _thin_metrics(summary)
    estimates = {
        (name, group): estimate
        for (name, group), estimate in summary.estimates.items()
        if name not in names and not is_few(estimate.n)
    }
    curves = dict(summary.curves)
    for name, count in {"top_k": "k", "by_size": "full_lists"}.items():
        if name in curves:
            curves[name] = curves[name][curves[name][count] >= MIN_USERS]
    return replace(
        summary,
        estimates=estimates,
        curves={name: table for name, table in curves.items() if len(table)},
        families=_without_metrics(summary.families, names),
        people={kind: count for kind, count in summary.people.items() if kind not in names},
        trend=summary.trend and (summary.trend.public or summary.trend),
    )
