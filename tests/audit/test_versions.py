"""A system against the baseline: differences, answers, verdicts, limits and per-user values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from fairrec import InputError, run_audit
from fairrec.audit.spec import Spec
from fairrec.cli import app
from tests.audit.weekly import ITEM_TABLE, changes, users_table, week, weekly_log
from tests.support import published, small_frames

USERS = 3000
IDS = np.arange(USERS)
WOMAN = IDS % 5 < 2
PEOPLE = pd.DataFrame({"user": IDS, "gender": np.where(WOMAN, "F", "M")})
HELDOUT = pd.DataFrame({"user": IDS, "item": 0})


def lists(hit, users=slice(None)):
    """One item each, which is the held-out one or another. NDCG is then 1 or 0."""
    return pd.DataFrame({"user": IDS, "item": np.where(hit, 0, 1 + IDS % 50), "rank": 1})[users]


def compared(old, new, people=PEOPLE, limits=(), **evaluation):
    return run_audit(
        users=people,
        heldout=HELDOUT,
        attribute="gender",
        systems={"v1": {"lists": old}, "v2": {"lists": new}},
        evaluation={"baseline": "v1", "list_size": 1, "resamples": 400} | evaluation,
        limits=limits,
    )


def trial(lost=0.03, seed=1):
    """Women are served worse already. Some hits move at random, and women lose a further part."""
    rng = np.random.default_rng(seed)
    old = rng.random(USERS) < np.where(WOMAN, 0.31, 0.39)
    new = old.copy()
    for group, loss in ((WOMAN, lost), (~WOMAN, 0)):
        hits, misses = (rng.permutation(IDS[group & (old == was)]) for was in (True, False))
        moved = round(0.04 * group.sum())
        new[hits[: moved + round(loss * group.sum())]], new[misses[:moved]] = False, True
    return old, new


def row(audit, metric, group=""):
    return audit.changes.set_index(["metric", "group"]).loc[metric, group]


def test_a_wider_gap_shows_though_the_separate_intervals_overlap():
    old, new = trial()
    audit = compared(lists(old), lists(new), resamples=2000)
    gaps = audit.metrics.query("metric == 'ndcg_gap' and group == ''").set_index("system")
    assert (
        gaps.loc["v2", "low"]
        < gaps.loc["v1", "value"]
        < gaps.loc["v2", "value"]
        < gaps.loc["v1", "high"]
    )

    moved = new.astype(float) - old
    welch = stats.ttest_ind(moved[~WOMAN], moved[WOMAN], equal_var=False).confidence_interval()
    gap = row(audit, "ndcg_gap")
    assert gap["value"] == pytest.approx(0.03)
    assert (gap["low"], gap["high"]) == pytest.approx(tuple(welch), abs=0.002)
    assert (gap["low"], gap["high"]) == pytest.approx((0.008, 0.052), abs=0.002)

    paired = stats.ttest_rel(new[WOMAN] * 1.0, old[WOMAN] * 1.0).confidence_interval()
    assert tuple(row(audit, "ndcg", "F")[["low", "high"]]) == pytest.approx(
        tuple(paired), abs=0.001
    )
    assert row(audit, "ndcg", "M")["answer"] == "no change that matters"


@pytest.mark.parametrize("lost", [0, 0.01, 0.03, 0.05, 0.1])
def test_each_answer_follows_from_the_ruling_on_its_check(lost):
    audit = compared(*map(lists, trial(lost)))
    allowed = {
        "finding": {"worse"},
        "explained": {"worse"},
        "small": {"worse", "no change that matters"},
        "unclear": {"unclear"},
        "none": {"no change that matters", "not worse", "better"},
    }
    checks = audit.checks.query("topic == 'change'")
    assert len(checks) > 3
    for check in checks.itertuples():
        assert row(audit, check.metric, check.group)["answer"] in allowed[check.verdict]
    if lost >= 0.05:  # each group's gap got further from 0, one downwards and one upwards
        assert {row(audit, "ndcg_gap", group)["answer"] for group in ("", "F", "M")} == {"worse"}


def test_every_metric_has_its_difference_and_swapping_the_two_mirrors_it():
    old, new = map(lists, trial(0.08))
    audit, swapped = compared(old, new), compared(new, old)
    values = audit.metrics.pivot(index=["metric", "group"], columns="system", values="value")
    found = audit.changes.set_index(["metric", "group"])
    assert found["value"].to_dict() == pytest.approx((values["v2"] - values["v1"]).to_dict())
    assert found["low"].to_numpy() == pytest.approx(-swapped.changes["high"], abs=2e-3, nan_ok=True)
    assert (row(audit, "ndcg_ratio")["answer"], row(swapped, "ndcg_ratio")["answer"]) == (
        "worse",
        "better",
    )
    assert {(f.metric, f.group) for f in changes(audit)} >= {
        ("ndcg_listed", "F"),
        ("ndcg_listed_ratio", ""),
    }
    assert not [f for f in changes(swapped) if f.metric.startswith("ndcg")]


def test_arms_are_not_blamed_for_each_others_users_but_a_version_is_for_those_it_drops():
    old, new = trial(0.15)
    in_b = IDS // 5 % 4 == 0
    limit = {"metric": "ndcg", "min": -0.01, "change": True}
    arms = compared(lists(old, ~in_b), lists(new, in_b), limits=[limit])
    assert (
        row(arms, "ndcg")["answer"] == "unclear" and "different users" in row(arms, "ndcg")["note"]
    )
    assert {f.metric for f in changes(arms)} <= {"ndcg_listed", "ndcg_listed_ratio"}
    welch = stats.ttest_ind(new[in_b & WOMAN] * 1.0, old[~in_b & WOMAN] * 1.0).confidence_interval()
    women = row(arms, "ndcg_listed", "F")
    assert (women["low"], women["high"]) == pytest.approx(tuple(welch), abs=0.006)
    with pytest.raises(InputError, match="cannot be judged"):
        arms.broken_limits()
    assert "served" in {f.metric for f in changes(compared(lists(old), lists(old, ~in_b)))}


def test_scores_that_drift_apart_among_many_groups_are_a_finding():
    rng, user = np.random.default_rng(0), IDS.repeat(5)
    old = pd.DataFrame(
        {"user": user, "item": np.tile(range(5), USERS), "score": rng.random(len(user))}
    )
    audit = run_audit(
        users=pd.DataFrame({"user": IDS, "town": [f"t{n}" for n in IDS % 20]}),
        attribute="town",
        systems={
            "v1": {"scores": old},
            "v2": {"scores": old.assign(score=old["score"] + 0.3 * (user % 20 == 0))},
        },
        evaluation={"baseline": "v1", "try_remedies": False},
    )
    assert [f.metric for f in changes(audit)] == ["ks"]
    assert row(audit, "ks")["low"] < 0.3 < row(audit, "ks")["high"]


@pytest.mark.parametrize("attribute", ["kind", "side"])
def test_click_rates_are_judged_at_equal_position(attribute):
    """The chance of a click falls with position, alike in both. Only the depth differs."""
    log = weekly_log(0, 8, clicks=lambda n, user: 3 / (np.arange(len(user)) % 5 + 1))
    short = log[log["position"] <= 3]
    worse = short.assign(click=short["click"] * (short["request"] % 4 > 0))
    cut = log[(log["position"] <= 3) | (log["time"] < week(4))]
    logs = {"short": short, "long": log, "worse": worse, "cut": cut}
    audit = run_audit(
        users=users_table(3000),
        items=ITEM_TABLE,
        attribute=attribute,
        systems={name: {"lists": rows} for name, rows in logs.items()},
        evaluation={"baseline": "short", "resamples": 200},
        limits=[{"metric": "click_rate", "change": True, "min": -0.005}],
    )
    assert {f.system for f in changes(audit) if f.metric.startswith("click")} == {"worse"}
    long = audit.changes.query("system == 'long' and metric == 'click_rate'").iloc[0]
    assert long["value"] == pytest.approx(log["click"].mean() - short["click"].mean())
    assert long["answer"] == "no change that matters" and "positions differ" in long["note"]
    assert long["high"] < -0.005  # so the plain rate would have broken the limit
    [broken] = audit.broken_limits()
    assert broken.startswith("click_rate of “worse” differs from that of “short” by -")


def test_shorter_lists_do_not_hide_a_loss_of_clicks_from_a_limit():
    log = weekly_log(0, 2, clicks=lambda n, user: 3 / (np.arange(len(user)) % 5 + 1))
    top = log[log["position"] == 1]
    top = top.assign(click=top["click"] * (top["request"] % 3 > 0))
    limits = [{"metric": "click_rate", "change": True, "min": 0}]

    def against(old):
        systems = {"old": {"lists": old}, "new": {"lists": top}}
        return run_audit(systems=systems, evaluation={"baseline": "old"}, limits=limits)

    assert top["click"].mean() > log["click"].mean()
    [broken] = against(log).broken_limits()
    assert "at equal position by -" in broken
    with pytest.raises(InputError, match="share no position"):
        against(log[log["position"] > 1]).broken_limits()


@pytest.mark.parametrize(("groups", "is_checked"), [(4, False), (10, True)])
def test_a_few_groups_of_items_are_not_checked_as_providers(groups, is_checked):
    logs = {f"v{n}": weekly_log(n, 1).drop(columns=["time", "click"]) for n in (1, 2)}
    audit = run_audit(
        items=ITEM_TABLE.assign(kind=[f"k{n % groups}" for n in range(len(ITEM_TABLE))]),
        attribute="kind",
        systems={name: {"lists": log} for name, log in logs.items()},
        evaluation={"baseline": "v1", "resamples": 100},
    )
    assert ("provider_gini" in set(audit.checks["metric"])) == is_checked


def test_exposure_is_worse_only_further_from_its_yardstick():
    def log(kept):
        return weekly_log(0, 1, kept=lambda n: kept).drop(columns=["time", "click"])

    systems = {name: {"lists": log(kept)} for name, kept in {"v1": 0.7, "v2": 0.4, "v3": 1}.items()}
    audit = run_audit(
        items=ITEM_TABLE, attribute="kind", systems=systems, evaluation={"baseline": "v1"}
    )
    shares = audit.changes.query("metric == 'exposure_share' and group == 'a'")
    assert shares["answer"].tolist() == ["worse", "better"]
    found = [(f.system, f.group) for f in changes(audit) if f.metric == "exposure_share"]
    assert found == [("v2", "a")]


@pytest.mark.parametrize(
    ("bound", "is_broken"),
    [({"max": 0}, True), ({"max": 0.02}, False), ({"min": 0.04}, False), ({"min": 0.07}, True)],
)
def test_a_limit_on_a_change_is_broken_only_by_the_whole_interval(bound, is_broken):
    audit = compared(*map(lists, trial()), limits=[{"metric": "ndcg_gap", "change": True} | bound])
    lines = audit.broken_limits()
    assert len(lines) == is_broken
    assert all(
        line.startswith("ndcg_gap of “v2” differs from that of “v1” by +0.03 (") for line in lines
    )


def test_a_limit_on_the_baselines_own_change_is_refused():
    limit = {"system": "v1", "metric": "ndcg", "min": 0, "change": True}
    with pytest.raises(InputError, match="baseline itself"):
        compared(*map(lists, trial()), limits=[limit]).broken_limits()


def test_removing_the_baseline_takes_its_limits_along():
    spec = compared(
        *map(lists, trial()), limits=[{"metric": "ndcg", "min": 0, "change": True}]
    ).result.spec
    left = spec.replace(systems={"v2": spec.systems["v2"]})
    assert (left.evaluation.baseline, left.limits) == (None, ())
    assert spec.replace(systems={"v1": spec.systems["v1"]}).evaluation.baseline == "v1"
    assert Spec.from_toml(spec.to_toml()) == spec


@pytest.mark.parametrize(("kept", "status"), [(1, 0), (0.7, 1)])
def test_fail_on_gates_a_release_and_rows_give_each_users_values(tmp_path, kept, status):
    old = np.random.default_rng(0).random(USERS) < 0.4
    new = old & (np.random.default_rng(1).random(USERS) < kept)
    for name, table in {"v1": lists(old), "v2": lists(new), "held": HELDOUT}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "audit.toml").write_text(
        'data.heldout = "held.csv"\nevaluation = { baseline = "v1", list_size = 1 }\n'
        'systems = { v1.lists = "v1.csv", v2.lists = "v2.csv" }'
    )
    options = ["--out", str(tmp_path / "out"), "--fail-on", "finding", "--rows", "--no-cache"]
    result = CliRunner().invoke(app, ["audit", str(tmp_path / "audit.toml"), *options])
    assert result.exit_code == status, result.output
    assert ("“v2” is worse on NDCG" in result.stdout) == bool(status)
    written = pd.read_csv(tmp_path / "out" / "changes.csv").query("metric == 'ndcg'")
    assert written["value"].item() == pytest.approx(new.mean() - old.mean())
    users = pd.read_parquet(tmp_path / "out" / "users.parquet").astype({"user": int})
    ndcg = users.pivot(index="user", columns="system", values="ndcg")
    assert (ndcg.to_numpy() == np.column_stack([old, new])).all()


def test_the_users_of_a_log_have_their_click_rates():
    log = weekly_log(0, 2, 50)
    users = run_audit(
        users=users_table(150), attribute="side", systems={"x": {"lists": log}}
    ).users()
    users = users.astype({"user": int}).set_index("user")
    assert users["click_rate"].to_dict() == pytest.approx(
        log.groupby("user")["click"].mean().to_dict()
    )
    assert (users["group"] == users_table(150)["side"][users.index]).all()


def test_a_small_group_has_no_verdict_and_no_part_in_public_changes():
    old, new = trial(0)
    people = PEOPLE.assign(gender=PEOPLE["gender"].mask(IDS < 6, "rare"))
    old[:6], new[:6] = True, False
    audit = compared(lists(old), lists(new), people)
    assert row(audit, "ndcg", "rare")["value"] == -1 and not changes(audit)
    public = published(audit)
    assert "rare" not in repr(public) and "rare" not in set(public.changes["group"])
    everyone = public.changes.query("metric == 'ndcg' and group == ''")["value"].item()
    assert everyone == round(new[6:].mean() - old[6:].mean(), 3)
    assert "rare" not in {group for _, group in public.assessment.versions["v2"].changes}


def test_scores_that_only_order_a_users_items_get_no_verdict_on_ks():
    systems = {"pmf": {"model": "logistic_pmf", "regularization": 1}, "walk": {"model": "p3alpha"}}
    systems["tighter"] = {"model": "logistic_pmf", "regularization": 3}
    settings = {"baseline": "pmf", "folds": 2, "resamples": 100, "try_remedies": False}
    audit = run_audit(**small_frames(), attribute="gender", systems=systems, evaluation=settings)
    assert audit.checks.query("metric == 'ks'")["system"].tolist() == ["tighter"]
