"""Public data sets open with no settings and give their known counts."""

from functools import cache

import pytest

from fairrec.data.groups import group_sizes, make_groups
from fairrec.data.spec import AttributeSpec, DataSpec
from fairrec.reading.load import Paths, describe, load


@cache
def opened(folder, name):
    return load(DataSpec(ratings=name), Paths(folder))[0]


@pytest.mark.parametrize(
    ("name", "counts", "feedback"),
    [
        ("ml-1m", (1_000_209, 6040, 3706), "explicit"),
        ("ml-100k", (100_000, 943, 1682), "explicit"),
        ("ml-latest-small", (100_836, 610, 9724), "explicit"),
        ("uci-restaurant", (1161, 138, 130), "explicit"),
        ("lastfm-2k", (92_834, 1892, 17_632), "implicit"),
        ("itm-rec", (4798, 454, 70), "explicit"),
    ],
)
def test_counts(real_data, name, counts, feedback):
    about = describe(opened(real_data, name))
    assert (about["ratings"], about["users"], about["items"]) == counts
    assert about["feedback"] == feedback


@pytest.mark.parametrize(
    ("name", "spec", "ratings"),
    [
        ("ml-1m", AttributeSpec(column="Gender"), [246_440, 753_769]),
        ("ml-1m", AttributeSpec(column="year", cuts=[1990]), [456_683, 543_526]),
        ("ml-100k", AttributeSpec(column="gender"), [25_740, 74_260]),
    ],
)
def test_groups(real_data, name, spec, ratings):
    dataset = opened(real_data, name)
    assert group_sizes(dataset, make_groups(dataset, [spec]))["ratings"].tolist() == ratings


def test_particulars(real_data):
    small, latest = opened(real_data, "ml-100k"), opened(real_data, "ml-latest-small")
    assert small.relevant.sum() == 55_375
    assert small.attributes["release_date"].values.isna().sum() == 1
    assert latest.attributes["year"].values.isna().sum() == 13
    restaurants = opened(real_data, "uci-restaurant")
    assert restaurants.scale.values == (0, 1, 2)
    assert "none" in set(restaurants.attributes["religion"].values)
    assert {"price", "Rcuisine"} <= set(restaurants.attributes)
    students = opened(real_data, "itm-rec")
    assert make_groups(students, [AttributeSpec(column="gender")]).labels == ("0", "1")
