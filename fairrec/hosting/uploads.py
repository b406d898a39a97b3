"""Saved audits, format 2. Nothing here is a pickle.

    uploads/UPLOAD/upload.json          format, owner (a hash), secret, created, expires
    uploads/UPLOAD/tables/ID.parquet    each file's cells as text
    uploads/UPLOAD/links/LINK.json      the spec as TOML, and which table each file name means
    uploads/UPLOAD.gone                 "deleted" or "expired"

An address holds UPLOAD.LINK. UPLOAD is random, and LINK is keyed by a random secret.
"""

import hashlib
import hmac
import re
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.hosting.records import FORMAT, ID, MAX_TABLES, SavedLink, UploadRecord
from fairrec.reading.tables import Table
from fairrec.store.config import Config
from fairrec.store.files import PARTIAL, StorageError, atomically

MAX_GUEST_LINKS = 2000
_TOKEN = re.compile(rf"({ID})\.({ID})")
_ENDINGS = {
    "deleted": "This audit was deleted by its owner, with all that was derived from it.",
    "expired": "This audit has expired: the server keeps uploads for a limited time.",
}
_UNKNOWN = (
    "This link is unknown here. It may be cut short, or come from another server, or from one "
    "that has since lost its files."
)
R = TypeVar("R", bound=BaseModel)


class DeadLink(InputError):
    """An unknown, expired or deleted link."""


@dataclass(frozen=True)
class Saved:
    """One link: a spec over the tables of one upload."""

    upload: str
    link: str
    record: UploadRecord
    spec: Spec
    tables: Mapping[str, str]

    @property
    def token(self) -> str:
        return f"{self.upload}.{self.link}"

    def belongs_to(self, visitor: str) -> bool:
        return hmac.compare_digest(self.record.owner, _hashed(visitor))


class Uploads:
    def __init__(self, config: Config) -> None:
        self.config, self.root = config, config.home / "uploads"
        self._cache = config.home / "cache"
        self.on_removal: Callable[[str], None] = lambda upload: None

    def create(self, visitor: str, spec: Spec, tables: Mapping[str, Table]) -> Saved:
        upload, now, days = _random(), datetime.now(UTC), self.config.keep_days
        expires = now + timedelta(days=days) if days else None
        record = UploadRecord(
            format=FORMAT, owner=_hashed(visitor), secret=_random(), created=now, expires=expires
        )
        folder = self.root / upload
        try:
            for path in (self.root, folder, folder / "tables", folder / "links"):
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
            saved = self.change(Saved(upload, "", record, spec, {}), spec, tables)
            _write(folder / "upload.json", record)  # last: without it, the upload does not exist
        except (OSError, InputError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise StorageError(error) if isinstance(error, OSError) else error from None
        return saved

    def change(
        self,
        saved: Saved,
        spec: Spec,
        new: Mapping[str, Table] | None = None,
        by_owner: bool = True,
    ) -> Saved:
        """A link for other settings, and perhaps more tables. The old link stays as it is."""
        folder, tables = self.root / saved.upload, dict(saved.tables)
        if len({*tables, *(new or ())}) > MAX_TABLES:
            raise InputError(f"An audit holds at most {MAX_TABLES} files. Start a new one.")
        if not by_owner and len(list(folder.glob("links/*"))) >= MAX_GUEST_LINKS:
            raise InputError("This audit has too many variants already. Ask its owner for a copy.")
        for name, table in (new or {}).items():
            tables[name] = _random()
            with atomically(self.table_path(saved, tables[name]), durable=True) as file:
                table.write(file)
        record = SavedLink(
            format=FORMAT,
            spec=spec.to_toml(),
            tables=tables,
            created=datetime.now(UTC),
            by_owner=by_owner,
        )
        # The same text can mean something else in another format, so that is part of the link.
        content = record.model_dump_json(include={"format", "spec", "tables"}).encode()
        link = hmac.digest(saved.record.secret.encode(), content, "sha256").hex()[:24]
        if by_owner or not (folder / "links" / f"{link}.json").exists():
            _write(folder / "links" / f"{link}.json", record)
        return Saved(saved.upload, link, saved.record, spec, tables)

    def open(self, token: str) -> Saved:
        if not (match := _TOKEN.fullmatch(token)):
            raise DeadLink(_UNKNOWN)
        upload, link = match.groups()
        record = self._record(upload)
        saved = _read(self.root / upload / "links" / f"{link}.json", SavedLink)
        spec, present = saved.read_spec(), self._tables(upload)
        tables = {name: table for name, table in saved.tables.items() if table in present}
        if removed := [name for name in spec.files() if name not in tables]:
            raise DeadLink(
                f"This link needs {', '.join(removed)}, which has been removed from the audit. "
                "Its owner has a newer link."
            )
        return Saved(upload, link, record, spec, tables)

    def owned_by(self, visitor: str) -> list[Saved]:
        """The visitor's uploads, newest first, each at the link that she made last."""
        found = []
        for path in self.root.glob("*/upload.json"):
            with suppress(InputError):
                if hmac.compare_digest(self._record(path.parent.name).owner, _hashed(visitor)):
                    links = {p.stem: _read(p, SavedLink) for p in path.parent.glob("links/*.json")}
                    last = max(links, key=lambda link: (links[link].by_owner, links[link].created))
                    found.append(self.open(f"{path.parent.name}.{last}"))
        return sorted(found, key=lambda saved: saved.record.created, reverse=True)

    def table_path(self, saved: Saved, table: str) -> Path:
        return self.root / saved.upload / "tables" / f"{table}.parquet"

    def remove_table(self, saved: Saved, name: str, spec: Spec) -> Saved:
        """Delete one file's table, and all results. Returns a link for `spec` over the others."""
        others = {file: table for file, table in saved.tables.items() if file != name}
        new = self.change(replace(saved, tables=others), spec)
        self.table_path(saved, saved.tables[name]).unlink(missing_ok=True)
        self._drop_results(saved.upload)
        return new

    def remove(self, upload: str, reason: Literal["deleted", "expired"] = "deleted") -> None:
        """Delete an upload with its links and its cache. This works on a full disk too."""
        with suppress(FileNotFoundError):
            (self.root / upload / "upload.json").unlink()
        _discard(self.root / upload)
        self._drop_results(upload)
        with atomically(self.root / f"{upload}.gone", durable=True) as file:
            file.write(reason.encode())

    def sweep_after(self, saved: Saved) -> None:
        """Drop what work on this link has left behind, if a table of it was removed meanwhile."""
        if not self._tables(saved.upload).issuperset(saved.tables.values()):
            self._drop_results(saved.upload)

    def tidy(self) -> None:
        """Remove what has expired, and what a killed write left behind."""
        old = (datetime.now(UTC) - timedelta(hours=1)).timestamp()
        for path in self.root.glob("*/upload.json"):
            with suppress(InputError):
                self._record(path.parent.name)
        unfinished = [
            p for p in (*self.root.glob("*/"), *self._cache.glob("*/")) if self._is_gone(p.name)
        ]
        for path in [
            *unfinished,
            *self.root.rglob(f"*{PARTIAL}"),
            *self._cache.rglob(f"*{PARTIAL}"),
        ]:
            with suppress(OSError):
                if path.stat().st_mtime < old:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _is_gone(self, folder: str) -> bool:
        """Whether this names an upload that no longer exists."""
        return bool(re.fullmatch(ID, folder)) and not (self.root / folder / "upload.json").exists()

    def _tables(self, upload: str) -> set[str]:
        return {path.stem for path in (self.root / upload).glob("tables/*.parquet")}

    def _drop_results(self, upload: str) -> None:
        self.on_removal(upload)
        _discard(self._cache / upload)

    def _record(self, upload: str) -> UploadRecord:
        with suppress(FileNotFoundError):
            raise DeadLink(_ENDINGS.get((self.root / f"{upload}.gone").read_text(), _UNKNOWN))
        record = _read(self.root / upload / "upload.json", UploadRecord)
        if record.expires and record.expires <= datetime.now(UTC):
            self.remove(upload, "expired")
            raise DeadLink(_ENDINGS["expired"])
        return record


def _discard(folder: Path) -> None:
    doomed = folder.with_name(f"{_random()}{PARTIAL}")  # out of any running job's reach
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(doomed))


def _random() -> str:
    return secrets.token_hex(12)


def _hashed(visitor: str) -> str:
    return hashlib.sha256(visitor.encode()).hexdigest()


def _write(path: Path, record: BaseModel) -> None:
    with atomically(path, durable=True) as file:
        file.write(record.model_dump_json(indent=2).encode())


def _read(path: Path, kind: type[R]) -> R:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise DeadLink(_UNKNOWN) from None
    except ValidationError:
        raise InputError("This saved audit is damaged, or comes from a newer fairrec.") from None
