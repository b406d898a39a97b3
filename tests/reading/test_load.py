import tomllib

import numpy as np
import pytest
import tomli_w

from fairrec.base import InputError
from fairrec.data.spec import DataSpec, OutputSpec
from fairrec.reading.load import Paths, describe, load
from fairrec.reading.propose import propose, propose_outputs
from fairrec.reading.tables import read_table

RATINGS = "user,item,rating\na,1,5\na,2,1\nb,1,4\nb,3,2\nc,2,5\n"


def values(dataset, name):
    column = dataset.attributes[name].values
    return column.astype(object).where(column.notna(), None).tolist()


@pytest.mark.parametrize("form", ["tsv", "jsonl", "parquet", "xlsx", "csv.gz", "dat", "inter"])
def test_the_examples_agree(examples, read, pairs, form):
    clean, other = (read((examples / f"ratings.{end}").read_bytes()) for end in ("csv", form))
    assert len(pairs(clean)) == 960
    assert pairs(other) == pairs(clean)
    np.testing.assert_array_equal(other.time, clean.time)


@pytest.mark.parametrize("name", ["plays.csv", "clicks.csv"])
def test_the_implicit_examples(examples, read, name):
    about = describe(read((examples / name).read_bytes()))
    assert (about["feedback"], about["relevant"]) == ("implicit", 960)


def test_a_zip_and_one_wide_file_give_the_same_attributes(examples, pairs):
    opener = Paths(examples)
    apart, filled = load(DataSpec(ratings="dataset.zip"), opener)
    joined, _ = load(DataSpec(ratings="ratings-with-attributes.csv"), opener)
    assert filled.files() == [f"dataset.zip/{name}.csv" for name in ("ratings", "users", "items")]
    assert list(apart.hashes) == sorted(filled.files())
    for name in ("gender", "age", "genres"):
        assert values(apart, name) == values(joined, name)
    saved = DataSpec(**tomllib.loads(tomli_w.dumps(filled.model_dump(exclude_none=True))))
    assert saved == filled
    assert pairs(load(saved, opener)[0]) == pairs(apart)


def test_a_heap_of_files_is_sorted_out(examples):
    names = [f"{name}.csv" for name in ("ratings", "heldout", "items", "lists", "scores")]
    tables = {name: read_table(examples / name, name) for name in names}
    tables["export.csv"] = read_table(examples / "users.csv", "export.csv")
    tables["weather.csv"] = read_table(b"day,rain\n1,0\n2,5\n", "weather.csv")
    assert propose(tables) == DataSpec(
        ratings="ratings.csv", users="export.csv", items="items.csv", heldout="heldout.csv"
    )
    assert propose_outputs(tables) == {"lists.csv": "lists", "scores.csv": "scores"}
    del tables["ratings.csv"], tables["heldout.csv"]
    assert propose(tables) == DataSpec(users="export.csv", items="items.csv")


def test_missing_values_and_spellings(read):
    users = "user,sex,country,religion,age,zip\na, f,NA,none,NA,01\nb,F,?,NULL,30,1\nz,F,DE,x,9,2\n"
    dataset = read(RATINGS, users=users)
    assert values(dataset, "sex") == ["F", "F", None]
    assert values(dataset, "country") == ["NA", None, None]
    assert values(dataset, "religion") == ["none", None, None]
    assert values(dataset, "age") == [None, 30, None]
    assert values(dataset, "zip") == ["01", "1", None]
    assert "2 of the 3 users in ratings are in users." in map(str, dataset.notes)


def test_a_poor_match_stops_unless_it_is_allowed(read):
    items = "item,kind\n001,x\n002,y\n3.0,z\n"
    with pytest.raises(InputError, match=r"Only 1 of the 3 items.*'001'.*min_match"):
        read(RATINGS, items=items)
    assert values(read(RATINGS, items=items, min_match=0.3), "kind") == [None, None, "z"]


def test_a_user_file_is_not_taken_for_an_item_file(read):
    with pytest.raises(InputError, match="which column is the item"):
        read(RATINGS, items="user_id,sex\n1,F\n2,M\n3,F\n")


def test_titles_dates_and_labels(read):
    items = 'id,title,out,genre\n1,2001 (1968),01/02/1999,"A, B"\n2,B (1995) (V),2 May 2003,B\n'
    dataset = read(RATINGS, items=items)
    assert list(dataset.item_names) == ["2001 (1968)", "B (1995) (V)", "3"]
    assert values(dataset, "year") == [1968, 1995, None]
    assert values(dataset, "out") == [1999, 2003, None]
    assert values(dataset, "genre") == ["A|B", "B", None]


def test_several_rows_for_an_id_are_labels_if_common_and_conflicts_if_rare(read):
    dataset = read(
        RATINGS,
        users="user,sex\na,F\na,M\nb,F\nb,f\nc,M\n",
        items="item,food\n1,y\n1,x\n2,x\n2,z\n3,y\n3,z\n",
    )
    assert values(dataset, "sex") == [None, "F", "M"]
    assert values(dataset, "food") == ["x|y", "x|z", "y|z"]


def test_columns_of_the_ratings_file_find_their_level(read):
    text = "user,item,sex,title,device\na,1,F,X (1990),tv\na,2,,Y (2000),pc\nb,1,M,X (1990),pc\n"
    dataset = read(text + "a,1,F,X (1990),pc\nb,2,M,Y (2000),tv\n", heldout="user,item\nb,3\nc,1\n")
    levels = describe(dataset)["attributes"]
    assert [levels[name] for name in ("sex", "year", "device")] == ["user", "item", "rating"]
    assert values(dataset, "device") == [None, "pc", "pc", "tv", None, None]
    assert list(dataset.item_names) == ["X (1990)", "Y (2000)", "3"]


def test_names_that_clash_are_told_apart(read):
    dataset = read(RATINGS, users="user,city,activity\na,x,y\nb,x,y\n", items="item,City\n1,z\n2,z")
    expected = {"user_city", "item_City", "user_activity", "activity", "popularity"}
    assert set(dataset.attributes) == expected


def test_outputs_keep_their_order_and_add_their_own_ids(read):
    lists = "user,item,score\nb,9,0.5\nb,1,\nd,1,-2\nb,9,0.1\n"
    dataset = read(RATINGS, lists=lists, users="user,sex\na,F\nb,F\nd,M\n")
    output = dataset.outputs[OutputSpec("lists", "lists")]
    assert (dataset.n_users, dataset.n_items, output.rank) == (3, 3, None)
    assert list(dataset.user_ids[output.user]) == ["b", "b", "d", "b"]
    assert list(dataset.item_ids[output.item]) == ["9", "1", "1", "9"]
    np.testing.assert_array_equal(output.score, [0.5, np.nan, -2, 0.1])
    assert values(dataset, "sex") == ["F", "F", None, "M"]
    with pytest.raises(InputError, match="Only 0 of the 1 users in lists"):
        read(RATINGS, lists="user,item\n0,1\n")
    with pytest.raises(InputError, match="which column is the score"):
        read(RATINGS, scores="user,item\na,1\n")


def test_lists_need_no_ratings(read):
    lists, items = "a,3,0\na,9,1\nb,3,0\nb,2,1\n", "item,kind\n1,x\n2,x\n3,y\n"
    dataset = read(lists=lists, items=items)
    assert (len(dataset.user), dataset.n_users, dataset.n_items) == (0, 0, 3)
    assert list(dataset.item_ids) == ["1", "2", "3", "9"]
    assert dataset.outputs[OutputSpec("lists", "lists")].rank.tolist() == [0, 1, 0, 1]
    assert list(dataset.attributes) == ["kind"]
    dataset = read(lists=lists, items=items, heldout="user,item\na,3\n")
    assert (dataset.n_users, dataset.n_items, dataset.heldout.tolist()) == (1, 3, [True])
    with pytest.raises(InputError, match="There are no ratings"):
        read(items=items)


def test_notes_hold_no_ids_or_cells(read):
    text = "user,item,plays,x\nSECRET,SECRET1,987654,SECRET\nSECRET,SECRET1,2,SECRET2\n,SECRET,1,\n"
    dataset = read("SECRET title\n" + text, users="user,y\nSECRET,SECRET\nSECRET,SECRET3\n")
    assert len(dataset.notes) > 5
    assert not any("SECRET" in note or "987" in note for note in map(str, dataset.notes))


def test_items_that_are_only_described_are_counted(read):
    dataset = read(RATINGS, items="item,seller\n1,x\n2,x\n3,y\n4,new\n5,new\n")
    assert any(
        note.startswith("2 items in items had neither a rating") for note in map(str, dataset.notes)
    )


def test_a_reading_for_no_file_is_reported(read):
    assert "ratngs" in str(read(RATINGS, reading={"ratngs": {"header": False}}).notes[-1])


def test_a_few_stray_cells_are_missing_and_counted(read):
    ratings = "user,item\n" + "".join(f"{n},{n % 3}\n" for n in range(40))
    rows = [f"{n},{20 + n},{20 + n},{1 + n % 2},2001-01-{1 + n % 20:02}" for n in range(38)]
    rows += ["38,k.A.,65+,X,soon", "39,thirty,30,1,2002-01-01"]
    dataset = read(ratings, users="\n".join(["user,age,band,sex,joined", *rows]))
    assert values(dataset, "age") == [*range(20, 58), None, None]
    assert values(dataset, "joined")[-3:] == [2001, None, 2002]
    assert "users: 'age' has 2 cells of text among its numbers, taken as missing." in map(
        str, dataset.notes
    )
    assert (values(dataset, "band")[-2], values(dataset, "sex")[-2]) == ("65+", "X")


def test_a_poor_match_blames_the_columns_where_they_are_the_cause(read):
    with pytest.raises(InputError, match=r"'item' of lists would match.*swapped") as error:
        read(RATINGS, lists="user,item\n1,a\n2,b\n3,c\n")
    assert "007" not in str(error.value)
    with pytest.raises(InputError, match="'code' of users would match"):
        read(RATINGS, users="id,code\n1,a\n2,b\n3,c\n")


@pytest.mark.parametrize(
    ("name", "text", "role"),
    [
        ("test.csv", RATINGS.replace("a,", "d,"), "heldout"),
        ("als.csv", "user,item,score\na,3,0.91\na,4,0.2\nb,2,0.7\n", "scores"),
        ("als.csv", "user,item,prediction\na,3,4\na,4,2\nb,2,3\n", "scores"),
        ("out.csv", "user,items\na,3 4\nb,2 4\n", "lists"),
        ("data.csv", "user,item,score\na,3,9\na,4,2\nb,2,7\n", "ratings"),
    ],
)
def test_a_file_by_itself_is_not_taken_for_training_data_unless_it_is(name, text, role):
    tables = {name: read_table(text.encode(), name)}
    roles = {key: name for key, value in propose(tables) if value == name}
    assert [*roles, *propose_outputs(tables).values()] == [role]
