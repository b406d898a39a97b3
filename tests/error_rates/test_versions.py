"""False alarms between versions."""

import numpy as np
import pytest

from fairrec import run_audit
from tests.audit.test_versions import USERS, WOMAN, compared, lists, row
from tests.audit.weekly import ITEM_TABLE, changes, users_table, weekly_log
from tests.support import at_most_five_percent, simulation_runs

RUNS = simulation_runs(default=10)


@pytest.mark.parametrize("share_of_new", [None, 0.1])
def test_equal_versions_rarely_raise_anything(share_of_new):
    wrong = []
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        old, new = rng.random((2, USERS)) < np.where(WOMAN, 0.31, 0.39)
        is_new = rng.random(USERS) < (share_of_new or 1)
        audit = compared(lists(old, ~is_new | (not share_of_new)), lists(new, is_new), seed=seed)
        wrong.append(bool(changes(audit)))
    assert at_most_five_percent(wrong)


def test_equal_arms_of_a_log_with_rare_clicks_rarely_raise_anything():
    wrong = []
    for seed in range(RUNS):
        log = weekly_log(seed, 1, 1500, clicks=lambda n, user: 0.05).drop(columns="time")
        log["arm"] = np.where(log["user"] % 11 == 0, "b", "a")
        audit = run_audit(
            users=users_table(4500),
            items=ITEM_TABLE,
            attribute=["kind", "side"][seed % 2],
            systems={arm: {"lists": log, "where": {"arm": arm}} for arm in "ab"},
            evaluation={"baseline": "a", "resamples": 200, "seed": seed},
        )
        wrong.append(bool(changes(audit)))
    assert at_most_five_percent(wrong)
    assert "number of lists" in row(audit, "coverage")["note"]
