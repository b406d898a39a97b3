"""The bound that all these tests share can fail, and refuses to pass on too few runs."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.support import assert_rare, seeds


def passes(count, runs, *rates):
    try:
        assert_rare("it", np.arange(runs) < count, *rates)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    ("runs", "promised", "too_high"),
    [(140, 0.05, 0.12), (200, 0.05, 0.12), (1000, 0.05, 0.12), (20, 0.1, 0.4)],
)
def test_a_rate_that_is_too_high_fails_and_the_promised_one_passes(
    runs, promised, too_high, capsys
):
    counts = [count for count in range(runs // 4 + 1) if passes(count, runs, promised, too_high)]
    assert counts == list(range(len(counts)))
    assert capsys.readouterr().out.count("\n") == runs // 4 + 1
    assert binom.pmf(counts, runs, too_high).sum() <= 0.1
    assert binom.pmf(counts, runs, promised).sum() >= 0.95


def test_more_runs_catch_a_smaller_excess(capsys):
    assert passes(11, 140) and not passes(79, 1000)
    assert capsys.readouterr().out.count("7.9%") == 2


@pytest.mark.parametrize("runs", [0, 4, 60, 135])
def test_too_few_runs_fail_though_none_is_wrong(runs):
    with pytest.raises(AssertionError, match="too few"):
        assert_rare("it", np.zeros(runs, bool))


@pytest.mark.parametrize("outcomes", [np.zeros((140, 2), bool), np.zeros(140), [None] * 140])
def test_each_run_has_to_give_one_truth_value(outcomes):
    with pytest.raises(AssertionError, match="True or False"):
        assert_rare("it", outcomes)


def test_the_rate_is_printed(capsys):
    assert_rare("false alarms", np.arange(200) < 3)
    assert capsys.readouterr().out == "false alarms: 1.5% (3 of 200)\n"


@pytest.mark.parametrize(("wanted", "runs"), [("10", 140), ("500", 500)])
def test_the_environment_only_raises_the_number_of_runs(monkeypatch, wanted, runs):
    monkeypatch.setenv("FAIRREC_TEST_RUNS", wanted)
    assert len(seeds()) == runs
