"""Changing only a hidden person's rows changes nothing that a guest or a report gets."""

from functools import cache

import numpy as np
import pytest

from fairrec import run_audit
from fairrec.audit import explore
from fairrec.disclosure import publish
from tests.disclosure.twins import (
    HIDDEN,
    catalogue,
    differences,
    log_with_staff,
    passed_on,
    with_lists,
    with_log,
)
from tests.support import published, value

SETTINGS = {
    "scan": {"scan": True},
    "gender and scan": {"attribute": "gender", "scan": True},
    "content": {"attribute": ["gender", "kind"]},
    "items": {"attribute": "kind"},
}


@cache
def original(make, settings):
    """The owner's audit with no secret, and what is passed on of it. Each has its own seed."""
    seed = [*SETTINGS].index(settings)
    audit = make(seed, **SETTINGS[settings])
    return seed, audit, passed_on(audit)


def assert_same_for_guests(make, settings, secret):
    seed, audit, public = original(make, settings)
    twin = make(seed, secret, **SETTINGS[settings])
    assert twin.result.hashes != audit.result.hashes
    assert differences(public, passed_on(twin)) == {}
    assert HIDDEN not in str(public) and len(published(audit).metrics) > 10


@pytest.mark.parametrize("secret", ["lists", "no lists", "ratings", "own items", "values"])
@pytest.mark.parametrize("settings", ["scan", "gender and scan", "content"])
def test_a_group_of_one_person(settings, secret):
    assert_same_for_guests(with_lists, settings, secret)


@pytest.mark.parametrize(
    "secret", ["clicks", "impressions", "times", "longer lists", "own items", "values"]
)
@pytest.mark.parametrize("settings", ["gender and scan", "items"])
def test_one_user_between_two_systems_on_one_log(settings, secret):
    assert_same_for_guests(with_log, settings, secret)


def test_the_twins_have_findings_versions_and_trends_to_compare():
    lists, log = (
        published(original(make, "gender and scan")[1]) for make in (with_lists, with_log)
    )
    assert any("North" in finding.sentence for finding in lists.findings) and len(lists.changes)
    assert len(log.trend) and len(log.changes)
    everyone, customers = (rows["value"].tolist() for _, rows in log.metrics.groupby("system"))
    assert everyone == customers


def test_a_note_does_not_count_the_rows_that_where_leaves_out():
    def audit(secret):
        log, users = log_with_staff(0, secret)
        systems = {"customers": {"lists": log, "where": {"account": "customer"}}}
        return run_audit(users=users, attribute="gender", systems=systems)

    first, second = audit(""), audit("impressions")
    assert "one system has 7,648 of its 7,680 rows" in " ".join(first.notes)
    assert differences(passed_on(first), passed_on(second)) == {}


@pytest.mark.parametrize("lacking", ["click", "time"])
def test_one_user_between_two_files_of_which_one_lacks_a_column(lacking):
    def audit(secret):
        log, _ = log_with_staff(0, secret)
        customers = log[log["account"] == "customer"].drop(columns=lacking)
        systems = {"all": {"lists": log}, "customers": {"lists": customers}}
        return run_audit(systems=systems, evaluation={"resamples": 100})

    assert differences(passed_on(audit("")), passed_on(audit("impressions"))) == {}


@pytest.mark.parametrize("named", [230, 50], ids=["some visitors", "the member of staff too"])
def test_one_user_between_two_systems_where_some_have_no_id(named):
    def audit(secret):
        log, _ = log_with_staff(0, secret)
        log["user"] = log["user"].where(log["user"] < named).astype("Int64")
        customers = {"lists": log, "where": {"account": "customer"}}
        systems = {"all": {"lists": log}, "customers": customers}
        return run_audit(systems=systems, evaluation={"resamples": 100})

    first = audit("")
    assert differences(passed_on(first), passed_on(audit("clicks"))) == {}
    assert published(first).users == first.result.users - (1 if named > 100 else 8)


def test_one_user_between_a_whole_log_and_the_sum_of_its_arms():
    def audit(secret):
        log, users = log_with_staff(0, secret)
        log["arm"] = np.select([log["account"] == HIDDEN, log["user"] % 2 > 0], ["", "A"], "B")
        arms = {arm: {"lists": log, "where": {"arm": arm}} for arm in "AB"}
        systems = {"all": {"lists": log}} | arms
        return run_audit(
            users=users, attribute="region", systems=systems, evaluation={"resamples": 100}
        )

    first = passed_on(audit(""))
    assert all(differences(first, passed_on(audit(s))) == {} for s in ("impressions", "values"))


def test_one_user_between_two_systems_that_differ_only_past_the_list_size():
    def audit(secret):
        log, _ = log_with_staff(0, secret)
        top = log[(log["account"] == "customer") & (log["position"] <= 2)]
        systems = {"all": {"lists": log}, "top": {"lists": top}}
        return run_audit(systems=systems, evaluation={"resamples": 100, "list_size": 2})

    assert differences(passed_on(audit("")), passed_on(audit("clicks"))) == {}


def test_thin_days_make_periods_longer_instead_of_hiding_most_users():
    log, users = log_with_staff(0, staff=0)
    log["device"] = np.where(log["request"] % 3, "phone", "web")
    systems = {"all": {"lists": log}, "web": {"lists": log, "where": {"device": "web"}}}
    settings = {"resamples": 100, "period": "day"}
    audit = run_audit(users=users, attribute="region", systems=systems, evaluation=settings)
    guest = published(audit)
    assert guest.users == len(users) and "shown by week" in " ".join(guest.notes)
    assert (audit.result.trends["all"].period, guest.trends["all"].period) == ("day", "week")


def test_a_large_difference_between_two_systems_hides_nobody():
    log, users = log_with_staff(0, staff=40)
    systems = {"all": {"lists": log}, "some": {"lists": log, "where": {"account": "customer"}}}
    guest = published(run_audit(users=users, systems=systems, evaluation={"resamples": 0}))
    assert not guest.withheld and guest.users == len(users)


@pytest.mark.parametrize("steps", [[], [{"kind": "popularity"}]], ids=["plain", "reranked"])
def test_one_user_between_two_systems_on_one_file_of_lists(steps):
    """The step learns nothing from the lists, so even its figures must not move."""

    def audit(secret):
        def systems(new):
            lists = new.assign(account=np.where(new["user"] == 100, "staff", "customer"))
            customers = {"lists": lists, "where": {"account": "customer"}, "steps": steps}
            return {"all": {"lists": lists}, "customers": customers}

        return with_lists(0, secret, systems=systems, evaluation={"resamples": 100, "list_size": 5})

    first, second = audit(""), audit("lists")
    assert not first.metrics.equals(second.metrics)
    assert differences(passed_on(first), passed_on(second)) == {}

    frontier = publish(explore.frontier(first._auditor, "all"), first._auditor)
    assert set(frontier.table["users"]) == {value(first, "all", "users") - 1}


def test_a_model_with_steps_leaves_out_whoever_the_uploaded_systems_hide():
    """Her impressions train no model, so nothing may move. Nor may she count in a model's lists."""

    def audit(secret):
        log, users = log_with_staff(0, secret)
        ratings = log_with_staff(1)[0][["user", "item"]].drop_duplicates()
        systems = {
            "all": {"lists": log},
            "customers": {"lists": log, "where": {"account": "customer"}},
            "walk": {"model": "p3alpha"},
            "spread": {"model": "p3alpha", "steps": [{"kind": "diversify", "strength": 2}]},
        }
        settings = {"resamples": 100, "folds": 2, "try_remedies": False}
        return run_audit(
            ratings,
            users=users,
            items=catalogue(),
            attribute="gender",
            systems=systems,
            evaluation=settings,
        )

    first, second = audit(""), audit("impressions")
    assert differences(passed_on(first), passed_on(second)) == {}
    for name in ("walk", "spread"):
        assert published(first).summaries[name].value("users") == value(first, name, "users") - 1
