"""Synthetic logs whose truth is known, with all that can make a steady one look changed."""

import numpy as np
import pandas as pd

from fairrec import run_audit

MONDAY = pd.Timestamp("2026-01-05")
SIZE, ITEMS = 5, 200
SHARES = {"a": 0.3, "b": 0.45, "c": 0.25}
ITEM_TABLE = pd.DataFrame({"item": np.arange(ITEMS), "kind": np.repeat([*SHARES], [60, 90, 50])})


def week(n):
    return f"{MONDAY + pd.Timedelta(weeks=n):%Y-%m-%d}"


def users_table(count):
    return pd.DataFrame(
        {"user": np.arange(count), "side": np.where(np.arange(count) % 5 < 2, "x", "y")}
    )


def weekly_log(
    seed, weeks=10, users=1000, kept=lambda week: 1, clicks=lambda week, user: 1, mix=0.0
):
    """About `users` a week, of three times as many, who each have a lasting taste and click rate.

    Their numbers of requests are heavy-tailed, they come in spells of some weeks, and traffic
    varies threefold. `kept` scales the share of kind "a", and `clicks` the click rate. With `mix`,
    each week favours users of some taste.
    """
    rng, everyone = np.random.default_rng([7, seed]), 3 * users
    taste, interest = rng.beta(3, 7, everyone), rng.beta(2, 18, everyone)
    appetite, keen = rng.pareto(1.8, everyone).clip(max=150), rng.normal(size=everyone)
    leaning, parts = (taste - 0.3) / taste.std(), []
    for n in range(weeks):
        keen = 0.7 * keen + rng.normal(0, 0.7, everyone)
        came = np.argsort(keen + rng.normal(0, mix) * leaning)[: int(users * rng.uniform(0.5, 1.5))]
        user = came.repeat(1 + rng.poisson(appetite[came]))
        seconds = (n + rng.random(len(user))) * 7 * 86400
        user, seconds = user.repeat(SIZE), seconds.repeat(SIZE)
        is_a = rng.random(len(user)) < taste[user] * kept(n)
        item = np.where(is_a, rng.integers(60, size=len(user)), rng.integers(60, ITEMS, len(user)))
        columns = {
            "user": user,
            "time": MONDAY + pd.to_timedelta(seconds.astype(int), unit="s"),
            "position": np.arange(len(user)) % SIZE + 1,
            "item": item,
            "click": (rng.random(len(user)) < interest[user] * clicks(n, user)).astype(int),
        }
        parts.append(pd.DataFrame(columns))
    log = pd.concat(parts, ignore_index=True)
    return log.assign(request=np.arange(len(log)) // SIZE)


def audited(log, attribute="kind", users=None, **evaluation):
    users = users_table(log["user"].max() + 1) if users is None else users
    return run_audit(
        users=users,
        items=ITEM_TABLE,
        attribute=attribute,
        systems={"live": {"lists": log}},
        evaluation={"resamples": 200} | evaluation,
    )


def changes(audit):
    return [finding for finding in audit.findings if finding.topic == "change"]
