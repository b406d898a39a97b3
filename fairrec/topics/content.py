"""Do lists set a group of users further apart from the others than its own tastes do?

Groups may well like different things. So for each group of items, the gap between a group's share
in lists and everyone else's is set against the same gap in what they rated, and in what they liked.
Only what goes beyond both is the recommender's doing.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from fairrec.base import Floats
from fairrec.checks.comparison import Allowance, Comparison, Gross, Group
from fairrec.checks.phrases import Words, from_users, name_of, name_of_reference, percent, span
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.content import MISCALIBRATION, group_totals, headcount, profiles, totals
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import memoised
from fairrec.stats.intervals import LEVEL
from fairrec.stats.sizes import Interval
from fairrec.steps import Balance
from fairrec.topics.screening import LEAST_Z, Pick, SingleGroups, listed, rated
from fairrec.topics.topic import (
    NEEDS_LISTS,
    Eligible,
    Evidence,
    Means,
    RemedyContext,
    Topic,
    Untestable,
    large_groups,
)

LIKING = Allowance(
    "beyond what they liked", "that is explained: they differ about as much in what they liked"
)


class Details(NamedTuple):
    item_group: str
    """The group of items in which lists set the users furthest apart."""
    in_lists: tuple[float, float]
    """Its share for the group of users, and for the others."""
    in_histories: tuple[float, float]
    history_gap: float
    """How far apart histories are, by the same measure as the comparison's value."""
    is_overall: bool
    """Whether that measure is over all groups of items, and not just this one."""
    item_groups: int
    """How many groups of items were looked at. A group and its complement count as one."""


class Content(Topic):
    name, metric, levels = "content", MISCALIBRATION, ("user",)
    about = "whether lists set groups further apart than their own ratings do"
    in_points = is_slow = has_item_side = has_own_chart = True
    shortfall = None

    def applies(self, grouped: Grouped) -> bool:
        """It takes an attribute of users together with one of items."""
        return grouped.grouping.content is not None

    def require(self, grouped: Grouped) -> None:
        if not grouped.output.lists:
            raise Untestable(NEEDS_LISTS)
        if grouped.output.contexts[0].history is None:
            raise Untestable(
                "It needs the users' own ratings, to tell their tastes from the system's doing."
            )

    def eligible(self, grouped: Grouped) -> Eligible:
        content, people = grouped.grouping.content, headcount(grouped)
        assert content is not None and people is not None
        return large_groups(content, people.large, "who have a list and a rating")

    def compare(self, grouped: Grouped, group: Group) -> Comparison:
        gaps, content = _gaps(grouped), grouped.grouping.content
        assert content is not None
        g, labels = gaps.labels.index(group.label), content.item_labels
        rated, liked = gaps.beyond(gaps.rated, g), gaps.beyond(gaps.liked, g)

        # The group is judged on the label in which it is most surely set apart.
        surest = np.minimum(rated.low, liked.low).round(9)
        at = int(surest.argmax() if surest.max() > 0 else rated.low.round(9).argmax())
        is_one_split = len(labels) == 2 and np.isclose(gaps.labels_per_item, 1)
        at = 0 if is_one_split else at  # the second label, and both together, repeat the first
        nearer = liked if liked.value[at] < rated.value[at] else rated
        is_overall = at == len(labels)
        quoted = int(rated.low[:-1].round(9).argmax()) if is_overall else at
        return Comparison(
            group=group,
            metric=self.metric.name,
            value=gaps.in_lists(g, at),
            reference=float(nearer.reference[at]),
            size=nearer.size(at),
            users=(int(gaps.users[g]), int(gaps.users.sum() - gaps.users[g])),
            z=min(rated.z(at), liked.z(at)),
            harmful_sign=1,
            gross=Gross(LIKING, rated.size(at).value, rated.z(at)),
            details=Details(
                item_group=labels[quoted],
                in_lists=_shares(gaps.lists, g, quoted),
                in_histories=_shares(gaps.histories, g, quoted),
                history_gap=float(rated.reference[at]),
                is_overall=is_overall,
                item_groups=1 if is_one_split else len(labels),
            ),
        )

    def unit_values(self, grouped: Grouped) -> Means | None:
        """Take each user's shares in lists, less those in her history."""
        if (users := profiles(grouped)) is None or users.histories is None:
            return None
        added = (users.lists - users.histories)[:, :-1] / users.folds.clip(1)[:, None]
        return Means(added, added, users.folds > 0)

    def screen(
        self, grouped: Grouped, users: SingleGroups, items: SingleGroups | None
    ) -> Pick | None:
        """Look for the pair of groups whose gap is most clearly wider in lists than in ratings."""
        assert items is not None
        output, inside = grouped.output, (items.sides == 0)[items.profile].astype(np.float32)
        baskets = listed(output.lists[0], users), rated(users, output.contexts[0])
        sizes = [has.sum(axis=1)[:, None] for has in baskets]
        in_lists, in_ratings = (
            has @ inside[: has.shape[1]] / size.clip(1)
            for has, size in zip(baskets, sizes, strict=True)
        )
        sides = np.where(sizes[0] * sizes[1] > 0, users.sides_in_sample, -1).T
        counts = [(sides == side).sum(axis=1, keepdims=True) for side in (0, 1)]
        contrast = (sides == 0) / counts[0].clip(1) - (sides == 1) / counts[1].clip(1)
        variance = (in_lists - in_ratings)[(sides >= 0).any(axis=0)].var(axis=0)
        error = np.sqrt(np.square(contrast).sum(axis=1, keepdims=True) * variance)
        wider = np.abs(contrast @ in_lists) - np.abs(contrast @ in_ratings)
        z = np.where(np.minimum(*counts) >= MIN_USERS, wider / error.clip(1e-6), 0)
        if not z.max() >= LEAST_Z:
            return None
        # Of two groups that mirror each other, speak of the smaller.
        best = np.lexsort((np.add.outer(users.sizes, items.sizes).ravel(), -z.round(2).ravel()))[0]
        who, what = np.unravel_index(best, z.shape)
        return Pick(int(who), z.size, int(what))

    def precedence(self, comparison: Comparison) -> tuple[float, float]:
        """Two groups are equally far from each other, so speak of the smaller."""
        return super().precedence(comparison)[0], comparison.users[0]

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        gap, details, group = comparison.value.times(100), comparison.details, comparison.group
        in_lists, in_ratings = (
            " against ".join(map(percent, shares))
            for shares in (details.in_lists, details.in_histories)
        )
        where = "Over all item groups" if details.is_overall else f"In “{details.item_group}”"
        tastes = f" and {100 * details.history_gap:.1f} in what they rated"
        if comparison.reference > details.history_gap:
            liked = f"{100 * comparison.reference:.1f} in what they liked"
            tastes = f", {100 * details.history_gap:.1f} in what they rated and {liked}"
        return Words(
            f"Lists from “{system}” set {name_of(group)} further apart from "
            f"{name_of_reference(group)} than their own ratings do: “{details.item_group}” is "
            f"{in_lists} in lists, and {in_ratings} in what they rated.",
            f"{where}, they are {gap.value:.1f} points apart in lists {span(gap, '.1f')}{tastes}, "
            f"{from_users(comparison)}.",
        )

    def no_difference(self, system: str, comparison: Comparison, margin: str) -> str:
        """Say which items were looked at, so that one label does not pass for all of them."""
        details, group = comparison.details, comparison.group
        where = f"In all {details.item_groups} groups of items"
        if details.item_groups == 1:
            where = f"In their share of “{details.item_group}”"
        return (
            f"{where}, lists from “{system}” set {name_of(group)} no further apart from "
            f"{name_of_reference(group)} than their own tastes do, within {margin}."
        )

    def movement(self, before: Comparison, after: Comparison) -> str:
        form = ".0f" if before.group.title else ".1f"
        return (
            f"what lists add to the gap in content for {name_of(before.group)} from "
            f"{100 * before.size.value:{form}} to {100 * after.size.value:{form}} points"
        )

    def remedy(self, comparison: Comparison, context: RemedyContext) -> Balance:
        return Balance(target="history")

    def evidence(self, system: str, comparison: Comparison) -> Evidence:
        view = {"exposure": "What groups are shown", "exposed": system}
        return Evidence("content", "exposure", "See what groups are shown", view)


TOPIC = Content()


class _Excess(NamedTuple):
    """How much further apart lists are than a yardstick: for each label, and last over all."""

    value: Floats
    low: Floats
    highest: float
    """The upper end of the interval of any label."""
    reference: Floats
    """How far apart the yardstick is."""

    def size(self, at: int) -> Interval:
        """Being nearer than the yardstick counts as no difference."""
        return Interval(
            *np.clip([self.value[at], self.low[at], self.highest], 0, 1).round(9).tolist()
        )

    def z(self, at: int) -> float:
        return Interval(self.value[at], self.low[at], self.highest).z if self.value[at] > 0 else 0


@memoised
def _gaps(grouped: Grouped) -> "_Gaps":
    return _Gaps(grouped)


class _Gaps:
    """Each tested group's shares less the others', as (1 + resamples) × groups × labels."""

    def __init__(self, grouped: Grouped) -> None:
        content, users, sums = grouped.grouping.content, profiles(grouped), totals(grouped)
        assert content and users and sums and users.liked is not None and sums.histories is not None
        [(labels, codes)] = TOPIC.eligible(grouped).divisions
        codes, kept = np.where(users.folds > 0, codes, -1), [*map(content.labels.index, labels)]
        self.labels, self.users = list(labels), np.bincount(codes[codes >= 0])
        self.lists, self.histories = sums.lists[0, kept], sums.histories[0, kept]
        self.labels_per_item = self.lists[:, :-1].sum() / self.lists[:, -1].sum()
        self.listed, self.rated = _to_rest(sums.lists[:, kept]), _to_rest(sums.histories[:, kept])
        # A group in which too few users have liked anything shows no taste, and so has no gap.
        likers = np.bincount(codes[(users.liked[:, -1] > 0) & (codes >= 0)], minlength=len(kept))
        codes = np.where(np.append(likers >= MIN_USERS, False)[codes], codes, -1)
        self.liked = _to_rest(group_totals(users.liked, codes, len(kept), grouped.output.resampler))

    def beyond(self, yardstick: Floats, g: int) -> _Excess:
        """Find how much further apart one group's lists are than `rated` or `liked`."""
        lists, other = self.listed[:, g], yardstick[:, g]
        reference = self._apart(other[0])
        value = self._apart(lists[0]) - reference
        errors = (lists[1:] - lists[0]) - (other[1:] - other[0])
        half_width = self._half_widths(errors, g)
        low = value - half_width
        low[-1] -= self._apart(errors)[:, -1].mean()  # noise only adds to a distance
        return _Excess(value, low, float((value + half_width).max()), reference)

    def in_lists(self, g: int, at: int) -> Interval:
        lists = self.listed[:, g]
        value, half = self._apart(lists[0])[at], self._half_widths(lists[1:] - lists[0], g)[at]
        return Interval(value, value - half, value + half).clip(0, 1)

    def _apart(self, gaps: Floats) -> Floats:
        """Measure how far apart in each label, and last in all, as a total variation distance.

        Groups that share none of fifty categories differ by only a few points in each.
        """
        each = np.abs(gaps)
        overall = each.sum(axis=-1, keepdims=True) / (2 * self.labels_per_item)
        return np.concatenate([each, overall], axis=-1)

    def _half_widths(self, errors: Floats, g: int) -> Floats:
        """The label is picked from many, so these intervals hold for all of them at once.

        One user's whole list counts for at most one standard error. Otherwise a rare label that
        nobody in a small group happens to have would look certain.
        """
        overall = self._apart(self.listed[0, g] + errors)[:, -1:]
        fewer, labels = min(self.users[g], self.users.sum() - self.users[g]), errors.shape[1]
        spread = np.hypot(np.hstack([errors, overall]).std(axis=0), 1 / fewer)
        level = 1 - (1 - LEVEL) / 2 / (labels if labels > 2 else 1)
        return special.stdtrit(fewer - 1, level) * spread


def _to_rest(totals: Floats) -> Floats:
    """Subtract the other groups' shares from each group's. The last column is the divisor."""
    rest = totals.sum(axis=1, keepdims=True) - totals
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = totals[..., :-1] / totals[..., -1:] - rest[..., :-1] / rest[..., -1:]
    return np.where(np.isfinite(gaps), gaps, 0)


def _shares(totals: Floats, group: int, label: int) -> tuple[float, float]:
    """One label's share for a group and for the others, from groups × (labels + 1) totals."""
    own, rest = totals[group], totals.sum(axis=0) - totals[group]
    return float(own[label] / own[-1]), float(max(rest[label], 0) / rest[-1])
