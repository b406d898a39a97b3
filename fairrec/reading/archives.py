"""Get at the bytes of a file that may be compressed, or one of many in a zip or a folder."""

import gzip
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from fairrec.base import InputError
from fairrec.data import limits

Files = dict[str, Callable[[], bytes]]
"""Files by their paths, each as a function that reads it."""

Claim = Callable[[int], None]
"""Is told of bytes before they are unpacked into memory, and raises to refuse them."""

_NOT_DATA = re.compile(
    r"(^|/)(__MACOSX/|\.|~\$|_(SUCCESS|committed|started|temporary|(common_|spark_)?metadata))"
    r"|(^|/)(read_?me|licen[cs]e|changelog|checksums?|citation)"
    r"([-_ ][^/.]*)?(\.(txt|rst|cff|bib))?$"
    r"|\.(md|pdf|html?|docx?|png|jpe?g|py|ipynb|pl|sh|toml|ya?ml|md5|crc)$",
    re.IGNORECASE,
)
ZIP_SIGNATURE = b"PK\3\4"
_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"
_GZIP_BLOCK = 1 << 22


def unlimited(size: int) -> None:
    """A `Claim` that refuses nothing."""


def is_not_data(name: str) -> bool:
    """Whether this is a README, a licence, a job's marker or the like."""
    return bool(_NOT_DATA.search(name))


def is_zip(name: str, file: IO[bytes]) -> bool:
    """Whether this is a zip of other files. A workbook is a zip too, but is not one of those."""
    if file.read(len(ZIP_SIGNATURE)) != ZIP_SIGNATURE:
        return False
    with open_zip(name, file) as archive:
        return {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(archive.namelist())


def is_gzip(content: bytes) -> bool:
    return content.startswith(b"\x1f\x8b")


def is_workbook(name: str, content: bytes) -> bool:
    if content.startswith(ZIP_SIGNATURE):
        return not is_zip(name, io.BytesIO(content))
    return content.startswith(_OLD_EXCEL_SIGNATURE)


def read_file(path: Path, name: str) -> bytes:
    try:
        limits.check_size(name, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def zip_files(name: str, archive: zipfile.ZipFile, claim: Claim) -> Files:
    """The data files in a zip. They can be read for as long as it is open."""

    def read(member: str) -> bytes:
        claim(archive.getinfo(member).file_size)
        with _damage(name):
            return archive.read(member)

    members = [member for member in archive.namelist() if not member.endswith("/")]
    return {member: partial(read, member) for member in _data(name, members)}


def folder_files(name: str, folder: Path, enter: Callable[[Path], bool]) -> Files:
    """The data files in a folder, and in those of its folders that `enter` accepts."""

    def walk(parent: Path) -> Iterator[Path]:
        for path in parent.iterdir():
            if path.is_file() or path.name == "_delta_log":
                yield path
            elif path.is_dir() and not path.is_symlink() and enter(path):
                yield from walk(path)

    try:
        paths = [path.relative_to(folder).as_posix() for path in walk(folder)]
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error
    return {path: partial(read_file, folder / path, path) for path in _data(name, paths)}


def inflate(name: str, content: bytes, claim: Claim) -> bytes:
    """What is inside a gzip, claimed block by block; for any other file, the file itself."""
    if not is_gzip(content):
        return content
    plain = io.BytesIO()
    with _damage(name), gzip.open(io.BytesIO(content)) as file:
        while block := file.read(_GZIP_BLOCK):
            limits.check_size(name, plain.tell() + len(block))
            try:
                claim(len(block))
            except InputError as error:
                raise InputError(f"{name} is too large, even partly unpacked. {error}") from None
            plain.write(block)
    return plain.getvalue()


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


def _data(name: str, paths: list[str]) -> list[str]:
    if any("_delta_log" in path.split("/") for path in paths):
        raise InputError(
            f"{name} holds a Delta table, whose files include rows that were since replaced. "
            "Export it as plain Parquet."
        )
    paths = sorted({path for path in paths if not _NOT_DATA.search(path)})
    limits.check_count(name, len(paths), limits.MAX_PARTS, "files")
    return paths
