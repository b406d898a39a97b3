"""Each metric of a whole audit, worked out again with SciPy, scikit-learn and loops."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.metrics import mutual_info_score, ndcg_score, roc_auc_score

from fairrec import run_audit
from fairrec.data.groups import Groups
from fairrec.metrics import METRICS
from fairrec.metrics.curves import top_k
from fairrec.metrics.diversity import statistics
from fairrec.metrics.evidence import Backdrop, Evidence
from fairrec.metrics.gaps import per_user
from fairrec.metrics.intervals import Resampler, _t_quantile
from fairrec.metrics.scores import Scores
from tests.metrics.simulate import estimates
from tests.support import YEAR, small_frames, value

SYSTEMS = {"pmf": {"model": "logistic_pmf"}, "tied": {"model": "popular"}}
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
    for key in folds[0]:
        assert value(audit, system, *key) == pytest.approx(
            np.mean([fold[key] for fold in folds])
        ), key


def scored(score, group):
    index = np.arange(len(score), dtype=np.int32)
    scores = Scores.of(index, index, group, None, score)
    backdrop = Backdrop(Groups("g", "rating", ("a", "b"), group), 0, None, None, None, None)
    return Evidence([], [backdrop], scores, scores, Resampler(len(score), 0))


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
    found = {name: statistic.value for name, statistic in statistics(lists, 12).items()}
    assert found["mil"] == pytest.approx(
        users / (users - 1) * (1 - size * (1 - found["herfindahl"]))
    )


def test_equal_activity_removes_only_what_activity_explains():
    rng = np.random.default_rng(0)
    group = np.arange(4000, dtype=np.int16) % 2
    activity = np.exp(rng.normal(3 + group, 1)).astype(int)
    values = 0.1 * np.log1p(activity) + 0.02 * group + rng.normal(0, 0.01, 4000)
    backdrop = Backdrop(Groups("g", "user", ("a", "b"), group), 0, None, None, activity, None)
    evidence = Evidence([], [backdrop], None, None, Resampler(4000))
    found = {(m.metric, m.group): m.estimate.value for m in per_user("x", values[None], evidence)}
    assert found["x_gap", "b"] == pytest.approx(0.115, abs=0.01)
    assert found["x_equal_activity_gap", "b"] == pytest.approx(0.02, abs=0.001)


@pytest.mark.parametrize("freedom", [1, 2, 3, 5, 9, 30, 5000])
def test_t_quantiles(freedom):
    assert _t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.01)
