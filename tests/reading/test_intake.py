"""Uploads: memory is reserved before bytes are unpacked, and no file spoils another."""

import gzip
import io
import tracemalloc

import pandas as pd
import pytest

from fairrec import InputError
from fairrec.audit.spec import Spec
from fairrec.hosting import intake
from fairrec.hosting.budget import MemoryBudget
from fairrec.ui.typed import parse_numbers
from tests.reading.fixtures import zipped

RATINGS = b"user,item,rating\na,1,5\na,2,1\nb,1,4\n"
HUGE = b"user,item\n" + b"1,2\n" * 10_000_000


def anything(size):
    assert size >= 0


@pytest.mark.parametrize(
    "pack",
    [
        lambda: gzip.compress(HUGE, 1),
        lambda: zipped(a=HUGE),
        lambda: zipped(a=gzip.compress(HUGE, 1)),
        lambda: zipped(**{"xl/workbook.xml": "", "xl/worksheets/1.xml": HUGE}),
        lambda: pd.DataFrame({"user": 1, "item": [2] * 2_000_000}).to_parquet(),
    ],
    ids=["gzip", "zip", "gzip in a zip", "workbook", "Parquet"],
)
def test_what_would_not_fit_is_refused_before_it_is_unpacked(pack):
    content = pack()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="the server allows"):
            intake.read_files({"f": content}, None, MemoryBudget(50_000_000).check)
        assert tracemalloc.get_traced_memory()[1] < len(HUGE) / 2
    finally:
        tracemalloc.stop()


def test_a_refused_file_stops_no_other_and_only_paperwork_is_passed_over():
    files = {"citations.csv": RATINGS, "CITATION.txt": b"x", "bad.csv": b"\0", "e.csv": b""}
    tables, receipt = intake.read_files(files, None, anything)
    assert (list(tables), receipt.passed_over) == (["citations.csv"], ["CITATION.txt"])
    assert {name: why.setting for name, why in receipt.refusals.items()} == {
        "bad.csv": "encoding",
        "e.csv": "",
    }


def test_each_visible_sheet_gets_its_own_role():
    file = io.BytesIO()
    with pd.ExcelWriter(file) as book:
        pd.read_csv(io.BytesIO(RATINGS)).to_excel(book, sheet_name="Sheet1", index=False)
        pd.DataFrame({"user": ["a", "b"], "sex": "F"}).to_excel(book, sheet_name="S2", index=False)
        pd.DataFrame().to_excel(book, sheet_name="Sheet3")
    tables, _ = intake.read_files({"b.xlsx": file.getvalue()}, None, anything)
    assert intake.with_files(Spec(), {}, tables).files() == ["b.xlsx/Sheet1", "b.xlsx/S2"]


def test_a_change_of_role_and_back_loses_no_setting():
    spec = Spec.from_toml(
        """
        data = { ratings = "r", relevant_from = 3.5, reading.r.user = "who" }
        systems.mine = { lists = "l", where = { arm = "A" }, steps = [{ kind = "popularity" }] }
        """
    )
    assert intake.assign(intake.assign(spec, "r", "users"), "r", "ratings").data == spec.data
    assert intake.assign(intake.assign(spec, "l", "scores"), "l", "lists") == spec


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("25,40", (25, 40)), ("18,35,50", (18, 35, 50)), ("1.5,2", (1.5, 2)), ("1 ; 2", (1, 2))],
)
def test_typed_numbers(typed, expected):
    assert parse_numbers(typed, lambda numbers: len(numbers) > 1) == expected


@pytest.mark.parametrize("typed", ["1,5", "1,000", "nan", "x"])
def test_typed_numbers_that_are_unclear_are_refused(typed):
    with pytest.raises(InputError, match="number"):
        parse_numbers(typed, lambda numbers: True)


def test_a_taken_name_is_numbered_before_its_ending_only_if_it_is_a_file():
    assert intake.free_name("users (2).csv.gz", ["users (2).csv.gz"]) == "users (3).csv.gz"
    spec = Spec.from_toml('[systems]\n"v1.2" = { lists = "old" }\nboth = { lists = "new" }')
    assert list(intake.split_systems(spec, "new", "arm", ["v1.2"]).systems) == ["v1.2", "v1.2 (2)"]
