"""What is stored about an audit, as JSON. It is written in format 2, and read in any format."""

import tomllib
from typing import Annotated, Final, Literal

from pydantic import AwareDatetime, BaseModel, Field

from fairrec.audit.spec import Spec, parse
from fairrec.base import InputError
from fairrec.hosting import migrate

Format = Literal[1, 2]
FORMAT: Final = 2
ID = "[0-9a-f]{24}"
MAX_TABLES = 200


def read_spec(toml: str, written_in: Format) -> Spec:
    """A stored spec, with the meaning that it had when it was stored."""
    if written_in == FORMAT:
        return Spec.from_toml(toml)
    try:
        table = tomllib.loads(toml)
    except (tomllib.TOMLDecodeError, RecursionError):
        raise InputError("The saved settings are damaged: they are not valid TOML.") from None
    return parse(Spec, migrate.from_format_1(table))


class UploadRecord(BaseModel):
    format: Format
    owner: str
    secret: str
    created: AwareDatetime
    expires: AwareDatetime | None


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
