"""What a guest or a report gets must not tell on a few people, even by subtraction."""

import pickle
import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairrec import report, run_audit
from fairrec.audit import explore
from fairrec.charts import omissions, topk
from fairrec.data.groups import MIN_USERS
from fairrec.disclosure import publish
from fairrec.registry import METRICS
from tests.support import published, small_frames, value

HIDDEN = "Secretive"


def readable(html):
    """The report's words and downloads, without its scripts, hashes and versions."""
    downloads = [
        b64decode(data).decode()
        for data in re.findall(r'base64,([^"]*)">', html[: html.index("<script>")])
    ]
    words = re.sub(r"<[^>]*>", " ", html[html.index("<body>") : html.index("<h3>Inputs")])
    return " ".join([re.sub(r"RemedyContext on .*? UTC", "", words), *downloads])


def world(seed, hidden, ungrouped, unserved, secret=0):
    """Uploaded lists and scores. `secret` decides all that is private to the first few users."""
    rng, frames = np.random.default_rng(seed), small_frames()
    users, ratings = frames["users"][["user", "gender"]], frames["ratings"]
    users.loc[: hidden - 1, "gender"] = HIDDEN
    users.loc[hidden : hidden + ungrouped - 1, "gender"] = None
    private = users["user"][: hidden + ungrouped * (ungrouped < MIN_USERS)]
    held = ratings.sample(frac=0.25, random_state=seed)
    scores = users[["user"]].merge(frames["items"][["item"]], how="cross")
    scores["score"] = rng.random(len(scores)) + scores["user"].isin(users["user"][::2])
    if unserved:  # in one large group, only a few get anything
        women = users.loc[users["gender"] == "Women", "user"]
        scores = scores[~scores["user"].isin(women[unserved:])]
        private = pd.concat([private, women[:unserved]])
    own, theirs = np.random.default_rng([seed, secret]), scores["user"].isin(private)
    scores.loc[theirs, "score"] = own.random(theirs.sum()) * (1 + secret)
    held.loc[held["user"].isin(users["user"][:hidden]), "rating"] = 5 - 4 * secret
    lists = scores.sort_values("score", ascending=False).groupby("user").head(12)
    return run_audit(
        ratings.drop(held.index),
        users=users,
        items=frames["items"],
        heldout=held,
        attribute="gender",
        systems={"scored": {"scores": scores}, "listed": {"lists": lists}},
        evaluation={"resamples": 100, "seed": seed},
    )


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 9), st.sampled_from([0, 2, 17]), st.sampled_from([0, 3]))
def test_subtraction_tells_nothing(seed, hidden, ungrouped, unserved):
    audit, twin = (world(seed, hidden, ungrouped, unserved, secret) for secret in (0, 1))
    assert not audit.metrics.equals(twin.metrics)

    # Whatever is done with the figures, they do not depend on what the hidden users got.
    html = audit.report()
    assert readable(html) == readable(twin.report())
    guests = [replace(published(done), hashes={}) for done in (audit, twin)]
    for table in ("metrics", "checks", "curves", "groups"):
        pd.testing.assert_frame_equal(*(getattr(guest, table) for guest in guests))

    # Nor do they give away that the group exists by name, or how large it is.
    guest, words = guests[0], readable(html)
    assert HIDDEN not in html + words and HIDDEN.encode() not in pickle.dumps(guest)
    rest = guest.users - guest.groups["users"].sum()
    assert rest == (ungrouped if ungrouped >= MIN_USERS else 0)
    totals = {
        audit.result.users,
        audit.result.ratings,
        len(audit.scores().query("system == 'scored'")),
    }
    said = " ".join([guest.headline, *omissions.notes(guest), *guest.checks["sentence"]])
    assert not totals & {
        int(n.replace(",", "")) for n in re.findall(r"(?<![\d.])\d[\d,]*(?= )", said)
    }
    for summary in guest.summaries.values():
        for count in summary.people.values():
            assert all(n == 0 or n >= MIN_USERS for n in (*count.groups.values(), count.ungrouped))
            assert count.everyone == sum(count.groups.values()) + count.ungrouped
        parts = np.nansum([summary.value("users", group) for group in guest.groups["group"]])
        assert summary.value("users") - parts <= rest


def test_one_person_beside_two_large_groups():
    frames = small_frames()
    frames["users"]["gender"] = [HIDDEN, *["Men", "Women"] * 74, "Men"]
    audit = run_audit(**frames, attribute="gender")
    audit.sweep()
    guest, html = published(audit), audit.report()
    assert value(audit, "walk", "users", HIDDEN) == 1 and HIDDEN not in html + readable(html)
    assert "by 149 users" in guest.headline and "150" not in " ".join(omissions.notes(guest))
    assert HIDDEN not in topk.large_groups(audit.result)  # the choice goes into the address

    lists, held = audit.lists().query("system == 'walk' and user != '1'"), audit.scores()
    share = (
        1
        - held.query("system == 'walk'").groupby(["fold", "item"]).size()
        / held.query("system == 'walk'").groupby("item").size()
    )
    raters = (share * frames["ratings"].astype(str).groupby("item").size()).rename("raters")
    expected = lists.join(raters, on=["fold", "item"])["raters"].mean() / 150
    assert guest.summaries["walk"].value("popularity") == pytest.approx(expected, abs=0.002)
    for row in guest.metrics.query("metric in ('ndcg', 'ks', 'coverage', 'ndcg_gap')").itertuples():
        assert row.value == round(row.value, METRICS[row.metric].digits)

    frontier = publish(explore.frontier(audit._auditor, "walk"), audit._auditor)
    assert HIDDEN.encode() not in pickle.dumps(frontier)
    assert set(frontier.table["users"]) == {guest.summaries["walk"].value("users")}


@pytest.mark.parametrize("level", ["item", "rating"])
def test_ratings_in_a_group_of_few_users_leave_the_totals(level):
    frames = small_frames()
    ratings = frames["ratings"].assign(kind=lambda rows: np.where(rows["item"] % 2, "a", "b"))
    secret = pd.DataFrame({"user": [1, 2], "item": 999, "rating": 5, "kind": HIDDEN})
    if level == "rating":
        ratings["kind"] = np.random.default_rng(0).choice(["a", "b"], len(ratings))
    audit = run_audit(
        pd.concat([ratings, secret]), attribute="kind", systems={"x": {"model": "logistic_pmf"}}
    )
    guest = published(audit)
    assert audit.result.level == level and HIDDEN not in readable(audit.report())
    assert guest.ratings == guest.groups["ratings"].sum() == guest.curves["k"].max() == len(ratings)
    assert guest.curves["k"].min() >= MIN_USERS


@pytest.mark.parametrize("settings", [{"attribute": "kind"}, {"scan": True}])
def test_items_that_many_are_shown_but_few_have_rated_are_not_named(settings):
    ratings = small_frames()["ratings"]
    rare, users = np.arange(900, 905), ratings["user"].unique()
    items = pd.DataFrame({"item": [*ratings["item"].unique(), *rare]})
    items["kind"] = np.select([items["item"] >= 900, items["item"] % 2 > 0], [HIDDEN, "a"], "b")
    rng, usual = np.random.default_rng(0), ratings["item"].unique()
    shown = [[*rare, *rng.choice(usual, 5, replace=False)] for _ in users]
    lists = pd.DataFrame({"user": users, "items": shown})
    audit = run_audit(
        pd.concat([ratings, pd.DataFrame({"user": users[0], "item": rare, "rating": 5})]),
        items=items,
        systems={"x": {"lists": lists}},
        **settings,
    )
    assert any(HIDDEN in finding.sentence for finding in audit.findings)
    assert HIDDEN not in readable(audit.report())


def test_one_large_group_alone_is_not_shown_since_its_name_implies_the_other():
    frames = small_frames()
    frames["users"]["tags"] = [f"{HIDDEN}|b"] * 3 + ["a|b"] * 147
    limits = [{"metric": "ndcg", "group": HIDDEN.lower(), "min": 0}]
    audit = run_audit(**frames, attribute={"column": "tags", "label": HIDDEN}, limits=limits)
    assert HIDDEN.lower() not in readable(audit.report()).lower()
    assert published(audit).groups.empty and published(audit).summaries["walk"].value("ndcg") > 0


def test_suppression_makes_no_figure_worse_than_it_is():
    """Three women have a list. Leaving out just those would read as none, and as NDCG 0."""
    audit = world(0, 0, 0, 3)
    theirs = published(audit).summaries["listed"]
    assert (
        theirs.value("served", "Women") == round(value(audit, "listed", "served", "Women"), 3) > 0
    )
    assert not any(theirs.get(metric, "Women") for metric in ("ndcg", "popularity", "users"))


def test_a_large_group_that_is_hardly_served_stays_a_finding():
    assert [
        (f.topic, f.group) for f in published(world(0, 0, 0, 3)).findings if f.system == "listed"
    ] == [("service", "Women")]


def test_where_nobody_is_hidden_the_figures_are_only_rounded():
    audit = run_audit(**small_frames(), attribute="gender")
    guest = published(audit)
    assert not guest.withheld and guest.headline == audit.result.headline
    assert guest.checks["sentence"].tolist() == audit.checks["sentence"].tolist()
    both = guest.metrics.merge(audit.metrics, on=["system", "metric", "group"])
    assert len(both) == len(audit.metrics)
    np.testing.assert_allclose(both["value_x"], both["value_y"], atol=0.005)


def test_an_audit_of_a_few_users_passes_nothing_on():
    ratings = small_frames()["ratings"].query("user <= 4")
    audit = run_audit(ratings, systems={"x": {"model": "popular"}})
    assert len(audit.metrics) and published(audit).metrics.empty
    assert "too few users for anything to be passed on" in audit.report()


def test_the_report_takes_only_a_public_result():
    with pytest.raises(TypeError, match="publish"):
        report.render(run_audit(**small_frames(), systems={"x": {"model": "popular"}}).result)


def with_a_rare_kind(shown_to, kinds):
    """A log in which one item is of a kind of its own, and its table of items."""
    rng, user = np.random.default_rng(0), np.arange(1800) // 3 % 200
    log = pd.DataFrame({"request": np.arange(1800) // 3, "user": user, "position": [1, 2, 3] * 600})
    log["item"] = np.where(log.index.isin(3 * np.arange(shown_to)), 0, rng.integers(1, 400, 1800))
    log["click"] = (rng.random(1800) < 0.3).astype(int)
    log["time"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(log["request"] // 200, "D")
    log["gender"] = np.where(user % 2, "Women", "Men")
    items = pd.DataFrame({"item": np.arange(400)})
    items["seller"] = [HIDDEN, *(f"s{n % kinds}" for n in range(399))]
    return log, items


@pytest.mark.parametrize(
    ("attribute", "kinds"), [("seller", 3), ("seller", 110), (["gender", "seller"], 3)]
)
def test_a_name_that_only_a_few_users_lists_hold_is_not_passed_on(attribute, kinds):
    def is_named(shown_to, with_item_file):
        log, items = with_a_rare_kind(shown_to, kinds)
        audit = run_audit(
            items=items if with_item_file else None,
            attribute=attribute,
            systems={"x": {"lists": log if with_item_file else log.merge(items)}},
            evaluation={"resamples": 100},
        )
        return HIDDEN.encode() in pickle.dumps(published(audit))

    assert not is_named(MIN_USERS - 1, with_item_file=False)
    assert is_named(MIN_USERS, with_item_file=False)
    assert is_named(1, with_item_file=True)  # that hardly anyone is shown it is the finding
