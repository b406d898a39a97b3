"""False alarms and power of a scan for changes."""

import numpy as np

from tests.audit.weekly import changes, week, weekly_log
from tests.scan.test_changes import of_groups, scanned
from tests.support import at_most_five_percent, published, share, simulation_runs

RUNS = simulation_runs(default=10)


def test_a_group_that_loses_a_fifth_of_its_exposure_is_found_in_its_week():
    right = []
    for seed in range(RUNS // 4):
        audit = scanned({"live": weekly_log(seed, 8, kept=lambda n: 1 - 0.2 * (n >= 5))})
        right.append(of_groups(audit) == [("exposure_share", "a", week(5))])
    assert share(right) >= 0.8
    public = published(audit)
    assert "rests on about" in next(f for f in public.findings if f.period).detail
    assert "exposure for “kind: a” fell" in audit.report()


def test_steady_and_equal_logs_rarely_raise_a_change():
    wrong = []
    for seed in range(RUNS // 2):
        log = weekly_log(seed, 6, 1000)
        in_b = np.random.default_rng(seed).random(3000)[log["user"]] < 0.3
        wrong.append(bool(changes(scanned({"a": log[~in_b], "b": log[in_b]}, baseline="a"))))
    assert at_most_five_percent(wrong)
