"""Tell a file's format from its content, and hand it to that format's reader."""

import re

from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading import archives, formats, grids, records, workbooks
from fairrec.reading.archives import Claim, unlimited
from fairrec.reading.delimited import read_delimited
from fairrec.reading.parsed import Parsed


def parse(name: str, content: bytes, reading: Reading, claim: Claim = unlimited) -> Parsed:
    if content.startswith(b"PAR1"):
        return formats.read_parquet(name, content, claim)
    if archives.is_workbook(name, content):
        return workbooks.read_workbook(name, content, reading, claim)
    text, encoding = _as_utf8(name, content, reading.encoding)
    if not re.search(rb"\S", text):
        raise grids.NoRows(name)
    if reading.separator is None and records.is_json(text):
        parsed = records.read_json(name, text, claim)
    else:
        parsed = read_delimited(name, text, reading)
    parsed.found["encoding"] = encoding
    return parsed


def _as_utf8(name: str, content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that it came in."""
    if encoding is None and content.isascii():
        encoding = "utf_8"
    elif encoding is None:
        import charset_normalizer

        among = ["utf_8", "utf_16", "cp1252"]
        fits = charset_normalizer.from_bytes(content, cp_isolation=among, threshold=1)
        # Its own ranking would read valid UTF-8 that has a few minus signs as cp1252.
        encoding = min((fit.encoding for fit in fits), key=among.index, default="utf_8")
    try:
        if encoding != "utf_8" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
        if b"\0" in content:
            raise UnicodeError("text holds no zero bytes")
    except (ValueError, LookupError) as error:
        raise Question(
            f"{name} is a binary file, or text in an encoding other than {encoding}. Save it as "
            "UTF-8 CSV, Parquet or Excel.",
            "encoding",
            'Or set its encoding, such as encoding = "latin-1".',
        ) from error
    return content, encoding
