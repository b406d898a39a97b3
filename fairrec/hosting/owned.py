"""One visitor's own audits: their list, names, earlier variants and keys."""

import hmac
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fairrec.base import InputError
from fairrec.data.wording import MAX_NAME
from fairrec.hosting import owners
from fairrec.hosting.uploads import UNKNOWN, DeadLink, Saved, Uploads, split_token

OWNER_ONLY = "Only the audit's owner can do that."


@dataclass(frozen=True)
class Variant:
    """A link that an owner made."""

    saved: Saved
    made: datetime


@dataclass(frozen=True)
class OwnedAudit:
    upload: str
    name: str
    latest: Variant | None
    """None if no link of it opens."""
    problem: str = ""


class OwnedAudits:
    def __init__(self, uploads: Uploads, visitor: str) -> None:
        self._uploads, self._visitor = uploads, visitor

    def all(self) -> list[OwnedAudit]:
        """The last changed comes first, and damaged ones last."""
        found = []
        for folder in self._folders(self._visitor):
            with suppress(DeadLink):  # it has expired
                found.append(self._audit(folder.name))
        never = datetime.min.replace(tzinfo=UTC)
        return sorted(found, key=lambda a: a.latest.made if a.latest else never, reverse=True)

    def variants(self, upload: str) -> Iterator[Variant]:
        """Those that still open, the last made first."""
        self._check(upload)
        made = {}
        for link in self._uploads.links(upload):
            with suppress(InputError):
                if (record := self._uploads.link(upload, link)).by_owner:
                    made[link] = record.created
        for link in sorted(made, key=made.__getitem__, reverse=True):
            with suppress(InputError):
                yield Variant(self._uploads.open(f"{upload}.{link}"), made[link])

    def rename(self, upload: str, name: str) -> None:
        self._check(upload)
        if not 0 < len(name := " ".join(name.split())) <= MAX_NAME:
            raise InputError(f"An audit's name needs 1 to {MAX_NAME} characters.")
        self._uploads.rename(upload, name)

    def delete(self, upload: str) -> None:
        self._check(upload)
        self._uploads.remove(upload)

    def key(self, upload: str) -> str:
        """A secret that makes whoever has it an owner. No link can be turned into it."""
        self._check(upload)
        return self._key(upload)

    def unlocked_by(self, key: str) -> str:
        """The upload that this key is for."""
        upload, _ = split_token(key)
        if not hmac.compare_digest(key, self._key(upload)):
            raise DeadLink(UNKNOWN)
        return upload

    def claim(self, key: str) -> OwnedAudit:
        """Become an owner, beside those that there are."""
        upload = self.unlocked_by(key)
        owners.add(self._uploads.root / upload, self._visitor)
        return self._audit(upload)

    def take_over(self, browser: str) -> None:
        """Move to this account what the browser owned before it signed in."""
        for folder in self._folders(browser):
            owners.transfer(folder, browser, self._visitor)

    def owns(self, upload: str) -> bool:
        return owners.hashed(self._visitor) in owners.of(self._uploads.root / upload)

    def _audit(self, upload: str) -> OwnedAudit:
        nameless = f"Audit {upload[:6]}"
        try:
            name = self._uploads.record(upload).name
        except DeadLink:
            raise
        except InputError as error:
            return OwnedAudit(upload, nameless, None, str(error))
        if latest := next(self.variants(upload), None):
            return OwnedAudit(upload, latest.saved.name, latest)
        problem = "This saved audit is damaged: none of its links opens."
        return OwnedAudit(upload, name or nameless, None, problem)

    def _folders(self, visitor: str) -> list[Path]:
        return [f for f in self._uploads.folders() if owners.hashed(visitor) in owners.of(f)]

    def _check(self, upload: str) -> None:
        if not self.owns(upload):
            raise InputError(OWNER_ONLY)

    def _key(self, upload: str) -> str:
        return f"{upload}.{self._uploads.record(upload).sign(b'owner')}"
