"""Get at the bytes of a file that may be compressed, or one of many in a zip or a folder."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from fairrec.base import InputError
from fairrec.data import limits

_NOT_DATA = re.compile(
    r"(^|/)(__MACOSX/|\.|~\$|(read_?me|licen[cs]e|changelog|checksums?|citation)[^/]*$)"
    r"|\.(md|pdf|html?|docx?|png|jpe?g|py|ipynb|pl|sh|toml|ya?ml|md5)$",
    re.IGNORECASE,
)


Claim = Callable[[int], None]
"""Is told of bytes before they are unpacked into memory, and raises to refuse them."""


def unlimited(size: int) -> None:
    """A `Claim` that refuses nothing."""


class SeveralFiles(InputError):
    """A zip or a folder stands where one table is needed."""

    def __init__(self, name: str, members: list[str]) -> None:
        super().__init__(
            f"{name} holds {len(members)} data files. Name one, as in {name}/{members[0]}."
            if members
            else f"{name} holds no data files."
        )
        self.members = members


def unpack(name: str, content: bytes) -> dict[str, bytes]:
    """A zip's data members, by their paths inside it; for any other file, the file itself."""
    limits.check_size(name, len(content))
    if not content.startswith(b"PK\3\4") or is_workbook(name, content):
        return {name: content}
    with open_zip(name, io.BytesIO(content)) as archive:
        members = _members(name, archive)
        if not members:
            raise SeveralFiles(name, [])
        return {member: archive.read(member) for member in members}


def read_path(path: Path, name: str) -> bytes:
    """The bytes of a file, or of `archive.zip/member`."""
    try:
        if path.is_dir():
            files = [*path.glob("*")]
            raise SeveralFiles(name, sorted(f.name for f in files if _is_data_file(f)))
        if path.is_file():
            limits.check_size(name, path.stat().st_size)
            return path.read_bytes()
        outer = next((parent for parent in path.parents if parent.is_file()), None)
        if outer is None:
            raise InputError(f"There is no file {name}. Check the name and the folder.")
        with outer.open("rb") as file, open_zip(outer.name, file) as archive:
            member, members = path.relative_to(outer).as_posix(), _members(name, archive)
            found = [m for m in members if m == member] or [
                m for m in members if PurePosixPath(m).name == member
            ]
            if len(found) != 1:
                raise InputError(f"There is no file {name}. The zip holds: {', '.join(members)}.")
            return archive.read(found[0])
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error


def decompress(name: str, content: bytes) -> bytes:
    """The one file inside a zip or a gzip; for any other file, the file itself."""
    limits.check_size(name, len(content))
    if content.startswith(b"PK\3\4") and not is_workbook(name, content):
        with open_zip(name, io.BytesIO(content)) as archive:
            members = _members(name, archive)
            if len(members) != 1:
                raise SeveralFiles(name, members)
            content = archive.read(members[0])
    if not content.startswith(b"\x1f\x8b"):
        return content
    plain = io.BytesIO()
    with _damage(name), gzip.open(io.BytesIO(content)) as file:
        while block := file.read(1 << 24):
            plain.write(block)
            limits.check_size(name, plain.tell())
    return plain.getvalue()


def is_workbook(name: str, content: bytes) -> bool:
    if not content.startswith(b"PK\3\4"):
        return content.startswith(b"\xd0\xcf\x11\xe0")
    with open_zip(name, io.BytesIO(content)) as archive:
        return not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(
            archive.namelist()
        )


@contextmanager
def open_zip(name: str, file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    with _damage(name), zipfile.ZipFile(file) as archive:
        limits.check_size(name, sum(member.file_size for member in archive.infolist()))
        yield archive


@contextmanager
def _damage(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(
            f"{name} is a truncated, damaged or encrypted archive. Download or save it again."
        ) from error


def _members(name: str, archive: zipfile.ZipFile) -> list[str]:
    members = sorted({m for m in archive.namelist() if m[-1:] != "/" and not is_paperwork(m)})
    if len(members) > limits.MAX_MEMBERS:
        raise InputError(
            f"{name} holds {len(members):,} files, and the limit is {limits.MAX_MEMBERS}. "
            "Unpack it and give the ratings, user and item files themselves."
        )
    return members


def is_paperwork(name: str) -> bool:
    """Whether this is a README, a licence or the like."""
    return bool(_NOT_DATA.search(name))


def _is_data_file(path: Path) -> bool:
    return path.is_file() and not is_paperwork(path.name)
