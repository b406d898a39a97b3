"""A large file of text is read a block at a time, and must read as it would whole."""

import gzip
from contextlib import nullcontext

import pytest

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.spec import DataSpec, OutputSpec, Reading
from fairrec.reading import blocks
from fairrec.reading.load import Paths, load
from fairrec.reading.tables import read_table

HEADER = "user,item,score\n"
ROWS = "".join(f"u{n // 10},{n % 10:03},0.{999 - n}\n" for n in range(300))
TEXT = HEADER + ROWS

IN_BLOCKS = {
    "plain": TEXT,
    "no header, no last line end": ROWS.rstrip(),
    "Windows, with a title": "\ufeffExported\r\n\r\n" + TEXT.replace("\n", "\r\n"),
    "two colons": TEXT.replace(",", "::"),
    "late accents and quotes": TEXT + 'zoë,"a, ""b""",0.5\n',
    "a blank line and a second header": TEXT + "\n" + TEXT,
    "gzip": gzip.compress(TEXT.encode(), 0),
}
WHOLE = {
    "late cp1252": (TEXT + "zoë,é,0.5\n").encode("cp1252"),
    "UTF-16": TEXT.encode("utf-16"),
    "a cell of many lines": TEXT + 'u,"' + "a,b,c\n" * 400 + '",1\n',
    "a late quote that is text": (HEADER + '"u",1,1\n' + ROWS + '"7,2,1\n').replace(",", "\t"),
    "lists of several lengths": "".join(
        f"{n} {'11 12 13 14'[: 2 + n % 4 * 3]}\n" for n in range(400)
    ),
    "JSON": '{"user": 1, "item": 2}\n' * 100,
}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)

    def save(content):
        (path := tmp_path / "f").write_bytes(
            content if type(content) is bytes else content.encode()
        )
        return path

    return save


@pytest.mark.parametrize("kind", [*IN_BLOCKS, *WHOLE])
def test_blocks_give_the_table_that_the_whole_text_gives(saved, kind):
    path = saved((IN_BLOCKS | WHOLE)[kind])
    with nullcontext() if kind in IN_BLOCKS else pytest.raises(blocks.ReadWhole):
        blocks.stacked("f", path, Reading())
    assert read_table(path, "f") == read_table(path.read_bytes(), "f")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("u,1\n", "line 302: found 2 cells"),
        ("u,1,high\n", "line 302: 'high'"),
        ("1.23457E+11,1,0.5\n", "line 302: .* lost digits"),
    ],
)
def test_a_fault_in_a_late_block_is_named_by_its_line(saved, last, message):
    with pytest.raises(InputError, match=message):
        load(DataSpec(), Paths(saved(TEXT + last).parent), [OutputSpec("f", "scores")])


def test_the_limit_on_rows_holds_for_all_blocks_together(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 200)
    with pytest.raises(InputError, match="the limit is 200"):
        blocks.stacked("f", saved(TEXT), Reading())
