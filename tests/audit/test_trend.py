"""A log over time: its figures against pandas, and its findings against planted truth."""

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, run_audit
from fairrec.metrics.periods import suitable_period
from tests.audit.weekly import (
    ITEM_TABLE,
    MONDAY,
    audited,
    changes,
    users_table,
    week,
    weekly_log,
)
from tests.support import published


def values(trend, metric):
    return trend[trend["metric"] == metric].set_index(["period", "group"])["value"].to_dict()


def time_checks(audit):
    return audit.checks.query("topic == 'change'").set_index(["metric", "group"])


@pytest.mark.parametrize(("period", "code"), [("day", "D"), ("week", "W-SUN"), ("month", "M")])
def test_each_period_equals_pandas(period, code):
    log = weekly_log(0, weeks=6, users=150).sample(frac=1, random_state=0)
    rows = log.merge(ITEM_TABLE).merge(users_table(450))
    rows["period"] = rows["time"].dt.to_period(code).dt.start_time.dt.strftime("%Y-%m-%d")
    rows["weight"], rows["all"] = 1 / np.log2(rows["position"] + 1), ""
    exposure = rows.groupby(["period", "kind"])["weight"].sum()
    for attribute in ("kind", "side"):
        trend = audited(log, attribute, period=period).trend
        rates = pd.concat(rows.groupby(["period", by])["click"].mean() for by in ("all", attribute))
        assert values(trend, "click_rate") == pytest.approx(rates.to_dict())
        if attribute == "kind":
            shares = exposure / exposure.groupby("period").transform("sum")
            assert values(trend, "exposure_share") == pytest.approx(shares.to_dict())
    covered = rows.groupby(["period", "all"])["item"].nunique() / len(ITEM_TABLE)
    assert values(trend, "coverage") == pytest.approx(covered.to_dict())


def test_a_user_counts_once_in_a_period_for_a_metric_of_lists():
    log = weekly_log(1, weeks=3, users=100)
    ratings = log[["user", "item"]].drop_duplicates().head(900)
    trend = run_audit(
        ratings, systems={"live": {"lists": log}}, evaluation={"period": "week"}
    ).trend
    known = ratings["item"].value_counts() / ratings["user"].nunique()
    rows = log.assign(known=log["item"].map(known).fillna(0), all="")
    rows["period"] = [week(n) for n in (rows["time"] - MONDAY).dt.days // 7]
    each = rows.groupby(["period", "all", "user"])["known"].mean()
    assert values(trend, "popularity") == pytest.approx(each.groupby(level=[0, 1]).mean().to_dict())


def test_weeks_start_on_monday_in_utc():
    times = ["2026-01-05T00:30+01:00", "2026-01-04T23:30-01:00", "2026-01-20T12:00+00:00"]
    log = pd.DataFrame({"user": [1, 2, 3], "time": times, "item": [7, 8, 7], "click": [1, 0, 0]})
    audit = run_audit(systems={"live": {"lists": log}}, evaluation={"period": "week"})
    expected = {("2025-12-29", ""): 1, ("2026-01-05", ""): 0, ("2026-01-19", ""): 0}
    assert values(audit.trend, "click_rate") == expected
    assert time_checks(audit)["verdict"].tolist() == ["untested"]


@pytest.mark.parametrize(
    ("days", "period"),
    [(range(7), "day"), (range(21), "week"), (range(0, 56, 7), "week"), (range(900), "month")],
)
def test_the_default_period_suits_the_span_despite_a_stray_date(days, period):
    assert suitable_period(np.array([0, *(20_000 + day for day in days)])) == period


def test_too_many_periods_are_refused():
    log = pd.DataFrame({"user": 1, "time": pd.date_range("2020", periods=1200), "item": 1})
    with pytest.raises(InputError, match=r"1,200 days.*longer period"):
        run_audit(systems={"live": {"lists": log}}, evaluation={"period": "day"})


def test_a_finding_says_what_moved_and_when_and_its_echoes_are_explained():
    audit = audited(weekly_log(0, 8, kept=lambda n: 0.5 if n >= 5 else 1))
    [finding] = changes(audit)
    assert finding.sentence.startswith(
        "Under “live”, from the week of 2026-02-09 on, the share of exposure for “a” fell from "
    )
    verdicts = time_checks(audit).loc["exposure_share", "verdict"].to_dict()
    assert verdicts == {"a": "finding", "b": "explained", "c": "explained"}
    assert f"{finding.metric}_over_time" in audit.figures()


def test_an_outage_that_ended_and_a_second_change_are_both_found():
    def clicks(n, user):
        return np.where((user % 5 < 2) & (3 <= n <= 4), 0.3, 1)

    [gap] = [f for f in changes(audited(weekly_log(0, clicks=clicks), "side")) if f.group]
    assert gap.group == "x" and f"week of {week(3)} through that of {week(4)}" in gap.sentence
    log = weekly_log(0, 12, kept=lambda n: 1 if n < 4 else 0.7 if n < 9 else 0)
    assert {f.period for f in changes(audited(log)) if f.group == "a"} == {week(4), week(9)}


def test_a_partial_week_is_marked_and_fakes_no_change_in_coverage():
    log = weekly_log(0, 6, 200)
    log = log[log["time"].between(MONDAY + pd.Timedelta(days=6), MONDAY + pd.Timedelta(days=35.3))]
    audit = audited(log)
    coverage = audit.trend.query("metric == 'coverage'")
    assert coverage["partial"].tolist() == [True, False, False, False, False, True]
    assert coverage["value"].iloc[-1] < 0.8 * coverage["value"].iloc[2]
    assert not changes(audit)


def test_coverage_that_collapses_at_equal_traffic_is_found():
    log = weekly_log(0, 6, 300)
    log.loc[log["time"] >= week(4), "item"] //= 2
    found = {f.metric: f.period for f in changes(audited(log, "side"))}
    assert found["coverage"] == week(4)


@pytest.mark.parametrize("anonymous", [False, True])
def test_a_change_in_who_comes_is_explained(anonymous):
    """One side clicks far less, and most of it stays away from the fifth week on."""
    log = weekly_log(0, 8, clicks=lambda n, user: np.where(user % 5 < 2, 0.2, 3))
    log = log[(log["time"] < week(4)) | (log["user"] % 5 >= 2) | (log["user"] % 50 == 0)]
    if anonymous:  # nobody returns, so only the groups can tell
        log = log.merge(users_table(3000)).drop(columns="user")
        audit = run_audit(attribute="side", systems={"live": {"lists": log}})
    else:
        audit = audited(log, "kind")
    assert time_checks(audit).loc[("click_rate", ""), "verdict"] == "explained"


def test_without_resamples_there_are_values_and_no_verdict():
    audit = audited(weekly_log(0, 4, 100), resamples=0)
    assert audit.trend["value"].notna().all() and audit.trend["low"].isna().all()
    assert time_checks(audit)["verdict"].tolist() == ["untested"]


def test_a_period_without_times_is_untested():
    checks = audited(weekly_log(0, 1, 50).drop(columns="time"), period="week").checks
    assert "a log with a time" in checks.query("topic == 'change'")["sentence"].item()


def test_no_thin_cell_is_public_nor_can_be_subtracted():
    """Three users of "x" come in the third week, and one user in a stray last week."""
    log = weekly_log(0, 6, 200).merge(users_table(600))
    log["period"] = [week(n) for n in (log["time"] - MONDAY).dt.days // 7]
    thin = (log["period"] == week(2)) & (log["side"] == "x")
    stray = log["period"] == week(5)
    few = [*log.loc[thin, "user"].unique()[:3]]
    log = log[
        ~thin & ~stray
        | thin & log["user"].isin(few)
        | stray & (log["user"] == log.loc[stray & (log["side"] == "y"), "user"].iloc[0])
    ]
    audit = audited(log.drop(columns=["side", "period"]), "side", users_table(600))
    assert (week(2), "x") in values(audit.trend, "click_rate")

    public = published(audit)
    shown = values(public.trend, "click_rate")
    is_shown = np.array([cell in shown for cell in zip(log["period"], log["side"], strict=True)])
    assert log[is_shown].groupby(["period", "side"])["user"].nunique().min() >= 10
    assert log[~is_shown].groupby("side")["user"].nunique().min() >= 10  # a total less its weeks
    assert sum(group != "" for _, group in shown) == 7
    # Whatever is said of everyone in a week rests on its shown cells alone.
    weekly = log[is_shown].groupby("period")
    everyone = {period: value for (period, group), value in shown.items() if not group}
    assert everyone == pytest.approx(weekly["click"].mean().to_dict(), abs=1e-4)
    traffic = public.trends["live"].traffic.set_index("period")
    assert traffic["users"].to_dict() == weekly["user"].nunique().to_dict()
    assert week(5) not in audit.report() and week(5) not in repr(public)
    assert public.trends["live"].public is None and not public.trends["live"].movements
