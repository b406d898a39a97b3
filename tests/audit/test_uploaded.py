"""The user's own system, on tables small enough to check by eye."""

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, list_metrics, run_audit
from fairrec.charts.tables import NEEDS_HELDOUT
from tests.support import YEAR, frame, small_frames, value

RATINGS = frame("user item rating", "a v 5", "a w 1", "b x 5", "b v 2", "c y 5", "d z 4")
HELD = frame("user item rating", "a x 5", "a x 5", "a y 4", "b y 5", "b z 1", "c v 5", "d v 2")
USERS = frame("user gender", "a F", "b M", "c F", "d M")


def audit(lists, kind="lists", **more):
    settings = {
        "heldout": HELD,
        "users": USERS,
        "attribute": "gender",
        "evaluation": {"list_size": 2},
    }
    return run_audit(RATINGS, **settings | more, systems={"mine": {kind: lists}})


def listed(done):
    return {user: list(rows["item"]) for user, rows in done.lists().groupby("user")}


def test_lists_are_sorted_and_cut_and_a_user_without_one_scores_zero():
    done = audit(frame("user item rank", "a y 2", "a x 1", "a z 0", "b y 0", "b new 1", "d v 0"))
    assert listed(done) == {"a": ["z", "x"], "b": ["y", "new"], "d": ["v"]}
    second = 1 / np.log2(3)
    assert value(done, "mine", "ndcg") == pytest.approx((second / (1 + second) + 1 + 0) / 3)
    assert value(done, "mine", "precision") == pytest.approx((0.5 + 0.5 + 0) / 3)
    assert value(done, "mine", "recall") == pytest.approx((0.5 + 1 + 0) / 3)
    assert [value(done, "mine", "no_list", group) for group in "FM"] == [1, 0]
    assert value(done, "mine", "coverage") == 4 / 5
    assert value(done, "mine", "mil") == 1
    notes = " ".join(done.notes)
    for said in (
        "Ranks start at 0",
        "1 user had a short list, or one that repeats an item.",
        "1 listed item lay outside",
        "1 row lay beyond",
    ):
        assert said in notes


def test_a_repeat_is_shown_but_hits_once_and_a_doubled_row_takes_no_slot():
    done = audit(frame("user item rank", "a x 1", "a x 2", "a y 3", "b y 1", "b y 1", "b x 2"))
    assert listed(done) == {"a": ["x", "x"], "b": ["y", "x"]}
    assert value(done, "mine", "precision") == pytest.approx((0.5 + 0.5 + 0) / 3)
    assert "1 repeat of an item" in " ".join(done.notes)
    assert "1 row only repeated another" in " ".join(done.notes)
    assert "1 listed item had been rated" in " ".join(done.notes)


def test_scores_skip_rated_items_and_keep_every_digit():
    big = 10**12
    scores = pd.DataFrame(
        {
            "user": list("aaaab"),
            "item": list("vxyzy"),
            "score": [big + 9, big + 1, big + 2, None, -5],
        }
    )
    done = audit(scores, "scores")
    assert listed(done) == {"a": ["y", "x"], "b": ["y"]}
    notes = " ".join(done.notes)
    assert "1 row had no score" in notes and "3 of 6 held-out ratings have no score" in notes


def test_accuracy_is_never_computed_against_training_rows():
    done = audit(frame("user item rank", "a v 1", "a x 2", "b x 1", "b y 2"), heldout=None)
    assert not {"ndcg", "precision", "recall", "auc"} & set(done.metrics["metric"])
    assert done.overview()["NDCG ↑"].tolist() == [NEEDS_HELDOUT]
    assert value(done, "mine", "mil") == 0.5


def test_lists_and_attributes_alone_give_exposure_and_diversity():
    lists, items = (
        frame("user item rank", "a x 1", "a y 2", "b x 1", "b z 2"),
        frame("item maker", "x p", "y q", "z q", "w q"),
    )
    done = run_audit(
        items=items,
        attribute="maker",
        systems={"mine": {"lists": lists}},
        evaluation={"list_size": 2},
    )
    assert value(done, "mine", "exposure_share", "p") == pytest.approx(1 / (1 + 1 / np.log2(3)))
    assert value(done, "mine", "coverage") == 0.75


def test_steps_need_candidates():
    lists = frame("user item rank", "a x 1", "a y 2", "b y 1", "b z 2")
    with pytest.raises(InputError, match="“mine”: popularity needs more candidates than the 2"):
        run_audit(
            RATINGS,
            systems={"mine": {"lists": lists, "steps": [{"kind": "popularity"}]}},
            evaluation={"list_size": 2},
        )


@pytest.fixture(scope="module")
def split():
    frames = small_frames()
    held = frames["ratings"].sample(frac=0.25, random_state=0)
    frames["ratings"] = frames["ratings"].drop(held.index)
    return frames | {"heldout": held, "attribute": YEAR}


def test_a_built_in_system_uploaded_again_gets_the_same_numbers(split):
    inside = run_audit(**split, systems={"x": {"model": "p3alpha"}})
    lists = inside.lists()[["user", "item", "rank"]].sample(frac=1, random_state=0)
    outside = run_audit(**split, systems={"x": {"lists": lists}})
    both = outside.metrics.merge(inside.metrics, on=["system", "metric", "group"])
    assert len(both) == len(outside.metrics) > 20
    np.testing.assert_allclose(both[["value_x", "low_x"]], both[["value_y", "low_y"]])

    truth = split["heldout"].query("rating >= 4").astype(str)
    quick = list_metrics(
        lists, truth, set(map(str, pd.concat([split["ratings"], split["heldout"]])["item"]))
    )
    assert quick == pytest.approx({name: value(inside, "x", name) for name in quick})


def test_steps_work_on_uploaded_scores(split):
    rng, year = np.random.default_rng(0), split["items"]["title"].str[-5:-1].astype(int)
    scores = pd.MultiIndex.from_product([split["users"]["user"], split["items"]["item"]]).to_frame(
        index=False
    )
    scores["score"] = rng.normal(size=len(scores)) + np.tile(year <= 1990, len(split["users"])) - 50
    steps = {
        "aligned": {"kind": "align"},
        "balanced": {"kind": "balance"},
        "spread": {"kind": "diversify", "mil": 0.88},
    }
    done = run_audit(
        **split,
        systems={"raw": {"scores": scores}}
        | {n: {"scores": scores, "steps": [s]} for n, s in steps.items()},
    )
    assert value(done, "raw", "ks") > 0.3
    assert 0.01 < value(done, "aligned", "ks") < 0.15
    assert value(done, "balanced", "exposure_gap") < 0.005
    assert value(done, "spread", "mil") >= 0.88
    assert value(done, "spread", "auc") == value(done, "raw", "auc")


def test_list_metrics_refuses_ids_of_two_types():
    lists = pd.DataFrame({"user": [1], "item": [1], "rank": [1]})
    with pytest.raises(InputError, match="item ids are numbers and others text"):
        list_metrics(lists, pd.DataFrame({"user": [1], "item": ["1"]}), [1])


def sampled(split, samples, pick=lambda held: held, users=slice(None)):
    """Random scores for some held-out pairs, and for so many other items per user."""
    rng, held = np.random.default_rng(0), pick(split["heldout"])
    others = pd.DataFrame({"user": split["users"]["user"].repeat(samples)})
    scores = pd.concat(
        [held[["user", "item"]], others.assign(item=rng.integers(1, 91, len(others)))]
    )
    scores = scores.drop_duplicates()
    scores = scores[scores["user"].isin(split["users"]["user"][users])]
    return {"x": {"scores": scores.assign(score=rng.random(len(scores)))}}


def liked(held):
    return held[held["rating"] >= 4]


@pytest.mark.parametrize(
    "how",
    [
        {"samples": 0},
        {"samples": 10},
        {"samples": 60},
        {"samples": 10, "users": slice(3, None)},
        {"samples": 10, "users": slice(None, None, 2)},
        {"samples": 10, "users": slice(3)},
        {"samples": 10, "pick": liked},
        {"samples": 10, "pick": lambda held: held[held["item"] % 20 > 0]},
        {"samples": 5, "pick": lambda held: liked(held).groupby("user").head(1)},
    ],
    ids=["alone", "10", "60", "2% unscored", "half", "few", "liked", "some items", "one each"],
)
def test_scores_picked_from_the_heldout_rows_make_no_lists(split, how):
    done = run_audit(**split, systems=sampled(split, **how))
    assert not {"ndcg", "coverage"} & set(done.metrics["metric"]) and done.lists().empty
    assert "picked from the held-out rows" in " ".join(done.notes)
    if how == {"samples": 10}:
        assert value(done, "x", "auc") == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("depth", [3, 10, 25, 45, 60])
def test_a_recommenders_own_best_candidates_are_not_taken_for_samples(split, depth):
    settings = {"list_size": depth, "resamples": 0}
    best = run_audit(**split, systems={"x": {"model": "p3alpha"}}, evaluation=settings).lists()
    scores = best[["user", "item"]].assign(score=-best["rank"])
    assert value(run_audit(**split, systems={"x": {"scores": scores}}), "x", "ndcg") > 0.1


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-50, 0), (1e60, 0)])
def test_steps_do_not_mind_the_scale_of_scores(split, scale, offset):
    pairs = pd.MultiIndex.from_product([split["users"]["user"], split["items"]["item"]]).to_frame(
        index=False
    )
    score = np.random.default_rng(0).normal(size=len(pairs)) + pairs["item"] / 50
    steps = [{"kind": "align"}, {"kind": "diversify", "strength": 2}, {"kind": "balance"}]
    plain, odd = (
        run_audit(**split, systems={"x": {"scores": pairs.assign(score=s), "steps": steps}})
        for s in (score, score * scale + offset)
    )
    for metric in ("auc", "ks", "ndcg", "mil", "exposure_gap"):
        assert value(odd, "x", metric) == pytest.approx(value(plain, "x", metric), abs=0.005)


def test_a_finding_counts_the_users_who_have_a_score(split):
    users = split["users"].groupby("gender").head(20)
    scores = users.merge(split["items"][["item"]], how="cross")
    scores["score"] = np.random.default_rng(0).normal(scores["gender"] == "Men")
    done = run_audit(
        **split | {"attribute": "gender"},
        systems={"x": {"scores": scores[["user", "item", "score"]]}},
    )
    assert "from 20 and 20 users" in next(f.detail for f in done.findings if f.topic == "scores")
