"""Makes the comparisons of an audit's systems, and keeps them in the cache."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

from fairrec.audit.auditor import Auditor, Restriction
from fairrec.audit.columns import controls
from fairrec.audit.predictions import Wanted
from fairrec.audit.spec import System
from fairrec.audit.summary import Summary
from fairrec.base import Flags
from fairrec.changes.screens import screen_periods, screen_versions
from fairrec.checks.check import Check
from fairrec.checks.comparison import Comparison, Family
from fairrec.compute import serial_blas, spread
from fairrec.data.dataset import Dataset
from fairrec.metrics.grouping import Grouped
from fairrec.registry import TOPICS
from fairrec.scan.plan import Plan
from fairrec.store.keys import fingerprint

T = TypeVar("T")


class Inspector:
    """This one looks at everyone. The disclosure policy has a subclass that leaves some out."""

    def __init__(self, auditor: Auditor) -> None:
        self.auditor, self.spec, self.period = auditor, auditor.spec, auditor.period
        self._last_joined: tuple[System, Grouped] | None = None

    def restriction(self, system: System) -> Restriction | None:
        """What narrows down a system's output before it is measured, if anything does."""
        return None

    def scanned_data(self) -> tuple[Dataset, Flags | None]:
        """The data that a scan's subgroups are made from, and any users who are absent from it."""
        return self.auditor.study.dataset, None

    def summaries(
        self, systems: Mapping[str, System], wanted: Wanted = "both"
    ) -> dict[str, Summary]:
        return self.auditor.summaries(systems, wanted)

    @cached_property
    def plan(self) -> Plan | None:
        """The scan's subgroups, if the spec asks for a scan."""
        if (scan := self.spec.scan) is None:
            return None
        dataset, absent = self.scanned_data()
        plan = Plan(dataset, scan.columns, scan.depth, controls(self.auditor.study), absent)
        return self.auditor.plans.setdefault(plan.key, plan)

    def scans(self, systems: Mapping[str, System]) -> dict[str, list[Family]]:
        """Compare each system's subgroups on every topic, and look for changes among them."""
        if (plan := self.plan) is None:
            return {name: [] for name in systems}
        done: list[str] = []
        summaries = self.summaries(systems)
        sides, settings = list(plan.sides.values()), self.spec.evaluation

        def scan(name: str) -> list[Family]:
            self.auditor.progress("Scanning", len(done) / len(systems))
            system, baseline = systems[name], self.spec.systems.get(settings.baseline or "")
            is_compared = baseline and name != settings.baseline and name in self.spec.systems
            against = (settings.baseline, settings.margin) if is_compared else ()

            def families() -> list[Family]:
                grouped = self._joined(name, system)
                found = plan.scan(grouped, summaries[name].families)
                found.append(screen_periods(grouped, sides, self.period))
                if baseline and settings.baseline and is_compared:
                    old = self._joined(settings.baseline, baseline).output
                    found.append(
                        screen_versions(grouped, old, settings.baseline, sides, settings.margin)
                    )
                return found

            old_key = self._key(baseline) if baseline and is_compared else ""
            found = self._cached(system, families, "scan", plan.key, old_key, *against)
            done.append(name)
            return found

        with serial_blas:
            found = spread(scan, list(systems), self.auditor.jobs_at_once)
        return dict(zip(systems, found, strict=True))

    def compare(self, name: str, system: System, like: Check) -> Comparison | None:
        """Make the comparison of another system's scan for a system whose own scan lacks it."""
        plan = self.plan
        assert plan is not None

        def comparison() -> list[Comparison | None]:
            if self._last_joined is None or self._last_joined[0] != system:
                self._last_joined = system, self._joined(name, system)
            with serial_blas:
                return [plan.compare(self._last_joined[1].output, TOPICS[like.topic], like.group)]

        return self._cached(system, comparison, "group", plan.key, like.topic, like.group)[0]

    def _joined(self, name: str, system: System) -> Grouped:
        grouped, restrict = self.auditor.joined(name, system, True), self.restriction(system)
        return restrict(grouped) if restrict else grouped

    def _key(self, system: System) -> str:
        return self.auditor.summary_key(system, "both", self.restriction(system))

    def _cached(self, system: System, make: Callable[[], T], *parts: object) -> T:
        return self.auditor.remembered(system, fingerprint(self._key(system), *parts), make)
