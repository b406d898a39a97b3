"""Verdicts and intervals on clicks, for synthetic logs whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, run_audit
from fairrec.hosting.service import Service
from fairrec.stats.intervals import BLOCKS, Resampler
from fairrec.store.config import Config
from tests.logs.synthetic import world
from tests.support import (
    finish,
    published,
    upload,
    value,
)

SIZE = 5


def planted(level, appeal=1.0, on_top=0.0, groups=2, users=600, requests=4000, rate=0.2, seed=0):
    """Group g0 is clicked `appeal` times as often at any position, and is shown more `on_top`.

    Users differ in how often they ask and click, and items in how often they are shown and clicked.
    """
    rng, items = np.random.default_rng(seed), 200
    activity, reach = rng.lognormal(0, 1.2, users), rng.lognormal(0, 1, items)
    user = rng.choice(users, requests, p=activity / activity.sum()).repeat(SIZE)
    item = rng.choice(items, len(user), p=reach / reach.sum())
    labels = rng.integers(groups, size=users if level == "user" else items)
    first = labels[user if level == "user" else item] == 0
    position = np.tile(np.arange(1, SIZE + 1), requests)
    habit = rng.gamma(8, 1 / 8, users)[user] * rng.gamma(16, 1 / 16, items)[item]
    chance = rate / position * habit * np.where(first, appeal, 1)
    rows = {"request": np.arange(requests).repeat(SIZE), "user": user, "item": item}
    log = pd.DataFrame(rows | {"position": position, "click": rng.random(len(user)) < chance})
    log = log[(first == (position <= 2)) | (rng.random(len(user)) >= on_top)]
    profiles = pd.DataFrame({level: range(len(labels)), "label": [f"g{n}" for n in labels]})
    return log, profiles


def audit(log, profiles, **evaluation):
    settings = {"resamples": 200, "try_remedies": False} | evaluation
    files = {f"{profiles.columns[0]}s": profiles}
    return run_audit(**files, attribute="label", systems={"x": {"lists": log}}, evaluation=settings)


def check(done, group="g0"):
    return done.checks.query("topic == 'clicks' and group == @group").iloc[0]


@pytest.mark.parametrize("level", ["user", "item"])
def test_a_gap_at_equal_position_is_found_and_one_from_position_is_explained(level):
    found = check(audit(*planted(level, appeal=0.6)))
    assert found["verdict"] == "finding" and found["size_low"] < -0.4 < found["size_high"] + 0.03
    assert "lower than for “g1”" in found["sentence"] and "not held-out" in found["sentence"]

    done = audit(*planted(level, on_top=0.7, seed=1))
    assert value(done, "x", "click_rate_ratio", "g0") > 1.5
    assert check(done)["verdict"] == "explained" and "at equal position" in check(done)["sentence"]

    hidden = audit(*planted(level, appeal=0.55, on_top=0.7, requests=8000))
    assert value(hidden, "x", "click_rate_ratio", "g0") > 0.85
    assert check(hidden)["verdict"] == "finding" and check(hidden)["size"] < -0.35

    apart = check(audit(*planted(level, on_top=1)))
    assert apart["verdict"] == "explained" and "cannot be told apart" in apart["sentence"]


def test_the_ratio_at_equal_position_is_mantel_and_haenszels():
    log, items = planted("item", appeal=0.7, on_top=0.5, groups=3)
    rows = log.merge(items)
    sums = rows.groupby([rows["label"] == "g0", "position"])["click"].agg(["sum", "size"])
    own, rest = sums.loc[True], sums.loc[False]
    both = own["size"] + rest["size"]
    ratio = (own["sum"] * rest["size"] / both).sum() / (rest["sum"] * own["size"] / both).sum()
    done = audit(log, items)
    assert value(done, "x", "click_rate_equal_position_ratio", "g0") == pytest.approx(ratio)
    assert check(done)["value"] / check(done)["reference"] == pytest.approx(ratio)


def test_a_control_can_explain_a_gap():
    log, users = planted("user", appeal=0.5)
    flipped = np.random.default_rng(1).random(len(users)) < 0.15
    users = users.assign(
        plan=users["label"], label=np.where((users["label"] == "g0") ^ flipped, "g0", "g1")
    )
    assert check(audit(log, users))["verdict"] == "finding"
    explained = check(audit(log, users, controls=["plan"]))
    assert explained["verdict"] == "explained" and "position and plan" in explained["sentence"]


def test_a_heavy_user_is_one_witness():
    """One robot makes a third of its group's requests, and never clicks."""
    log, users = planted("user")
    robot = log[:5000].assign(user=users.query("label == 'g0'")["user"].iloc[0], click=False)
    log = pd.concat([log, robot.assign(request=robot["request"] + 10_000)])
    done = audit(log, users)
    assert value(done, "x", "click_rate_ratio", "g0") < 0.8
    assert check(done)["verdict"] == "unclear"


def test_a_group_with_no_click_is_not_certain_to_have_none():
    log, users = planted("user", rate=0.02, requests=600, groups=20)
    silent = log["user"].isin(users.query("label == 'g0'")["user"])
    done = audit(log.assign(click=log["click"] & ~silent), users)
    rate = done.result.summaries["x"].get("click_rate", "g0")
    assert rate.value == 0 and rate.high > 2.5 / silent.sum()
    assert check(done)["verdict"] == "unclear"


def test_with_no_clicks_the_check_says_what_it_needs():
    log, users = planted("user", requests=300)
    for rows, need in ((log.drop(columns="click"), "click column"), (log.assign(click=0), "none")):
        untested = check(audit(rows, users), "")
        assert untested["verdict"] == "untested" and need in untested["sentence"]


def test_pooled_users_give_the_intervals_of_single_ones():
    rng, users = np.random.default_rng(0), 4 * BLOCKS
    shown = rng.lognormal(2, 1, users).round() + 1
    clicks = rng.binomial(shown.astype(int), rng.beta(2, 18, users))
    single, pooled = (Resampler(users, 2000, pooled=p).ratio(clicks, shown) for p in (False, True))
    assert pooled.value == single.value
    assert pooled.high - pooled.low == pytest.approx(single.high - single.low, rel=0.07)


def test_the_clicks_of_a_few_cannot_be_read_or_subtracted():
    log, users = planted("user", requests=1000)
    few = log["user"].unique()[:3]
    users.loc[few, "label"] = "rare"
    done = audit(log, users)
    public = published(done).summaries["x"]
    assert public.get("click_rate", "rare") is None
    others = log[~log["user"].isin(few)]["click"].mean()
    assert public.value("click_rate") == round(others, 4) != round(log["click"].mean(), 4)

    log, items = planted("item", requests=1000)
    items.loc[0, "label"] = "rare"  # It was shown to three users.
    log = log[(log["item"] != 0) | log["user"].isin(few)]
    log = log.assign(item=log["item"].where(log.index > 14, 0))
    first, second = (
        published(audit(log.assign(click=log["click"].mask(log["item"] == 0, click)), items))
        for click in (False, True)
    )
    assert first.metrics.equals(second.metrics) and first.summaries["x"].get("click_rate", "g0")


def test_requests_are_exported_to_the_owner_alone(home):
    log, users, _ = world(requests=100)
    rows = run_audit(systems={"x": {"lists": log}}, evaluation={"resamples": 0}).lists()
    assert rows.groupby("list").size().tolist() == [4] * 100
    assert rows.groupby("date")["click"].sum().to_dict() == (
        log.groupby(log["timestamp"].dt.date)["click"].sum().to_dict()
    )
    service = Service(Config(home=home))
    data, systems = {"users": "users"}, {"x": {"lists": "log"}}
    own = upload(service, "owner", {"log": log, "users": users}, data=data, systems=systems)
    guest = service.open(own.address, "guest")
    assert finish(service, guest).summaries["x"].value("click_rate") == log["click"].mean().round(4)
    for ask in (service.dataset, service.pack, lambda visit: service.table(visit, "log")):
        with pytest.raises(InputError):
            ask(guest)
