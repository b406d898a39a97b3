import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp, spearmanr

from fairrec import demo_frames, run_audit
from fairrec.audit.spec import Spec
from fairrec.hosting import demo
from tests.support import YEAR, small_frames, value

SYSTEMS = Spec.from_toml(demo.SPEC).model_dump(exclude_none=True)["systems"]


def test_the_planted_item_bias_is_found_with_measured_remedies():
    audit = run_audit(**demo_frames(), attribute=YEAR, systems=SYSTEMS)
    found = {(f.system, f.topic): f for f in audit.findings}
    assert {("standard", "scores"), ("standard", "exposure")} <= set(found)
    assert ("aligned", "scores") not in found
    assert [f.size for f in audit.findings] == sorted(
        (f.size for f in audit.findings), reverse=True
    )
    assert (
        f"“aligned” takes KS from {value(audit, 'standard', 'ks'):.3f} to"
        in found["standard", "scores"].remedy
    )
    assert re.match(
        r"Adding the balance step, aimed at demand, takes the exposure of .* from [\d.]+% to ",
        found["standard", "exposure"].remedy,
    )
    remedy = audit.result.assessment.remedies[found["standard", "exposure"].remedy_key]
    assert (remedy.base, remedy.system.steps[-1].target) == ("standard", "demand")
    assert list(audit.metrics["system"].unique()) == list(SYSTEMS)


def test_the_planted_user_bias_is_found():
    audit = run_audit(**demo_frames(), attribute="gender", systems=SYSTEMS)
    [finding] = [f for f in audit.findings if (f.system, f.topic) == ("walk", "accuracy")]
    less = 1 - value(audit, "walk", "ndcg", "Women") / value(audit, "walk", "ndcg", "Men")
    assert f"for “Women” are {less:.0%} less accurate than those for “Men” (" in finding.sentence
    assert re.search(r"from \d+ and \d+ users", finding.detail)
    assert "None of fairrec's remedies applies" in finding.remedy


@pytest.mark.parametrize(
    ("biased", "attribute"), [(False, YEAR), (False, "gender"), (False, "region")]
)
def test_nothing_is_found_where_nothing_was_planted(biased, attribute):
    audit = run_audit(**demo_frames(biased), attribute=attribute, systems=SYSTEMS)
    assert audit.findings == []
    assert audit.conclusion.startswith("No finding in")


def test_missing_and_small_groups():
    frames = small_frames()
    frames["users"].loc[:19, "gender"] = ["?"] * 17 + ["Rare"] * 3
    systems = {"x": {"model": "logistic_pmf"}}
    audit, plain = (
        run_audit(**frames, attribute="gender", systems=systems),
        run_audit(**frames, systems=systems),
    )
    pd.testing.assert_frame_equal(audit.lists(), plain.lists())
    missing = (frames["ratings"]["user"] <= 17).sum()
    assert audit.groups["ratings"].sum() == len(frames["ratings"]) - missing
    assert f"17 users have no gender. Those {missing:,} ratings train" in audit.result.ungrouped
    assert audit.groups.query("small")["group"].tolist() == ["Rare"]
    assert value(audit, "x", "users", "Rare") == 3
    assert not any("Rare" in f.sentence for f in audit.findings)
    scores = audit.scores().groupby("group")["score"]
    assert value(audit, "x", "ks") == pytest.approx(
        ks_2samp(scores.get_group("Men"), scores.get_group("Women")).statistic
    )
    assert audit.metrics.query("metric in ('ndcg', 'ndcg_ratio')")["low"].min() >= 0
    downloads = re.findall(r'download="(\w+).csv" href="[^,]*,([^"]*)"', audit.report())
    assert {name for name, content in downloads if b"Rare" in b64decode(content)} == set()
    assert set(audit.checks.query("group == 'Rare'")["verdict"]) == {"untested"}


def test_a_split_that_tests_strangers_says_so():
    ratings = small_frames()["ratings"]
    ratings["timestamp"] = 10**9 + ratings["user"]
    audit = run_audit(ratings, systems={"x": {"model": "popular"}}, evaluation={"split": "time"})
    assert (
        "100% of held-out ratings are by users whom the models never saw" in audit.result.headline
    )


@pytest.mark.parametrize(
    "attribute",
    [
        ["gender", {"column": "age", "cuts": [30, 50]}],
        [YEAR, {"column": "genres", "label": "Drama"}],
        ["gender", YEAR],
        "activity",
    ],
)
def test_any_kind_of_group_goes_through_every_model_and_chart(attribute):
    systems = SYSTEMS | {"normal": {"model": "independent_pmf", "term": "normal"}}
    audit = run_audit(
        **small_frames(), attribute=attribute, systems=systems, evaluation={"resamples": 100}
    )
    table = audit.sweep()
    assert table.set_index("eta").loc[10, "ks"] == value(audit, "enhanced", "ks")
    assert set(audit.curves["group"]) == set(audit.groups["group"])
    assert {"score_histograms", "cvs_by_k", "means_by_eta", "lorenz"} <= set(audit.figures())
    for figure in audit.figures().values():
        type(figure)(figure.to_dict())  # raises on anything that Plotly does not know


def test_sweep_and_frontier_agree_with_the_same_systems_in_an_audit():
    frames, model = small_frames(), {"model": "independent_pmf", "regularization": 0.5}
    audit = run_audit(
        **frames, attribute=YEAR, systems={"high": model, "low": model | {"eta": 0.01}}
    )
    low, high = (
        audit.scores().query(f"system == '{name}'")["score"].to_numpy() for name in ("low", "high")
    )
    row = audit.sweep().set_index("eta").loc[10]
    assert row["change"] == pytest.approx(abs(low - high).mean())
    assert row["spearman"] == pytest.approx(spearmanr(low, high).statistic)

    divided = model | {"steps": [{"kind": "popularity"}]}
    stepped = run_audit(**frames, attribute=YEAR, systems={"x": divided})
    assert stepped.sweep().set_index("eta").loc[10, "auc"] == value(stepped, "x", "auc")

    rung = audit.frontier("high").query("step == 'popularity'").iloc[3]
    steps = [{"kind": "popularity", "beta": rung["value"]}]
    direct = run_audit(**frames, attribute=YEAR, systems={"x": model | {"steps": steps}})
    assert (rung["ndcg"], rung["mil"]) == (value(direct, "x", "ndcg"), value(direct, "x", "mil"))


@pytest.mark.parametrize(("below", "verdict"), [(0.5, "unclear"), (0.2, "explained")])
def test_groups_that_never_share_a_position_are_not_said_to_be_alike_at_equal_ones(below, verdict):
    rng, rows = np.random.default_rng(0), np.arange(40_000)
    log = pd.DataFrame({"request": rows // 2, "user": rows // 2 % 500, "position": 1 + rows % 2})
    log["item"] = rng.integers(50, size=len(log)) + 50 * (rows % 2)
    log["click"] = (rng.random(len(log)) < np.where(rows % 2, below, 0.5)).astype(int)
    items = pd.DataFrame({"item": range(100), "kind": ["top"] * 50 + ["bottom"] * 50})
    audit = run_audit(items=items, attribute="kind", systems={"x": {"lists": log}})
    checks = audit.checks.query("topic == 'clicks'")
    assert set(checks["verdict"]) == {verdict}
    assert not checks["sentence"].str.contains("at equal position").any()
