"""Take what rests on few users out of a system's output, before it is measured."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fairrec.audit.summary import headcounts
from fairrec.base import Flags, Ints, tally
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.grouping import Content, Grouped, Headcount, recoded
from fairrec.metrics.input import FoldContext, MetricInput
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows


def is_few(users: float) -> bool:
    return 0 < users < MIN_USERS


def shown_groups(
    labels: Sequence[str], small: Collection[str], bands: bool = False
) -> tuple[str, ...]:
    """The large groups. One alone compares with nothing, and its name may imply the other's.

    That does not hold for `bands` of providers.
    """
    large = tuple(label for label in labels if label not in small)
    return large if len(large) > 1 or bands else ()


def few_in(count: Headcount) -> Flags:
    """For each group, and last for the users in none: whether it has some, but too few."""
    return np.array([is_few(users) for users in (*count.groups.values(), count.ungrouped)])


def has_few(people: Mapping[str, Headcount]) -> bool:
    return any(few_in(count).any() for count in people.values())


def suppress(grouped: Grouped) -> Grouped:
    """The same without small groups, and without any few scores, lists or held-out items.

    Only the kind of data that is too few goes, and it goes for the whole group: to drop just the
    few would bias the rest. A large group in which three users have a list still shows that share.
    """
    grouped = _without_small_sides(_without_small_groups(grouped))
    for _ in range(len(_REMOVALS) * MIN_USERS):  # one removal can leave another kind with too few
        people = headcounts(grouped)
        kind = next((k for k in _REMOVALS if k in people and few_in(people[k]).any()), None)
        if kind is None:
            break
        grouped = _REMOVALS[kind](grouped, few_in(people[kind]))
    return grouped


def _without_small_groups(grouped: Grouped) -> Grouped:
    grouping = grouped.grouping
    hidden = grouping.small | grouping.rare
    shown = shown_groups(grouping.labels, hidden, bands=bool(grouping.providers))
    if shown and hidden:  # with no group to show, there are no parts to subtract
        small = np.array([*(label in hidden for label in grouping.labels), False])
        if grouping.level == "user":
            grouped = _without_users(grouped, _members(grouped, small))
        else:
            grouped = _without_scores(grouped, small)

    def recode(codes: Ints) -> Ints:
        return recoded(codes, grouping.labels, shown)

    grouping = grouped.grouping
    by_fold = None if grouping.by_fold is None else recode(grouping.by_fold)
    codes = recode(grouping.codes)
    if providers := grouping.providers:  # none of the large ones is in a small band
        kept = np.where(codes < 0, -1, providers.codes)
        size = int(np.count_nonzero(tally(kept)))
        providers = providers._replace(codes=kept, size=size, band=recode(providers.band))
    grouping = replace(grouping, labels=shown, codes=codes, by_fold=by_fold, small=frozenset())
    return Grouped(grouped.output, replace(grouping, providers=providers if shown else None))


def _without_small_sides(grouped: Grouped) -> Grouped:
    """Without the small groups of users, and the rare labels of items."""
    if (content := grouped.grouping.content) is None:
        return grouped
    labels = shown_groups(content.labels, content.small)
    item_labels = shown_groups(content.item_labels, content.rare_item_labels)

    def kept(rows: Rows) -> Rows:
        members = recoded(rows.members, content.item_labels, item_labels).astype(np.int32)
        return Rows(np.r_[0, (members >= 0).cumsum()][rows.start], members[members >= 0])

    shown = content._replace(
        labels=labels,
        codes=recoded(content.codes, content.labels, labels),
        small=frozenset(),
        item_labels=item_labels,
        of_item=[*map(kept, content.of_item)],
        rare_item_labels=frozenset(),
    )
    return _with_content(grouped, shown if labels and item_labels else None)


def _without_content(grouped: Grouped, groups: Flags) -> Grouped:
    content = grouped.grouping.content
    assert content is not None
    codes = np.where(groups[content.codes], np.int16(-1), content.codes)
    return _with_content(grouped, content._replace(codes=codes))


def _with_content(grouped: Grouped, content: Content | None) -> Grouped:
    return Grouped(grouped.output, replace(grouped.grouping, content=content))


def _members(grouped: Grouped, groups: Flags) -> Flags:
    """The users who are in one of these groups in any fold. The last flag is for those in none."""
    if grouped.level != "user" or not grouped.labels:
        return np.full(grouped.output.resampler.units, groups[-1])
    return groups[grouped.codes].any(axis=0) | groups[grouped.grouping.codes]


def _without_scores(grouped: Grouped, groups: Flags) -> Grouped:
    output = _scores_where(grouped.output, lambda scores: ~groups[grouped.groups_of(scores)])
    return Grouped(output, grouped.grouping)


def _scores_where(output: MetricInput, is_kept: Callable[[Scores], Flags]) -> MetricInput:
    def kept(scores: Scores | None) -> Scores | None:
        return (scores and scores.at(np.flatnonzero(is_kept(scores)))) or None

    return replace(output, scores=kept(output.scores), auc_pairs=kept(output.auc_pairs))


def _without_lists(grouped: Grouped, groups: Flags) -> Grouped:
    """Their accuracy goes too: without their lists it would read as 0."""
    return _without_truth(_emptied(grouped, _members(grouped, groups)), groups)


def _without_truth(grouped: Grouped, groups: Flags) -> Grouped:
    users = _members(grouped, groups)

    def kept(context: FoldContext) -> FoldContext:
        if context.truth is None:
            return context
        sizes, items = context.truth.sizes, context.truth.members
        truth = Rows(np.r_[0, (sizes * ~users).cumsum()], items[np.repeat(~users, sizes)])
        return replace(context, truth=truth)

    return _with_contexts(grouped, kept)


def _without_due(grouped: Grouped, groups: Flags) -> Grouped:
    others = ~_members(grouped, groups)
    return _with_contexts(grouped, lambda c: c if c.due is None else replace(c, due=c.due & others))


def _with_contexts(grouped: Grouped, change: Callable[[FoldContext], FoldContext]) -> Grouped:
    contexts = [change(context) for context in grouped.output.contexts]
    return Grouped(replace(grouped.output, contexts=contexts), grouped.grouping)


def _without_users(grouped: Grouped, users: Flags) -> Grouped:
    def unlabelled(codes: Ints) -> Ints:
        return np.where(users, np.int16(-1), codes)

    output, grouping = _emptied(grouped, users).output, grouped.grouping
    by_fold = None if grouping.by_fold is None else unlabelled(grouping.by_fold)
    left_out = users if output.left_out is None else users | output.left_out
    output = replace(_scores_where(output, lambda scores: ~users[scores.user]), left_out=left_out)
    return Grouped(output, replace(grouping, codes=unlabelled(grouping.codes), by_fold=by_fold))


def _emptied(grouped: Grouped, users: Flags) -> Grouped:
    lists = [old.emptied(users) for old in grouped.output.lists]
    lists = lists if any(fold.served.any() for fold in lists) else []
    return Grouped(replace(grouped.output, lists=lists), grouped.grouping)


_REMOVALS = {
    "scored": _without_scores,
    "listed": _without_lists,
    "ndcg": _without_truth,
    "ndcg_listed": _without_truth,
    "served": _without_due,
    "content": _without_content,
}
"""For each kind of headcount: how to take out the data behind it, in the groups that are marked."""
