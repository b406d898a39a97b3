"""Chooses the folder in which numba keeps a module's machine code.

numba compiles a kernel again when the kernel's own file changes. But the machine code also holds
the kernels and constants that it uses from other files. So each module's folder is named by a hash
of the module and of all of fairrec's modules that it imports, directly or not:

    ROOT/fairrec.models.walk/3f9c0a1b2c3d4e5f/
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

VERSIONS_KEPT = 4
"""Folders kept for each module, so that several installs or branches can share one root."""

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^(?:from|import) fairrec\b([\w.]*)(?: import (\([^)]*\)|.*))?", re.M)


@cache
def folder_for(module: str, source: Path, numba_cache_dir: str) -> Path | None:
    """Create and return a module's cache folder, or return None if none can be written.

    Args:
        module: The module's dotted name.
        source: The module's file.
        numba_cache_dir: The folder that the user has chosen for numba's caches, or "".
    """
    for root in _roots(numba_cache_dir):
        with suppress(OSError):
            folder = root / module / _source_hash(source)
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()  # fails if this user may not write here
            with suppress(OSError):  # another process may be pruning too
                os.utime(folder)
                _prune(folder)
            return folder
    return None


def _roots(numba_cache_dir: str) -> Iterator[Path]:
    """Yield the places to try, in the order that numba itself prefers them."""
    if numba_cache_dir:
        yield Path(numba_cache_dir).absolute() / "fairrec"
    yield _PACKAGE / "__pycache__" / "kernels"
    with suppress(RuntimeError):  # the user has no home
        if (user_cache := platformdirs.user_cache_path("fairrec")).is_absolute():
            yield user_cache / "kernels"


def _prune(current: Path) -> None:
    """Delete the least recently used folders of the module that `current` belongs to."""
    others = [folder for folder in current.parent.iterdir() if folder != current]
    others.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
    for folder in others[VERSIONS_KEPT - 1 :]:
        shutil.rmtree(folder, ignore_errors=True)


def _source_hash(source: Path) -> str:
    """Hash a file together with all of fairrec's files that it imports, directly or not."""
    digests: dict[Path, bytes] = {}
    waiting = [source]
    while waiting:
        if (file := waiting.pop()) not in digests:
            digests[file], imported = _read(file)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()[:16]


@cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """Return a file's hash, and the files of fairrec that it imports at its top level."""
    text, candidates = file.read_bytes(), []
    for module, names in _IMPORT.findall(text):
        path = _PACKAGE.joinpath(*module.decode().split("."))
        candidates.append(path)
        if path.is_dir():  # the names that come from a package may be its modules
            candidates += [path / name.decode() for name in re.findall(rb"\w+", names)]
    files = (
        path / "__init__.py" if path.is_dir() else path.with_suffix(".py") for path in candidates
    )
    return hashlib.sha256(text).digest(), [path for path in files if path.is_file()]
