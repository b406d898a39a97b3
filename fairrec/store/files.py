"""Writing that is all or nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fairrec.base import InputError

PARTIAL = ".partial"


class StorageError(InputError):
    """The disk refused a write."""

    def __init__(self, cause: OSError | str) -> None:
        if isinstance(cause, OSError):
            cause = (
                f"fairrec could not write to its disk: {cause.strerror or cause}. Nothing that was "
                "saved is harmed. Free some space or check the folder's permissions, and try again."
            )
        super().__init__(cause)


@contextmanager
def atomically(path: Path, durable: bool = False, private: bool = True) -> Iterator[BinaryIO]:
    """A file that appears at `path` only once it is whole. A durable one survives a power cut."""
    partial = path.with_name(f"{secrets.token_hex(8)}{PARTIAL}")
    mode = 0o600 if private else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StorageError(error) from error
    finally:
        partial.unlink(missing_ok=True)
