"""An audit's checks of the topic `change`: against the baseline, and over time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fairrec.audit.change_words import over_time
from fairrec.audit.changes import TOPIC, NormalNull
from fairrec.audit.spec import Spec
from fairrec.audit.summary import Summary
from fairrec.audit.trend_checks import TrendChecks
from fairrec.audit.version_checks import VersionChecks, gated
from fairrec.audit.versions import Version, compare_versions
from fairrec.checks.check import Check
from fairrec.checks.comparison import NEEDS_RESAMPLES, TopicTest
from fairrec.checks.sentences import Subject
from fairrec.checks.verdicts import Judge
from fairrec.metrics.metric import EVERYONE

NEEDS_TIMES = "It needs a log with a time for each request."


class ChangeChecks:
    """An audit's `Judge` takes `tests` with all the others, and then rules on the `checks`."""

    def __init__(self, spec: Spec, attribute: str, summaries: Mapping[str, Summary]) -> None:
        settings = spec.evaluation
        baseline, self._resamples = settings.baseline, settings.resamples
        self._versions = compare_versions(summaries, baseline, settings.margin)
        self._families: list[VersionChecks | TrendChecks] = []
        for place, (name, summary) in enumerate(summaries.items()):
            subject = Subject(name, attribute)
            if baseline is not None and name != baseline:
                changes = gated(self._versions[name], (summary, summaries[baseline]))
                self._families.append(VersionChecks(subject, baseline, changes, self._resamples))
            if summary.trend and (len(summary.trend.names) > 1 or settings.period):
                null = NormalNull(self._resamples, seed=[settings.seed, 9, place])
                self._families.append(TrendChecks(subject, summary.trend, null))

        self._untimed = []
        if settings.period and not any(summary.trend for summary in summaries.values()):
            self._untimed = [Subject(name, attribute) for name in summaries]

    @property
    def tests(self) -> list[TopicTest]:
        return [TopicTest.budget_only(TOPIC, family.by_chance) for family in self._families]

    def checks(self, judge: Judge) -> Iterator[Check]:
        for family in self._families:
            if self._resamples and (found := list(family.checks(judge))):
                yield from found
            else:
                reason = family.needs if self._resamples else NEEDS_RESAMPLES
                yield _untested(family.subject, family.about, reason, family.baseline)
        for subject in self._untimed:
            yield _untested(subject, over_time(subject), NEEDS_TIMES)

    def versions(self) -> dict[str, Version]:
        """Each system against the baseline, without the resamples."""
        return {
            name: version._replace(
                changes={key: replace(c, harm=None) for key, c in version.changes.items()}
            )
            for name, version in self._versions.items()
        }


def _untested(subject: Subject, about: str, reason: str, baseline: str = "") -> Check:
    words = f"{about} could not be tested.", reason
    return Check(
        subject.system, subject.attribute, EVERYONE, TOPIC, "untested", *words, baseline=baseline
    )
