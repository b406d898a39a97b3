"""A log's audit against plain pandas, and at ten times the size.

`python -m benchmarks.logs pandas FOLDER` is the pandas side as a process of its own.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import FAIRREC, fastest, in_own_process, marked, process, ratio, table

DAYS, SIZE, ITEMS = 84, 10, 50_000
GROUPS = {"item": "category", "user": "age"}
SPEC = """
attribute = [{ column = "category" }]
data = { users = "users.parquet", items = "items.parquet" }
systems.live = { lists = "log" }
"""


def generate(folder: Path, impressions: int, text_ids: bool = False) -> None:
    """Twelve weeks of daily Parquet files. A user has 100 impressions on average."""
    rng, users, requests = np.random.default_rng(0), impressions // 100, impressions // SIZE // DAYS
    user_ids, item_ids = rng.permutation(10 * users)[:users], rng.permutation(10 * ITEMS)[:ITEMS]
    if text_ids:
        user_ids = pd.array([f"{n * 2654435761:016x}" for n in user_ids], dtype="str")
        item_ids = pd.array([f"SKU-{n:07}" for n in item_ids], dtype="str")
    for side, ids, labels in (("user", user_ids, 4), ("item", item_ids, 5)):
        group = rng.choice([f"{GROUPS[side]} {n}" for n in range(labels)], len(ids))
        profiles = pd.DataFrame({f"{side}_id": ids, GROUPS[side]: group})
        profiles.to_parquet(folder / f"{side}s.parquet")
    activity, position = rng.lognormal(0, 1, users), np.tile(np.arange(1, SIZE + 1), requests)
    (folder / "log").mkdir()
    for number, day in enumerate(pd.date_range("2024-01-01", periods=DAYS, tz="UTC")):
        user = rng.choice(users, requests, p=activity / activity.sum())
        times = day + pd.to_timedelta(np.sort(rng.integers(86_400_000, size=requests)), "ms")
        rows = {
            "request_id": np.arange(number * requests, (number + 1) * requests).repeat(SIZE),
            "user_id": user_ids[user.repeat(SIZE)],
            "timestamp": times.repeat(SIZE),
            "item_id": item_ids[(ITEMS * rng.random(len(position)) ** 3).astype(int)],
            "position": position,
            "click": (rng.random(len(position)) < 0.1 / position).astype(int),
        }
        pd.DataFrame(rows).to_parquet(folder / "log" / f"{day:%Y-%m-%d}.parquet")
    (folder / "audit.toml").write_text(SPEC)


def by_pandas(folder: Path, side: str) -> pd.DataFrame:
    """Each group's click rate and share of exposure, by week and overall, with no intervals."""
    key, group = f"{side}_id", GROUPS[side]
    log = pd.read_parquet(folder / "log", columns=[key, "timestamp", "position", "click"])
    log = log.merge(pd.read_parquet(folder / f"{side}s.parquet"), on=key)
    log["exposure"] = 1 / np.log2(log["position"] + 1)
    log["week"] = log["timestamp"].dt.tz_localize(None).dt.to_period("W")
    sums = log.groupby(["week", group]).agg(
        clicks=("click", "sum"), shown=("click", "size"), exposure=("exposure", "sum")
    )
    sums = sums.rename(lambda week: f"{week.start_time:%Y-%m-%d}", level="week")
    sums = pd.concat([sums, pd.concat({"": sums.groupby(group).sum()}, names=["week"])])
    share = sums["exposure"] / sums.groupby("week")["exposure"].transform("sum")
    rates = {"click_rate": sums["clicks"] / sums["shown"], "exposure_share": share}
    return pd.DataFrame(rates).iloc[:, : 1 + (side == "item")]


def by_fairrec(folder: Path, side: str) -> pd.DataFrame:
    """The whole audit: every metric, its trend, intervals and verdicts."""
    import fairrec

    audit = fairrec.run_audit(
        **{f"{side}s": folder / f"{side}s.parquet"},
        attribute=GROUPS[side],
        systems={"live": {"lists": folder / "log"}},
        evaluation={"period": "week"},
    )
    values = pd.concat([audit.trend, audit.metrics.assign(period="")])
    return values.pivot(index=["period", "group"], columns="metric", values="value")


def run() -> None:
    header = ("Ids", "Groups of", "Timed", "pandas (s)", "fairrec (s)", "Ratio", "Goal")
    growth = ("Impressions", "Users", "Seconds", "Against the first", "Peak memory (MB)")
    # Growth comes first, since a child's peak memory starts from its parent's.
    table("Growth: `fairrec audit` on a folder of daily Parquet files", growth, _growth())
    table("A log of 10 million impressions, with the same values by week", header, _races())


def _generated(scratch: str, impressions: int, text_ids: bool = False) -> Path:
    in_own_process(generate, Path(scratch), impressions, text_ids)
    return Path(scratch)


def _growth() -> Iterator[tuple[object, ...]]:
    first = None
    for size in (10_000_000, 100_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            spec = _generated(scratch, size) / "audit.toml"
            command = FAIRREC, "audit", spec, "--out", f"{scratch}/out"
            seconds, memory = min(process(*command) for _ in range(2))
        first = first or seconds
        peak = marked(f"{memory:,.0f}", memory <= 4096)
        yield size, size // 100, seconds, ratio(seconds / first, most=12), peak


def _races() -> Iterator[tuple[object, ...]]:
    for ids in ("numbers", "text"):
        with tempfile.TemporaryDirectory() as scratch:
            folder = _generated(scratch, 10_000_000, ids == "text")
            for side in GROUPS:
                theirs, expected = fastest(partial(by_pandas, folder, side), 3)
                ours, found = fastest(partial(by_fairrec, folder, side), 3)
                np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected)
                yield ids, f"{side}s", "after imports", theirs, ours, ratio(theirs / ours, 2), "2×"
            theirs, ours = (
                min(process(sys.executable, "-m", __name__, who, folder)[0] for _ in range(3))
                for who in ("pandas", "fairrec")
            )
            yield ids, "items", "whole process", theirs, ours, ratio(theirs / ours, 2), "2×"


if __name__ == "__main__":
    {"pandas": by_pandas, "fairrec": by_fairrec}[sys.argv[1]](Path(sys.argv[2]), "item")
