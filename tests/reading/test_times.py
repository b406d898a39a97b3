"""A cell is the same time in every kind of file."""

import pandas as pd
import pytest

from fairrec import InputError
from fairrec.data.spec import DataSpec, OutputSpec, Reading
from fairrec.reading.doubts import settle
from fairrec.reading.frames import role_columns
from fairrec.reading.load import Paths, load
from fairrec.reading.preview import preview
from fairrec.reading.tables import read_table

EVENING, MIDNIGHT = pd.Timestamp("2024-01-31 23:30", tz="UTC"), pd.Timestamp("2024-01-31", tz="UTC")
CELLS = [
    ("2024-01-31T23:30:00Z", EVENING),
    ("2024-01-31 23:30:00", EVENING),
    ("2024-02-01T08:30:00+09:00", EVENING),
    ("2024-01-31 23:30:00 UTC", EVENING),
    ("31.01.2024 23:30", EVENING),
    ("1/31/2024 11:30 PM", EVENING),
    ("Wed, 31 Jan 2024 23:30:00 +0000", EVENING),
    (1706743800, EVENING),
    (1706743800_000, EVENING),
    (1706743800_000_000_000, EVENING),
    (EVENING.tz_convert("Asia/Tokyo"), EVENING),
    (EVENING.tz_localize(None).as_unit("ms"), EVENING),
    ("2024-01-31", MIDNIGHT),
    (MIDNIGHT.date(), MIDNIGHT),
    (20240131, MIDNIGHT),
    (20240131.0, MIDNIGHT),
]


def write(path, times):
    rows = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "timestamp": times})
    getattr(rows, f"to_{path.suffix[1:]}")(path, index=False)
    return path.name


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(("cell", "moment"), CELLS, ids=[repr(cell) for cell, _ in CELLS])
def test_a_cell_is_one_time_in_ratings_heldout_rows_and_logs(cell, moment, ending, tmp_path):
    name, paths = write(tmp_path / f"f.{ending}", [cell, cell]), Paths(tmp_path)
    table = read_table(tmp_path / name, name)
    for role in ("ratings", "heldout", "lists"):
        rows = role_columns(table, role, settle(table, role, Reading()))
        assert rows.numbers("time").tolist() == [moment.timestamp()] * 2
    output = OutputSpec(name, "lists")
    log = load(DataSpec(reading={name: {"log": True}}), paths, [output])[0].logs[output]
    assert log.day.tolist() == [moment.timestamp() // 86_400] * 2
    for role in ("ratings", "lists"):
        head = preview(table, role, Reading()).head
        assert head["Time (timestamp)"][0] == f"{moment:%Y-%m-%d %H:%M}"


def test_numbers_that_are_not_all_dates_only_order_the_rows(tmp_path):
    name = write(tmp_path / "f.csv", [20240131, 20240231])
    assert load(DataSpec(ratings=name), Paths(tmp_path))[0].time.tolist() == [20240131, 20240231]


def test_an_ambiguous_date_is_asked_about_in_ratings_and_logs(tmp_path):
    name = write(tmp_path / "f.csv", ["01/02/2024", "03/04/2024"])
    for spec, outputs in [
        (DataSpec(ratings=name), []),
        (DataSpec(reading={name: {"log": True}}), [OutputSpec(name, "lists")]),
    ]:
        with pytest.raises(InputError, match=r"line 2: '01/02/2024' .* is ambiguous"):
            load(spec, Paths(tmp_path), outputs)
