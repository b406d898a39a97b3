"""The judge's rules, on comparisons that are made by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fairrec.changes.overlap import ChangeOverlap
from fairrec.checks.comparison import Adjustment, Allowance, Comparison, Family, Group, Untested
from fairrec.checks.judge import Judge
from fairrec.stats.multiplicity import Null
from fairrec.stats.sizes import Interval

MARGIN = 0.05
ACTIVITY = Allowance("at equal activity", "that is explained")


def interval(size, error):
    return Interval(size, size - 1.96 * error, size + 1.96 * error)


def compared(size, error, label="a", **more):
    return Comparison(
        group=Group("kind", label), size=interval(size, error), z=abs(size) / error, **more
    )


def ruled(*comparisons, tests=1, overlap=None, beside=()):
    null = Null.of_normals(tests)
    comparisons = [replace(each, null=null) for each in comparisons]
    family = Family("topic", "named", comparisons, [null], overlap)
    return Judge.of([family, *beside], MARGIN).rule("mine", family)


@pytest.mark.parametrize(
    ("size", "error", "verdict"),
    [
        (-0.2, 0.02, "finding"),
        (0.2, 0.02, "finding"),
        (0.03, 0.002, "small"),
        (0.005, 0.01, "none"),
        (0.02, 0.05, "unclear"),
    ],
)
def test_the_plain_verdicts(size, error, verdict):
    assert ruled(compared(size, error))[0].verdict == verdict


@pytest.mark.parametrize("tests", [1, 10, 1000])
def test_what_is_named_has_half_of_the_budget(tests):
    critical = stats.norm.isf((1 - 0.975 ** (1 / tests)) / 2)
    below, above = (ruled(compared(0.2, 0.2 / (critical + x)), tests=tests) for x in (-0.01, 0.01))
    assert (below[0].verdict, below[0].doubt, above[0].verdict) == ("unclear", "many", "finding")


def test_the_three_budgets_add_up_to_five_percent():
    null = Null.of_normals(1)
    for budgets in (["named", "scan"], ["named", "time", "scan"]):
        judge = Judge.of([Family("topic", budget, nulls=[null]) for budget in budgets], MARGIN)
        spent = sum(2 * stats.norm.sf(null.critical_value(judge.levels[b])) for b in budgets)
        assert spent == pytest.approx(0.05, abs=5e-4)


@pytest.mark.parametrize(
    ("left", "error", "verdict"),
    [(0.18, 0.02, "finding"), (0.02, 0.02, "explained"), (0.15, 0.1, "unclear")],
)
def test_a_finding_has_to_withstand_each_adjustment(left, error, verdict):
    adjustment = Adjustment(ACTIVITY, interval(left, error), left / error, 1 - left / 0.2)
    assert ruled(compared(-0.2, 0.02, adjustments=[adjustment]))[0].verdict == verdict


@pytest.mark.parametrize(("error", "verdict"), [(0.005, "small"), (0.03, "unclear")])
def test_what_is_left_is_small_only_if_it_is_clearly_there(error, verdict):
    adjustment = Adjustment(ACTIVITY, interval(0.04, error), 0.04 / error, 1 / 3)
    [check] = ruled(compared(-0.06, 0.005, adjustments=[adjustment]))
    assert (check.verdict, check.size.excludes_zero) == (verdict, verdict == "small")


def test_a_gain_is_no_finding_if_only_a_loss_is_harm():
    assert ruled(compared(0.2, 0.02, harmful_sign=-1))[0].verdict == "none"


def test_where_the_items_are_the_obstacle_their_interval_is_shown():
    [check] = ruled(replace(compared(-0.6, 0.01, size_across_items=interval(-0.6, 0.4)), z=1.5))
    assert (check.verdict, check.doubt) == ("unclear", "items") and check.size.high > 0


@pytest.mark.parametrize(("rest", "verdict"), [(0, "finding"), (-0.3, "explained")])
def test_a_groups_change_echoes_everyones_only_if_the_others_have_it_too(rest, verdict):
    everyone = compared(0.6 * -0.3 + 0.4 * rest, 0.02, label="", metric="ndcg")
    group = compared(-0.3, 0.03, metric="ndcg", weight=0.6)
    checks = ruled(everyone, group, tests=2, overlap=ChangeOverlap())
    assert [check.verdict for check in checks] == ["finding", verdict]


def test_what_could_not_be_compared_is_untested():
    family = Family("topic", "named", untested=[Untested(Group("kind", "a"), "It needs lists.")])
    [check] = Judge.of([family], MARGIN).rule("mine", family)
    assert (check.verdict, check.obstacle) == ("untested", "It needs lists.")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.floats(-0.9, 0.9), st.floats(0.001, 0.3), st.integers(1, 5000), st.floats(1, 8))
def test_no_interval_contradicts_its_verdict_and_no_scan_changes_it(size, error, tests, wider):
    comparison = compared(size, error, size_across_items=interval(size, error * wider))
    [check] = ruled(comparison, tests=tests)
    _, low, high = check.size
    assert {
        "finding": low * high > 0 and abs(size) >= MARGIN,
        "small": low * high > 0 and abs(size) < MARGIN,
        "none": -MARGIN < low <= high < MARGIN,
        "unclear": low <= 0 <= high and np.abs([low, high]).max() >= MARGIN,
    }[check.verdict]
    scan = Family("topic", "scan", nulls=[Null.of_normals(50_000)])
    assert ruled(comparison, tests=tests, beside=[scan])[0].verdict == check.verdict
