"""Scorers that apply a fitted `Rule`, with the arithmetic that the shipped reranker uses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.data.groups import Groups
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import Divide, Requests, Rule


@dataclass(frozen=True)
class Ruled(Scorer):
    """A scorer that applies a rule to the scores of `inner`."""

    inner: Scorer
    rule: Rule
    user_keys: Ints | None = None
    """Each user's `user_key`. If None, a user's index is her key."""
    user_groups: Groups | None = None
    reports_own: bool = False
    """True if the new scores are judged. Otherwise the rule only rearranges lists."""

    @cached_property
    def fast_equivalent(self) -> Scorer | None:
        """An equivalent scorer that finds the best items without scoring all, if there is one."""
        return self.inner.divided(self.rule.divisor[:-1]) if isinstance(self.rule, Divide) else None

    @property
    def reported(self) -> Scorer:
        return self if self.reports_own else self.inner.reported

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        scores = self.inner.pairs(training, pairs)
        return self.rule.rescore(scores, self._requests(pairs.user, pairs.item))

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        if keep and self.fast_equivalent:
            return self.fast_equivalent.candidates(training, users, keep)
        depth = Keep(self.rule.depth) if self.rule.depth else None
        found = self.inner.candidates(training, users, depth)
        return self._rescored(found, users).keep(keep, training)

    def lists(self, training: Training, size: int) -> Ints:
        if self.rule.reorders:
            return super().lists(training, size)
        return self.inner.lists(training, size)

    def width(self, training: Training) -> int:
        return self.inner.width(training)

    def cells_per_user(self, training: Training, keep: Keep) -> int:
        if self.fast_equivalent:
            return self.fast_equivalent.cells_per_user(training, keep)
        if not self.rule.depth:
            return self.width(training)
        return self.inner.cells_per_user(training, Keep(self.rule.depth))

    def _rescored(self, found: Candidates, users: slice) -> Candidates:
        requests = self._requests(np.arange(users.start, users.stop)[:, None], found.items)
        return found.with_scores(self.rule.rescore(found.scores, requests))

    def _requests(self, user: Ints, item: Ints) -> Requests:
        key = user if self.user_keys is None else self.user_keys[user]
        group = np.array(-1) if self.user_groups is None else self.user_groups.codes[user]
        return Requests(item, key, group)


class GroupMap(Ruled):
    """Applies a rule that keeps the order inside each item group to a whole catalogue.

    Only the best few of each group can then reach a list, so only those are rescored.
    """

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        found = self.inner.candidates(training, users, keep and self._enough(keep))
        changed = self._rescored(found, users)
        return changed.keep(keep, training) if self.rule.reorders else changed

    def cells_per_user(self, training: Training, keep: Keep) -> int:
        return self.inner.cells_per_user(training, self._enough(keep))

    def _enough(self, keep: Keep) -> Keep:
        return Keep(keep.size, per_group=True) if self.rule.reorders else keep


class PairMap(Ruled):
    """Applies a rule for groups of ratings, to rated pairs only.

    A candidate is unrated and so has no group. Lists do not change, and there is nothing to ship.
    """

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        requests = self._requests(pairs.user, pairs.item)._replace(group=pairs.group)
        return self.rule.rescore(self.inner.pairs(training, pairs), requests)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        return self.inner.candidates(training, users, keep)

    def cells_per_user(self, training: Training, keep: Keep) -> int:
        return self.inner.cells_per_user(training, keep)


@dataclass(frozen=True)
class Shortlisted(Scorer):
    """A scorer whose candidates were picked once, and are held in memory."""

    inner: Scorer
    shortlist: Candidates

    @property
    def reported(self) -> Scorer:
        return self.inner.reported

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return self.inner.pairs(training, pairs)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        found = Candidates(self.shortlist.items[users], self.shortlist.scores[users])
        return found.keep(keep, training)

    def width(self, training: Training) -> int:
        return self.shortlist.items.shape[1]


def layers(scorer: Scorer) -> list[Ruled]:
    """Return the fitted steps of a system that can be shipped, from first to last."""
    if not isinstance(scorer, Ruled):
        return []
    return [*layers(scorer.inner), *([] if isinstance(scorer, PairMap) else [scorer])]
