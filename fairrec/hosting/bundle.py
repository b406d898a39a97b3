"""A saved audit as one file: a zip of `audit.json` and `tables/ID.parquet`."""

import io
import zipfile
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from pydantic import ValidationError

from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.hosting.budget import Reserve
from fairrec.hosting.originals import claims_on
from fairrec.hosting.records import FORMAT, LinkRecord
from fairrec.hosting.uploads import Saved, Uploads
from fairrec.reading.archives import open_zip
from fairrec.reading.formats import open_parquet
from fairrec.reading.tables import Table

SUFFIX = ".fairrec"
_RECORD = "audit.json"
_FIRST_NAME_AT = 30
"""Where a zip holds the name of its first member."""


class _Record(LinkRecord):
    name: str = ""


class Bundle(NamedTuple):
    spec: Spec
    tables: dict[str, Table]
    name: str


def pack(uploads: Uploads, saved: Saved) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        record = _Record(
            format=FORMAT,
            spec=saved.spec.to_toml(),
            tables=dict(saved.tables),
            name=saved.record.name,
        )
        archive.writestr(_RECORD, record.model_dump_json(indent=2))
        for table in saved.tables.values():
            archive.write(uploads.table_path(saved, table), f"tables/{table}.parquet")
    return buffer.getvalue()


def is_bundle(name: str, content: bytes) -> bool:
    return name.endswith(SUFFIX) or content.startswith(_RECORD.encode(), _FIRST_NAME_AT)


def unpack(name: str, content: bytes, reserve: Reserve) -> Bundle:
    """Only the record and the tables that it names are read, and nothing is extracted."""
    claim = claims_on(reserve)
    with open_zip(name, io.BytesIO(content)) as archive:

        def read(member: str) -> bytes:
            claim(archive.getinfo(member).file_size)
            return archive.read(member)

        try:
            record = _Record.model_validate_json(read(_RECORD))
            files = {file: read(f"tables/{t}.parquet") for file, t in record.tables.items()}
        except (KeyError, ValidationError):
            raise InputError(
                f"{name} is not a saved audit, or comes from a newer fairrec."
            ) from None
    for file, packed in files.items():
        with suppress(pa.ArrowException, OSError):  # from_parquet says that it is damaged
            open_parquet(file, packed, claim)
    tables = {file: Table.from_parquet(packed) for file, packed in files.items()}
    return Bundle(record.read_spec(), tables, record.name)
