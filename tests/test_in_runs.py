"""What is done a run of rows at a time, or in one pass, to save memory equals the plain way."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from fairrec.audit import uploaded
from fairrec.data import lists as builder
from fairrec.data import repeats
from fairrec.data import training as training_module
from fairrec.data.dataset import Output
from fairrec.metrics.scores import _furthest_cut
from fairrec.reading.formats import _plain
from fairrec.reading.tables import Table, read_table
from fairrec.sparse import stable_order
from fairrec.topics.scores import _widest_gap
from tests.support import seen_matrix, training

many = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 10**6)


def messy(seed):
    """With repeats, ties, gaps, and users who have no row."""
    rng, size = np.random.default_rng(seed), 1 + seed % 200
    user, item = rng.choice([1, 2, 3, 7, 8, 20], size), rng.integers(20, size=size)
    rank, score = (np.append(1.0, rng.choice([np.nan, *range(6)], size - 1)) for _ in range(2))
    return Output(user.astype("i4"), item.astype("i4"), rank, score)


@many
@given(seeds, st.sampled_from(["lists", "scores"]), st.integers(1, 40))
def test_tidying_does_not_depend_on_the_size_of_a_run(seed, kind, rows):
    output, data = messy(seed), training()
    whole = uploaded.tidy(output, kind, data, 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uploaded, "ROWS_AT_ONCE", rows)
        patch.setattr(builder, "ROWS_AT_ONCE", rows)
        patch.setattr(repeats, "_SORTED_AT_ONCE", rows)
        order = repeats.pair_order(output.user, output.item)
        in_runs = uploaded.tidy(output.at(order) if kind == "scores" else output, kind, data, 3)
    assert order.tolist() == np.lexsort((output.item, output.user)).tolist()
    np.testing.assert_equal(vars(in_runs), vars(whole))


@many
@given(seeds)
def test_lists_from_scores_equal_those_of_pandas(seed):
    output, data = messy(seed), training()
    rows = pd.DataFrame(vars(output)).assign(fame=data.popularity[output.item])
    rows = rows[~seen_matrix(data)[output.user, output.item]].dropna(subset="score")
    rows = rows.sort_values(["score", "fame", "item"], ascending=[False, False, True])
    best = rows.drop_duplicates(["user", "item"]).groupby("user").head(3)
    lists = uploaded.tidy(output, "scores", data, 3).lists(data, 3)
    for user, row in enumerate(lists):
        assert row[row >= 0].tolist() == best["item"][best["user"] == user].tolist()


@pytest.mark.parametrize("highest", [3, 2**40, 2**62])
def test_stable_order(highest):
    keys = np.random.default_rng(0).integers(-highest, highest, 50).repeat(2)[::-1]
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


def test_pairs_are_taken_across_runs(monkeypatch):
    monkeypatch.setattr(training_module, "ROWS_AT_ONCE", 7)
    rows = training().rows
    np.testing.assert_equal(
        vars(rows.take(rows.relevant)), {name: c[rows.relevant] for name, c in vars(rows).items()}
    )


@many
@given(seeds, st.sampled_from([1, 3, 1000]))
def test_gaps_between_distributions_with_ties(seed, distinct):
    rng = np.random.default_rng(seed)
    score = np.sort(rng.integers(distinct, size=60)).astype("f4")
    group = rng.permutation(np.arange(60) > seed % 59).astype("i2")
    own = group == 0
    expected = ks_2samp(score[own], score[~own]).statistic
    assert _widest_gap(score, np.flatnonzero(own).astype("i4")) == pytest.approx(expected)
    lead = np.abs(own.cumsum() - np.arange(1, 61) * own.mean())[:-1] * (np.diff(score) != 0)
    assert _furthest_cut(score, group, own.mean()) == 1 + lead.argmax()


def test_widening_equals_reading_the_shortest_text():
    rng = np.random.default_rng(0)
    any_bits = rng.integers(2**32, size=20_000, dtype="u4").view("f4")
    usual = np.r_[rng.random(20_000), np.arange(-5000, 5000) / 100, 10.0 ** np.arange(-30, 30)]
    values = np.r_[any_bits[np.isfinite(any_bits)], usual, np.inf, np.nan].astype("f4")
    widened = _plain(pa.chunked_array([values[:7], values[7:]])).to_numpy()
    np.testing.assert_array_equal(widened, [float(str(value)) for value in values])


def test_a_saved_table_keeps_its_types():
    times = pd.to_datetime(["2026-01-01 10:00:00.5", None], utc=True)
    frame = pd.DataFrame({"n": [1, 2], "x": [0.1, None], "at": times, "text": ["007", None]})
    table = read_table(frame, "f")
    assert Table.from_parquet(table.to_parquet()).cells == table.cells
