"""`fairrec audit` against release 0.1.0, each with its own defaults."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import ROOT, Usage, in_own_process, megabytes, process, ratio, table
from benchmarks.shapes import SHAPES, generate, saved

RELEASE = "ae77aa5"
MOVIELENS_32M = partial(generate, users=200_000, items=85_000, ratings=32_000_000)
MOST_MB = 4 * 1024


def run(data: Path) -> None:
    header = ("Data", "0.1.0 (s)", "Now (s)", "Ratio", "Goal", "0.1.0 (MB)", "Now (MB)")
    with tempfile.TemporaryDirectory() as scratch:
        table("Against release 0.1.0", header, _rows(data, Path(scratch)))


def _rows(data: Path, scratch: Path) -> Iterator[tuple[object, ...]]:
    archive = scratch / "release.tar"
    subprocess.run(["git", "archive", "-o", archive, RELEASE, "fairrec"], cwd=ROOT, check=True)
    subprocess.run(["tar", "-xf", archive], cwd=scratch, check=True)

    def audit(spec: dict[str, object], checkout: Path) -> Usage:
        """Python takes the package from the folder that it starts in."""
        command = (sys.executable, "-c", "from fairrec.cli import main; main()", "audit")
        return process(*command, saved(spec, scratch), "--out", scratch / "out", cwd=checkout)

    # Both compile their kernels on two small sets: one with findings, and one with many users.
    films = {
        "data": {"ratings": str(data / "ml-100k")},
        "attribute": [{"column": "year", "cuts": [1990]}],
    }
    for spec in (films, generate(scratch / "data", users=40_000, items=300, ratings=80_000)):
        for checkout in (scratch, ROOT):
            audit(spec, checkout)
    books = {
        "data": {"ratings": str(data / "book-crossing")},
        "attribute": [{"column": "Year-Of-Publication", "cuts": [1995]}],
    }
    for name, write, goal in [
        ("Very sparse", SHAPES["very sparse"], 4),
        ("Book-Crossing", None, 2),
        ("The shape of MovieLens 32M", MOVIELENS_32M, 2.5),
    ]:
        spec = in_own_process(write, scratch / "data") if write else books
        old, new = audit(spec, scratch), audit(spec, ROOT)
        times = old.seconds, new.seconds, ratio(old.seconds / new.seconds, least=goal)
        yield name, *times, f"{goal}×", old.peak_mb, megabytes(new.peak_mb, most=MOST_MB)
