"""Time and memory of `fairrec audit` as the data grows."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tomli_w

from benchmarks.common import FAIRREC, process, table
from benchmarks.shapes import generate

SIZES = [(6_040, 3_706, 1_000_000), (60_400, 3_706, 10_000_000), (200_000, 85_000, 32_000_000)]


def run() -> None:
    header = ("Users", "Items", "Ratings", "Seconds", "Against the first", "Peak memory (MB)")
    table("Growth: the default audit", header, _rows())


def _rows() -> Iterator[tuple[object, ...]]:
    first = None
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            # In a process of its own: a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                spec = pool.submit(generate, Path(scratch), *size).result()
            (path := Path(scratch) / "spec.toml").write_text(tomli_w.dumps(spec))
            runs = [
                process(FAIRREC, "audit", path, "--out", scratch) for _ in range(1 if first else 2)
            ]
        seconds, memory = min(runs)
        first = first or seconds
        yield *(f"{n:,}" for n in size), seconds, f"{seconds / first:.1f}×", f"{memory:,.0f}"
