"""Saved audits on disk. Nothing here is a pickle.

    uploads/UPLOAD/upload.json          an `UploadRecord`
    uploads/UPLOAD/owners/HASH          see `owners`
    uploads/UPLOAD/tables/ID.parquet    each file's cells
    uploads/UPLOAD/links/LINK.json      a `SavedLink`
    uploads/UPLOAD.gone                 "deleted" or "expired"

An address holds UPLOAD.LINK. UPLOAD is random, and LINK is keyed by a random secret.
"""

import re
import shutil
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from os.path import lexists  # unlike Path.exists, it never raises
from pathlib import Path
from typing import Literal

from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.hosting import owners, records
from fairrec.hosting.records import FORMAT, ID, MAX_TABLES, SavedLink, UploadRecord
from fairrec.reading.tables import Table
from fairrec.store.config import MB, Config
from fairrec.store.files import PARTIAL, StorageError, atomically, discard, storing

MAX_GUEST_LINKS = 2000
_ABANDONED_AFTER = timedelta(hours=1)
UNKNOWN = (
    "This link is unknown here. It may be cut short, or come from another server, or from one "
    "that has since lost its files."
)
_ENDINGS = {
    "deleted": "This audit was deleted by its owner, with all that was derived from it.",
    "expired": "This audit has expired: the server keeps uploads for a limited time.",
}


class DeadLink(InputError):
    """An unknown, expired or deleted link."""


@dataclass(frozen=True)
class Saved:
    """One link: a spec over the tables of one upload."""

    upload: str
    link: str
    record: UploadRecord
    owners: frozenset[str]
    spec: Spec
    tables: Mapping[str, str]
    by_owner: bool = True
    """Whether an owner has chosen these settings, and not only a guest."""

    @property
    def token(self) -> str:
        return f"{self.upload}.{self.link}"

    @property
    def name(self) -> str:
        return self.record.name or ", ".join(self.spec.files() or self.tables) or "Audit"

    def belongs_to(self, visitor: str) -> bool:
        return owners.hashed(visitor) in self.owners


class Uploads:
    def __init__(self, config: Config) -> None:
        self.config, self.root = config, config.home / "uploads"
        self._cache = config.home / "cache"
        self._quota = threading.Lock()
        self.on_removal: Callable[[str], None] = lambda upload: None

    def create(self, visitor: str, spec: Spec, tables: Mapping[str, Table], name: str) -> Saved:
        upload, now, days = records.new_id(), datetime.now(UTC), self.config.keep_days
        record = UploadRecord(
            format=FORMAT,
            owner=owners.hashed(visitor),
            name=name,
            secret=records.new_id(),
            created=now,
            expires=now + timedelta(days=days) if days else None,
        )
        folder = self.root / f"{upload}{PARTIAL}"  # until it is whole
        try:
            with storing():
                for path in (self.root, folder, folder / "tables", folder / "links"):
                    path.mkdir(mode=0o700, parents=True, exist_ok=True)
                owners.add(folder, visitor)
                empty = Saved(folder.name, "", record, owners.of(folder), spec, {})
                saved = self.change(empty, spec, tables)
                records.write(folder / "upload.json", record)
                folder.rename(self.root / upload)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        return replace(saved, upload=upload)

    def change(
        self,
        saved: Saved,
        spec: Spec,
        new: Mapping[str, Table] | None = None,
        by_owner: bool = True,
    ) -> Saved:
        """A link for other settings, and perhaps more tables. The old link stays as it is."""
        if len({*saved.tables, *(new or ())}) > MAX_TABLES:
            raise InputError(f"An audit holds at most {MAX_TABLES} files. Start a new one.")
        if not by_owner and len(self.links(saved.upload)) >= MAX_GUEST_LINKS:
            raise InputError("This audit has too many variants already. Ask its owner for a copy.")
        tables = {**saved.tables, **(self._add_tables(saved, new) if new else {})}
        record = SavedLink(
            format=FORMAT,
            spec=spec.to_toml(),
            tables=tables,
            created=datetime.now(UTC),
            by_owner=by_owner,
        )
        # The same text can mean something else in another format, so that is part of the link.
        content = record.model_dump_json(include={"format", "spec", "tables"}).encode()
        link = saved.record.sign(content)
        path = self._link_path(saved.upload, link)
        if by_owner or not path.exists():
            records.write(path, record)
        by_owner = self.link(saved.upload, link).by_owner
        return replace(saved, link=link, spec=spec, tables=tables, by_owner=by_owner)

    def disown(self, saved: Saved) -> None:
        """Count this link as one that only a guest has chosen."""
        record = self.link(saved.upload, saved.link).model_copy(update={"by_owner": False})
        records.write(self._link_path(saved.upload, saved.link), record)

    def rename(self, upload: str, name: str) -> None:
        record = self.record(upload).model_copy(update={"format": FORMAT, "name": name})
        records.write(self.root / upload / "upload.json", record)

    # Reading

    def open(self, token: str) -> Saved:
        upload, link = split_token(token)
        record, saved = self.record(upload), self.link(upload, link)
        spec, present = saved.read_spec(), self._tables(upload)
        tables = {name: table for name, table in saved.tables.items() if table in present}
        if removed := [name for name in spec.files() if name not in tables]:
            raise DeadLink(
                f"This link needs {', '.join(removed)}, which has been removed from the audit. "
                "Its owner has a newer link."
            )
        owned_by = owners.of(self.root / upload)
        return Saved(upload, link, record, owned_by, spec, tables, saved.by_owner)

    def folders(self) -> list[Path]:
        """One for each upload, named by its id."""
        return [path for path in self.root.glob("*") if re.fullmatch(ID, path.name)]

    def record(self, upload: str) -> UploadRecord:
        """An upload's record. Asking for one that has expired deletes it."""
        if not lexists(self.root / upload):
            raise DeadLink(self._ending(upload))
        record = records.read(self.root / upload / "upload.json", UploadRecord)
        if record.expires and record.expires <= datetime.now(UTC):
            self.remove(upload, "expired")
            raise DeadLink(_ENDINGS["expired"])
        return record

    def links(self, upload: str) -> list[str]:
        return [path.stem for path in (self.root / upload).glob("links/*.json")]

    def link(self, upload: str, link: str) -> SavedLink:
        if not lexists(path := self._link_path(upload, link)):
            raise DeadLink(UNKNOWN)
        return records.read(path, SavedLink)

    def table_path(self, saved: Saved, table: str) -> Path:
        return self.root / saved.upload / "tables" / f"{table}.parquet"

    # Removing

    def remove_table(self, saved: Saved, name: str, spec: Spec) -> Saved:
        """Delete one file's table, and all results. Returns a link for `spec` over the others."""
        others = {file: table for file, table in saved.tables.items() if file != name}
        new = self.change(replace(saved, tables=others), spec)
        with storing():
            self.table_path(saved, saved.tables[name]).unlink(missing_ok=True)
        self._drop_results(saved.upload)
        return new

    def remove(self, upload: str, reason: Literal["deleted", "expired"] = "deleted") -> None:
        """Delete an upload with its links and its cache. This works on a full disk too."""
        discard(self.root / upload)
        self._drop_results(upload)
        with suppress(StorageError), atomically(self.root / f"{upload}.gone", durable=True) as file:
            file.write(reason.encode())

    def drop_stale_results(self, saved: Saved) -> None:
        """Drop what a job on this link has cached, if one of its tables was removed meanwhile."""
        if not self._tables(saved.upload).issuperset(saved.tables.values()):
            self._drop_results(saved.upload)

    def tidy(self) -> None:
        """Remove what has expired, and what a killed write or deletion left behind."""
        for folder in self.folders():
            with suppress(InputError):
                self.record(folder.name)
        # With neither a record nor an owner, an upload was never finished.
        live = {f.name for f in self.folders() if owners.of(f) or lexists(f / "upload.json")}
        folders = [*self.folders(), *self._cache.glob("*")]
        orphans = [f for f in folders if re.fullmatch(ID, f.name) and f.name not in live]
        partial = [path for top in (self.root, self._cache) for path in top.rglob(f"*{PARTIAL}")]
        old = (datetime.now(UTC) - _ABANDONED_AFTER).timestamp()
        for path in (*orphans, *partial):
            with suppress(OSError):
                if path.stat().st_mtime < old:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _add_tables(self, saved: Saved, new: Mapping[str, Table]) -> dict[str, str]:
        """Write the tables if they all fit the quota. Returns the id that each name got."""
        contents = {name: table.to_parquet() for name, table in new.items()}
        ids, needed = {name: records.new_id() for name in new}, sum(map(len, contents.values()))
        with self._quota:
            if needed > (free := self.config.uploads_mb * MB - self._used()):
                raise InputError(
                    f"These files need {needed / MB:,.1f} MB on disk, and {max(free, 0) / MB:,.1f} "
                    f"of the server's {self.config.uploads_mb:,} MB for uploads are free. Delete "
                    "an audit or a file, or ask the operator to raise FAIRREC_UPLOADS_MB."
                )
            for name, content in contents.items():
                with atomically(self.table_path(saved, ids[name]), durable=True) as file:
                    file.write(content)
        return ids

    def _used(self) -> int:
        total = 0
        for path in self.root.glob("*/tables/*.parquet"):
            with suppress(OSError):  # deleted meanwhile
                total += path.stat().st_size
        return total

    def _link_path(self, upload: str, link: str) -> Path:
        return self.root / upload / "links" / f"{link}.json"

    def _tables(self, upload: str) -> set[str]:
        return {path.stem for path in (self.root / upload).glob("tables/*.parquet")}

    def _ending(self, upload: str) -> str:
        with suppress(OSError, ValueError, KeyError):
            return _ENDINGS[(self.root / f"{upload}.gone").read_text()]
        return UNKNOWN

    def _drop_results(self, upload: str) -> None:
        self.on_removal(upload)
        discard(self._cache / upload)


def split_token(token: str) -> tuple[str, str]:
    """The two ids of a link or a key."""
    if not (match := re.fullmatch(rf"({ID})\.({ID})", token)):
        raise DeadLink(UNKNOWN)
    return match[1], match[2]
