"""Do lists give a user's group away more than her own ratings do?"""

import numpy as np

from fairrec.base import Floats
from fairrec.checks.comparison import Comparison, Group
from fairrec.checks.phrases import Words, figures, from_users, name_of, span
from fairrec.metrics.baskets import Baskets
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import FoldContext, memoised
from fairrec.metrics.leakage import LEAKAGE, history_leakage, leakage
from fairrec.models import IndependentPMF
from fairrec.models.scorer import Model
from fairrec.stats.intervals import Estimate
from fairrec.stats.sizes import Interval, size_of_ratio
from fairrec.steps import Balance
from fairrec.topics.screening import LEAST_Z, Pick, SingleGroups, listed, rated
from fairrec.topics.topic import (
    NEEDS_LISTS,
    Eligible,
    Evidence,
    RemedyContext,
    Topic,
    Untestable,
    large_groups,
)

LEAST_EXCESS = 0.03
"""To pass the screen, lists must correlate with a group by this much more than histories do."""
SHRINKAGE = 10
"""An item in few lists says little about a group, so this many average users are added to each."""


class Leakage(Topic):
    name, metric, levels = "leakage", LEAKAGE, ("user",)
    about = "whether a list gives away its user's group"
    without_remedy = (
        "Balancing each group's lists to its own history may lower this. To measure that, choose "
        "this attribute together with one of items, such as genres."
    )
    is_slow = has_own_chart = True
    shortfall = None

    def require(self, grouped: Grouped) -> None:
        if not grouped.output.lists:
            raise Untestable(NEEDS_LISTS)
        if grouped.output.contexts[0].history is None:
            raise Untestable("It needs the ratings that the system was trained on.")

    def eligible(self, grouped: Grouped) -> Eligible:
        large = [label for label in leakage(grouped) if label in history_leakage(grouped)]
        return large_groups(grouped.grouping, large, "who have a list and a rating")

    def compare(self, grouped: Grouped, group: Group) -> Comparison:
        from_lists, history = leakage(grouped), history_leakage(grouped)[group.label]
        # An AUC below 0.5 is noise, and says that nothing can be read.
        reference = Estimate.around(max(history.value, 0.5), history.errors, history.effective_n)
        own, people = from_lists[group.label], sum(int(each.n) for each in from_lists.values())
        ratio = own / reference
        return Comparison(
            group=group,
            metric=self.metric.name,
            value=Interval.of(own.within(0, 1)),
            reference=reference.value,
            size=size_of_ratio(ratio).clip(0, 1),
            users=(int(own.n), people - int(own.n)),
            z=(ratio.value - 1) / max(ratio.errors.std(), 1e-6),
            harmful_sign=1,
        )

    def screen(
        self, grouped: Grouped, users: SingleGroups, items: SingleGroups | None
    ) -> Pick | None:
        in_lists = _readability(users, listed(grouped.output.lists[0], users))
        excess = in_lists - _readability_of_histories(users, grouped.output.contexts[0]).clip(0)
        excess[in_lists * np.sqrt(len(users.sample)) < LEAST_Z] = 0
        # Of two groups that mirror each other, speak of the smaller.
        best = int(np.lexsort((users.sizes, -excess.round(4)))[0])
        return Pick(best, len(excess)) if excess[best] >= LEAST_EXCESS else None

    def precedence(self, comparison: Comparison) -> tuple[float, float]:
        """Two groups are equally easy to read, so speak of the smaller."""
        return -round(comparison.size.value, 4), comparison.users[0]

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        history = f"with {comparison.reference:.3f}" if comparison.reference > 0.5 else "not at all"
        return Words(
            f"Lists from “{system}” give away who is in {name_of(comparison.group)} more than "
            "users' own ratings do.",
            f"The group can be read from a list with AUC {comparison.value.value:.3f} "
            f"{span(comparison.value)}, and from a history {history}, {from_users(comparison)}.",
        )

    def no_difference(self, system: str, comparison: Comparison, margin: str) -> str:
        return (
            f"Lists from “{system}” give away who is in {name_of(comparison.group)} no more than "
            f"users' own ratings do, within {margin}."
        )

    def movement(self, before: Comparison, after: Comparison) -> str:
        values, group = (before.value.value, after.value.value), before.group
        old, new = figures(*values) if group.title else (f"{value:.3f}" for value in values)
        whose = f" for {name_of(group)}" if group.other is None or group.title else ""
        return f"leakage{whose} from {old} to {new}"

    def remedy(self, comparison: Comparison, context: RemedyContext) -> Model | Balance | None:
        """Parameters for each group give the group away, and so do lists that overstate a taste."""
        if isinstance(context.model, IndependentPMF) and context.model.parameters != "shared":
            return context.model.model_copy(update={"parameters": "shared"})
        return Balance(target="history") if context.has_item_labels else None

    def evidence(self, system: str, comparison: Comparison) -> Evidence:
        view = {"exposure": "What lists reveal"}
        return Evidence("leakage", "exposure", "See what lists reveal", view)


TOPIC = Leakage()


@memoised
def _readability_of_histories(users: SingleGroups, context: FoldContext) -> Floats:
    return _readability(users, rated(users, context))


def _readability(users: SingleGroups, has: Baskets) -> Floats:
    """Correlate each group with how typical of it a user's items are among the other users."""
    sizes, sides = has.sum(axis=1)[:, None], users.sides_in_sample
    known = (sides >= 0) & (sizes > 0)

    def centred(table: Floats) -> Floats:
        mean = (table * known).sum(axis=0) / known.sum(axis=0).clip(1)
        return ((table - mean) * known).astype(np.float32)

    member, weight = centred(sides == 0), 1 / (has.sum(axis=0) + SHRINKAGE)
    typical = has @ (weight[:, None] * (has.T @ member)) - member * (has @ weight)[:, None]
    typical = centred(typical / sizes.clip(1))
    norms = np.linalg.norm(member, axis=0) * np.linalg.norm(typical, axis=0)
    return (member * typical).sum(axis=0) / norms.clip(1e-12)
