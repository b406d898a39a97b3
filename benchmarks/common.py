"""Clocks, tables and whole processes. The peers' environment imports this too."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
FAIRREC = str(Path(sys.executable).with_name("fairrec"))


def fastest(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The least of some timings, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*command: str | Path, **environment: str) -> tuple[float, float]:
    """The seconds and peak megabytes of a command that starts with no cached model."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        settings = os.environ | {"FAIRREC_HOME": home} | environment
        child = subprocess.Popen(command, env=settings, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            output.seek(0)
            raise RuntimeError(output.read())
        return time.perf_counter() - start, usage.ru_maxrss / (
            2**20 if sys.platform == "darwin" else 1024
        )


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
