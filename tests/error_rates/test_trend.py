"""False alarms, power and coverage in logs over time."""

import pytest

from fairrec.changes.trend import follow
from fairrec.metrics.grouping import Grouped
from tests.audit.weekly import ITEMS, week, weekly_log
from tests.error_rates.arrays import findings, grouping, logged, over_time, weekly_codes
from tests.support import assert_rare, cases, seeds


def followed(seed, weeks, users, level="item", **settings):
    """Item group g0 is the log's kind "a", and user group g0 is its side "x"."""
    output = logged(weekly_log(seed, weeks, users, **settings), 3 * users, ITEMS, seed)
    return Grouped(output, grouping(level, weekly_codes(level, 3 * users)))


@pytest.mark.parametrize(
    ("weeks", "users", "mix", "level"),
    cases(
        [(6, 200, 0.3, "item"), (8, 100, 0, "user")],
        [
            *[(10, 500, 0.3, "item"), (4, 1000, 0, "item"), (4, 1000, 0.3, "item")],
            *[(12, 1000, 0, "user"), (52, 1000, 0, "item"), (104, 40, 0, "user")],
        ],
    ),
)
def test_steady_logs_rarely_raise_a_change(weeks, users, mix, level):
    logs = (followed(seed, weeks, users, level, mix=mix) for seed in seeds())
    wrong = [bool(findings([over_time(log)])) for log in logs]
    assert_rare(f"{weeks} steady weeks, {users} users, mix {mix}, by {level}: false alarms", wrong)


@pytest.mark.parametrize(("weeks", "first"), cases([(10, 6)], [(4, 2), (26, 20), (8, 7)]))
def test_a_drop_of_a_fifth_is_found_in_its_week(weeks, first):
    missed = []
    for seed in seeds(20):
        log = followed(seed, weeks, 1000, kept=lambda n: 1 - 0.2 * (n >= first))
        found = [(check.group.label, check.period) for check in findings([over_time(log)])]
        missed.append(("g0", week(first)) not in found)
    assert_rare(f"a drop from week {first + 1} of {weeks} is missed", missed, 0.1, 0.4)


def test_intervals_of_a_period_cover():
    """Users return, so the weeks of one log are not independent, and only one of them counts."""
    logs = (followed(seed, 2, 500) for seed in seeds(400))
    tables = [follow(log, "week").table.set_index(["period", "metric", "group"]) for log in logs]
    for metric, group, truth in [("exposure_share", "g0", 0.3), ("click_rate", "", 0.1)]:
        rows = (table.loc[week(1), metric, group] for table in tables)
        missed = [not row["low"] <= truth <= row["high"] for row in rows]
        assert_rare(f"a week's interval misses the true {metric}", missed)
