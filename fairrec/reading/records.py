"""JSON: an object on each line, an array of objects, or one object that holds the whole table."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from fairrec.base import InputError
from fairrec.data import limits, names
from fairrec.reading import grids
from fairrec.reading.archives import Claim
from fairrec.reading.formats import flatten, read_frame
from fairrec.reading.parsed import Parsed

_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_HEAD_BYTES = 1 << 16


def is_json(text: bytes) -> bool:
    """Also below a comment, so that the error is about JSON."""
    return bool(re.match(rb"""\s*((#|//|```).*\s+)*(\[\s*)?\{\s*["'}]""", text))


def read_json(name: str, text: bytes, claim: Claim) -> Parsed:
    """Arrow reads lines that all have one shape. Whatever else JSON allows is read one by one."""
    limits.check_shape(name, text.count(b"}\n") + text.count(b"}\r\n"), 1)
    uniform = _uniform_lines(name, text)
    if uniform is not None:
        return flatten(uniform)
    claim(2 * len(text))  # Python's objects are several times the size of Arrow's.
    records = list(_records(name, text.decode()))
    rows = _rows_of(records[0]) if len(records) == 1 else records
    frame = pd.DataFrame(rows, dtype=object)
    limits.check_shape(name, *frame.shape)
    return read_frame(frame)


def _uniform_lines(name: str, text: bytes) -> pa.Table | None:
    """None unless the first lines' types hold every line, with all the digits of its numbers."""
    head = b"".join(
        islice(io.BytesIO(text[: text.rfind(b"\n", 0, _HEAD_BYTES) + 1]), grids.HEAD_ROWS)
    )
    try:
        first = pyarrow.json.read_json(pa.BufferReader(head))
        limits.check_shape(name, text.count(b"\n"), first.num_columns if len(first) > 1 else 1)
        strict = pyarrow.json.ParseOptions(first.schema, unexpected_field_behavior="error")
        table = pyarrow.json.read_json(pa.BufferReader(text), parse_options=strict)
    except pa.ArrowException:
        return None
    return table if len(table) > 1 and all(map(_is_exact, table.columns)) else None


def _is_exact(column: pa.ChunkedArray) -> bool:
    """Arrow reads a whole number beyond 64 bits as a float, which rounds it."""
    if pa.types.is_struct(column.type):
        return all(map(_is_exact, column.flatten()))
    if pa.types.is_list(column.type):
        return _is_exact(pc.list_flatten(column))
    return not pa.types.is_floating(column.type) or (pc.max(column).as_py() or 0) < 2**53


def _records(name: str, text: str) -> Iterator[dict[str, Any]]:
    """Each object, with its numbers as they were written. The limits are checked on the way."""
    every_key: set[str] = set()
    columns: set[str] = set()

    def noted(record: dict[str, Any]) -> dict[str, Any]:
        every_key.update(record)
        return record

    decoder = json.JSONDecoder(
        object_hook=noted, parse_int=str, parse_float=str, parse_constant=str
    )
    text = text.rstrip()
    array = re.match(r"\s*\[", text)
    at, end = (array.end(), len(text) - text.endswith("]")) if array else (0, len(text))
    rows = 0
    while (at := _skip(text, at)) < end:
        try:
            record, after = decoder.raw_decode(text, at)
            columns.update(record.keys())
        except (ValueError, RecursionError, AttributeError) as error:
            line = getattr(error, "lineno", text.count("\n", 0, at) + 1)
            raise _malformed(f"{name}, line {line}") from error
        at, rows = after, rows + 1
        if rows > 1:
            limits.check_shape(name, rows, len(columns))
            if len(every_key) > limits.MAX_COLUMNS:  # Nested mappings, whose keys are data.
                record = {k: None if isinstance(v, dict) else v for k, v in record.items()}
        yield record
    if array and (at != end or not text.endswith("]")):
        raise _malformed(name)


def _skip(text: str, at: int) -> int:
    match = _BETWEEN_RECORDS.match(text, at)
    return match.end() if match else at


def _malformed(place: str) -> InputError:
    return InputError(
        f"{place}: this is not JSON with one object for each row. The file may be truncated; "
        "keys and text need double quotes."
    )


def _rows_of(whole: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows in a file of one object: its columns, its array of rows, or each user's items."""
    columns, data = whole.get("columns"), whole.get("data")  # pandas' orient="split"
    if (
        isinstance(columns, list)
        and isinstance(data, list)
        and all(isinstance(row, list) for row in data)
    ):
        return [dict(zip(map(str, columns), row, strict=False)) for row in data]
    for value in whole.values():
        first = value[0] if isinstance(value, list) and value else None
        if isinstance(first, dict) and names.named("user", list(first)):
            return [row for row in value if isinstance(row, dict)]
    if not whole or not all(isinstance(value, list | dict) for value in whole.values()):
        return [whole]
    if names.named("user", list(whole)) or len(names.known(whole)) > 1:
        by_row = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in whole.items()}
        return pd.DataFrame(by_row, dtype=object).to_dict("records")
    first = next(iter(whole.values()))
    if len(whole) == 1:
        inner = isinstance(first, list) and all(isinstance(row, dict) for row in first)
        return first if inner else [whole]
    if all(isinstance(value, list) for value in whole.values()):
        return [{"user": user, "items": items} for user, items in whole.items()]
    if not all(isinstance(value, dict) for value in whole.values()) or names.known(first):
        return [whole]
    return [
        {"user": user, "item": item, "score": score}
        for user, scores in whole.items()
        for item, score in scores.items()
    ]
