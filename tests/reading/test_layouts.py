"""The same lists, written in every layout, come back the same."""

import json

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, run_audit
from fairrec.data.spec import OutputSpec
from tests.support import value


def random_lists(seed, ragged):
    """{user: items}, with ids that are numbers for an even seed and text for an odd one."""
    rng = np.random.default_rng(seed)
    user, item = (int, int) if seed % 2 == 0 else ("u{}".format, "doc-{}".format)
    size = rng.integers(3, 12)
    sizes = [size, size - 1, *rng.integers(1, size + 1, 10)] if ragged else [size] * 12
    return {
        user(n + 1): [item(i) for i in rng.choice(np.arange(20, 900), k, replace=False)]
        for n, k in enumerate(sizes)
    }


def scores(items):
    return [round(0.9 - place / 20, 2) for place in range(len(items))]


def scored(items):
    return list(zip(items, scores(items), strict=True))


def cells(lists, pack, columns=("user_id", "items")):
    return pd.DataFrame([(user, pack(items)) for user, items in lists.items()], columns=columns)


def joined(mark):
    return lambda items: mark.join(map(str, items))


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def columns(lists, name="{}"):
    table = pd.DataFrame({user: pd.Series(items, dtype=object) for user, items in lists.items()})
    return table.T.rename(columns=lambda n: name.format(n + 1))


def padded(lists, item, score):
    size = max(map(len, lists.values()))
    rows = [
        (user, *pair)
        for user, items in lists.items()
        for pair in scored(items) + [(item, score)] * (size - len(items))
    ]
    return pd.DataFrame(rows, columns=["user", "item", "score"])


def spark(lists):
    records = cells(lists, lambda items: [{"movieId": i, "rating": s} for i, s in scored(items)])
    return records.set_axis(["userId", "recommendations"], axis=1)


def wide_with_scores(lists):
    both = [
        columns(lists, "item_{}"),
        columns({u: scores(i) for u, i in lists.items()}, "score_{}"),
    ]
    return pd.concat(both, axis=1).to_csv(index_label="user")


LAYOUTS = {
    "an array in a DataFrame": lambda x: cells(x, np.array),
    "an array in Parquet": lambda x: cells(x, list, ["customer", "prediction"]).to_parquet(),
    "an array in JSON": lambda x: cells(x, list, ["user", "item"]).to_json(orient="records"),
    "a mapping in JSON": json.dumps,
    "a mapping of scores": lambda x: json.dumps({u: dict(scored(i)) for u, i in x.items()}),
    "pairs in JSON": lambda x: cells(x, scored).to_json(orient="records", lines=True),
    "pairs in a DataFrame": lambda x: cells(x, scored),
    "spaces": lambda x: cells(x, joined(" "), ["playlist_id", "track_ids"]).to_csv(index=False),
    "commas": lambda x: cells(x, joined(","), ["who", "what"]).to_csv(index=False),
    "pipes": lambda x: cells(x, joined("|")).to_csv(),
    "no header": lambda x: cells(x, joined(",")).to_csv(sep="\t", header=False, index=False),
    "Python's lists": lambda x: cells(x, list).to_csv(index=False),
    "NumPy's arrays": lambda x: cells(x, np.array).to_csv(index=False),
    "NumPy's scalars": lambda x: cells(x, lambda i: list(np.array(i))).to_csv(index=False),
    "tuples": lambda x: cells(x, scored).to_csv(index=False),
    "records as text": lambda x: spark(x).to_csv(index=False),
    "a tuple": lambda x: cells(x, tuple).to_csv(index=False),
    "a wrapper": lambda x: json.dumps({"model": "als", "data": cells(x, list).to_dict("records")}),
    "records with an id": lambda x: cells(
        x, lambda items: [{"id": i, "score": s} for i, s in scored(items)], ["user", "results"]
    ),
    "padded with -inf": lambda x: padded(x, 25, -np.inf).assign(rank=lambda r: r.index),
    "item:score": lambda x: lines(
        f"{user}\t[{','.join(f'{i}:{s}' for i, s in scored(items))}]" for user, items in x.items()
    ),
    "a line of items": lambda x: lines(joined(" ")([u, *items]) for u, items in x.items()),
    "numbered columns": lambda x: columns(x).to_csv(index_label="user"),
    "named columns": lambda x: columns(x, "Rec {}").rename_axis("user_id"),
    "pandas' own columns": lambda x: columns(x).rename(columns=lambda n: int(n) - 1).to_csv(),
    "columns with scores": wide_with_scores,
    "columns, no header": lambda x: columns(x).to_csv(header=False),
    "Spark's JSON": lambda x: spark(x).to_json(orient="records", lines=True),
    "Spark's Parquet": lambda x: spark(x).to_parquet(),
    "Personalize": lambda x: lines(
        json.dumps({"input": {"userId": u}, "output": {"recommendedItems": i, "scores": scores(i)}})
        for u, i in x.items()
    ),
    "TREC": lambda x: lines(
        f"{user} Q0 {item} {rank} {score} bm25"
        for user, items in x.items()
        for rank, (item, score) in enumerate(scored(items))
    ),
    "padded with -1": lambda x: padded(x, -1, 0.0).to_csv(index=False),
    "padded with the lowest float": lambda x: padded(x, 25, np.finfo("float32").min),
    "whole scores": lambda x: lines(
        f"{u}\t{item}\t{len(i) - n}" for u, i in x.items() for n, item in enumerate(i)
    ),
}


def lists_of(dataset):
    output = dataset.outputs[OutputSpec("lists", "lists")]
    by_score = np.zeros(len(output.user)) if output.score is None else -output.score
    order = np.argsort(by_score if output.rank is None else output.rank, kind="stable")
    items = pd.Series(dataset.item_ids[output.item[order]])
    return items.groupby(dataset.user_ids[output.user[order]]).agg(list).to_dict()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_lists(read, layout):
    for seed in range(4):
        lists = random_lists(seed, ragged=seed > 1)
        expected = {str(user): list(map(str, items)) for user, items in lists.items()}
        assert lists_of(read(lists=LAYOUTS[layout](lists))) == expected, seed


def test_zeros_that_only_end_lists_are_padding(read):
    text = "user,items\na,[11 12 13]\nb,[12 0 0]\nc,[13 11 0]\n"
    assert lists_of(read(lists=text))["c"] == ["13", "11"]
    assert lists_of(read(lists=text.replace("12 0 0", "0 12 11")))["c"] == ["13", "11", "0"]


@pytest.mark.parametrize(
    "items",
    [
        ["Paper Bridge (1995)", "Tide, The", "Salt 2"],
        ["AB 101", "CD 102", "EF 103"],
        ["v1|101|0", "v1|102|0", "v1|103|0"],
        ["shop:track:1", "shop:track:2", "shop:track:3"],
    ],
)
def test_ids_with_a_space_or_a_mark_stay_whole(read, items):
    one_each = pd.DataFrame({"user": list("abc"), "item": items})
    assert sorted(read(one_each.to_csv(index=False)).item_ids) == sorted(items)


@pytest.mark.parametrize(
    "items", [["Paper Bridge (1995)", "Tide, The"], ["shop:track:1", "shop:track:2"]]
)
@pytest.mark.parametrize("save", [pd.DataFrame.copy, pd.DataFrame.to_csv])
def test_such_ids_stay_whole_inside_a_list(read, items, save):
    lists = {"a": items, "b": items[::-1]}
    assert lists_of(read(lists=save(cells(lists, list)))) == lists


def test_a_gap_in_a_list_keeps_its_place(read):
    rows = pd.DataFrame({"user": ["a"], "items": [[None, "x", "y"]], "scores": [[0.9, None, 0.1]]})
    output = read(lists=rows).outputs[OutputSpec("lists", "lists")]
    np.testing.assert_array_equal([output.rank, output.score], [[2, 3], [np.nan, 0.1]])


def test_packed_lists_of_two_systems_do_not_blend(read):
    with pytest.raises(InputError, match="Column 'model'"):
        read(lists="user,model,items\na,x,11 12\na,y,13 14\nb,x,12 11\nb,y,14 15\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,items\na,[1 2 ... 9]\n", "cut short"),
        ("user,items\na,[]\n", "no rows"),
        ("user,items\na,\"[{'id': 'x', 'why': 'new'}]\"\n", "records written as text"),
    ],
)
def test_lists_that_cannot_be_recovered_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(lists=text)


def test_trec_judgements_count_every_grade_above_zero(tmp_path):
    (tmp_path / "run").write_text(
        "q1 Q0 a 0 2.5 x\nq1 Q0 b 0 3.5 x\nq2 Q0 a 0 1 x\nq2 Q0 c 0 0 x\n"
    )
    (tmp_path / "qrels").write_text("q1 0 b 1\nq1 0 a 0\nq2 0 a 2\nq2 0 c -1\n")
    stars = pd.DataFrame({"user": ["q1", "q2"] * 3, "item": list("caabbc"), "rating": [1, 5] * 3})
    for ratings in (None, stars):
        systems = {"x": {"lists": tmp_path / "run"}}
        done = run_audit(
            ratings, heldout=tmp_path / "qrels", systems=systems, evaluation={"list_size": 1}
        )
        assert value(done, "x", "ndcg") == 1


@pytest.mark.parametrize("mark", [" ", "\t", ","])
def test_adjacency_lists_are_ratings(read, pairs, mark):
    for seed in range(4):
        lists = random_lists(seed, ragged=True)
        text = lines(joined(mark)([user, *items]) for user, items in lists.items())
        expected = {(str(user), str(item)) for user, items in lists.items() for item in items}
        assert set(pairs(read(text))) == expected


def test_blocks_under_each_item_are_ratings(read, pairs):
    dataset = read("7: \n101,5,2004-01-02\n102,1,2004-01-03\n8:\n9:\r\n101,4,2005-01-02\n")
    assert pairs(dataset) == {("101", "7"): True, ("102", "7"): False, ("101", "9"): True}
    assert dataset.attributes["date"].values.tolist() == [2004, 2005, 2004]
    with pytest.raises(InputError, match="under item 7, a line has 2 cells"):
        read("7:\n101,5,2004-01-02\n102,1")


def test_a_layout_is_never_answered_by_dropping_lines(read, pairs):
    text = "ann tea\nbo tea jam\nann jam oil egg\ncy egg\ndi oil tea egg jam\ned jam tea oil\n"
    with pytest.raises(InputError, match='layout = "per_user"') as error:
        read(text)
    assert "skip_bad_rows" not in str(error.value)
    assert len(pairs(read(text, {"layout": "per_user"}))) == 14


def test_histories_may_repeat_an_item_or_start_with_their_length(read):
    assert len(read("1 20 21 20 22\n2 22 22\n3 23 24 23\n4 25 26 27 25 29\n").user) == 10
    assert read("3 20 21 22\n2 22 23\n3 23 24 25\n1 21\n").n_users == 4


@pytest.mark.parametrize("rows", ["a,5,3,1\nb,4,2,1\n", "a,50,,31\nb,,24,17\n"])
def test_a_matrix_is_not_taken_for_lists(read, rows):
    with pytest.raises(InputError, match="A matrix"):
        read("user,item1,item2,item3\n" + rows)


def test_words_in_the_one_row_of_each_user_are_asked_about(read):
    text = "user,item\na,tea jam\nb,jam oil\n"
    with pytest.raises(InputError, match="one item, or a list"):
        read(lists=text)
    for layout, expected in {"rows": ["tea jam"], "per_user": ["tea", "jam"]}.items():
        assert lists_of(read(lists=text, reading={"lists": {"layout": layout}}))["a"] == expected


@pytest.mark.parametrize(
    "order", [["system", "user", "rank"], ["user", "rank"], ["user", "system"]]
)
def test_two_systems_with_no_header_do_not_blend(read, order):
    rows = pd.DataFrame(
        [(u, 100 + 10 * s + r, r, "ab"[s]) for u in range(3) for s in range(2) for r in (1, 2)],
        columns=["user", "item", "rank", "system"],
    )
    with pytest.raises(InputError, match=r"more than one list|which column is the rank"):
        read(lists=rows.sort_values(order).to_csv(header=False, index=False))


def test_a_table_with_one_bad_line_is_no_adjacency_list(read):
    users = (
        "user,age,income\n" + lines(f"{n},{20 + n},{900 + n}" for n in range(9)) + "9,5\n10,30,700"
    )
    with pytest.raises(InputError, match="line 11: found 2 cells"):
        read("user,item\n1,1\n", users=users)
