"""Who owns an upload: an empty file in its `owners` folder for each, named by a hash.

They lie apart from the upload's record, so that a damaged audit still has its owners. Format 1
has no such folder. Its one owner is in the record, until a second one comes.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from fairrec.store.files import storing

_IN_RECORD = re.compile(rb'"owner":\s*"([0-9a-f]{64})"')


def hashed(visitor: str) -> str:
    return hashlib.sha256(visitor.encode()).hexdigest()


def of(upload: Path) -> frozenset[str]:
    """The hashes of this upload's owners."""
    with suppress(OSError):
        return frozenset(path.name for path in (upload / "owners").iterdir())
    with suppress(OSError):  # not parsed as JSON, since it may be cut short
        return frozenset(
            map(bytes.decode, _IN_RECORD.findall((upload / "upload.json").read_bytes()))
        )
    return frozenset()


def add(upload: Path, visitor: str) -> None:
    everyone = [*of(upload), hashed(visitor)]
    with storing():
        (upload / "owners").mkdir(mode=0o700, exist_ok=True)
        for owner in everyone:
            (upload / "owners" / owner).touch(mode=0o600)


def transfer(upload: Path, old: str, new: str) -> None:
    add(upload, new)
    with storing():
        (upload / "owners" / hashed(old)).unlink(missing_ok=True)
