"""A scan finds the group that changed, with no attribute chosen."""

import numpy as np

from fairrec import run_audit
from tests.audit.test_versions import HELDOUT, PEOPLE, lists, trial
from tests.audit.weekly import ITEM_TABLE, changes, users_table, week, weekly_log


def with_noise_columns(table):
    rng, count = np.random.default_rng(len(table)), len(table)
    return table.assign(
        **{f"band{count}": rng.choice([*"pqrst"], count), f"size{count}": rng.random(count)}
    )


def scanned(logs, **evaluation):
    return run_audit(
        users=with_noise_columns(users_table(3000)),
        items=with_noise_columns(ITEM_TABLE),
        scan={"depth": 1},
        systems={name: {"lists": log} for name, log in logs.items()},
        evaluation={"resamples": 200} | evaluation,
    )


def of_groups(audit):
    return [(f.metric, f.group, f.period) for f in changes(audit) if f.attribute]


def test_a_group_whose_clicks_fall_is_found_but_not_when_everyones_do():
    def only_x(n, user):
        return np.where((user % 5 < 2) & (n >= 4), 0.6, 1)

    assert of_groups(scanned({"live": weekly_log(0, 8, clicks=only_x)})) == [
        ("click_rate", "x", week(4))
    ]
    audit = scanned({"live": weekly_log(0, 8, clicks=lambda n, user: 0.6 if n >= 4 else 1)})
    assert [(f.metric, f.group) for f in changes(audit)] == [("click_rate", "")]


def test_a_version_that_costs_one_group_is_found():
    old, new = map(lists, trial(0.06))
    audit = run_audit(
        users=with_noise_columns(PEOPLE),
        heldout=HELDOUT,
        scan=True,
        systems={"v1": {"lists": old}, "v2": {"lists": new}},
        evaluation={"baseline": "v1", "list_size": 1, "resamples": 200},
    )
    assert of_groups(audit) == [("ndcg_listed", "F", "")]
    assert "The scan adds: “v2” is worse than “v1” on NDCG for “gender: F”" in audit.report()

    def log(kept, rate):
        made = weekly_log(
            0, 3, kept=lambda n: kept, clicks=lambda n, user: np.where(user % 5 < 2, rate, 1)
        )
        return made.drop(columns="time")

    found = of_groups(scanned({"v1": log(1, 1), "v2": log(0.7, 0.6)}, baseline="v1"))
    assert sorted(found) == [("click_rate", "x", ""), ("exposure_share", "a", "")]
