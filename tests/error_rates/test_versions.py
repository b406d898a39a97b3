"""False alarms between versions that are equal."""

import numpy as np
import pytest

from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import FoldContext
from tests.audit.weekly import ITEMS, weekly_log
from tests.error_rates.arrays import (
    between_versions,
    findings,
    grouping,
    listed,
    logged,
    rows_of,
    weekly_codes,
)
from tests.support import assert_rare, cases, seeds

USERS = 3000
IDS = np.arange(USERS)
CODES = (IDS % 5 >= 2) * 1


def version(rng, seed, among):
    """Each user gets one item, which is the held-out one or another. Group g0 is served worse."""
    hit = rng.random(USERS) < np.where(CODES, 0.39, 0.31)
    items = np.where(among, np.where(hit, 0, 1 + IDS % 50), -1)[:, None]
    context = FoldContext(51, rows_of(np.ones((USERS, 1), bool)), due=np.ones(USERS, bool))
    return Grouped(listed(items, context, seed), grouping("user", CODES))


@pytest.mark.parametrize("share_of_new", cases([None], [0.1]))
def test_equal_versions_rarely_raise_anything(share_of_new):
    wrong = []
    for seed in seeds():
        rng = np.random.default_rng(seed)
        is_new = rng.random(USERS) < (share_of_new or 1)
        new, old = version(rng, seed, is_new), version(rng, seed, ~is_new | (not share_of_new))
        wrong.append(bool(findings([between_versions(new, old)])))
    case = "in arms of 10% and 90%" if share_of_new else "with shared users"
    assert_rare(f"equal versions {case}: false alarms", wrong)


def test_equal_arms_of_a_log_with_rare_clicks_rarely_raise_anything():
    wrong = []
    for seed in seeds():
        log = weekly_log(seed, 1, 1500, clicks=lambda n, user: 0.05).drop(columns="time")
        level, is_new = ["item", "user"][seed % 2], log["user"] % 11 == 0
        groups = grouping(level, weekly_codes(level, 4500))
        arms = (Grouped(logged(log[arm], 4500, ITEMS, seed), groups) for arm in (is_new, ~is_new))
        wrong.append(bool(findings([between_versions(*arms)])))
    assert_rare("equal arms of a log with rare clicks: false alarms", wrong)
