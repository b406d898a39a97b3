"""Makes cache keys, by hashing the full content (never a sample) and the code that reads it."""

import hashlib
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from fairrec import __version__

LIBRARIES = ("numpy", "scipy", "numba", "pandas", "implicit", "joblib", "pydantic")


def fingerprint(*parts: object) -> str:
    """Return a SHA-256 hex digest of the parts: of an array's bytes, or else of the `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(f"{part!r}\0".encode())
    return digest.hexdigest()


@cache
def versions() -> dict[str, str]:
    """Return the versions of fairrec, Python and the libraries that results depend on."""
    own = {"fairrec": __version__, "python": sys.version.split()[0]}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):  # implicit is optional
            own[name] = version(name)
    return own


@cache
def code_version() -> str:
    """Return a hash that changes with any line of this package, and with any of `versions`."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return fingerprint(versions(), *(path.read_bytes() for path in sources))
