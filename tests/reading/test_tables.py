import csv
import gzip
import io
import tempfile
import uuid
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.spec import Reading
from fairrec.reading.tables import Table, read_table
from tests.reading.fixtures import zipped

CLEAN = "user,item,rating\nzoë,007,4.5\nzoë,7,2\nu2,007,1\n"
PAIRS = {("zoë", "007"): True, ("zoë", "7"): False, ("u2", "007"): False}


def workbook(rows, **cells):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["About this export"])
    sheet = book.create_sheet("data")
    for row in rows:
        sheet.append(row)
    for place, value in cells.items():
        sheet[place] = value
    book.save(file)
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "doubled tabs, no header": CLEAN.partition("\n")[2].replace(",", "\t\t"),
    "pipes": CLEAN.replace(",", "|"),
    "colons": CLEAN.replace(",", "::"),
    "spaces": CLEAN.replace(",", "  ").replace("\n", " \n"),
    "no header": CLEAN.partition("\n")[2],
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title rows": "Ratings, by user\n\nExported:,today,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "styled header": CLEAN.replace("user,item,rating", " User ID , ITEM-ID,Rating "),
    "typed header": CLEAN.replace("user,item,rating", "user_id:token,item_id:token,rating:float"),
    "index": ",user,item,rating\n0,zoë,007,4.5\n1,zoë,7,2\n5,u2,007,1\n",
    "row labels of R": "user,item,rating\n1,zoë,007,4.5\n2,zoë,7,2\n3,u2,007,1\n",
    "trailing separator": CLEAN.replace("\n", ",\n").replace("rating,", "rating"),
    "repeated header": CLEAN.replace("u2", "user,item,rating\nu2"),
    "other order": "rating,item,user\n4.5,007,zoë\n2,7,zoë\n1,007,u2\n",
    "semicolons in cells": CLEAN.replace("\n", ",a;b\n").replace("a;b", "tags", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"a/r.csv": CLEAN, "a/README": "x", "__MACOSX/a/r.csv": "x"}),
    "workbook": workbook(
        [["Ratings"], [], ["user", "item", "rating"], ["zoë", "007", 4.5], ["zoë", 7.0, 2]],
        A6="u2",
        B6="007",
        C6=1,
    ),
    "JSON lines": '{"user":"zoë","item":"007","rating":4.5,"more":{"a":[1]}}\n'
    '{"rating":"2","user":"zoë","item":7}\n{"user":"u2","item":"007","rating":1,"x":[{}]}\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_ratings(read, pairs, form):
    assert pairs(read(SAVED[form])) == PAIRS


def test_utf8_with_few_symbols_is_not_taken_for_cp1252():
    text = "user,item,score\n" + "".join(f"u{n},i{n},−0.{n}\n" for n in range(200))
    assert read_table(text.encode(), "f").cells["score"][1].as_py() == "−0.1"


@pytest.mark.parametrize("seed", range(12))
def test_any_cell_survives_quoting(seed):
    random = np.random.default_rng(seed)
    letters = list('ab é,;|"\n\t\\:')
    texts = ["x" + "".join(random.choice(letters, 6)) for _ in range(40)]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=",;\t|"[seed % 4])
    writer.writerows([("item", "title", "year"), *((n, t, 1990) for n, t in enumerate(texts))])
    assert read_table(file.getvalue().encode(), "f").cells["title"].to_pylist() == texts


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('id\ttitle\n1\t"Open\n2\t12" mix\n', ['"Open', '12" mix']),
        ('"id";"title"\n"1";"A \\"b\\"; c"\n"2";"d"\n', ['A "b"; c', "d"]),
    ],
)
def test_quotes_that_are_not_doubled(text, titles):
    assert read_table(text.encode(), "f").cells["title"].to_pylist() == titles


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "f is empty"),
        (b"user,item\n", "no rows"),
        (bytes(range(256)), "binary"),
        (b"user,item,rating\n1,2,3\n\n4,5,1\n4,", "line 5: found 2 cells"),
        (b'user,item,note\n1,2,a\n1,3,"b\n1,4,c\n', "line 3: a quote is never closed"),
        (b'"user","item","rating"\n"1","2","10"\n"1","3","1', "line 3: a quote is never closed"),
        (b'{"user":1}\n{"user', "line 2"),
        (b"PAR1 and no more", "damaged Parquet"),
        (SAVED["gzip"][:-9], "truncated"),
        (SAVED["workbook"][:500], "truncated"),
        (zipped(a="1", b="2"), "holds 2 data files"),
        (workbook([["user", "item"], [1, 2]], XFD1000000="stray"), "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_table(content, "f")


def test_overrides():
    text = "junk\nuser~~item\n1~~é\n2\n".encode("cp850")
    how = Reading(encoding="cp850", separator="~~", skip_rows=1, header=False, skip_bad_rows=True)
    table = read_table(text, "f", how)
    assert table.cells.to_pydict() == {"column 1": ["user", "1"], "column 2": ["item", "é"]}
    assert "left out 1 line" in str(table.notes[0])
    with pytest.raises(InputError, match="It has: Sheet, data"):
        read_table(SAVED["workbook"], "f", Reading(sheet="other"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: zipped(a=content)])
def test_the_byte_limit_holds_after_decompression(monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_table(pack(b"1,2\n" * 1000), "f")


def test_a_workbook_is_judged_by_its_visible_values():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["user", "item"])
    book.active.append(["a", "x"])
    book.active["XFD1000000"].number_format = "0.00"
    sparse, hidden = book.create_sheet("sparse"), book.create_sheet("hidden")
    sparse["A90"], hidden.sheet_state = "a remark", "hidden"
    for n in range(50):
        hidden.append([n, n])
    book.save(file)
    assert read_table(file.getvalue(), "f").cells.to_pylist() == [{"user": "a", "item": "x"}]


def test_one_workbook_supplies_several_tables(tmp_path):
    (tmp_path / "b.xlsx").write_bytes(workbook([["user", "age"], ["a", 30]]))
    assert read_table(tmp_path / "b.xlsx/data", "b").cells.column_names == ["user", "age"]
    with pytest.raises(InputError, match="no sheet 'other'"):
        read_table(tmp_path / "b.xlsx/other", "b")


def test_a_panic_of_the_workbook_library_is_a_message(monkeypatch):
    class PanicException(BaseException):
        pass

    def panic(file):
        raise PanicException("index out of bounds")

    monkeypatch.setattr("python_calamine.CalamineWorkbook", SimpleNamespace(from_filelike=panic))
    with pytest.raises(InputError, match="damaged"):
        read_table(SAVED["workbook"], "f")


@pytest.mark.parametrize("through", [lambda frame: frame, pd.DataFrame.to_parquet])
def test_unusual_types_become_text_and_what_is_ignored_is_named(through):
    uid = uuid.UUID(int=7)
    frame = pd.DataFrame(
        {
            "user": [uid],
            "band": pd.cut([25], [18, 30]),
            "month": pd.PeriodIndex(["2024-02"], freq="M"),
            "pair": pd.array([[1, 2]], pd.ArrowDtype(pa.list_(pa.int8(), 2))),
            "about": [{"city": "Oslo"}],
            "deep": [[[[1]]]],
        }
    )
    if through is pd.DataFrame.to_parquet:  # Parquet holds neither as pandas has it.
        frame["band"] = frame["band"].astype("interval[int64]")
        frame["pair"] = frame["pair"].astype(object)
    table = read_table(through(frame), "f")
    expected = {"band": "(18, 30]", "month": "2024-02", "pair": "1|2", "about.city": "Oslo"}
    assert table.cells.to_pylist() == [{"user": str(uid)} | expected]
    assert "'deep'" in str(table.notes[0])


@pytest.mark.parametrize("orient", ["records", "columns"])
@pytest.mark.parametrize("indent", [0, 2])
def test_json_as_pandas_writes_it(read, pairs, orient, indent):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"item": str})
    assert pairs(read(frame.to_json(orient=orient, indent=indent))) == PAIRS


def test_json_past_a_limit_is_refused_before_its_end_is_parsed(monkeypatch):
    with pytest.raises(InputError, match="1,001 columns"):
        read_table(b"".join(b'{"k%d":1}\n' % n for n in range(5000)) + b"{broken", "f")
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(InputError, match="11 rows"):
        read_table(b"[" + b'{"a":1},' * 20 + b"{broken", "f")


def test_json_touches_no_temporary_file(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert read_table(SAVED["JSON lines"].encode(), "f").cells.num_rows == 3


def test_json_whose_types_change_late_keeps_every_digit():
    lines = b'{"id":1}\n' * 300 + b'{"id":%d}\n{"id":"x7"}\n' % (2**64 + 1)
    assert read_table(lines, "f").text()["id"].to_pylist()[-3:] == ["1", str(2**64 + 1), "x7"]


def test_long_numbers_keep_every_digit():
    frame = pd.DataFrame({"user": [2**63 - 1], "item": [12345678901.0], "tags": [["a", "b"]]})
    cells = {"user": [str(2**63 - 1)], "item": ["12345678901"], "tags": ["a|b"]}
    assert read_table(frame, "f").text().to_pydict() == cells
    assert read_table(frame.to_parquet(), "f").text().to_pydict() == cells
    assert read_table(b'{"id":%d}' % 10**25, "f").cells["id"][0].as_py() == str(10**25)


def test_a_frame_is_hashed_by_its_content():
    frame = pd.DataFrame({"user": range(5000), "item": 1})
    changed = frame.assign(item=(frame.index != 3777).astype(int))
    first, same, other = (read_table(f, "f").sha256 for f in (frame, frame.copy(), changed))
    assert first == same != other


def test_paths_are_literal_and_reach_into_zips(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(**{"set/r.csv": CLEAN, "set/u.csv": "user\nu2\n"}))
    assert read_table(tmp_path / "a.zip/set/r.csv", "r").cells.num_rows == 3
    assert read_table(tmp_path / "a.zip/u.csv", "u").cells.num_rows == 1
    for name in ("*.zip", "a.zip/none.csv"):
        with pytest.raises(InputError, match="There is no file"):
            read_table(tmp_path / name, name)


def test_a_saved_table_comes_back_whole():
    table = read_table(SAVED["title rows"].encode(), "f")
    again = Table.from_parquet(table.to_parquet())
    assert replace(again, notes=table.notes) == table
    assert [*map(str, again.file_notes)] == [*map(str, table.file_notes)]


def test_damaged_foreign_and_huge_saved_tables_are_refused(monkeypatch):
    saved = read_table(pd.DataFrame({"text": ["x" * 1000] * 1000}), "f").to_parquet()
    flipped = saved[:40] + bytes([saved[40] ^ 1]) + saved[41:]
    for content in (b"", saved[:-20], flipped, pd.DataFrame({"a": ["b"]}).to_parquet()):
        with pytest.raises(InputError, match="damaged"):
            Table.from_parquet(content)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="limit"):
        Table.from_parquet(saved)
