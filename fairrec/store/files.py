"""Writes and deletes files so that a crash never leaves half of one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fairrec.base import InputError

PARTIAL = ".partial"


class StorageError(InputError):
    """The disk refused a write."""


@contextmanager
def storing() -> Iterator[None]:
    """Turn any `OSError` in this block into a `StorageError` with advice for the user."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"fairrec could not write to its disk: {error.strerror or error}. Nothing that was "
            "saved is harmed. Free some space or check the folder's permissions, and try again."
        ) from error


@contextmanager
def atomically(path: Path, durable: bool = False, private: bool = True) -> Iterator[BinaryIO]:
    """Open a file for writing, which appears at `path` only once the block has succeeded.

    Args:
        path: The file's final path. An existing file is replaced.
        durable: If true, flush the content to the disk first, so that it survives a power cut.
        private: If true, only the owner may read the file.
    """
    partial = _beside(path)
    mode = 0o600 if private else 0o666
    try:
        with storing():
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"{folder} cannot be made a folder: {error.strerror}.") from error


def discard(folder: Path) -> None:
    """Delete a folder, if it exists. It is renamed first, so no running job sees half of it."""
    with storing(), suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(_beside(folder)))


def _beside(path: Path) -> Path:
    """Return a random temporary name in the same folder as `path`."""
    return path.with_name(f"{secrets.token_hex(8)}{PARTIAL}")
