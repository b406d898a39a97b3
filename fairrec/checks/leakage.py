"""Do lists give a user's group away more than her own ratings do?"""

import numpy as np

from fairrec.checks.comparison import (
    NEEDS_LISTS,
    Comparison,
    Interval,
    TopicTest,
    left_untested,
    other_of,
    size_of_ratio,
    too_few_groups,
)
from fairrec.checks.permutation import Scale
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.intervals import Estimate
from fairrec.metrics.leakage import history_leakage, leakage

TOPIC = "leakage"
WHO = "who have a list and a rating"


def test(grouped: Grouped) -> TopicTest:
    if not grouped.output.lists:
        return TopicTest.impossible(TOPIC, NEEDS_LISTS)
    if grouped.output.contexts[0].history is None:
        return TopicTest.impossible(TOPIC, "It needs the ratings that the system was trained on.")
    lists, histories = leakage(grouped), history_leakage(grouped)
    if len(tested := [label for label in lists if label in histories]) < 2:
        return too_few_groups(TOPIC, WHO)

    references = [_at_least_chance(histories[label]) for label in tested]
    ratios = [lists[label] / history for label, history in zip(tested, references, strict=True)]
    errors = np.column_stack([ratio.errors for ratio in ratios])
    z = np.vstack([[ratio.value - 1 for ratio in ratios], errors]) / errors.std(axis=0).clip(1e-6)
    common = Scale.of_largest(z.max(axis=1))(z)
    people = {label: int(lists[label].people) for label in tested}
    everyone = sum(people[label] for label in tested)
    comparisons = []
    for g, label in enumerate(tested):
        # Revealing less than the history does is no difference that matters.
        size = size_of_ratio(ratios[g]).clip(0, 1)
        comparisons.append(
            Comparison(
                group=label,
                metric="leakage",
                value=Interval.of(lists[label].within(0, 1)),
                reference=references[g].value,
                size=size,
                statistic=common[0, g] if size.excludes_zero else -np.inf,
                users=(people[label], everyone - people[label]),
                other=other_of(label, tested),
            )
        )
    return TopicTest(
        TOPIC, comparisons, common[1:].max(axis=1), left_untested(grouped.grouping, tested, WHO)
    )


def _at_least_chance(history: Estimate) -> Estimate:
    """An AUC below 0.5 is noise, and says that nothing can be read."""
    return Estimate.around(max(history.value, 0.5), history.errors, history.users)
