"""A short way from synthetic arrays to verdicts, with no files, models, cache or sentences.

It takes a tenth of the time of a whole audit. `test_audits.py` checks that the two agree.
"""

import numpy as np
import pandas as pd

from fairrec.audit.summary import headcounts
from fairrec.changes.audience import Audience
from fairrec.changes.over_time import compare_periods
from fairrec.changes.trend import follow
from fairrec.changes.versions import Measured, Pair
from fairrec.checks.judge import Judge
from fairrec.data.build import Frames, build_dataset
from fairrec.data.frame import Frame
from fairrec.families.attribute import _family
from fairrec.metrics.grouping import Grouping
from fairrec.metrics.input import FoldContext, History, Lists, MetricInput
from fairrec.registry import METRICS, TOPICS
from fairrec.scan.plan import Plan
from fairrec.sparse import Rows
from fairrec.stats.intervals import Resampler
from tests.audit.weekly import ITEM_TABLE, users_table
from tests.metrics.simulate import estimates

MARGIN, RESAMPLES = 0.05, 200
ANY_SIZE = 1e-6
"""Under this margin, only chance stands between a difference and a finding."""


def grouping(level, codes, **more):
    """The groups are called g0, g1 and so on."""
    labels = tuple(f"g{n}" for n in range(np.max(codes) + 1))
    return Grouping("g", level, labels, np.asarray(codes, np.int16), **more)


def rows_of(marked):
    """The marked columns in each row of a table of users × items."""
    return Rows(np.r_[0, marked.sum(axis=1).cumsum()], np.nonzero(marked)[1].astype(np.int32))


def history_of(rated, liked=None):
    """Training ratings, from tables of users × items."""
    relevant = None if liked is None else liked[rated]
    trained = np.ones(rated.sum(), bool)
    return History(rows_of(rated), trained, rated.sum(axis=1), rated.mean(axis=0), relevant)


def drawn(rng, weights, size):
    """Draw `size` distinct items for each user, from a table of users × items."""
    return np.argsort(rng.exponential(size=weights.shape) / weights)[:, :size].astype(np.int32)


def listed(items, context, seed, scores=None):
    """A system that gives user u the list in row u."""
    lists = Lists.one_each(np.asarray(items, np.int32), len(items))
    return MetricInput([lists], [context], scores, scores, Resampler(len(items), RESAMPLES, seed))


def logged(log, users, items, seed):
    """A system from a log, whose users and items are numbered from 0."""
    requests, first, row = np.unique(log["request"], return_index=True, return_inverse=True)
    slot = row, log["position"].to_numpy() - 1
    table = np.full((len(requests), slot[1].max() + 1), -1, np.int32)
    clicked = np.zeros(table.shape, bool)
    table[slot], clicked[slot] = log["item"], log["click"]
    user, day = log["user"].to_numpy(np.int32)[first], None
    if "time" in log:
        day = log["time"].to_numpy("datetime64[D]")[first].astype(np.int32)
    lists = Lists(user, table, users, day=day, clicked=clicked)
    resampler = Resampler(users, RESAMPLES, seed, pooled=True)
    return MetricInput([lists], [FoldContext(items)], None, None, resampler, ~lists.served, True)


def on_topic(name, grouped):
    return _family(TOPICS[name], grouped)


def over_time(grouped):
    return compare_periods(follow(grouped, "week"), grouped.grouping.name)


def between_versions(new, old, margin=MARGIN, only=None):
    """Compare every metric, or `only` the groups' values of one."""

    def measured(side):
        if only is None:
            found = estimates(side)
        else:
            found = {(only, group): e for group, e in METRICS[only].by_group(side).items()}
        return Measured(found, Audience.of(side, METRICS.values()), headcounts(side))

    return Pair(measured(new), measured(old), "old", margin).differences(new.grouping.name)[1]


def plan_of(users, items=None, depth=2):
    """The subgroups of tables whose ids count from 0. Many runs can share them."""
    count = max(len(users), 0 if items is None else len(items))
    pairs = np.arange(count)
    ratings = pd.DataFrame(
        {"user": pairs % len(users), "item": pairs % (2 if items is None else len(items))}
    )
    frames = Frames(
        Frame.of("ratings", ratings),
        users=[Frame.of("users", users)],
        items=[] if items is None else [Frame.of("items", items)],
    )
    return Plan(build_dataset(frames)[0], None, depth, [])


def checks(families, margin=MARGIN):
    """Judge families that share one budget. Something must have been tested."""
    assert any(f.nulls or f.comparisons for f in families), [f.untested for f in families]
    judge = Judge.of(families, margin)
    return [check for family in families for check in judge.rule("x", family)]


def findings(families, margin=MARGIN):
    return [c for c in checks(families, margin) if c.verdict == "finding" and not c.is_mirror]


def weekly_codes(level, users):
    """The groups of a `weekly_log`: its kinds of items, or its sides of users."""
    return pd.factorize(ITEM_TABLE["kind"] if level == "item" else users_table(users)["side"])[0]
