"""Do lists give any group of users away more than their own ratings do?

The audit's classifier is too slow to train for every group. A quick one screens the single groups,
and the audit's own test then judges the one that stands out most, allowing for how it was chosen.
"""

from dataclasses import replace

import numpy as np
import scipy

from fairrec.base import Floats, Ints
from fairrec.checks import leakage
from fairrec.checks.comparison import TopicTest
from fairrec.metrics.input import FoldContext, memoised
from fairrec.metrics.leakage import MAX_USERS
from fairrec.scan.subgroups import Subgroups
from fairrec.scan.topic import Field, ScanTest, confirmed

EXCESS, LEAST_Z = 0.03, 4
"""To pass the screen, lists must correlate with a group by so much more than histories do."""
SHRINKAGE = 10
"""An item in few lists says little: this many average users are added to each."""


def scan(field: Field) -> ScanTest:
    output, subgroups = field.output, field.subgroups
    if not output.lists or output.contexts[0].history is None:
        return ScanTest("user", leakage.test(field.among()))
    lists, users = output.lists[0], _sample(subgroups)
    lists = lists.of_users(np.isin(np.arange(lists.users), users))
    row, slot = np.nonzero(lists.items >= 0)
    in_lists = _readability(subgroups, lists.user[row], lists.items[row, slot])
    excess = in_lists - _of_histories(subgroups, output.contexts[0]).clip(0)
    excess[in_lists * np.sqrt(len(users)) < LEAST_Z] = 0
    if not len(excess) or excess.max() < EXCESS:
        return ScanTest("user", TopicTest(leakage.TOPIC, (), np.empty(0), {}))
    best = subgroups.largest_singles[excess.argmax()]
    own = leakage.test(field.divided(best)).comparisons[:1]
    opposite = subgroups.all[best].opposite
    found = [(subgroups.all[best], replace(comparison, other=opposite)) for comparison in own]
    return confirmed(field, leakage.TOPIC, found, among=len(excess))


@memoised
def _sample(subgroups: Subgroups) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(len(subgroups.profile))[:MAX_USERS])


@memoised
def _of_histories(subgroups: Subgroups, context: FoldContext) -> Floats:
    history = context.history
    assert history is not None
    user = np.repeat(np.arange(len(history.activity), dtype=np.int32), history.activity)
    return _readability(subgroups, user, history.ratings.members[history.trained])


def _readability(subgroups: Subgroups, user: Ints, item: Ints) -> Floats:
    """Each group's correlation with how typical of it a user's items are among the other users."""
    users, shape = _sample(subgroups), (len(subgroups.profile), item.max(initial=0) + 1)
    has = scipy.sparse.csr_array((np.ones(len(user), bool), (user, item)), shape)[users]
    present = np.diff(has.indptr) > 0
    has, profile = has[present].astype(np.float32), subgroups.profile[users[present]]
    if not len(profile) or not subgroups.largest_singles:
        return np.zeros(len(subgroups.largest_singles))
    sides = np.column_stack([subgroups.sides(row)[profile] for row in subgroups.largest_singles])
    known = sides >= 0

    def centred(table: Floats) -> Floats:
        mean = (table * known).sum(axis=0) / known.sum(axis=0).clip(1)
        return ((table - mean) * known).astype(np.float32)

    member = centred(sides == 0)
    weighted = has.multiply(1 / (has.sum(axis=0) + SHRINKAGE)).tocsr()
    typical = weighted @ (has.T @ member) - member * weighted.sum(axis=1)[:, None]
    typical = centred(typical / has.sum(axis=1)[:, None])
    norms = np.linalg.norm(member, axis=0) * np.linalg.norm(typical, axis=0)
    return (member * typical).sum(axis=0) / norms.clip(1e-12)
