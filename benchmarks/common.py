"""Clocks, tables and whole processes. The peers' environment imports this too."""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
FAIRREC = str(Path(sys.executable).with_name("fairrec"))
PAGE_TO_FILL = "FAIRREC_BENCH_PAGE"
"""The variable that names a Markdown page whose tables are to be replaced."""
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


class Usage(NamedTuple):
    seconds: float
    peak_mb: float


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The seconds that it takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def fastest(work: Callable[[], T], repeats: int = 5) -> tuple[float, T]:
    """The least of some timings, and the last result."""
    earlier = [timed(work)[0] for _ in range(repeats - 1)]
    seconds, result = timed(work)
    return min([seconds, *earlier]), result


def process(*command: str | Path, cwd: Path = ROOT, **environment: str) -> Usage:
    """Run a command that starts with no cached model."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        settings = os.environ | {"FAIRREC_HOME": home} | environment
        child = subprocess.Popen(command, cwd=cwd, env=settings, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            output.seek(0)
            raise RuntimeError(output.read())
        return Usage(time.perf_counter() - start, usage.ru_maxrss / _MAXRSS_PER_MB)


def in_own_process(work: Callable[..., T], *arguments: object) -> T:
    """A child's peak memory starts from its parent's, so the parent must stay small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def marked(text: str, meets_goal: bool) -> str:
    return text if meets_goal else f"**{text}**"


def ratio(value: float, least: float = 0, most: float = float("inf")) -> str:
    """In bold if it misses its goal."""
    return marked(f"{value:,.{int(value < 100)}f}×", least <= value <= most)


def megabytes(value: float, most: float) -> str:
    """In bold if it misses its goal."""
    return marked(f"{value:,.0f}", value <= most)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, each row as soon as it is measured. On a page, its header finds its place."""
    lines = [f"| {' | '.join(header)} |", f"|{' --- |' * len(header)}"]
    print(f"\n## {title}\n", *lines, sep="\n", flush=True)
    for row in rows:
        lines.append(f"| {' | '.join(map(_cell, row))} |")
        print(lines[-1], flush=True)
    if name := os.environ.get(PAGE_TO_FILL):
        old, new = rf"(?m)^{re.escape(lines[0])}\n(\|.*\n)*", "\n".join(lines) + "\n"
        text, found = re.subn(old, lambda _: new, Path(name).read_text(encoding="utf-8"))
        Path(name).write_text(text, encoding="utf-8")
        if not found:
            print(f"\n{name} has no table with this header.")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if value < 100 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
