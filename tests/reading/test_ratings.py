import numpy as np
import pandas as pd
import pytest

from fairrec.base import InputError
from fairrec.data.spec import DataSpec
from fairrec.reading.columns import guess_columns
from fairrec.reading.load import Paths, load
from fairrec.reading.tables import read_table

HEAD = "user,item,rating\n"


def rated(values, column="rating"):
    return f"user,item,{column}\n" + "".join(f"u,{n},{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("overall,asin,reviewerName,reviewerID\n5,b,n,a", ["reviewerID", "asin", "overall", ""]),
        ("timestamp,visitorid,event,itemid\n9,1,view,2", ["visitorid", "itemid", "", "timestamp"]),
        ("user_id,wine_id,rating,time\n1,2,3,weekend", ["user_id", "wine_id", "rating", ""]),
        ("user,item,food_rating,rating\n1,2,3,4", ["user", "item", "rating", ""]),
        ("user,item,rating,rating\n1,2,3,4", ["user", "item", None, ""]),
        ("user,book_id,movie_id\n1,2,3", ["user", None, "", ""]),
        ("user,item,x\n1,2,3\n1,3,5", ["user", "item", None, ""]),
        ("a,b\n1,2", [None, None, "", ""]),
        (
            "1,2,978300760,3\n1,3,978300761,5",
            ["column 1", "column 2", "column 4", "column 3"],
        ),
        ("978300760,1,2\n978300761,1,3", [None, None, "column 3", "column 1"]),
    ],
)
def test_columns_are_guessed_or_left_in_doubt(text, expected):
    assert list(guess_columns(read_table(text.encode(), "f"), "ratings").values()) == expected


def test_a_doubt_is_asked_about_and_can_be_answered(read, pairs):
    text = "who,what,how\na,b,5\na,c,1\n"
    with pytest.raises(InputError, match=r'which column is the user.*who, what, how.*user = "…"'):
        read(text)
    with pytest.raises(InputError, match="has no column 'whom'"):
        read(text, {"user": "whom"})
    dataset = read(text, {"user": "WHO", "item": "what", "rating": "how"})
    assert pairs(dataset) == {("a", "b"): True, ("a", "c"): False}


def test_ids_are_text(read):
    long = "12345678901234567890"
    dataset = read(
        f"user,item\n007,{long}1\n7.0,{long}2\n7E+00,10\n７,9\n7,1.100000000000000000e+01\n"
    )
    assert list(dataset.user_ids) == ["7", "007"]
    assert list(dataset.item_ids) == ["9", "10", "11", long + "1", long + "2"]
    assert dataset.user.dtype == dataset.item.dtype == np.int32


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,2,5\n1.23457E+11,2,4\n", "line 3.*lost digits"),
        (HEAD + "1,2,5\n1,3,good\n", "line 3: 'good' in column 'rating' is not a number"),
        (HEAD + '1,2,"1,234"\n', "two ways. Set decimal"),
        ("user;item;plays\n1;2;1.234\n", "two ways. Set decimal"),
        ("user,item,date\n1,2,01/02/2024\n", "Set day_first"),
        ('user,item\n1,"[1, 2]"\n1,3\n', "a row of its own"),
        (rated([1, 2, 3, 4, 5, 99]), "does not fit a usual rating scale"),
        (rated([1, 2, 3, 4, 5] * 20 + [10]), "does not fit a usual rating scale"),
        (rated(["", "?"]), "holds no ratings"),
    ],
)
def test_what_is_ambiguous_or_wrong_stops(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_decimal_decides_what_is_ambiguous(read):
    text = "user;item;plays\n1;2;1.234\n"
    assert read(text, {"decimal": ","}).scale.high == 1234
    assert read(text, {"decimal": "."}).scale.high == 1.234


@pytest.mark.parametrize(
    ("first", "second", "how"),
    [
        ("1706745600", "1707782400", {}),
        ("1706745600000", "1707782400000", {}),
        ("2024-02-01", "2024-02-13T01:00:00+01:00", {}),
        ("01/02/2024", "13/02/2024", {}),
        ("02/01/2024", "02/13/2024", {}),
        ("1.2.2024 00:00", "13.2.2024 00:00", {"day_first": True}),
        ("1 Feb 2024", "13-Feb-2024", {}),
    ],
)
def test_times(read, first, second, how):
    dataset = read(f"user,item,time\n1,1,{first}\n1,2,{second}\n1,3,\n", how)
    np.testing.assert_array_equal(dataset.time, [1706745600, 1707782400, np.nan])
    np.testing.assert_array_equal(dataset.attributes["time"].values, [2024, 2024, np.nan])


@pytest.mark.parametrize(
    ("values", "column", "feedback", "relevant"),
    [
        ([1, 2, 3, 4, 5], "rating", "explicit", 2),
        (np.arange(1, 11) / 2, "stars", "explicit", 3),
        (range(1, 11), "rating", "explicit", 3),
        ([0, 1, 2], "rating", "explicit", 1),
        ([-9.5, -3, 0, 4.9, 5, 9.8], "rating", "explicit", 2),
        (range(0, 101, 5), "score", "explicit", 6),
        ([-1, 1, 1], "vote", "explicit", 2),
        (["Up", "down", "up"], "thumbs", "explicit", 2),
        ([1, 1, 1], "rating", "implicit", 3),
        ([0, 1, 2], "clicks", "implicit", 2),
        ([2**n for n in range(15)], "rating", "implicit", 15),
    ],
)
def test_scales(read, values, column, feedback, relevant):
    dataset = read(rated(values, column))
    assert (dataset.feedback, dataset.relevant.sum()) == (feedback, relevant)


def test_the_scale_and_its_overrides(read):
    text = rated([1, 3, 3, 5])
    assert (read(text).scale.values, read(text).scale.counts) == ((1, 3, 5), (1, 2, 1))
    assert read(text, relevant_from=1).relevant.all()
    assert read(text, feedback="implicit").relevant.all()
    with pytest.raises(InputError, match="No rating in ratings is relevant: the highest is 5"):
        read(text, relevant_from=6)


def test_rows_that_are_left_out_are_counted(read):
    dataset = read(rated([-1, -1, 1, 5, 9, "", "NA", "NULL"]) + ",1,5\n-,-,-\n")
    notes = " ".join(map(str, dataset.notes))
    assert list(dataset.item_ids) == ["2", "3", "4"]
    for part in ("2 rows with no user", "3 rows with no rating", "2 rows with -1"):
        assert part in notes


def test_a_zero_that_is_the_most_common_rating_is_asked_about(read):
    text = rated([0, 0, 0, 5, 9])
    with pytest.raises(InputError, match=r"not rated.*unrated = \[0\].*unrated = \[\]"):
        read(text)
    assert len(read(text, unrated=[]).user) == 5
    assert len(read(rated([0, 0, 1, 2])).user) == len(read(rated([0, 5, 5, 9])).user) == 4
    assert len(read(text, unrated=[0]).user) == 2


@pytest.mark.parametrize("rule", ["latest", "mean", "max", "sum"])
@pytest.mark.parametrize("seed", range(3))
def test_repeats_merge_as_pandas_does_in_any_order(read, pairs, rule, seed):
    random = np.random.default_rng(seed)
    columns = ["user", "item", "rating", "time"]
    frame = pd.DataFrame(random.integers(1, [12, 12, 6, 5], (200, 4)), columns=columns)
    grouped = frame.sort_values(["time", "rating"]).groupby(["user", "item"])["rating"]
    merged = grouped.agg("last" if rule == "latest" else rule)
    dataset = read(frame.sample(frac=1, random_state=seed), repeats=rule, relevant_from=4)
    expected = [((str(user), str(item)), value >= 4) for (user, item), value in merged.items()]
    assert list(pairs(dataset).items()) == expected
    assert f"merged {200 - len(merged)} rows" in " ".join(map(str, dataset.notes))


def test_held_out_rows(read, pairs):
    dataset = read(HEAD + "a,1,5\na,2,1\nb,1,2\n", heldout="user,item\na,2\nb,3\nb,3\n")
    assert pairs(dataset) == {("a", "1"): 1, ("a", "2"): 1, ("b", "1"): 0, ("b", "3"): 1}
    assert dataset.heldout.tolist() == [False, True, False, True]
    assert "held out only" in " ".join(map(str, dataset.notes))
    with pytest.raises(InputError, match="nothing to train on"):
        read(HEAD + "a,1,5\n", heldout=HEAD + "a,1,5\n")


@pytest.mark.parametrize("line", ["B00000000{1},A{0}X,4", "A{0}X,B00000000{1},4"])
def test_product_codes_are_items_in_either_order(line, tmp_path):
    rows = [line.format(user, item) for user in range(5) for item in range(3)]
    (tmp_path / "reviews.csv").write_text("\n".join([*rows, rows[0][:-1] + "5"]))
    dataset, _ = load(DataSpec(ratings="reviews.csv"), Paths(tmp_path))
    assert (dataset.n_users, dataset.n_items) == (5, 3)
