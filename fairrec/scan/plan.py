"""Which subgroups and topics a scan covers."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from fairrec.checks import TOPICS_OF_LEVEL, clicks, exposure, per_list, scores
from fairrec.checks.comparison import NEEDS_RESAMPLES, TopicTest
from fairrec.data.dataset import Dataset
from fairrec.data.groups import MIN_USERS
from fairrec.data.spec import AttributeSpec
from fairrec.metrics import LIST_METRICS
from fairrec.metrics.clicks import clicked_lists
from fairrec.metrics.exposure import yardsticks
from fairrec.metrics.grouping import Control
from fairrec.metrics.input import MetricInput
from fairrec.metrics.per_list import per_user
from fairrec.scan import screens
from fairrec.scan.clicks import Clicks
from fairrec.scan.conditions import select
from fairrec.scan.contrasts import Contrasts, calibrate
from fairrec.scan.exposure import Exposure
from fairrec.scan.per_list import PerList
from fairrec.scan.rulings import Coverage
from fairrec.scan.scores import ScoreShares
from fairrec.scan.subgroups import MAX_SUBGROUPS, Subgroups
from fairrec.scan.topic import ScanInput, ScanTest, Topic
from fairrec.store.keys import fingerprint

NEEDS_ATTRIBUTES = "It needs attributes that make groups: add a file of users or of items."


class Plan:
    """The subgroups of one dataset."""

    def __init__(
        self,
        dataset: Dataset,
        columns: Sequence[str] | None,
        depth: int,
        controls: Sequence[Control],
    ) -> None:
        self._selection = select(dataset, columns, [control.name for control in controls])
        self._depth, self._controls, self._relevant = depth, controls, dataset.relevant

    @cached_property
    def key(self) -> str:
        columns = (column for side in self._selection.columns.values() for column in side)
        return fingerprint(self._depth, *(part for column in columns for part in column))

    @cached_property
    def sides(self) -> list[Subgroups]:
        columns = self._selection.columns
        return [Subgroups.of(side, columns[side], self._depth) for side in columns if columns[side]]

    @property
    def coverage(self) -> Coverage:
        notes = [
            f"The scan left out pairs of {s.side}s' attributes: they make over {MAX_SUBGROUPS:,} "
            "groups, or would take too long. Scan fewer columns to include them."
            for s in self.sides
            if s.lacks_pairs
        ]
        pairs = sum(int(subgroups.is_pair.sum()) for subgroups in self.sides)
        return Coverage(
            {subgroups.side: subgroups.attributes for subgroups in self.sides},
            sum(map(len, self.sides)) - pairs,
            pairs,
            (*notes, *self._selection.notes),
        )

    def scan(
        self, output: MetricInput, calibrated: bool, picked: Sequence[AttributeSpec] = ()
    ) -> list[ScanTest]:
        """Every topic of one system. `picked` is the audit's attribute, which may be a subgroup."""
        if not self.sides or not output.resampler.count:
            reason = NEEDS_RESAMPLES if self.sides else NEEDS_ATTRIBUTES
            return [
                ScanTest("user", TopicTest.impossible(topic, reason))
                for topic in TOPICS_OF_LEVEL[None]
            ]
        tests = []
        for subgroups in self.sides:
            scan = ScanInput(output, subgroups, self._controls, calibrated)
            topics = list(_topics(scan))
            differences = [
                topic.differences for topic in topics if not isinstance(topic, TopicTest)
            ]
            calibrate(
                [each for each in differences if isinstance(each, Contrasts)], output.resampler
            )
            tests += [
                ScanTest(scan.side, topic)
                if isinstance(topic, TopicTest)
                else ScanTest.of(scan, topic, subgroups.find(picked))
                for topic in topics
            ]
            if scan.side == "user":
                tests.append(screens.for_leakage(scan))
                tests += [
                    screens.for_content(scan, items, self._relevant) for items in self.sides[1:]
                ]
        return tests


def _topics(scan: ScanInput) -> Iterator[Topic | TopicTest]:
    """Where the input cannot answer a topic, the ordinary test says what it would take."""
    output, everyone = scan.output, scan.among()
    if output.scores and scan.calibrated:
        yield ScoreShares(scan, output.scores)
    else:
        yield scores.test(everyone, scan.calibrated)
    if (log := clicked_lists(output)) is not None and log.clicks is not None and log.clicks.any():
        yield Clicks(scan, log)
    elif clicks.applies(everyone):
        yield TopicTest.impossible(clicks.TOPIC, "It needs a log with clicks.")
    if scan.side == "item":
        due = yardsticks(everyone)
        enough = output.lists and output.served.any(axis=0).sum() >= MIN_USERS
        yield Exposure(scan, due) if enough and due else exposure.test(everyone)
        return
    for metric in LIST_METRICS:
        if metric.check and (values := per_user(output, metric.per_list)) is not None:
            yield PerList(scan, metric, values)
        elif metric.check:
            yield per_list.test(everyone, metric)
