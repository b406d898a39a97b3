"""False alarms, power and coverage over time."""

import numpy as np
import pytest

from tests.audit.weekly import audited, changes, week, weekly_log
from tests.support import at_most_five_percent, share, simulation_runs

RUNS = simulation_runs(default=10)


def test_intervals_of_a_period_cover():
    truth = {("exposure_share", "a"): 0.3, ("click_rate", ""): 0.1}
    held = [
        row.low <= truth[row.metric, row.group] <= row.high
        for seed in range(RUNS // 2)
        for row in audited(weekly_log(seed, 6, 500)).trend.itertuples()
        if (row.metric, row.group) in truth
    ]
    assert abs(share(held) - 0.95) < 0.015 + 4 * np.sqrt(0.05 * 0.95 / len(held))


FEW = slice(None) if RUNS > 50 else slice(1)


@pytest.mark.parametrize(("weeks", "first"), [(10, 6), (4, 2), (26, 20), (8, 7)][FEW])
def test_a_drop_of_a_fifth_is_found_in_its_week(weeks, first):
    right = []
    for seed in range(RUNS):
        found = changes(audited(weekly_log(seed, weeks, kept=lambda n: 1 - 0.2 * (n >= first))))
        right.append(("a", week(first)) in [(f.group, f.period) for f in found])
    assert share(right) >= 0.9 - 1.645 * np.sqrt(0.09 / RUNS)


@pytest.mark.parametrize(
    ("weeks", "users", "mix", "attribute"),
    [
        (10, 500, 0.3, "kind"),
        (4, 1000, 0, "kind"),
        (4, 1000, 0.3, "kind"),
        (12, 1000, 0, "side"),
        (52, 1000, 0, "kind"),
        (104, 40, 0, "side"),
    ][FEW],
)
def test_steady_logs_rarely_raise_a_change(weeks, users, mix, attribute):
    logs = (weekly_log(seed, weeks, users, mix=mix) for seed in range(RUNS))
    assert at_most_five_percent([bool(changes(audited(log, attribute))) for log in logs])
