import numpy as np
import pytest
from pydantic import ValidationError

from fairrec.base import InputError
from fairrec.data.divide import labels_of
from fairrec.data.groups import group_sizes, make_groups
from fairrec.data.spec import AttributeSpec

# User n rates items 1 to n, or all five.
RATINGS = "user,item\n" + "".join(f"{u},{i}\n" for u in range(1, 13) for i in range(1, 6) if i <= u)
USERS = "user,Sex,age,height,code,same\n" + "".join(
    f"{u},{'?' if u == 12 else 'MF'[u % 2]},{20 + u},{1.5 + u / 100:.2f},{u % 3},x\n"
    for u in range(1, 13)
)
ITEMS = "item,year,genres\n1,1980,A|B\n2,1990,B\n3,1991,AB\n4,2005,a\n5,,\n6,1900,C\n"


@pytest.fixture
def dataset(read):
    return read(RATINGS, users=USERS, items=ITEMS)


def groups(dataset, *specs, train=None):
    return make_groups(dataset, [AttributeSpec(**spec) for spec in specs], train)


@pytest.mark.parametrize(
    ("column", "how", "expected"),
    [
        ("sex", {}, {"F": 6, "M": 5}),
        ("code", {}, {"0": 4, "1": 4, "2": 4}),
        ("code", {"merge": {"some": [1, "2"]}}, {"some": 8, "0": 4}),
        ("age", {}, {"26 or less": 6, "27 or more": 6}),
        ("age", {"cuts": [5, 22, 30.5]}, {"6 to 22": 2, "23 to 30": 8, "31 or more": 2}),
        ("age", {"categories": True}, {str(age): 1 for age in range(21, 33)}),
        ("height", {"quantiles": [0.25]}, {"up to 1.53": 3, "over 1.53": 9}),
        ("year", {"cuts": [1990]}, {"1990 or earlier": 2, "1991 or later": 2}),
        ("genres", {"label": "b"}, {"B": 2, "not B": 2}),
        ("popularity", {}, {"least popular 80%": 4, "most popular 20%": 1}),
        ("activity", {"cuts": [2]}, {"2 ratings or fewer": 2, "3 ratings or more": 10}),
    ],
)
def test_ways_to_divide(dataset, column, how, expected):
    made = groups(dataset, {"column": column, **how})
    assert made.labels == tuple(expected)
    assert np.bincount(made.codes[made.codes >= 0]).tolist() == list(expected.values())
    assert made.codes.dtype == np.int16


def test_intersections(dataset):
    made = groups(dataset, {"column": "sex"}, {"column": "code", "merge": {"some": [1, 2]}})
    assert (made.name, made.level) == ("Sex × code", "user")
    assert made.labels == ("F & some", "F & code 0", "M & some", "M & code 0")
    assert made.codes.tolist() == [0, 2, 1, 2, 0, 3, 0, 2, 1, 2, 0, -1]
    made = groups(dataset, {"column": "sex"}, {"column": "year", "cuts": [1990]})
    assert made.level == "rating"
    assert made.of_rows(dataset)[:6].tolist() == [0, 2, 2, 0, 0, 1]


def test_popularity_is_counted_from_training_rows_only(read, dataset):
    default = groups(dataset, {"column": "popularity"})
    trained = groups(dataset, {"column": "popularity"}, train=dataset.item != 0)
    assert trained.labels == default.labels
    assert (default.codes.tolist(), trained.codes.tolist()) == ([1, 0, 0, 0, 0], [0, 1, 0, 0, 0])
    held = read(RATINGS, heldout="user,item\n" + "".join(f"{u},1\n" for u in range(1, 13)))
    assert groups(held, {"column": "popularity"}).codes.tolist() == trained.codes.tolist()


def test_sizes(read, dataset):
    year = {"column": "year", "cuts": [1991]}
    assert group_sizes(dataset, groups(dataset, year)).to_numpy().tolist() == [
        ["1991 or earlier", 12, 3, 33, False],
        ["1992 or later", 9, 1, 9, True],
    ]
    listed = read(lists="user,item\na,1\na,4\nb,1\n", items=ITEMS)
    assert group_sizes(listed, groups(listed, year))["users"].tolist() == [2, 2]  # all lists count


def test_no_attribute(dataset):
    made = groups(dataset)
    assert (made.labels, set(made.of_rows(dataset))) == ((), {-1})
    assert group_sizes(dataset, made).empty


def test_labels_on_offer(dataset):
    assert labels_of(dataset.attributes["genres"]) == ["A", "B", "AB"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"column": "colour"}, "On offer: Sex, age"),
        ({"column": "same"}, r"only one group \(x\)"),
        ({"column": "age", "cuts": [99]}, "only one group"),
        ({"column": "sex", "cuts": [1]}, "holds text"),
        ({"column": "sex", "merge": {"a": ["W"]}}, "has no value 'W'"),
        ({"column": "sex", "merge": {"a": ["F"], "b": ["f"]}}, "two groups"),
        ({"column": "genres", "label": "Z"}, "has no label 'Z'"),
        ({"column": "popularity", "label": "Z"}, "is a count"),
    ],
)
def test_bad_choices(dataset, spec, message):
    with pytest.raises(InputError, match=message):
        groups(dataset, spec)


def test_too_many_groups(read):
    dataset = read("user,item,note\n" + "".join(f"{n % 7},{n % 19},n{n}\n" for n in range(101)))
    assert not dataset.attributes["note"].suggested
    with pytest.raises(InputError, match="101 groups, and the limit is 100"):
        groups(dataset, {"column": "note"})


@pytest.mark.parametrize(
    "how", [{"cuts": [2, 1]}, {"quantiles": [50]}, {"cuts": [1], "label": "a"}]
)
def test_bad_specs(how):
    with pytest.raises(ValidationError):
        AttributeSpec(column="a", **how)
