"""The same rows give the same lists, whether or not their file counts as a log."""

import numpy as np
import pandas as pd
import pytest

from fairrec import list_metrics, run_audit
from fairrec.data import lists as builder
from fairrec.reading import blocks
from fairrec.rerank_files import rerank_files
from tests.support import frame, value

ITEMS = pd.DataFrame({"item": range(30), "kind": np.resize(["a", "b", "c"], 30)})


def audit(rows, size=10, system=None, **data):
    return run_audit(
        items=ITEMS,
        attribute="kind",
        systems={"x": {"lists": rows} | (system or {})},
        evaluation={"resamples": 0, "list_size": size},
        **data,
    )


def shown(done):
    return sorted(done.lists()[["user", "rank", "item"]].astype(int).itertuples(False, None))


def served(rng):
    """Lists of 25 users with gaps and repeated items. `position` is where each row belongs."""
    rows = pd.MultiIndex.from_product([range(25), range(1, 13)], names=["user", "position"])
    rows = rows.to_frame(index=False).assign(item=rng.integers(1, 30, len(rows)))
    keep = (rng.random(len(rows)) < 0.7) | (rows["user"] == 0)
    return rows[keep].reset_index(drop=True)


def closed(rows):
    return rows.assign(position=rows.groupby("user").cumcount() + 1)


def with_marker(rows, marker):
    unranked = rows[rows["user"] == 3][: 1 if marker == 0 else 3].assign(rank=marker, position=0)
    return pd.concat([rows.assign(rank=rows["position"]), unranked])


def padded(rows, **padding):
    rows = closed(rows).assign(rank=lambda r: r["position"], score=lambda r: 1 / r["position"])
    filler = rows.groupby("user").tail(1).assign(position=0, **padding)
    fillers = [filler.assign(rank=filler["rank"] + n) for n in (1, 2)]
    return pd.concat([rows, *fillers]).sort_values(["user", "rank"])


def twice(rows):
    return pd.concat([rows, rows[::9]])


SAVED = {
    "from 1": lambda r: r.assign(rank=r["position"]),
    "from 0": lambda r: r.assign(rank=r["position"] - 1),
    "from 101": lambda r: r.assign(rank=r["position"] + 100),
    "from a million": lambda r: r.assign(rank=r["position"] + 10**6),
    "from -20": lambda r: r.assign(rank=r["position"] - 21),
    "in tens": lambda r: closed(r).assign(rank=r["position"] * 10),
    "far apart": lambda r: closed(r).assign(rank=r["position"] ** 2 * 301 + r["user"] % 2),
    "numbered through": lambda r: closed(r).assign(rank=r.index),
    "-1 for none": lambda r: with_marker(r, -1),
    "blank for none": lambda r: with_marker(r, np.nan),
    "a stray 0": lambda r: with_marker(closed(r), 0),
    "rows twice": lambda r: twice(r.assign(rank=r["position"])),
    "scores": lambda r: closed(r).assign(score=-r["position"] / 7),
    "scores, and rows twice": lambda r: twice(closed(r).assign(score=-r["position"] / 7)),
    "padded with -1": lambda r: padded(r, item=-1),
    "padded with -inf": lambda r: padded(r, score=-np.inf),
    "padded with -inf, and no rank": lambda r: padded(r, score=-np.inf).drop(columns="rank"),
}
IN_FILE_ORDER = {
    "padded with 0": lambda r: padded(r, item=0),
    "tied scores": lambda r: closed(r.drop_duplicates(["user", "item"])).assign(
        score=lambda rows: -(rows["position"] // 3)
    ),
    "no rank or score": lambda r: closed(r.drop_duplicates(["user", "item"])),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", SAVED | IN_FILE_ORDER)
def test_lists_and_exposure_equal_pandas_with_or_without_clicks_in_any_order(
    way, seed, monkeypatch
):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 100)
    monkeypatch.setattr(builder, "ROWS_AT_ONCE", 50)
    rng, size = np.random.default_rng(seed), [3, 8, 10][seed]
    rows = (SAVED | IN_FILE_ORDER)[way](served(rng)).reset_index(drop=True)
    truth = rows[rows["position"].between(1, size)].drop_duplicates(["user", "position"])
    expected = sorted(truth[["user", "position", "item"]].itertuples(False, None))
    exposure = (1 / np.log2(truth["position"] + 1)).groupby(truth["item"] % 3).sum()
    liked = truth.groupby("user").sample(1, random_state=seed)[["user", "item"]]
    first_hit = truth.merge(liked).groupby("user")["position"].min()
    ndcg = (1 / np.log2(first_hit + 1)).mean()

    rows = rows.drop(columns="position")
    orders = [rows] if way in IN_FILE_ORDER else [rows, rows.sample(frac=1, random_state=seed)]
    for ordered in orders:
        # Naming the column keeps a shuffled file from being asked which way its order runs.
        reading = {"x.lists": {role: role for role in ("rank", "score") if role in rows}}
        plain, log = (
            audit(saved, size, heldout=liked, reading=reading)
            for saved in (ordered, ordered.assign(click=0))
        )
        assert [x.result.spec.data.reading["x.lists"].log for x in (plain, log)] == [False, True]
        for done in (plain, log):
            assert shown(done) == expected
            shares = [value(done, "x", "exposure_share", kind) for kind in "abc"]
            assert shares == pytest.approx(list(exposure / exposure.sum()))
            assert value(done, "x", "ndcg") == pytest.approx(ndcg)
        both = plain.metrics.merge(log.metrics, on=["metric", "group"])
        assert len(both) == len(plain.metrics)
        np.testing.assert_allclose(both["value_x"], both["value_y"])
        if "rank" in rows and "padded" not in way:
            quick = list_metrics(ordered, liked, ITEMS["item"], size)
            assert quick == pytest.approx({name: value(plain, "x", name) for name in quick})


@pytest.mark.parametrize("more", [{}, {"click": 0}])
@pytest.mark.parametrize(
    ("ranks", "positions", "said"),
    [
        ([1, 2, 3, 4], [1, 2, 3, 4], None),
        ([1, 2, 9, 10], [1, 2, 9, 10], "2 lists had gaps"),
        ([1, 3, 5, 7], [1, 3, 5, 7], "2 lists had gaps"),
        ([1, 2, 3, 14], [1, 2, 3], "2 lists had gaps"),
        ([2, 3, 4, 5], [2, 3, 4, 5], "2 lists had gaps"),
        ([101, 102, 103, 104], [1, 2, 3, 4], "start at 101"),
        ([10, 20, 40, 50], [1, 2, 3, 4], "all multiples of 10"),
    ],
)
def test_a_note_says_whether_gaps_were_kept_or_closed(ranks, positions, said, more):
    rows = pd.DataFrame({"user": np.repeat([1, 2], 4), "item": range(1, 9), "rank": ranks * 2})
    done = audit(rows.assign(**more))
    assert [rank for user, rank, _ in shown(done) if user == 1] == positions
    notes = [note for note in done.notes if "gaps" in note or "start at" in note]
    assert [said in note for note in notes] == [True] * bool(said)


def test_deep_candidates_need_no_note_and_fractions_order_a_plain_list():
    deep = pd.DataFrame({"user": np.repeat([1, 2], 500), "item": np.tile(np.arange(1, 501), 2)})
    done = run_audit(systems={"x": {"lists": deep.assign(rank=deep["item"])}})
    assert len(done.lists()) == 20 and not any("gaps" in note for note in done.notes)
    done = audit(frame("user item rank", "1 5 0.1", "1 6 2.5", "2 6 0.3", "2 7 0.4"))
    assert shown(done) == [(1, 1, 5), (1, 2, 6), (2, 1, 6), (2, 2, 7)]


@pytest.mark.parametrize("more", [{}, {"click": 0}])
def test_lists_that_lie_wholly_beyond_the_list_size_are_empty_and_say_so(more):
    done = audit(frame("user item rank", "1 1 6", "1 2 7", "2 2 6", "2 3 7").assign(**more), 3)
    assert not shown(done) and any("2 lists had gaps" in note for note in done.notes)


def test_requests_of_one_row_keep_their_positions():
    rows = frame("user item rank click", "1 1 5 0", "2 2 10 1", "3 3 10 0")
    assert shown(audit(rows)) == [(1, 5, 1), (2, 10, 2), (3, 10, 3)]


def test_a_list_that_was_shown_again_is_no_copy_if_its_clicks_differ():
    rows = frame("user item rank click", "1 1 1 0", "1 2 2 0", "1 1 1 1", "1 2 2 0")
    assert value(audit(rows), "x", "click_rate") == 1 / 4


def test_a_step_fills_gaps_and_says_so():
    rows = served(np.random.default_rng(0)).drop_duplicates(["user", "item"])
    steps = {"steps": [{"kind": "diversify", "strength": 1}]}
    with_gaps, renumbered = (
        audit(saved.rename(columns={"position": "rank"}), 3, steps)
        for saved in (rows, closed(rows))
    )
    assert shown(with_gaps) == shown(renumbered)
    assert any("Steps fill the gaps" in note for note in with_gaps.notes)
    assert not any("gaps" in note for note in renumbered.notes)


@pytest.mark.parametrize("way", ["from 1", "in tens", "-1 for none", "a stray 0", "rows twice"])
def test_a_shipped_remedy_gives_the_audits_lists(way, tmp_path):
    rows = SAVED[way](served(np.random.default_rng(0))).drop(columns="position")
    done = audit(rows, 3, {"steps": [{"kind": "diversify", "strength": 1}]})
    (tmp_path / "remedy.json").write_text(done.reranker("x").remedy.to_json())
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rerank_files(tmp_path / "remedy.json", tmp_path / "rows.csv", tmp_path / "lists.csv")
    shipped = pd.read_csv(tmp_path / "lists.csv")[["user", "rank", "item"]]
    assert sorted(shipped.itertuples(False, None)) == shown(done)
