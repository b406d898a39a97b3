"""Caches fitted models and results, as files that joblib loads. Losing one only costs time."""

import hashlib
import io
import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import joblib

from fairrec.store.files import StorageError, atomically
from fairrec.store.keys import code_version, fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_CHECK_EVERY, _EVICT_TO = 0.05, 0.9
"""As shares of the limit: the bytes written between two evictions, and the most that one keeps."""


class Cache:
    """A cache in memory, whose values last as long as the object does."""

    trouble: str | None = None
    """A message that says why a value could not be kept, or None."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        """Return the value for a key, or None if it is missing or damaged."""
        return self._values.get(key)

    def put(self, key: str, value: Any) -> None:
        self._values[key] = value


class _Hashed:
    """Hashes what is written to a file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.digest = file, hashlib.sha256()

    def write(self, content: bytes | pickle.PickleBuffer) -> None:
        flat = pickle.PickleBuffer(content).raw()
        self.digest.update(flat)
        self.file.write(flat)


class DiskCache(Cache):
    """A cache on disk, with a checksum in each file.

    Args:
        root: The folder that holds all caches.
        folder: The name of this cache's folder under `root`.
        limit: The most bytes that all folders under `root` may take together.
    """

    def __init__(self, root: Path, folder: str, limit: int) -> None:
        self.root, self.folder, self.limit = root, root / folder, limit
        self._unchecked = limit

    def get(self, key: str) -> Any:
        path = self._path(key)
        try:
            content = path.read_bytes()
            checksum = hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest()
            if not content.endswith(checksum):
                return None
            os.utime(path)
        except OSError:
            return None
        return joblib.load(io.BytesIO(content))

    def put(self, key: str, value: Any) -> None:
        with suppress(OSError):  # the write below reports it
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with atomically(self._path(key)) as file:
                # joblib reads any pickle. Its own writer is plain Python, and holds the GIL.
                pickle.dump(value, hashed := _Hashed(file), protocol=5)
                file.write(hashed.digest.digest())
                self._unchecked += file.tell()
        except StorageError as error:
            self.trouble = f"Results were not kept for next time. {error}"
        if self._unchecked > _CHECK_EVERY * self.limit:
            self._unchecked = 0
            self._evict()

    def _path(self, key: str) -> Path:
        return self.folder / f"{fingerprint(code_version(), key)}.joblib"

    def _evict(self) -> None:
        """Delete the least recently used files, leaving room to write until the next eviction."""
        files = []
        for path in self.root.glob("*/*"):
            with suppress(OSError):
                files.append((path.stat(), path))
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += status.st_size
            if total > _EVICT_TO * self.limit:
                path.unlink(missing_ok=True)
