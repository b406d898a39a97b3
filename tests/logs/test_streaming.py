"""A log in one large file is read a block at a time, and gives what it would give whole."""

import hashlib

import pytest

from fairrec import InputError
from fairrec.data import limits
from fairrec.data.spec import DataSpec
from fairrec.reading import blocks
from fairrec.reading.load import Paths, load_any
from tests.logs.test_reading import LOG, read, rows_of

LATE = LOG.index >= 2000
CSV = LOG.to_csv(index=False)

STREAMED = {
    "log.csv": lambda path: path.write_text(CSV),
    "shuffled.csv.gz": lambda path: LOG.sample(frac=1, random_state=0).to_csv(path),
    "exported.csv": lambda path: path.write_text(f"Exported today\n\n{CSV}\n\n".replace(",", ";")),
    "log.parquet": lambda path: LOG.sample(frac=1, random_state=0).to_parquet(path),
    "text.parquet": lambda path: LOG.astype({"user_id": str, "item_id": str}).to_parquet(path),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 15_000)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 500)


@pytest.mark.parametrize("name", STREAMED)
def test_it_may_have_more_rows_than_a_table(name, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2000)
    STREAMED[name](path := tmp_path / name)
    data, rows = read(path)
    assert rows == rows_of(LOG)
    assert data.hashes == {name: hashlib.sha256(path.read_bytes()).hexdigest()}
    inspected = load_any(DataSpec(ratings=name), Paths(tmp_path))
    assert [log.impressions for log in inspected.logs.values()] == [len(LOG)]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("clicked", [LATE, ~LATE], ids=["late", "early"])
def test_clicks_that_some_blocks_lack_all_count(suffix, clicked, tmp_path):
    log = LOG.assign(click=LOG["click"].where(clicked).astype("Int64"))
    getattr(log, f"to_{suffix}")(path := tmp_path / f"log.{suffix}", index=False)
    assert read(path)[1] == rows_of(log.fillna(0))


def test_a_late_line_in_another_encoding_is_read(tmp_path):
    log = LOG.assign(user_id=LOG["user_id"].astype(str).where(~LATE, "Zoë"))
    log.to_csv(path := tmp_path / "log.csv", index=False, encoding="cp1252")
    assert read(path)[1] == rows_of(log)


@pytest.mark.parametrize(
    ("line", "message"),
    [("1,2\n", "line 3202: found 2 cells"), ("1,2,2024-01-02,3,1,maybe\n", "line 3202: 'maybe'")],
)
def test_a_late_fault_is_named_by_its_line(line, message, tmp_path):
    (path := tmp_path / "log.csv").write_text(CSV + line)
    with pytest.raises(InputError, match=message):
        read(path)


def test_a_fault_in_a_file_too_large_to_read_whole_is_named_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 50_000)
    (path := tmp_path / "log.csv").write_text(CSV + "1,2\n")
    with pytest.raises(InputError, match=r"counting from its row .* found 2 cells"):
        read(path)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S"])
def test_the_first_block_tells_the_order_of_day_and_month_for_all(form, tmp_path):
    LOG[::-1].to_csv(path := tmp_path / "log.csv", index=False, date_format=form)
    assert read(path)[1] == rows_of(LOG)
