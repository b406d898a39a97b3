"""The typed constructor, and a split by time of rows that repeat."""

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, run_audit
from fairrec.data import splits
from fairrec.data.build import Frames, build_dataset
from fairrec.data.frame import Frame
from fairrec.data.groups import make_groups
from fairrec.data.spec import AttributeSpec, DataSpec
from fairrec.reading.tables import read_table


def plays(seed, size=400):
    rng = np.random.default_rng(seed)
    columns = rng.integers(1, [15, 15, 6], (size, 3))
    return pd.DataFrame(columns, columns=["user", "item", "rating"]).assign(
        time=10**9 + rng.permutation(size) * 10**6, device=rng.choice(["tv", "pc"], size)
    )


@pytest.mark.parametrize("seed", range(3))
def test_typed_frames_and_their_text_give_one_dataset(read, pairs, seed):
    rows = plays(seed).assign(
        item=lambda r: r["item"] * 1e10,
        rating=lambda r: (r["rating"] - 0.3).astype("float32").mask(r.index % 50 == 0),
        time=lambda r: pd.to_datetime(r["time"], unit="s"),
        age=lambda r: (r["user"] * 3).astype("Int64").mask(r["user"] == 2),
        device=lambda r: r["device"].astype("category"),
    )
    kinds = read_table(rows, "f").cells.schema.types
    assert [str(kind)[:5] for kind in kinds[:4]] == ["int64", "doubl", "doubl", "times"]
    typed, text = (read(given, relevant_from=3.7) for given in (rows, rows.to_csv(index=False)))
    assert pairs(typed) == pairs(text) and typed.notes == text.notes
    np.testing.assert_array_equal(typed.time, text.time)
    for name in ("age", "device", "time"):
        pd.testing.assert_series_equal(typed.attributes[name].values, text.attributes[name].values)


def test_the_constructor_takes_types_at_their_word():
    rows = pd.DataFrame({"user": ["NULL", "7.0"], "item": [1, 1], "size": ["10", "12"]})
    dataset, _ = build_dataset(Frames(Frame.of("r", rows)))
    assert list(dataset.user_ids) == ["7.0", "NULL"]
    assert dataset.attributes["size"].kind == "category"
    with pytest.raises(InputError, match="'size' must hold numbers"):
        build_dataset(Frames(Frame.of("r", rows, rating="size")))


@pytest.mark.parametrize("rule", ["latest", "mean", "max", "sum"])
@pytest.mark.parametrize("seed", range(3))
def test_a_split_by_time_comes_before_merging(rule, seed):
    rows = plays(seed)
    whole, _ = build_dataset(Frames(Frame.of("r", rows)), DataSpec(repeats=rule, relevant_from=4))
    dataset = splits.merged_by_side(whole, 0.25)
    held = splits.latest(dataset, 0.25) == 0

    rows = rows.sort_values("time").set_index(["user", "item"])
    early, late = rows[:300], rows[300:]
    new = late[~late.index.isin(early.index)]
    for side, expected in ((~held, early), (held, new)):
        grouped = expected.groupby(["user", "item"])
        merged = grouped["rating"].agg("last" if rule == "latest" else rule)
        ids = dataset.user_ids[dataset.user[side]], dataset.item_ids[dataset.item[side]]
        assert [(int(u), int(i)) for u, i in zip(*ids, strict=True)] == list(merged.index)
        assert dataset.relevant[side].tolist() == (merged >= 4).tolist()
        if rule == "latest":
            devices = dataset.attributes["device"].values[side]
            assert devices.tolist() == grouped["device"].last().tolist()
    assert f"left out {len(late) - len(new)} later rows" in str(dataset.notes[-1])


def test_a_replay_leaves_the_earlier_play_in_training():
    early = [(user, item, item) for user in range(4) for item in range(4) if item != user]
    late = [(0, 1, 9), (1, 0, 9), (2, 2, 9)]
    rows = pd.DataFrame(early + late, columns=["user", "item", "time"])
    done = run_audit(rows, systems={"x": {"model": "popular"}}, evaluation={"split": "time"})
    listed = done.lists()
    assert (listed["user"] == listed["item"]).all()
    assert "left out 2 later rows" in " ".join(done.notes)


def test_a_context_that_merging_removes_says_so():
    rows = pd.DataFrame(
        [
            (u, i, 4, c)
            for u in range(4)
            for i in range(3)
            for c in ("alone", "family")[: 1 + bool(i)]
        ],
        columns=["user", "item", "rating", "company"],
    )
    dataset, _ = build_dataset(Frames(Frame.of("r", rows)))
    assert dataset.attributes["company"].level == "rating"
    with pytest.raises(InputError, match=r"8 repeated pairs.*merging those rows removed it"):
        make_groups(dataset, [AttributeSpec(column="company")])
