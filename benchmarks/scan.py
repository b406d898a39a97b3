"""The scan of MovieLens 1M: against an audit of one attribute, and against pysubgroup's search."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fairrec
from benchmarks.common import ROOT, fastest, ratio, table
from fairrec.compute import serial_blas
from fairrec.data.dataset import Dataset
from fairrec.data.spec import DataSpec
from fairrec.reading.load import Paths, load
from fairrec.scan.plan import Plan
from fairrec.scan.search import Search
from fairrec.stats.contrasts import MeanContrast, calibrate
from fairrec.stats.intervals import Resampler

SYSTEMS = {
    "standard": {"model": "logistic_pmf"},
    "walk": {"model": "p3alpha"},
    "popular": {"model": "popular"},
}
COLUMNS = ["gender", "age_range", "occupation"]
PERMUTATIONS = 1000


def run(data: Path, peers: Path) -> None:
    header = ("Work", "Against", "That (s)", "fairrec (s)", "Ratio", "Goal", "Checked")
    table("The scan", header, _rows(data, peers))


def _rows(data: Path, peers: Path) -> Iterator[tuple[object, ...]]:
    names = {"ratings": "ratings.dat", "users": "users.dat", "items": "movies.dat"}
    files = {role: str(data / "ml-1m" / name) for role, name in names.items()}
    audit = partial(fairrec.run_audit, **files, systems=SYSTEMS)
    scan, scanned = fastest(partial(audit, scan=True), 3)
    for column in ("gender", "year"):
        one, _ = fastest(partial(audit, attribute=column), 3)
        against = f"{ratio(scan / one, most=2)} the time"
        yield "A full scan", f"The audit of {column}", one, scan, against, "At most 2×", ""

    dataset, _ = load(DataSpec(**files), Paths(data))
    by_user = scanned.users().query("system == 'walk'").set_index("user")
    ndcg = by_user["ndcg"].reindex(dataset.user_ids).to_numpy()
    with serial_blas:
        ours, best = fastest(lambda: search(dataset, ndcg), 3)
    users = pd.DataFrame({column: dataset.attributes[column].values for column in COLUMNS})
    theirs, their_best = _peer(peers, users.assign(ndcg=ndcg).dropna())
    same = "The same best group" if set(best) == set(their_best) else f"Differs: {their_best}"
    work, checked = f"Its search, with {PERMUTATIONS:,} permutations", f"{same}: {' & '.join(best)}"
    yield work, "pysubgroup", theirs, ours, ratio(theirs / ours, least=20), "20×", checked


def search(dataset: Dataset, ndcg: np.ndarray) -> list[str]:
    """Search for causes as a scan does, and return the group whose NDCG is most clearly low."""
    subgroups = Plan(dataset, COLUMNS, 2, ()).sides["user"]
    contrast = MeanContrast(subgroups.family, ndcg[:, None], ~np.isnan(ndcg))
    calibrate([contrast], Resampler(len(ndcg), PERMUTATIONS))
    Search(subgroups, contrast)
    worst = subgroups.all[contrast.given([]).z.argmin()]
    return [condition.label for condition in worst.conditions]


def _peer(python: Path, users: pd.DataFrame) -> tuple[float, list[str]]:
    """Its seconds, and the conditions of its best group."""
    with tempfile.TemporaryDirectory() as scratch:
        users.to_csv(path := Path(scratch) / "users.csv", index=False)
        command = [python, "-m", "benchmarks.scan_peer", path, str(PERMUTATIONS)]
        answer = json.loads(subprocess.check_output(command, cwd=ROOT))
    return answer["seconds"], answer["best"]
