"""What is stored about an audit, as JSON. It is written in format 3, and read in any format."""

import hmac
import secrets
from pathlib import Path
from typing import Annotated, Final, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from fairrec.audit.spec import Spec, parse, read_toml
from fairrec.base import InputError
from fairrec.hosting import migrate
from fairrec.store.files import atomically

Format = Literal[1, 2, 3]
FORMAT: Final = 3
_ID_DIGITS = 24
ID = f"[0-9a-f]{{{_ID_DIGITS}}}"
MAX_TABLES = 200

Record = TypeVar("Record", bound=BaseModel)


def new_id() -> str:
    return secrets.token_hex(_ID_DIGITS // 2)


def read_spec(toml: str, written_in: int) -> Spec:
    """A stored spec, with the meaning that it had when it was stored."""
    table = read_toml(toml)
    for step in (migrate.from_format_1, migrate.from_format_2)[written_in - 1 :]:
        table = step(table)
    return parse(Spec, table)


class UploadRecord(BaseModel):
    format: Format
    owner: str
    """A hash of the visitor who uploaded it. `owners` knows who owns it now."""
    name: str = ""
    secret: str
    created: AwareDatetime
    expires: AwareDatetime | None

    def sign(self, content: bytes) -> str:
        """An id for this content, which nobody can work out without the secret."""
        return hmac.digest(self.secret.encode(), content, "sha256").hex()[:_ID_DIGITS]


class LinkRecord(BaseModel):
    format: Format
    spec: str
    """In TOML."""
    tables: dict[str, Annotated[str, Field(pattern=f"^{ID}$")]] = Field(max_length=MAX_TABLES)
    """The table that each file name means."""

    def read_spec(self) -> Spec:
        return read_spec(self.spec, self.format)


class SavedLink(LinkRecord):
    created: AwareDatetime
    by_owner: bool


def write(path: Path, record: BaseModel) -> None:
    with atomically(path, durable=True) as file:
        file.write(record.model_dump_json(indent=2).encode())


def read(path: Path, kind: type[Record]) -> Record:
    try:
        return kind.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"This saved audit cannot be read: {error.strerror}.") from None
    except ValidationError:
        raise InputError("This saved audit is damaged, or comes from a newer fairrec.") from None
