import threading

import numpy as np
import pandas as pd
import pytest

import fairrec
from fairrec import InputError
from fairrec.models import Popular
from fairrec.models.scorer import Factors
from tests.support import YEAR, small_frames, value

QUICK = {"folds": 2, "resamples": 0, "try_remedies": False}


class MostLiked:
    """The built-in `popular`, in pandas."""

    def fit(self, ratings):
        assert not hasattr(self, "ratings"), "folds share an object"
        self.ratings = ratings
        counts = ratings.groupby("item")["relevant"].agg(["sum", "size"]).reset_index()
        self.order = counts.sort_values(["sum", "size", "item"], ascending=[False, False, True])

    def recommend(self, users, k):
        pairs = pd.DataFrame({"user": users}).merge(self.order[["item"]], how="cross")
        pairs = pairs.merge(self.ratings, how="left")
        lists = pairs[pairs["rating"].isna()].groupby("user").head(k)[["user", "item"]]
        return lists.assign(rank=lists.groupby("user").cumcount() + 1)


def audit(systems, frames=None, evaluation=QUICK, **more):
    return fairrec.run_audit(
        **frames or small_frames(), attribute=YEAR, systems=systems, evaluation=evaluation, **more
    )


def test_it_is_audited_like_the_same_built_in_model(tmp_path):
    mine, steps = MostLiked(), [{"kind": "balance"}]
    done = audit(
        {"mine": mine, "popular": {"model": "popular"}, "fixed": {"model": mine, "steps": steps}}
    )
    lists = {name: rows.iloc[:, 1:].values for name, rows in done.lists().groupby("system")}
    np.testing.assert_array_equal(lists["mine"], lists["popular"])
    assert value(done, "mine", "ndcg") == value(done, "popular", "ndcg") > 0
    assert value(done, "fixed", "exposure_gap") < 0.005 < value(done, "mine", "exposure_gap")
    assert not hasattr(mine, "ratings") and len(done.frontier("mine")) > 10

    done.write(tmp_path)
    assert "Your own model (name = MostLiked)" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="MostLiked is a Python object"):
        fairrec.run_spec(tmp_path / "audit.toml")


@pytest.mark.parametrize("split", ["random", "time"])
@pytest.mark.parametrize("as_id", [int, str, "u{:04}".format, "file"])
def test_it_gets_each_folds_training_rows_in_her_ids(as_id, split, tmp_path):
    frames, given = small_frames(), []
    ratings = frames["ratings"][["user", "item", "rating"]]
    ratings = ratings.assign(rating=ratings["rating"] - 0.1, time=np.arange(len(ratings)) + 10**9)
    if as_id == "file":
        ratings.to_csv(source := tmp_path / "ratings.csv", index=False)
    else:
        source = ratings = ratings.assign(user=ratings["user"].map(as_id))

    class Spy(MostLiked):
        def fit(self, ratings):
            given.append(ratings.copy())
            super().fit(ratings)

    systems = {"mine": Spy(), "popular": {"model": "popular"}}
    data = {"ratings": source, "items": frames["items"]}
    scores = audit(systems, data, QUICK | {"split": split}, relevant_from=3.5).scores()

    def triples(rows):
        return set(zip(rows["user"], rows["item"], rows["rating"], strict=True))

    expected = []
    for _, held in scores.groupby("fold"):
        pairs = pd.MultiIndex.from_frame(ratings[["user", "item"]].astype(str))
        expected.append(triples(ratings[~pairs.isin(held.set_index(["user", "item"]).index)]))
    assert len(given) == len(expected) and all(triples(rows) in expected for rows in given)
    assert (given[0]["relevant"] == (given[0]["rating"] > 3.5)).all()
    assert given[0]["time"].min().year == 2001


def test_changed_code_is_never_answered_from_the_cache():
    def systems(sign):
        class Mine(MostLiked):
            def fit(self, ratings):
                super().fit(ratings)
                self.order = self.order[::sign]

        class Subclass(Popular):
            def fit(self, training, progress=None):
                counts = sign * training.popularity[:, None].astype("f4")
                return Factors(np.ones((training.n_users, 1), "f4"), counts)

        return {f"mine {sign}": Mine(), f"subclass {sign}": {"model": Subclass()}}

    runs = [audit(systems(1), cache=True), audit(systems(-1), cache=True)]
    together = audit(systems(1) | systems(-1), cache=True)
    for name in ("mine", "subclass"):
        good, bad = (
            value(run, f"{name} {s}", "ndcg") for run, s in zip(runs, (1, -1), strict=True)
        )
        assert good > 2 * bad
        assert [value(together, f"{name} {sign}", "ndcg") for sign in (1, -1)] == [good, bad]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: None, "must return a DataFrame .* returned a NoneType"),
        (lambda t: t.drop(columns="rank"), "It has: 'user', 'item'"),
        (lambda t: t[:0], "returned no rows"),
        (lambda t: t.assign(item=t["item"] + 5000), "items that are not in the ratings.*positions"),
        (lambda t: t.assign(user=-t["user"]), "users that were not asked for"),
        (lambda t: t.assign(item=None), "a row with no item"),
        (lambda t: t.groupby("user", as_index=False).agg(list), "several items in a cell"),
        (lambda t: t.assign(rank="top"), "not a number"),
        (lambda t: t.assign(rank=1), "two items at one rank"),
    ],
)
def test_a_bad_return_value_is_named(spoil, message):
    class Mine(MostLiked):
        def recommend(self, users, k):
            return spoil(super().recommend(users, k))

    with pytest.raises(InputError, match=f"System “mine”: Mine.recommend .*{message}"):
        audit({"mine": Mine()})


def test_other_mistakes_are_named():
    with pytest.raises(InputError, match="This DataFrame has no fit or recommend"):
        audit({"mine": small_frames()["ratings"]})
    with pytest.raises(InputError, match="your own model gives lists"):
        audit({"mine": {"model": MostLiked(), "steps": [{"kind": "align"}]}})

    class Locked(MostLiked):
        def __init__(self):
            self.lock = threading.Lock()

    with pytest.raises(InputError, match=r"cannot be copied .* Pass a function"):
        audit({"mine": Locked()})
    assert value(audit({"mine": lambda: Locked()}), "mine", "ndcg") > 0

    class Broken(MostLiked):
        def recommend(self, users, k):
            raise KeyError("hers")

    with pytest.raises(KeyError, match=r"fairrec was calling Broken\.recommend"):
        audit({"mine": Broken()})


def test_users_with_no_training_rows_are_asked_for_apart():
    class Strict(MostLiked):
        def recommend(self, users, k):
            self.ratings.set_index("user").loc[users]
            return super().recommend(users, k)

    frames = small_frames()
    held = (frames["ratings"]["user"] <= 10) | (frames["ratings"].index % 5 == 0)
    frames |= {"ratings": frames["ratings"][~held], "heldout": frames["ratings"][held]}
    done = audit({"open": MostLiked(), "strict": Strict()}, frames)
    assert (value(done, "open", "no_list"), value(done, "strict", "no_list")) == (0, 10)
    assert any("Strict.recommend failed with KeyError" in note for note in done.notes)
