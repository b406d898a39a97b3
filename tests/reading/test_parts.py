"""A folder or a zip of part files is one table, and no part is left unread."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, run_audit
from fairrec.data.spec import DataSpec
from fairrec.reading.load import Paths, load

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    [(user, item, RNG.integers(1, 6)) for user in range(11, 20) for item in range(101, 106)],
    columns=["user", "item", "rating"],
)
EXPECTED = {(str(user), str(item)): rating >= 4 for user, item, rating in ROWS.to_numpy()}
THIRDS = [ROWS[:15], ROWS[15:30], ROWS[30:]]


def csv(rows, header=True):
    return rows.to_csv(index=False, header=header).encode()


def named(pattern, save=csv):
    return {pattern.format(n): save(rows) for n, rows in enumerate(THIRDS)}


FOLDERS = {
    "Spark": named("part-0000{}-4f1c-c000.csv")
    | {"_SUCCESS": b"", ".part-00000.crc": b"\0", "part-00003-4f1c-c000.csv": b""},
    "Parquet": named("part-0000{}.snappy.parquet", pd.DataFrame.to_parquet),
    "Hive": named("00000{}_0", lambda rows: csv(rows, header=False)),
    "shards": named("train-0000{}-of-00003.csv.gz", lambda rows: gzip.compress(csv(rows))),
    "one header": named("part{}.csv", lambda rows: csv(rows, header=rows is THIRDS[0])),
    "days": named("export_2024-03-1{}.csv"),
    "partitions": {
        f"user={user}/data.parquet": rows.drop(columns="user").to_parquet()
        for user, rows in ROWS.groupby("user")
    },
    "beside other files": named("ratings/part-{}.csv")
    | {"users.csv": b"user,age\n" + b"".join(b"%d,30\n" % user for user in range(11, 20))},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize("form", FOLDERS)
@pytest.mark.parametrize("name", ["set", "set.zip"])
def test_parts_are_one_table(tmp_path, pairs, form, name):
    write(tmp_path / "set", FOLDERS[form])
    shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    dataset, filled = load(DataSpec(ratings=name), Paths(tmp_path))
    assert pairs(dataset) == pairs(load(filled, Paths(tmp_path))[0]) == EXPECTED


def test_a_partition_is_a_column_that_picks_a_system(tmp_path):
    write(tmp_path, {f"model={m}/part-0.csv": f"user,item\na,{m}\n".encode() for m in "xy"})
    with pytest.raises(InputError, match="Column 'model'"):
        run_audit(systems={"x": {"lists": tmp_path}})
    done = run_audit(systems={"x": {"lists": tmp_path, "where": {"model": "y"}}})
    assert done.lists()["item"].tolist() == ["y"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            dict(zip(["may.csv", "june.csv", "july.csv"], map(csv, THIRDS), strict=True)),
            "other rows",
        ),
        (named("ratings_{}.csv") | {"users.csv": b"user,age\n11,3\n"}, "other rows"),
        (named("fold{}.csv"), "other rows"),
        (
            named("part-{}.csv") | {"part-3.csv": b"user,item,rating\n1,2,3\n4,"},
            r"part-3.csv\), line",
        ),
        (named("part-{}.csv") | {"part-3.csv": b"who,what\nx,1\n"}, "not one table"),
        ({"ratings.csv": csv(ROWS), "test.csv": b"\0\1\2"}, "test.csv is a binary"),
        (named("part-{}.csv") | {"_delta_log/0.json": b"{}"}, "Delta table"),
    ],
)
def test_rows_are_never_left_unread(tmp_path, files, message):
    write(tmp_path / "set", files)
    with pytest.raises(InputError, match=message):
        load(DataSpec(ratings="set"), Paths(tmp_path))


def test_a_sample_of_the_ratings_beside_them_is_no_obstacle(tmp_path, pairs):
    write(tmp_path / "set", {"ratings.csv": csv(ROWS), "sample.csv": csv(ROWS[::3])})
    assert pairs(load(DataSpec(ratings="set"), Paths(tmp_path))[0]) == EXPECTED
