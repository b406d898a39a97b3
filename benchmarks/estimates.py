"""The estimates of memory and time that a server admits jobs by, beside what they take.

It needs Linux, where a process can reset its own peak memory.
"""

import re
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.common import in_own_process, table
from benchmarks.shapes import SHAPES, generate, scores
from fairrec.audit import cost, memory
from fairrec.audit.auditor import Auditor
from fairrec.audit.result import conclude
from fairrec.audit.spec import Spec, parse
from fairrec.reading.load import Paths
from fairrec.store.cache import DiskCache
from fairrec.store.machine import release_freed_memory

RESET_PEAK = "5"
"""What proc(5) says to write to `clear_refs`."""


class Outcome(NamedTuple):
    estimated_mb: int
    peak_mb: int
    estimated_seconds: float
    seconds: float


def measure(spec: dict[str, Any], scratch: Path) -> Outcome:
    """One audit, in a process of its own that has loaded all libraries and kernels."""
    return in_own_process(_measure, spec, scratch)


def _measure(spec: dict[str, Any], scratch: Path) -> Outcome:
    def auditor(tables: dict[str, Any]) -> Auditor:
        cache = DiskCache(Path(tempfile.mkdtemp(dir=scratch)), "cache", 2**40)
        return Auditor(*Auditor.read(parse(Spec, tables), Paths(Path())), cache)

    small = generate(scratch / "small", users=100, items=80, ratings=3000)
    for column in ("maker", "gender"):
        conclude(auditor(small | {"attribute": {"column": column}}))
    audit = auditor(spec)
    work = audit.spec, audit.study.dataset, audit.study.groups
    holders = audit.study.dataset, *audit.study.dataset.outputs.values()
    data = sum(getattr(column, "nbytes", 0) for each in holders for column in vars(each).values())
    release_freed_memory()
    before, start = psutil.Process().memory_info().rss - data, time.process_time()
    Path("/proc/self/clear_refs").write_text(RESET_PEAK)
    conclude(audit)
    [peak_kb] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    peak, seconds = 1024 * int(peak_kb) - before, time.process_time() - start
    return Outcome(memory.estimate(*work) >> 20, peak >> 20, cost.seconds(*work), seconds)


def run() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        specs = {shape: write(scratch / shape) for shape, write in SHAPES.items()}
        many = generate(scratch / "many", users=900, items=600, ratings=60_000, groups=53)
        specs["53 groups, 5,000 resamples"] = many | {"evaluation": {"resamples": 5000}}
        uploaded = scores(scratch / "scores", users=100_000, items=200_000, candidates=100)
        specs["10 million uploaded scores"] = uploaded
        header = ("Data", "Estimate (MB)", "Peak (MB)", "Estimate (s)", "Processor time (s)")
        table("Estimates", header, ((n, *measure(spec, scratch)) for n, spec in specs.items()))
