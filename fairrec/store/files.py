"""Writing that is all or nothing."""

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
    """Turns the disk's refusal into a message."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"fairrec could not write to its disk: {error.strerror or error}. Nothing that was "
            "saved is harmed. Free some space or check the folder's permissions, and try again."
        ) from error


@contextmanager
def atomically(path: Path, durable: bool = False, private: bool = True) -> Iterator[BinaryIO]:
    """A file that appears at `path` only once it is whole. A durable one survives a power cut."""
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
    """Delete a folder, if there is one. It vanishes at once, out of any running job's reach."""
    with storing(), suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(_beside(folder)))


def _beside(path: Path) -> Path:
    """A new name in the same folder, for what is not whole."""
    return path.with_name(f"{secrets.token_hex(8)}{PARTIAL}")
