"""Uploaded bytes as tables. What each table came from is kept, so that it can be read again."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.spec import Reading
from fairrec.hosting.budget import Reserve
from fairrec.reading import archives, parts, sources, workbooks
from fairrec.reading.archives import Claim, Files
from fairrec.reading.tables import Table, read_files

READING_BYTES = 8
"""About how much memory reading takes, per byte of text."""


@dataclass(frozen=True)
class Original:
    """The uploaded file, or the part files, that one table comes from."""

    uploads: Mapping[str, bytes]
    member: str | None = None
    """The table's name inside a zip."""
    sheet: str | None = None

    def read(self, name: str, reading: Reading, claim: Claim) -> Table:
        with self._files(claim) as files:
            reading = reading.model_copy(update={"sheet": reading.sheet or self.sheet})
            return read_files(files, name, reading, claim)

    @contextmanager
    def _files(self, claim: Claim) -> Iterator[Files]:
        if self.member is None:
            claim(sum(map(len, self.uploads.values())))
            yield {name: content.__bytes__ for name, content in self.uploads.items()}
        else:
            [(name, content)] = self.uploads.items()
            with _zipped_tables(name, content, claim) as tables:
                yield tables[self.member]


def claims_on(reserve: Reserve, held: int = 0) -> Claim:
    """A `Claim` that reserves the memory to read all that it is told of, beside `held` bytes."""
    total = 0

    def claim(size: int) -> None:
        nonlocal total
        reserve(held + READING_BYTES * (total + size))
        total += size

    return claim


def group(files: Mapping[str, bytes]) -> dict[str, Original]:
    """Part files that were uploaded together as one, and every other file by itself."""
    return {
        name: Original({part: files[part] for part in names})
        for name, names in parts.group(files).items()
    }


def split(name: str, upload: Original, reserve: Reserve) -> dict[str, Original]:
    """A zip as its tables, a workbook as its visible sheets, and anything else as it is."""
    content = next(iter(upload.uploads.values()))
    limits.check_size(name, len(content))
    if len(upload.uploads) > 1:
        return {name: upload}
    if archives.is_zip(name, io.BytesIO(content)):
        with _zipped_tables(name, content, archives.unlimited) as tables:
            if not tables:
                raise sources.SeveralFiles(name, [])
            titles = _short_names(name, list(tables))
        return {title: Original(upload.uploads, member) for member, title in titles.items()}
    if archives.is_workbook(name, content):
        sheets = workbooks.visible_sheets(name, content, claims_on(reserve))
        if len(sheets) > 1:
            return {f"{name}/{sheet}": Original(upload.uploads, sheet=sheet) for sheet in sheets}
    return {name: upload}


def read_like(name: str, upload: Original, reading: Reading, reserve: Reserve) -> Table:
    """The table of this name, from its original or from the whole file that holds it."""
    if upload.member is None and upload.sheet is None:
        found = split(next(iter(upload.uploads)), upload, reserve)
        if len(found) > 1 and name not in found:
            raise InputError(f"That file holds several tables, and none of them is {name}.")
        upload = found.get(name) or next(iter(found.values()))
    return upload.read(name, reading, claims_on(reserve))


@contextmanager
def _zipped_tables(name: str, content: bytes, claim: Claim) -> Iterator[dict[str, Files]]:
    with archives.open_zip(name, io.BytesIO(content)) as archive:
        yield sources.tables_in(name, archives.zip_files(name, archive, claim))


def _short_names(archive: str, members: list[str]) -> dict[str, str]:
    """Without their folders, where that tells them apart. Parts go by their folder or their zip."""
    short = [PurePosixPath(member).name for member in members]
    return {
        member: (member if "/" in member else f"{archive}/{member}")
        if "*" in file
        else (file if short.count(file) == 1 else member)
        for member, file in zip(members, short, strict=True)
    }
