"""How much memory this process may use. psutil knows the machine's, and not a container's."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
"""For cgroups v2 and v1: the controller's name, its folder, and the file that holds a limit."""


def total_memory(root: Path = Path("/")) -> int:
    """The machine's bytes, or the least limit on this process's cgroup and those above it."""
    limits = [psutil.virtual_memory().total]
    for path in _limit_files(root):
        with suppress(OSError, ValueError):  # no such group here, or "max"
            limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(root: Path) -> list[Path]:
    memberships, files = root / "proc/self/cgroup", []
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            folder, file = _LIMIT_FILES[controller]
            group = PurePosixPath(name.lstrip("/"))
            files += [root / "sys/fs/cgroup" / folder / g / file for g in (group, *group.parents)]
    return files
