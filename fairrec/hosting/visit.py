"""A visitor at a link."""

from dataclasses import dataclass
from functools import cached_property

from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.hosting import demo
from fairrec.hosting.recent import Key
from fairrec.hosting.uploads import Saved


@dataclass(frozen=True)
class Visit:
    """`saved` is None for the demo."""

    visitor: str
    spec: Spec
    saved: Saved | None = None

    @cached_property
    def guest(self) -> bool:
        return self.saved is not None and not self.saved.belongs_to(self.visitor)

    @property
    def owner(self) -> bool:
        """The demo has neither an owner nor guests."""
        return self.saved is not None and not self.guest

    @cached_property
    def address(self) -> dict[str, str]:
        """The query parameters that lead here."""
        return {"audit": self.saved.token} if self.saved else {"demo": demo.encode(self.spec)}

    @property
    def scope(self) -> str:
        return self.saved.upload if self.saved else "demo"

    @property
    def files(self) -> list[str]:
        return list(self.saved.tables if self.saved else demo.FILES)

    @cached_property
    def key(self) -> Key:
        return self.scope, *self.address.values()


def check_files(names: list[str], known: list[str]) -> None:
    """On a server a file name only ever means one of the audit's own tables, never a path."""
    for name in names:
        if name not in known:
            raise InputError(f"This audit has no file named {name!r}. Upload it on the Data page.")
