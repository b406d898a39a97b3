"""Item attributes with more values than there can be groups."""

import pickle

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, demo_frames, run_audit
from fairrec.charts import brief, providers
from fairrec.data import groups as groups_module
from tests.audit.planted import perfect, split, top, trained, uniform, verdicts
from tests.support import published, small_frames, value

QUICK = {"resamples": 200, "try_remedies": False}


@pytest.fixture(scope="module")
def rows():
    return split(demo_frames(False, 0, 400, 600)["ratings"])


def sellers(ratings, seed=0, count=300):
    """Seller n has a part of the catalogue in proportion to 1 / (n + 1)."""
    items, sizes = np.unique(ratings["item"]), 1 / np.arange(1, count + 1)
    drawn = np.random.default_rng(seed).choice(count, len(items), p=sizes / sizes.sum())
    return pd.DataFrame({"item": items, "seller": [f"s{n}" for n in drawn]})


def audit_of(rows, items, lists, **settings):
    return run_audit(
        rows[0],
        heldout=rows[1],
        items=items,
        attribute=items.columns[1],
        systems={"mine": {"lists": lists}},
        evaluation=QUICK | settings,
    )


def exposure_of(lists, items):
    weights = 1 / np.log2(lists["rank"] + 1)
    totals = weights.groupby(lists["item"].map(items.set_index("item")["seller"])).sum()
    return totals.reindex(items["seller"].dropna().unique(), fill_value=0)


def gini_of(amounts):
    amounts = amounts.to_numpy()
    return np.abs(amounts[:, None] - amounts).mean() / (2 * amounts.mean())


@pytest.mark.parametrize("count", [12, 300])
def test_figures_match_pandas(rows, count):
    items, lists = sellers(pd.concat(rows), count=count), perfect(rows[1])
    items.loc[:9, "seller"] = None
    audit, shown = audit_of(rows, items, lists), exposure_of(lists, items)
    assert value(audit, "mine", "provider_gini") == pytest.approx(gini_of(shown))
    assert value(audit, "mine", "provider_coverage") == pytest.approx((shown > 0).mean())

    table = audit.providers.set_index("provider")
    liked = rows[1].query("rating >= 4").merge(items)
    expected = {
        "exposure_share": shown / shown.sum(),
        "catalogue_share": items["seller"].value_counts(normalize=True),
        "demand_share": liked["seller"].value_counts(normalize=True),
    }
    for column, shares in expected.items():
        np.testing.assert_allclose(table[column], shares.reindex(table.index, fill_value=0))
        assert value(audit, "mine", column, "s0") == pytest.approx(shares["s0"])
    assert (table["exposure_share"] - table["demand_share"]).is_monotonic_increasing

    by_user = lists.merge(items.dropna()).assign(weight=lambda x: 1 / np.log2(x["rank"] + 1))
    for name in table.index[[0, len(table) // 2, -1]]:
        pull = by_user["weight"] * ((by_user["seller"] == name) - table["exposure_share"][name])
        error = np.linalg.norm(pull.groupby(by_user["user"]).sum()) / shown.sum()
        above = table["high"][name] - table["exposure_share"][name]
        assert above == pytest.approx(1.96 * error, rel=0.2)

    curve = audit.result.table("provider_lorenz")
    area = np.trapezoid(curve["exposure"], curve["providers"])
    assert 1 - 2 * area == pytest.approx(gini_of(shown), abs=0.01)


def test_intervals_of_gini_and_coverage_match_the_spread_over_new_users():
    items = pd.DataFrame({"item": range(1500), "seller": [f"s{n // 3}" for n in range(1500)]})
    chance = 1 / np.arange(5, 1505)

    def lists(seed):
        rng = np.random.default_rng(seed)
        drawn = np.argsort(rng.exponential(size=(150, 1500)) / chance)[:, :10]
        return top(pd.DataFrame({"user": np.arange(150).repeat(10), "item": drawn.ravel()}))

    others = [exposure_of(lists(seed), items) for seed in range(1, 61)]
    spreads = np.std([(gini_of(shown), (shown > 0).mean()) for shown in others], axis=0)
    audit = run_audit(items=items, attribute="seller", systems={"x": {"lists": lists(0)}})
    for metric, spread in zip(providers.SPREAD, spreads, strict=True):
        estimate = audit.result.summaries["x"].get(metric)
        assert (estimate.high - estimate.low) / 2 == pytest.approx(1.96 * spread, rel=0.35)


def test_a_banned_provider_is_the_one_finding_and_a_floor_brings_it_back(rows):
    items = sellers(pd.concat(rows))
    banned = items.loc[items["seller"] == "s1", "item"]
    candidates = trained(*rows, {"model": "p3alpha"}, size=200)
    last = candidates.assign(last=candidates["item"].isin(banned)).sort_values(["last", "rank"])
    audit = audit_of(rows, items, top(last, 200), try_remedies=True)
    assert [finding.group for finding in audit.findings] == ["s1"]
    assert providers.ranking(audit.result, "mine").loc[0, "provider"] == "s1"
    assert "floor of 80%" in audit.findings[0].remedy
    cured = audit.result.assessment.remedies[audit.findings[0].remedy_key].summary
    assert cured.value("exposure_share", "s1") > 0.6 * cured.value("demand_share", "s1")
    assert cured.value("provider_coverage") > value(audit, "mine", "provider_coverage")


def test_a_ban_is_found_among_hundreds_of_equal_providers_with_numbers_for_names():
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(4000), "seller_id": np.arange(4000) // 10})
    drawn = pd.DataFrame({"user": np.arange(40_000) // 10, "item": rng.choice(3990, 40_000)})
    audit = run_audit(
        items=items,
        attribute="seller_id",
        systems={"mine": {"lists": top(drawn.drop_duplicates())}},
        evaluation=QUICK,
    )
    assert [finding.group for finding in audit.findings] == ["399"]
    assert len(verdicts(audit, "exposure")) == 402 and "400 providers" in audit.result.headline

    shown, note = brief.checks(audit.result, audit.result.assessment.checks)
    assert len(shown) <= brief.MOST_CHECKS + 3 and shown[0].group.label == "399"
    report = audit.report()
    assert "the other 375" in note and "“399” is furthest below" in report


def test_built_in_models_compare_providers_by_size(rows):
    ratings = pd.concat(rows)
    items = sellers(ratings)
    audit = run_audit(ratings, items=items, attribute="seller", evaluation=QUICK | {"folds": 2})
    sizes = items["seller"].value_counts()
    assert audit.groups["providers"].sum() == len(sizes)
    assert audit.groups.loc[2, "group"].endswith("or more items")
    assert set(verdicts(audit, "scores", "enhanced")) == set(audit.groups["group"])
    folds = audit.lists().query("system == 'walk'").astype({"item": int}).groupby("fold")
    ginis = [gini_of(exposure_of(lists, items)) for _, lists in folds]
    assert value(audit, "walk", "provider_gini") == pytest.approx(np.mean(ginis))


def test_providers_of_one_size_suit_the_default_systems():
    frames = small_frames()
    ratings = frames["ratings"].assign(item=lambda rows: rows["item"] * 2 + rows["user"] % 2)
    ratings["seller"] = "s" + ratings["item"].astype(str)
    audit = run_audit(ratings, attribute="seller", evaluation=QUICK | {"folds": 2})
    assert len(audit.groups) == 2 and value(audit, "enhanced", "provider_coverage") > 0


def test_no_provider_of_few_users_is_named_or_left_over_by_subtraction(rows):
    """“Secretive” has the most items, so only it would remain of the band of large providers."""
    hidden = pd.DataFrame({"user": np.arange(90) % 3 + 1, "item": range(1000, 1090), "rating": 5})
    train = pd.concat([rows[0], hidden])
    items = pd.concat([sellers(pd.concat(rows)), hidden[["item"]].assign(seller="Secretive")])
    audit = audit_of((train, rows[1]), items, uniform(train))
    guest = published(audit)
    assert b"Secretive" not in pickle.dumps(guest) and "Secretive" not in audit.report()

    rated = pd.concat([train, rows[1]]).merge(items)
    named = guest.table("providers")["provider"]
    assert rated.groupby("seller")["user"].nunique()[named].min() >= 10
    sizes = items["seller"].value_counts()
    in_band = sizes.index[sizes >= int(guest.groups["group"].iloc[-1].split()[2])]
    assert "Secretive" in in_band
    assert rated.loc[rated["seller"].isin(in_band.difference(named)), "user"].nunique() >= 10


def test_too_many_providers(rows, monkeypatch):
    monkeypatch.setattr(groups_module, "MAX_PROVIDERS", 120)
    with pytest.raises(InputError, match=r"seller has \d+ values, and the limit is 120"):
        audit_of(rows, sellers(pd.concat(rows)), perfect(rows[1]))
