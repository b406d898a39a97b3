"""The scan of MovieLens 1M: against an audit of one attribute, and against pysubgroup's search."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fairrec
from benchmarks.common import ROOT, fastest, table
from fairrec.compute import serial_blas
from fairrec.data.dataset import Dataset
from fairrec.data.spec import DataSpec
from fairrec.metrics.intervals import Resampler
from fairrec.reading.load import Paths, load
from fairrec.scan.contrasts import Contrasts, calibrate
from fairrec.scan.plan import Plan
from fairrec.scan.search import Search

SYSTEMS = {
    "standard": {"model": "logistic_pmf"},
    "walk": {"model": "p3alpha"},
    "popular": {"model": "popular"},
}
COLUMNS = ["gender", "age_range", "occupation"]
PERMUTATIONS = 1000


def run(data: Path, peers: Path) -> None:
    names = {"ratings": "ratings.dat", "users": "users.dat", "items": "movies.dat"}
    files = {role: str(data / "ml-1m" / name) for role, name in names.items()}
    scan, audit = fastest(lambda: fairrec.run_audit(**files, systems=SYSTEMS, scan=True), 3)
    rows = []
    for column in ("gender", "year"):
        one, _ = fastest(
            lambda c=column: fairrec.run_audit(**files, systems=SYSTEMS, attribute=c), 3
        )
        rows.append(
            (
                "A full scan",
                f"The audit of {column}",
                one,
                scan,
                f"{scan / one:.1f}× the time",
                "At most 2×",
                "",
            )
        )

    dataset, _ = load(DataSpec(**files), Paths(data))
    users = audit.users().query("system == 'walk'").set_index("user")
    ndcg = users["ndcg"].reindex(dataset.user_ids).to_numpy()
    with serial_blas:
        ours, best = fastest(lambda: search(dataset, ndcg), 3)
    theirs = _peer(
        peers,
        pd.DataFrame({c: dataset.attributes[c].values for c in COLUMNS}).assign(ndcg=ndcg).dropna(),
    )
    same = (
        "The same best group" if set(best) == set(theirs["best"]) else f"Differs: {theirs['best']}"
    )
    checked = f"{same}: {' & '.join(best)}"
    rows.append(
        (
            f"Its search, with {PERMUTATIONS:,} permutations",
            "pysubgroup",
            theirs["seconds"],
            ours,
            f"{theirs['seconds'] / ours:.0f}×",
            "20×",
            checked,
        )
    )
    table(
        "The scan", ("Work", "Against", "That (s)", "fairrec (s)", "Ratio", "Goal", "Checked"), rows
    )


def search(dataset: Dataset, ndcg: np.ndarray) -> list[str]:
    """All that a scan does to find causes, and then the group whose NDCG is most clearly low."""
    [subgroups] = Plan(dataset, COLUMNS, 2, ()).sides
    evidence = Contrasts(subgroups, ndcg[:, None], ~np.isnan(ndcg))
    calibrate([evidence], Resampler(len(ndcg), PERMUTATIONS))
    worst = subgroups.all[Search(subgroups, evidence).alone.z.argmin()]
    return [condition.label for condition in worst.conditions]


def _peer(python: Path, users: pd.DataFrame) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        users.to_csv(path := Path(scratch) / "users.csv", index=False)
        command = [python, "-m", "benchmarks.scan_peer", path, str(PERMUTATIONS)]
        return json.loads(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)
