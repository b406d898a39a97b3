"""False alarms and coverage for clicks."""

import numpy as np
import pytest

from tests.logs.test_clicks import audit, check, planted
from tests.support import at_most_five_percent, share, simulation_runs

RUNS = simulation_runs(default=5)


@pytest.mark.parametrize(
    ("level", "groups", "settings"),
    [
        ("user", 2, {}),
        ("user", 20, {"rate": 0.02}),
        ("user", 2, {"on_top": 0.7}),
        ("item", 10, {}),
        ("item", 2, {"on_top": 0.7}),
    ],
)
def test_logs_with_no_gap_at_equal_position_rarely_have_a_finding(level, groups, settings):
    wrong = []
    for seed in range(RUNS):
        done = audit(*planted(level, groups=groups, seed=seed, **settings), seed=seed)
        wrong.append(any(finding.topic == "clicks" for finding in done.findings))
    assert at_most_five_percent(wrong)


def test_intervals_hold_the_true_ratio():
    held = []
    for seed in range(RUNS):
        found = check(audit(*planted("user", appeal=0.8, on_top=0.5, seed=seed), seed=seed))
        held.append(found["size_low"] <= -0.2 <= found["size_high"])
    assert share(held) >= 0.95 - 2.33 * np.sqrt(0.05 * 0.95 / RUNS)
