"""Finds how much memory this process may use, and returns freed memory to the system."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
import pyarrow as pa

_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
"""For cgroups v2 and v1: the controller's name, its folder, and the file that holds a limit."""


def total_memory(root: Path = Path("/")) -> int:
    """Return the bytes of memory available: the machine's, or a cgroup's limit if that is lower.

    psutil alone would not know of a container's limit. `root` is the root of the file system.
    """
    limits = [psutil.virtual_memory().total]
    for path in _limit_files(root):
        with suppress(OSError, ValueError):  # no such group here, or "max"
            limits.append(int(path.read_text()))
    return min(limits)


def release_freed_memory() -> None:
    """Return freed memory to the system. Allocators would keep it, and a server would only grow."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _limit_files(root: Path) -> list[Path]:
    memberships, files = root / "proc/self/cgroup", []
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            folder, file = _LIMIT_FILES[controller]
            group = PurePosixPath(name.lstrip("/"))
            files += [root / "sys/fs/cgroup" / folder / g / file for g in (group, *group.parents)]
    return files
