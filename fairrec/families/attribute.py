"""The groups of the attribute that the user named, on every topic."""

from collections.abc import Sequence
from dataclasses import replace

from fairrec.checks.comparison import Comparison, Family, Group, Untested
from fairrec.data.groups import REST
from fairrec.families.groups import GroupOverlap, Members, may_be_found, permutation_tests
from fairrec.metrics.grouping import Grouped
from fairrec.registry import TOPICS
from fairrec.stats.groups import GroupFamily
from fairrec.stats.multiplicity import Null
from fairrec.topics.topic import TOO_FEW_GROUPS, Eligible, Topic, Untestable

NEEDS_GROUPS = "It needs groups to compare: choose an attribute, or scan them all."
NEEDS_RESAMPLES = "It needs at least 100 resamples, and resamples is 0."


def compare_groups(grouped: Grouped) -> list[Family]:
    """Compare one system's groups on each topic that applies to them."""
    return [_family(topic, grouped) for topic in TOPICS.values() if topic.applies(grouped)]


def eligible_groups(topic: Topic, grouped: Grouped) -> Eligible:
    """Ask a topic which of the attribute's groups it can test. It may raise `Untestable`."""
    if grouped.level is None:
        raise Untestable(NEEDS_GROUPS)
    if not grouped.output.resampler.count:
        raise Untestable(NEEDS_RESAMPLES)
    if len(grouped.labels) < 2 and not grouped.grouping.providers:
        raise Untestable(TOO_FEW_GROUPS)
    topic.require(grouped)
    return topic.eligible(grouped)


def members_of(eligible: Eligible, comparisons: Sequence[Comparison]) -> Members:
    """Arrange the tested groups as a family, with a row for each of the comparisons."""
    family = GroupFamily.of_divisions(
        [(len(labels), codes) for labels, codes in eligible.divisions]
    )
    row = {label: n for n, label in enumerate(eligible.labels)}
    return Members(family, {each.group: [row[each.group.label]] for each in comparisons})


def _family(topic: Topic, grouped: Grouped) -> Family:
    attribute = grouped.grouping.name
    try:
        eligible = eligible_groups(topic, grouped)
    except Untestable as obstacle:
        return Family(topic.name, "named", untested=[Untested(Group(attribute), str(obstacle))])

    labels, level = eligible.labels, topic.levels[0] if len(topic.levels) == 1 else grouped.level
    is_pair = len(labels) == 2 and len(eligible.divisions) == 1 and not grouped.grouping.providers
    comparisons = [
        topic.compare(grouped, Group(attribute, label, labels[1 - n] if is_pair else None, level))
        for n, label in enumerate(labels)
    ]
    values, family = topic.unit_values(grouped), members_of(eligible, ()).family
    if values is None or topic.is_slow:
        nulls = [Null.of_normals(len(labels) - is_pair)]
        comparisons = [replace(each, null=nulls[0]) for each in comparisons]
    else:
        [test] = permutation_tests(family, [values], grouped.output.resampler)
        nulls = test.nulls
        comparisons = [test.applied(each, row) for row, each in enumerate(comparisons)]

    overlap = None
    if values is not None and not is_pair:
        overlap = GroupOverlap.of(
            values, [members_of(eligible, [*filter(may_be_found, comparisons)])]
        )
    comparisons.sort(key=lambda each: (each.group.label in REST.values(), *topic.precedence(each)))
    untested = [
        Untested(Group(attribute, x, level=level), why) for x, why in eligible.untested.items()
    ]
    return Family(topic.name, "named", comparisons, nulls, overlap, untested)
