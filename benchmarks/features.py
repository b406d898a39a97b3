"""Each feature beyond the default audit, on a small and a large input, through each interface."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from playwright.sync_api import Browser

import fairrec
from benchmarks.common import FAIRREC, process, table, timed
from benchmarks.interfaces import COLUMNS, Dashboard, dashboard, through_each
from benchmarks.shapes import saved
from benchmarks.shop import Shop

SHOPS = {"Small shop": Shop(2_000, 3_000, 1_000), "Large shop": Shop(50_000, 80_000, 20_000)}
REMEDY = "remedied"


class Feature(NamedTuple):
    name: str
    page: str
    """The dashboard's page that shows it, with any choices."""
    spec: dict[str, Any]


def run(data: Path, browser: Browser) -> None:
    with tempfile.TemporaryDirectory() as name, dashboard(Path(name) / "home", browser) as board:
        table("Each feature (s)", ("Feature", "Data", *COLUMNS), _rows(data, Path(name), board))


def _rows(data: Path, scratch: Path, board: Dashboard) -> Iterator[tuple[object, ...]]:
    SHOPS["Small shop"].write(scratch)
    for feature in of_shop(scratch):  # so that no timing includes compiling a kernel
        fairrec.run_spec(saved(feature.spec, scratch))
    for source, feature in _of_real_sets(data):
        yield feature.name, source, *through_each(feature.spec, scratch, board, feature.page)
    for source, shop in SHOPS.items():
        shop.write(scratch)
        for feature in of_shop(scratch):
            yield feature.name, source, *through_each(feature.spec, scratch, board, feature.page)
        yield "Applying that remedy", source, *_rerank(scratch), ""
        yield "Your own model", source, timed(partial(own_model, scratch))[0], "", ""


def _of_real_sets(data: Path) -> Iterator[tuple[str, Feature]]:
    films = {"data": {"ratings": str(data / "ml-100k")}}
    content = {"attribute": [{"column": "gender"}, {"column": "genres"}]}
    yield "ml-100k", Feature("Scan", "scan", films | {"scan": {}})
    yield "ml-100k", Feature("Content and leakage", "exposure", films | content)
    arms = {arm: {"lists": str(data / f"open-bandit/{arm}.csv")} for arm in ("random", "bts")}
    versions = {"systems": arms, "scan": {}, "evaluation": {"baseline": "random"}}
    yield "open-bandit", Feature("Two versions of a log", "changes", versions)


def of_shop(folder: Path) -> list[Feature]:
    """The last one leaves a remedy's file."""

    def spec(*columns: str, **systems: dict[str, Any]) -> dict[str, Any]:
        data = {role: str(folder / f"{role}.csv") for role in ("users", "items")}
        if "log" not in systems:
            data |= {role: str(folder / f"{role}.csv") for role in ("ratings", "heldout")}
        groups = {"attribute": [{"column": c} for c in columns]} if columns else {"scan": {}}
        return {"data": data, "systems": systems} | groups

    v1, v2, log = ({"lists": str(folder / f"{name}.csv")} for name in ("v1", "v2", "log"))
    scores = {"scores": str(folder / "candidates.csv")}
    floor = {"steps": [{"kind": "balance", "target": "demand", "floor": 0.8}]}
    baseline = {"evaluation": {"baseline": "v1"}}
    return [
        Feature("Scan", "scan", spec(v2=v2)),
        Feature("Providers", "exposure", spec("seller", v2=v2)),
        Feature("Content and leakage", "exposure", spec("region", "category", v2=v2)),
        Feature("A log and its trend", "changes", spec("category", log=log)),
        Feature("Scan of a log", "scan", spec(log=log)),
        Feature("Two versions", "changes", spec("region", v1=v1, v2=v2) | baseline),
        Feature("Fitting a remedy", "rerank", spec("seller", **{REMEDY: scores | floor})),
    ]


def _rerank(folder: Path) -> tuple[float, float]:
    """From the file of candidates to a file of lists, in Python and by the command."""
    remedy, out = folder / f"remedies/{REMEDY}.json", folder / "reranked.csv"
    candidates = folder / "candidates.csv"

    def in_python() -> None:
        rows = pd.read_csv(candidates).rename(columns={"user_id": "user", "item_id": "item"})
        fairrec.Reranker.load(remedy).rerank(rows).to_csv(out, index=False)

    return timed(in_python)[0], process(FAIRREC, "rerank", remedy, candidates, "--out", out).seconds


class MostRated:
    """It takes next to no time, so that what is timed is fairrec's work around it."""

    def fit(self, ratings: pd.DataFrame) -> None:
        self.items = ratings["item"].value_counts().index

    def recommend(self, users: np.ndarray, k: int) -> pd.DataFrame:
        rank = np.tile(np.arange(k), len(users))
        user = pd.Index(users).repeat(k)
        return pd.DataFrame({"user": user, "item": self.items[rank], "rank": rank + 1})


def own_model(folder: Path) -> fairrec.Audit:
    return fairrec.run_audit(
        folder / "ratings.csv",
        users=folder / "users.csv",
        attribute="gender",
        systems={"mine": MostRated()},
    )
