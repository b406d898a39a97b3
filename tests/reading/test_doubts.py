"""A guess that would be absurd is either avoided or asked about, and the answer settles it."""

import pytest

from fairrec import InputError
from fairrec.reading.columns import guess_columns
from fairrec.reading.tables import read_table
from tests.reading.test_layouts import lines, lists_of

GRID = [(user, item) for user in range(11, 21) for item in range(4)]


def isbn(n):
    digits = f"0{316 + n}12345"
    check = sum(int(digit) * place for place, digit in enumerate(digits, 1)) % 11
    return digits + "0123456789X"[check]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (lines(f"{isbn(i)},{u},{i + 1},14000000{u}" for u, i in GRID), (40, 10, 4)),
        (lines(f"055000001{i},A{u}QX7TRW2M,{i + 1}" for u, i in GRID), (40, 10, 4)),
        (lines(f"00000000{u},{100 + i},{i + 1}" for u, i in GRID), (40, 10, 4)),
        (lines(f"{u};{u}0{i};{i + 1}" for u, i in GRID) + "20;77.7;3\n", (41, 10, 41)),
        (lines(f"{n}\t{50 + n % 7}\t1\t0" for n in range(20)), (20, 20, 7)),
        (lines(f"{n}\t{50 + n % 7}\t{1 + n % 5}\t9783007{n:02}" for n in range(20)), (20, 20, 7)),
    ],
    ids=["ISBNs", "reviewers", "padded users", "one typo", "constants", "one row each"],
)
def test_users_and_items_are_told_apart_with_no_header(read, text, shape):
    dataset = read(text)
    assert (len(dataset.user), dataset.n_users, dataset.n_items) == shape


@pytest.mark.parametrize(
    ("text", "reason", "answer"),
    [
        (
            lines(f"{u},web,{100 + i}" for u, i in GRID),
            "same one item",
            {"item": "column 3"},
        ),
        (
            "user,product,code\n" + lines(f"{u},films,x{i}" for u, i in GRID),
            "same one item",
            {"item": "code"},
        ),
        (
            lines(f"{u},{1 + (u + i) % 5},{100 + i}" for u, i in GRID),
            "like stars",
            {"item": "column 3"},
        ),
        (
            "user,item,rating\n" + lines(f"{u},{1 + (u + i) % 5},{200 + i}" for u, i in GRID),
            "like stars",
            {"item": "rating", "rating": "item"},
        ),
        (
            lines(f"055000001{i},{u},{i + 1}" for u, i in GRID),
            "like ISBNs",
            {"user": "column 2"},
        ),
    ],
)
def test_absurd_ids_are_asked_about(read, text, reason, answer):
    with pytest.raises(InputError, match=reason):
        read(text)
    dataset = read(text, answer)
    assert (dataset.n_users, dataset.n_items) == (10, 4)


@pytest.mark.parametrize(
    ("header", "numbers", "reason", "answers"),
    [
        ("user,item,rank", (3, 2, 1), "falls", ({"score": "rank"}, {"rank": "rank"})),
        ("user,item,score", (0.1, 0.2, 0.3), "rises", ({"rank": "score"}, {"score": "score"})),
    ],
)
def test_an_order_that_may_be_reversed_is_asked_about(read, header, numbers, reason, answers):
    text = lines(
        [header, *(f"{u},{i},{n}" for u in "ab" for i, n in zip("xyz", numbers, strict=True))]
    )
    with pytest.raises(InputError, match=reason):
        read(lists=text)
    orders = [lists_of(read(lists=text, reading={"lists": answer}))["a"] for answer in answers]
    assert orders == [list("xyz"), list("zyx")]


def test_falling_ranks_stand_where_scores_confirm_them(read):
    text = "user,item,rank,score\na,x,2,0.1\na,y,1,0.9\nb,x,2,0.2\nb,y,1,0.3\n"
    assert lists_of(read(lists=text))["a"] == ["y", "x"]


def test_whole_numbers_in_no_order_and_under_no_name_are_asked_about(read):
    with pytest.raises(InputError, match="which column is the rank"):
        read(lists="a,x1,2\na,x2,1\na,x3,3\nb,x1,1\nb,x2,3\nb,x3,2\n")


def test_the_one_column_of_dates_is_the_time_unless_it_describes_items(read):
    def dated(day):
        return "when,user,item\n" + lines(f"2024-03-{day(u, i):02},{u},{i}" for u, i in GRID)

    assert read(dated(lambda user, item: user + item)).time is not None
    assert read(dated(lambda user, item: 1 + item)).time is None


def test_an_events_value_is_a_rating(read):
    text = "USER_ID,ITEM_ID,EVENT_VALUE\n" + lines(f"{u},x{i},{i + 2}" for u, i in GRID)
    assert read(text).relevant.sum() == 20


@pytest.mark.parametrize(("last", "score"), [("click", ""), ("note", "propensity_score")])
def test_a_propensity_is_no_score_in_a_log(last, score):
    table = read_table(f"user,item,position,propensity_score,{last}\n1,7,1,0.3,0\n".encode(), "f")
    assert guess_columns(table, "lists")["score"] == score
