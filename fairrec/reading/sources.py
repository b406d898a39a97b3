"""Find the files that a name stands for: one file, a zip's member, a sheet, or a set of parts."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.reading import archives, parts
from fairrec.reading.archives import Files, unlimited


class SeveralFiles(InputError):
    """A zip or a folder of several tables stands where one table is needed."""

    def __init__(self, name: str, members: list[str]) -> None:
        super().__init__(
            f"{name} holds {len(members)} data files. Name one, as in {name}/{members[0]}. If they "
            "are parts of one table, call them part-1, part-2 and so on."
            if members
            else f"{name} holds no data files."
        )
        self.members = members


class Source(NamedTuple):
    """The files of one table, and its sheet if the name chose one."""

    files: Files
    sheet: str | None = None


def tables_in(name: str, files: Files) -> dict[str, Files]:
    """The tables among the files of one zip or folder."""
    groups = parts.group(files)
    if len(groups) > 1 and parts.are_numbered(files):
        groups = {"*": [path for paths in groups.values() for path in paths]}
    limits.check_count(name, len(groups), limits.MAX_MEMBERS, "files")
    return {title: {path: files[path] for path in paths} for title, paths in groups.items()}


@contextmanager
def locate(source: Path | bytes, name: str) -> Iterator[Source]:
    """What is at a path, which may go on inside a zip or a workbook; or what some bytes hold."""
    if isinstance(source, bytes):
        limits.check_size(name, len(source))
        with _inside(io.BytesIO(source), name, "") as found:
            yield found or Source({name: lambda: source})
        return
    try:
        outer = next(path for path in (source, *source.parents) if path.exists())
        file = None if outer.is_dir() else outer.open("rb")
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from error
    inner = "" if outer == source else source.relative_to(outer).as_posix()
    if file is None:
        if inner and "*" not in inner:
            raise _missing(name)
        yield Source(_one_table(name, archives.folder_files(name, outer, parts.holds_parts), inner))
        return
    with file, _inside(file, name, inner) as found:
        if found is None and inner and not archives.is_workbook(name, outer.read_bytes()):
            raise _missing(name)
        yield found or Source({name: lambda: archives.read_file(outer, name)}, inner or None)


@contextmanager
def _inside(file: IO[bytes], name: str, inner: str) -> Iterator[Source | None]:
    """The table at `inner` if the file is a zip, and else None."""
    if not archives.is_zip(name, file):
        yield None
        return
    with archives.open_zip(name, file) as archive:
        yield Source(_one_table(name, archives.zip_files(name, archive, unlimited), inner))


def _one_table(name: str, files: Files, inner: str) -> Files:
    if inner in files:
        return {inner: files[inner]}
    prefix = f"{inner}/" if inner else ""
    below = {
        path.removeprefix(prefix): read for path, read in files.items() if path.startswith(prefix)
    }
    if below or not inner:
        tables = tables_in(name, below)
        if len(tables) != 1:
            raise SeveralFiles(name, list(tables))
        return next(iter(tables.values()))
    tables = tables_in(name, files)
    found = [t for t in tables if t == inner] or [
        t for t in tables if PurePosixPath(t).name == inner
    ]
    if len(found) != 1:
        raise InputError(f"There is no file {name}. There are: {', '.join(tables) or 'none'}.")
    return tables[found[0]]


def _missing(name: str) -> InputError:
    return InputError(f"There is no file {name}. Check the name and the folder.")
