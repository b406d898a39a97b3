"""Take what rests on few users out of a system's output, before it is measured."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fairrec.audit.summary import headcounts
from fairrec.base import Flags, Ints, tally
from fairrec.data.groups import MIN_USERS
from fairrec.disclosure.population import Population, deepest_position, is_few, shown_groups
from fairrec.metrics.grouping import Content, Grouped, Headcount, recoded
from fairrec.metrics.input import FoldContext, Lists, MetricInput, memoised
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows
from fairrec.store.keys import fingerprint


def few_in(count: Headcount) -> Flags:
    """Mark each group that has some users but too few. The last flag is for the users in none."""
    return np.array([is_few(users) for users in (*count.groups.values(), count.ungrouped)])


def has_few(people: Mapping[str, Headcount]) -> bool:
    return any(few_in(count).any() for count in people.values())


class Suppression:
    """Narrows a system's output down to what a `Population` lets a public result count."""

    def __init__(self, population: Population) -> None:
        self.hidden, self.small = population.hidden, population.small_groups
        self.period = population.period
        self.key = fingerprint("suppression", self.hidden, sorted(self.small), self.period)

    def __call__(self, grouped: Grouped) -> Grouped:
        """Take out the hidden users and small groups, and then any few scores, lists or hits.

        Of those last, only the kind of data that is too few goes, and it goes for the whole group:
        to drop just the few would bias the rest. So a large group in which three users have a list
        still shows that share.
        """
        if grouped.labels:
            grouped = Grouped(grouped.output, replace(grouped.grouping, small=self.small))
        if self.hidden.any():
            grouped = without_users(grouped, self.hidden)
        grouped = _without_small_sides(_without_small_groups(grouped))
        for _ in range(len(_REMOVALS) * MIN_USERS):  # one removal can leave another kind too few
            people = headcounts(grouped)
            kind = next((k for k in _REMOVALS if k in people and few_in(people[k]).any()), None)
            if kind is None:
                break
            grouped = _REMOVALS[kind](grouped, few_in(people[kind]))
        return grouped


def without_users(grouped: Grouped, users: Flags) -> Grouped:
    """Take out all rows of some users, also from the demand and popularity that judge others."""

    def unlabelled(codes: Ints) -> Ints:
        return np.where(users, np.int16(-1), codes)

    output, grouping = grouped.output, grouped.grouping
    if output.is_log:  # even the days on which they came are theirs
        output = replace(output, lists=[_cropped(lists.of_users(~users)) for lists in output.lists])
    output = _emptied(Grouped(output, grouping), users).output
    output = replace(
        _scores_where(output, lambda scores: ~users[scores.user]),
        contexts=[
            _context_without(context, np.packbits(users).tobytes()) for context in output.contexts
        ],
        left_out=users if output.left_out is None else users | output.left_out,
    )
    if grouping.level == "user":
        by_fold = None if grouping.by_fold is None else unlabelled(grouping.by_fold)
        grouping = replace(grouping, codes=unlabelled(grouping.codes), by_fold=by_fold)
    if content := grouping.content:
        grouping = replace(grouping, content=content._replace(codes=unlabelled(content.codes)))
    return Grouped(output, grouping)


def _cropped(lists: Lists) -> Lists:
    """Drop the last positions of a log, if none of these requests reaches them."""
    if (depth := deepest_position(lists.items)) == lists.size:
        return lists
    clicked = None if lists.clicked is None else lists.clicked[:, :depth].copy()
    return replace(lists, items=lists.items[:, :depth].copy(), clicked=clicked)


@memoised
def _context_without(context: FoldContext, packed_users: bytes) -> FoldContext:
    """All systems share a fold's context. The users come as packed bits, which make a key."""
    truth, history = context.truth, context.history
    if context.due is None or context.demand is None:
        return context
    users = np.unpackbits(np.frombuffer(packed_users, np.uint8), count=len(context.due)) > 0
    items = len(context.demand)
    if history:
        trained = history.trained & np.repeat(~users, history.ratings.sizes)
        activity = history.activity * ~users
        raters = np.bincount(history.ratings.members[trained], minlength=items)
        popularity = raters / (np.count_nonzero(activity) or 1)
        history = history._replace(trained=trained, activity=activity, popularity=popularity)
    if truth is not None:
        wanted = (truth := _rows_without(truth, users)).members
    else:
        assert history is not None
        wanted = history.ratings.members[history.liked]
    demand = np.bincount(wanted, minlength=items)
    return replace(context, truth=truth, history=history, demand=demand, due=context.due & ~users)


def _rows_without(rows: Rows, users: Flags) -> Rows:
    return Rows(
        np.r_[0, (rows.sizes * ~users).cumsum()], rows.members[np.repeat(~users, rows.sizes)]
    )


def _without_small_groups(grouped: Grouped) -> Grouped:
    grouping = grouped.grouping
    hidden = grouping.small | grouping.rare
    shown = shown_groups(grouping.labels, hidden, bands=bool(grouping.providers))
    if shown and hidden:  # with no group to show, there are no parts to subtract
        small = np.array([*(label in hidden for label in grouping.labels), False])
        if grouping.level != "user":
            grouped = _without_scores(grouped, small)
        elif grouping.by_fold is not None:  # some fall into a small group in one fold only
            grouped = without_users(grouped, _members(grouped, small))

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
    """Drop the small groups of users, and the rare labels of items, from the content."""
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
        return replace(context, truth=_rows_without(context.truth, users))

    return _with_contexts(grouped, kept)


def _without_due(grouped: Grouped, groups: Flags) -> Grouped:
    others = ~_members(grouped, groups)
    return _with_contexts(grouped, lambda c: c if c.due is None else replace(c, due=c.due & others))


def _with_contexts(grouped: Grouped, change: Callable[[FoldContext], FoldContext]) -> Grouped:
    contexts = [change(context) for context in grouped.output.contexts]
    return Grouped(replace(grouped.output, contexts=contexts), grouped.grouping)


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
