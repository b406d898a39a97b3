"""Each metric of a whole audit, worked out again with SciPy, scikit-learn and loops."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.metrics import mutual_info_score, ndcg_score, roc_auc_score

from fairrec import run_audit
from fairrec.metrics.curves import top_k
from fairrec.metrics.diversity import herfindahl, mil
from fairrec.metrics.grouping import Grouped, Grouping
from fairrec.metrics.input import FoldContext, History, Lists, MetricInput
from fairrec.metrics.list_set import ListSet
from fairrec.metrics.per_list import ListMetric
from fairrec.metrics.scores import Scores
from fairrec.registry import METRICS
from fairrec.sparse import Rows
from fairrec.stats.intervals import Resampler
from tests.metrics.simulate import estimates
from tests.support import YEAR, small_frames, value

SYSTEMS = {"pmf": {"model": "logistic_pmf"}, "tied": {"model": "popular"}}
GENRES = (
    small_frames()["items"].astype({"item": str}).set_index("item")["genres"].str.get_dummies() > 0
)
quick = settings(max_examples=60, deadline=None, derandomize=True)


@pytest.fixture(scope="module", params=[YEAR, "region"], ids=["items", "users"])
def audit(request):
    return run_audit(**small_frames(), attribute=request.param, systems=SYSTEMS)


@pytest.mark.parametrize("system", SYSTEMS)
def test_score_metrics(audit, system):
    rows = audit.scores().query("system == @system")
    groups = {name: part["score"] for name, part in rows.groupby("group")}
    pairs = list(combinations(groups.values(), 2))
    expected = {
        "auc": roc_auc_score(rows["relevant"], rows["score"]),
        "ks": max(stats.ks_2samp(a, b).statistic for a, b in pairs),
        "cdf_area": max(stats.wasserstein_distance(a, b) for a, b in pairs),
        "mi": mutual_info_score(
            rows["group"], rows["score"] >= np.sort(rows["score"])[len(rows) * 7 // 8]
        ),
    }
    assert {name: value(audit, system, name) for name in expected} == pytest.approx(expected)
    for name, part in rows.groupby("group"):
        assert value(audit, system, "mean_score", name) == pytest.approx(part["score"].mean())
        assert value(audit, system, "ratings", name) == len(part)
        if audit.result.level == "user":
            assert value(audit, system, "auc", name) == pytest.approx(
                roc_auc_score(part["relevant"], part["score"])
            )
    assert {metric for metric, _ in audit.result.summaries[system].estimates} <= set(METRICS)


def test_curves(audit):
    rows = audit.scores().query("system == 'pmf'").sort_values("score", ascending=False)
    for _, point in audit.curves.query("system == 'pmf'").sample(40, random_state=0).iterrows():
        top, own = np.arange(len(rows)) < point["k"], (rows["group"] == point["group"]).to_numpy()
        assert point["share"] == pytest.approx(own[top].mean())
        assert point["cvs"] == pytest.approx(top[own].mean() - top[~own].mean())
        assert point["mi"] == pytest.approx(mutual_info_score(rows["group"], top), abs=1e-12)


@pytest.mark.parametrize("system", SYSTEMS)
def test_list_metrics(audit, system):
    held, folds = audit.scores().query("system == @system"), []
    items, group = (
        sorted(set(held["item"])),
        held.drop_duplicates(audit.result.level).set_index(audit.result.level)["group"],
    )
    for fold, lists in audit.lists().query("system == @system").groupby("fold"):
        order = (
            (11 - lists.pivot(index="user", columns="item", values="rank"))
            .reindex(columns=items)
            .fillna(0)
        )
        liked = held[(held["fold"] == fold) & held["relevant"]].assign(one=1)
        truth = (
            liked.pivot(index="user", columns="item", values="one").reindex(columns=items).fillna(0)
        )
        listed, judged = (order > 0).to_numpy(), order.loc[truth.index]
        hits, counts = ((judged > 0) * truth).sum(axis=1), listed.sum(axis=0)
        hamming = pdist(listed, "cityblock").mean()
        found = {
            ("ndcg", ""): ndcg_score(truth, judged, k=10),
            ("precision", ""): hits.mean() / 10,
            ("recall", ""): (hits / truth.sum(axis=1)).mean(),
            ("hamming", ""): hamming,
            ("mil", ""): np.mean([1 - (a & b).sum() / 10 for a, b in combinations(listed, 2)]),
            ("herfindahl", ""): 1 - np.square(counts / counts.sum()).sum(),
            ("coverage", ""): (counts > 0).mean(),
            ("gini", ""): np.abs(counts[:, None] - counts).mean() / (2 * counts.mean()),
            ("entropy", ""): stats.entropy(counts, base=2),
        }
        raters = held[held["fold"] != fold]
        share = raters.groupby("item").size().reindex(items).fillna(1) / raters["user"].nunique()
        found["novelty", ""] = (
            -np.log2(lists["item"].map(share)).groupby(lists["user"]).mean().mean()
        )
        found["intra_list_diversity", ""] = np.mean(
            [pdist(GENRES.loc[own], "jaccard").mean() for _, own in lists.groupby("user")["item"]]
        )
        if audit.result.level == "item":
            exposure = (1 / np.log2(lists["rank"] + 1)).groupby(lists["item"].map(group)).sum()
            found |= {("exposure_share", g): x / exposure.sum() for g, x in exposure.items()}
            rated = held[held["fold"] != fold].groupby("user")["group"].value_counts(normalize=True)
            found |= {
                ("history_share", g): x for g, x in rated.unstack(fill_value=0).mean().items()
            }
        else:
            for name, users in truth.groupby(truth.index.map(group)):
                own = listed[order.index.map(group) == name]
                found["mil_within", name] = pdist(own, "cityblock").mean() / 20
                found["ndcg", name] = ndcg_score(users, judged.loc[users.index], k=10)
        folds.append(found)
    if audit.result.level == "item":
        demand = held[held["relevant"]]["group"].value_counts(normalize=True)
        assert {g: value(audit, system, "demand_share", g) for g in demand.index} == pytest.approx(
            demand.to_dict()
        )
    for key in folds[0]:
        assert value(audit, system, *key) == pytest.approx(
            np.mean([fold[key] for fold in folds])
        ), key


def scored(score, group):
    index = np.arange(len(score), dtype=np.int32)
    scores = Scores.of(index, index, index * 0, None, score)
    output = MetricInput([], [FoldContext(0)], scores, scores, Resampler(len(score), 0))
    return Grouped(output, Grouping("g", "item", ("a", "b"), group))


@quick
@given(st.integers(4, 300), st.integers(1, 50), st.integers(0, 99))
def test_the_widest_cvs_is_ks_and_row_order_favours_nobody(size, distinct, seed):
    rng = np.random.default_rng(seed)
    score, group = (
        rng.integers(distinct, size=size).astype(float),
        np.arange(size, dtype=np.int16) * 2 // size,
    )
    curve = top_k(scored(score, group))
    ks = stats.ks_2samp(score[group == 0], score[group == 1], method="asymp").statistic
    assert curve["cvs"].abs().max() == pytest.approx(ks, abs=1e-12)
    assert estimates(scored(score, group))["ks", ""].value == pytest.approx(ks, abs=1e-12)
    assert top_k(scored(score[::-1], group[::-1])).equals(curve)


@quick
@given(st.integers(2, 40), st.integers(1, 6), st.integers(0, 99))
def test_mil_and_herfindahl_are_one_quantity_on_the_full_lists(users, size, seed):
    rng = np.random.default_rng(seed)
    lists = np.array([rng.permutation(12)[:size] for _ in range(users + 1)])
    lists[-1, -1] = -1
    expected = users / (users - 1) * (1 - size * (1 - herfindahl(ListSet(lists)).value))
    assert mil(ListSet(lists)).value == pytest.approx(expected)


@quick
@given(st.integers(0, 99))
def test_mil_leaves_out_lists_that_repeat_an_item(seed):
    lists = np.vstack([np.random.default_rng(seed).integers(-1, 7, (20, 3)), [[0, 1, 2]] * 2])
    for size, top in enumerate(ListSet(lists).tops([1, 2, 3]), start=1):
        full = [items for row in lists if len(items := set(row[:size]) - {-1}) == size]
        expected = np.mean([len(first - second) / size for first, second in combinations(full, 2)])
        assert mil(top).value == mil(ListSet(lists[:, :size])).value == pytest.approx(expected)


def test_a_list_that_repeats_an_item_is_counted_as_short():
    rows = pd.DataFrame({"user": [*"aabbcc"], "item": [1, 1, 1, 2, 1, 3], "rank": [1, 2] * 3})
    audit = run_audit(systems={"x": {"lists": rows}}, evaluation={"list_size": 2})
    assert (value(audit, "x", "mil"), value(audit, "x", "short_lists")) == (0.5, 1)


def test_equal_activity_removes_only_what_activity_explains():
    rng = np.random.default_rng(0)
    group = np.arange(4000, dtype=np.int16) % 2
    activity = np.exp(rng.normal(3 + group, 1)).astype(int)
    values = 0.1 * np.log1p(activity) + 0.02 * group + rng.normal(0, 0.01, 4000)
    history = History(None, None, activity, None)
    lists = Lists.one_each(np.zeros((4000, 1), int), 4000)
    output = MetricInput([lists], [FoldContext(0, history=history)], None, None, Resampler(4000))
    grouped = Grouped(output, Grouping("g", "user", ("a", "b"), group))
    metric = ListMetric("x", "X", "", per_list=lambda lists, context: values)
    found = {variant.name: variant.by_group(grouped)["b"].value for variant in metric.variants}
    assert found["x_gap"] == pytest.approx(0.115, abs=0.01)
    assert found["x_equal_activity_gap"] == pytest.approx(0.02, abs=0.001)


def test_an_interval_respects_its_own_metrics_bounds(audit):
    rows = audit.metrics.dropna()
    lowest, highest = np.array([METRICS[name].bounds for name in rows["metric"]]).T
    plain = ~rows["metric"].str.contains("equal_activity")  # an adjusted value can lie outside
    assert ((rows["low"] >= lowest) & (rows["high"] <= highest))[plain].all()
    novelty = rows.query("metric == 'novelty'")
    assert (novelty["low"] < novelty["value"]).all() and (novelty["value"] < novelty["high"]).all()
    assert novelty["low"].max() > 1


def test_each_groups_ks_is_against_all_the_others(audit):
    rows = audit.scores().query("system == 'pmf'")
    for check in audit.checks.query("system == 'pmf' and topic == 'scores'").itertuples():
        own = rows["group"] == check.group
        expected = stats.ks_2samp(rows.loc[own, "score"], rows.loc[~own, "score"]).statistic
        assert check.value == pytest.approx(expected) and check.low <= check.value <= check.high


def logged(copies):
    """Six users with a list each; the first asks `copies` times, and the last never."""
    user = np.r_[[0] * copies, 1, 2, 3, 4]
    items = np.array([[0, 1]] * copies + [[2, 3], [2, 0], [3, 2], [3, 1]])
    truth = Rows(np.arange(7), np.array([0, 3, 1, 3, 0, 0], np.int32))
    lists, context = Lists.of(user, items, users=6), FoldContext(4, truth, due=truth.sizes > 0)
    return MetricInput([lists], [context], None, None, Resampler(6))


def test_several_lists_of_one_user_all_count_for_exposure_and_she_counts_once():
    sellers = Grouping("seller", "item", ("p", "q"), np.array([0, 0, 1, 1], np.int16))
    halves = Grouping("half", "user", ("a", "b"), np.array([0, 0, 0, 1, 1, 1], np.int16))
    once, often = (
        estimates(Grouped(output, sellers)) | estimates(Grouped(output, halves))
        for output in (logged(1), logged(50))
    )
    second = 1 / np.log2(3)
    assert often["exposure_share", "p"].value == pytest.approx(
        (50 * (1 + second) + 2 * second) / (54 * (1 + second))
    )
    assert often["exposure_share", "p"].effective_n < 2  # fifty requests are still one witness
    assert often["ndcg", ""].value == pytest.approx((2 + second) / 6)
    for key in [("ndcg", ""), ("ndcg", "a"), ("ndcg_listed", "b"), ("served", "b")]:
        assert (often[key].value, often[key].low) == pytest.approx((once[key].value, once[key].low))
    assert (often["no_list", ""].value, often["served", "b"].value) == (1, pytest.approx(2 / 3))


def test_leakage_is_one_where_lists_tell_and_a_half_where_they_cannot():
    rng, users = np.random.default_rng(0), np.arange(600)
    blind = pd.DataFrame(
        {"user": users.repeat(5), "item": np.argsort(rng.random((600, 40)))[:, :5].ravel()}
    )
    telling = blind.assign(item=blind["item"] + 40 * (blind["user"] % 3 == 0))
    audit = run_audit(
        pd.DataFrame({"user": users.repeat(9), "item": rng.integers(80, size=5400)}),
        users=pd.DataFrame({"user": users, "team": [f"t{user % 3}" for user in users]}),
        attribute="team",
        systems={"blind": {"lists": blind}, "telling": {"lists": telling}},
    )
    assert value(audit, "telling", "leakage") == value(audit, "telling", "leakage", "t0") == 1
    for metric in ("leakage", "leakage_history"):
        estimates = [audit.result.summaries["blind"].get(metric, f"t{n}") for n in range(3)]
        assert [estimate.value for estimate in estimates] == pytest.approx([0.5] * 3, abs=0.1)
    assert {finding.system for finding in audit.findings if finding.topic == "leakage"} == {
        "telling"
    }
