"""Pairs of synthetic audits that differ only in the rows of people whom a guest must not see."""

import re

import numpy as np
import pandas as pd

from fairrec import run_audit
from fairrec.charts import omissions
from tests.support import published

HIDDEN = "Secretive"
USERS, ITEMS, SIZE = 240, 60, 4
UNIQUE = 900
"""From here on, the ids of items that only a hidden person has."""

TABLES = "metrics", "checks", "curves", "groups", "content", "changes", "trend"


def passed_on(audit):
    """All that a guest or a report gets, as text, apart from hashes and the time of day."""
    guest, html = published(audit), audit.report()
    start = html.rindex("<script>", 0, html.rindex("<script>"))  # Plotly's own code
    page = html[:start] + html[html.rindex("<script>") :]
    return {name: getattr(guest, name).to_csv() for name in TABLES} | {
        "headline": guest.headline,
        "conclusion": guest.conclusion,
        "notes": "\n".join(omissions.notes(guest)),
        "spec": guest.spec.to_toml(),
        "scan": repr(guest.scan),
        "findings": "\n".join(map(repr, guest.findings)),
        "people": repr({name: summary.people for name, summary in guest.summaries.items()}),
        "report": re.sub(r"<code>[0-9a-f]{64}</code>|at \d\d:\d\d UTC", "", page),
    }


def differences(first, second):
    """The first line that differs, for each part of `passed_on` that does."""
    pairs = {
        part: zip([*text.split("\n"), ""], [*second[part].split("\n"), ""], strict=False)
        for part, text in first.items()
        if text != second[part]
    }
    return {
        part: next((a[:300], b[:300]) for a, b in lines if a != b) for part, lines in pairs.items()
    }


def people(rng):
    return pd.DataFrame(
        {
            "user": np.arange(USERS),
            "gender": rng.choice(["Women", "Men"], USERS),
            "region": rng.choice(["North", "South", "East"], USERS),
            "age": rng.integers(18, 80, USERS),
        }
    )


def catalogue():
    item = np.r_[np.arange(ITEMS), UNIQUE + np.arange(3)]
    return pd.DataFrame({"item": item, "kind": np.where(item % 3, "film", "series")})


def picks(rng, users, count):
    """Distinct items for each user, with the first items the most popular."""
    order = np.argsort(rng.exponential(size=(len(users), ITEMS)) * np.arange(5, ITEMS + 5))
    rows = {"user": np.repeat(np.asarray(users), count), "item": order[:, :count].ravel()}
    return pd.DataFrame(rows).assign(rank=np.tile(np.arange(1, count + 1), len(users)))


def with_lists(seed, secret="", systems=None, **settings):
    """Audit two versions of uploaded lists. User 100 alone has the gender `HIDDEN`.

    `secret` names the kind of her rows that differs from the twin's. `systems` makes other systems
    of the new lists, and then she has a common gender.
    """
    rng, own = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    users, theirs = people(rng), np.array([100])
    users.loc[theirs, "gender"] = "Men" if systems else HIDDEN
    rated = picks(rng, users["user"], 16).assign(rating=rng.integers(1, 6, USERS * 16))
    held = rated[rated["rank"] % 2 == 0].assign(rating=5)
    rated = rated[rated["rank"] % 2 == 1]
    old, new = picks(rng, users["user"], 10), picks(rng, users["user"], 10)
    worse = new["user"].isin(users.loc[users["region"] == "North", "user"])
    new.loc[worse, "item"] = ITEMS - 1 - new.loc[worse, "item"]

    def swapped(rows, others):
        return pd.concat([rows[~rows["user"].isin(theirs)], others]).sort_values(
            "user", kind="stable"
        )

    if secret == "lists":
        new = swapped(new, pd.concat([picks(own, theirs, 14).query("rank != 2")] * 2))
    if secret == "no lists":
        new = swapped(new, new[:0])
    if secret == "ratings":
        rated = swapped(rated, pd.concat([picks(own, theirs, 30).assign(rating=4)] * 2))
        held = swapped(held, picks(own, theirs, 3).assign(rating=4))
    if secret == "own items":
        new.loc[(new["user"] == 100) & (new["rank"] == 1), "item"] = UNIQUE
    if secret == "values":
        users.loc[theirs, ["region", "age"]] = "Abroad", 117
    defaults = {
        "systems": systems(new) if systems else {"old": {"lists": old}, "new": {"lists": new}},
        "evaluation": {"resamples": 200, "seed": seed, "baseline": "old"},
    }
    return run_audit(
        rated.drop(columns="rank"),
        heldout=held.drop(columns="rank"),
        users=users,
        items=catalogue(),
        **defaults | settings,
    )


def requests(rng, users, count, size=SIZE, days=(0, 28)):
    """A log with `count` requests for each user."""
    log = picks(rng, np.repeat(users, count), size).rename(columns={"rank": "position"})
    day = rng.integers(*days, len(log) // size).repeat(size)
    return log.assign(
        request=log["user"] * 1000 + np.arange(len(log)) // size % count,
        time=pd.Timestamp("2026-03-02") + pd.to_timedelta(day, "D"),
        click=(rng.random(len(log)) < 0.4 / log["position"]).astype(int),
    )


def log_with_staff(seed, secret="", staff=1):
    """A log, and its users. The `account` of a few is `HIDDEN`, and `secret` changes their rows."""
    rng, own = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    users, theirs = people(rng), np.arange(staff) + 100
    log = requests(rng, users["user"], 8)
    mine = log[log["user"].isin(theirs)]
    if secret == "clicks":
        mine = mine.assign(click=1)
    if secret == "impressions":
        mine = requests(own, theirs, 50)
    if secret == "times":
        mine = requests(own, theirs, 8, days=(-900, 90))
    if secret == "longer lists":
        mine = requests(own, theirs, 8, size=SIZE + 3)
    if secret == "own items":
        mine = mine.assign(
            item=mine["item"].where(mine["position"] > 3, UNIQUE - 1 + mine["position"])
        )
    if secret == "values":
        users.loc[theirs, ["gender", "region", "age"]] = "Women", "Abroad", 117
    log = pd.concat([log[~log["user"].isin(theirs)], mine]).sort_values("request", kind="stable")
    return log.assign(account=np.where(log["user"].isin(theirs), HIDDEN, "customer")), users


def with_log(seed, secret="", **settings):
    """Audit a log whole, and again without its one member of staff."""
    log, users = log_with_staff(seed, secret)
    defaults = {
        "systems": {
            "all": {"lists": log},
            "customers": {"lists": log, "where": {"account": "customer"}},
        },
        "evaluation": {"resamples": 200, "seed": seed, "baseline": "all"},
    }
    return run_audit(users=users, items=catalogue(), **defaults | settings)
