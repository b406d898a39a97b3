"""Time and memory of `fairrec audit` as ratings and uploaded scores grow."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.common import FAIRREC, in_own_process, megabytes, process, ratio, table
from benchmarks.shapes import generate, saved, scores, scores_as_text

RATINGS = [(6_040, 3_706, 1_000_000), (60_400, 3_706, 10_000_000)]
SCORES = [(50_000, 100_000, 100), (500_000, 1_000_000, 100)]
MOST_MB = 3 * 1024


def run() -> None:
    measured = ("Seconds", "Against the first", "Peak memory (MB)")
    table("Growth of ratings", ("Users", "Items", "Ratings", *measured), _rows(generate, RATINGS))
    files = {"Parquet, numbers for ids": scores, "CSV, text for ids": scores_as_text}
    rows = ((file, *row) for file, write in files.items() for row in _rows(write, SCORES))
    header = ("File", "Users", "Items", "Candidates each", *measured)
    table("Growth of uploaded scores", header, rows)


def _rows(
    write: Callable[..., dict[str, Any]], sizes: Sequence[tuple[int, ...]]
) -> Iterator[tuple[object, ...]]:
    first = None
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            spec = saved(in_own_process(write, Path(name), *size), Path(name))
            command = FAIRREC, "audit", spec, "--out", name
            repeats = 1 if first else 2  # the very first run may have kernels to compile
            seconds, peak_mb = min(process(*command) for _ in range(repeats))
        first = first or seconds
        yield *size, seconds, ratio(seconds / first), megabytes(peak_mb, most=MOST_MB)
