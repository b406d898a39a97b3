"""A guest or a report learns neither the name of a small group nor where a file lies."""

import pickle
import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fairrec import run_audit
from fairrec.cli import app
from tests.disclosure.twins import (
    HIDDEN,
    USERS,
    catalogue,
    differences,
    log_with_staff,
    passed_on,
    people,
    picks,
)
from tests.support import published


def with_downloads(html):
    tables = re.findall(r'text/csv;charset=utf-8;base64,([^"]*)"', html)
    return " ".join([html, *(b64decode(table).decode() for table in tables)])


def names(audit, name):
    """Whether the name is anywhere in the report, or in the object that a guest's pages get."""
    return name in with_downloads(audit.report()) or name.encode() in pickle.dumps(published(audit))


def arms(secret="", own_file=False, baseline="A"):
    """A test with two large arms, and one of three users that is named `HIDDEN`."""
    log, users = log_with_staff(0, secret, staff=3)
    log["arm"] = (
        log.pop("account")
        .replace("customer", None)
        .fillna(log["user"].mod(2).map({0: "A", 1: "B"}))
    )
    systems = {HIDDEN: {"lists": log, "where": {"arm": HIDDEN}}}
    if own_file:
        systems = {HIDDEN: {"lists": log[log["arm"] == HIDDEN]}}
    systems |= {arm: {"lists": log, "where": {"arm": arm}} for arm in "AB"}
    return run_audit(
        users=users,
        attribute="gender",
        scan=True,
        systems=systems,
        limits=[{"metric": "click_rate", "system": HIDDEN, "min": 0}],
        evaluation={"resamples": 100, "baseline": baseline},
    )


@pytest.mark.parametrize("settings", [{}, {"own_file": True}, {"baseline": HIDDEN}], ids=str)
def test_an_arm_of_three_users_is_not_named(settings):
    audit = arms(**settings)
    assert HIDDEN in set(audit.metrics["system"]) and not names(audit, HIDDEN)
    assert [*published(audit).summaries] == ["A", "B"]
    assert differences(passed_on(audit), passed_on(arms("impressions", **settings))) == {}


def test_a_where_that_picks_three_users_is_not_in_the_spec():
    log, users = log_with_staff(0, staff=3)
    systems = {"x": {"lists": log}, "y": {"lists": log, "where": {"account": HIDDEN}}}
    audit = run_audit(users=users, systems=systems, evaluation={"resamples": 100})
    assert not names(audit, HIDDEN) and published(audit).users == USERS - 3


def test_a_report_in_which_every_system_is_too_small():
    log, users = log_with_staff(0, staff=3)
    systems = {HIDDEN: {"lists": log, "where": {"account": HIDDEN}}}
    audit = run_audit(users=users, systems=systems, evaluation={"resamples": 100})
    assert len(audit.metrics) and published(audit).metrics.empty and not names(audit, HIDDEN)
    assert "too few users for anything to be passed on" in audit.report()


@pytest.mark.parametrize("others", [0, 4], ids=["alone", "among other rare values"])
@pytest.mark.parametrize("step", [25, 35])
def test_a_range_of_a_scan_does_not_end_at_a_value_of_three_users(step, others):
    """Those above step 30 get worse lists, and the rare value lies just beside that cut."""
    rng = np.random.default_rng(0)
    users = people(rng)[["user"]].assign(step=rng.choice([10, 20, 40, 50], USERS))
    users.loc[:2, "step"] = step
    users.loc[3 : 2 + 3 * others, "step"] = 60 + np.arange(3 * others) // 3
    users["band"] = users["step"].map(lambda n: HIDDEN if n == step else f"band {n}")
    held = picks(rng, users["user"], 10)
    worse = held["user"].isin(users.loc[users["step"] > 30, "user"]) & (held["rank"] < 8)
    lists = held.assign(item=held["item"] + 100 * worse)
    audit = run_audit(
        users=users,
        heldout=held[["user", "item"]],
        scan=True,
        systems={"x": {"lists": lists}},
        evaluation={"resamples": 200},
    )
    assert any("band" in finding.sentence for finding in published(audit).findings)
    assert not names(audit, HIDDEN)


@pytest.mark.parametrize("staff", [0, 1], ids=["everyone is shown", "one user is hidden"])
def test_a_report_holds_no_local_path(tmp_path, staff):
    folder = tmp_path / HIDDEN
    log, users = log_with_staff(0, staff=staff)
    ratings = log[["user", "item"]].assign(rating=1 + log["position"])
    frames = {
        "ratings.csv": ratings,
        "users.csv": pd.concat([users, users[:1]]),
        "items.csv": catalogue(),
        "v1/log.csv": log,
        "v2/log.csv": log,
        "parts/part-1.csv": log[:4000],
        "parts/part-2.csv": log[4000:],
    }
    for name, frame in frames.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        frame.to_csv(folder / name, index=False)
    at = folder.as_posix()
    (spec := tmp_path / "audit.toml").write_text(f"""
        attribute = [{{ column = "gender" }}]
        evaluation = {{ resamples = 100, try_remedies = false }}
        [data]
        ratings = "{at}/ratings.csv"
        users = "{at}/users.csv"
        items = "{at}/items.csv"
        reading."{at}/users.csv".separator = ","
        reading."{at}/unused.csv".separator = ","
        [systems]
        one.lists = "{at}/v1/log.csv"
        two = {{ lists = "{at}/v2/log.csv", where = {{ account = "customer" }} }}
        three.lists = "{at}/parts"
    """)
    done = CliRunner().invoke(app, ["audit", str(spec), "--out", str(tmp_path / "out")])
    assert done.exit_code == 0, done.output
    html = with_downloads((tmp_path / "out" / "report.html").read_text())
    assert HIDDEN not in html and tmp_path.name not in html
    assert "log (2).csv" in html and ("users.csv: merged 1 row" in html) == (not staff)
