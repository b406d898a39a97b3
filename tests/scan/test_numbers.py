"""A scan's figures, against pandas, SciPy and the audit of each group."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairrec import InputError, demo_frames, run_audit
from fairrec.audit.spec import Spec
from fairrec.data.groups import make_groups
from fairrec.scan import subgroups as subgroups_module
from fairrec.scan.plan import Plan
from tests.scan.population import northern_women, people, scanned

SYSTEMS = {"standard": {"model": "logistic_pmf", "regularization": 1}, "walk": {"model": "p3alpha"}}


@pytest.fixture(scope="module")
def frames():
    """The demo, with some values missing."""
    frames = dict(demo_frames())
    users, items = frames["users"], frames["items"]
    frames["users"] = users.assign(region=users["region"].mask(users["user"] % 9 == 0))
    frames["items"] = items.assign(genres=items["genres"].mask(items["item"] % 11 == 0))
    return frames


@pytest.fixture(scope="module")
def audit(frames):
    return run_audit(**frames, scan=True, systems=SYSTEMS)


@pytest.fixture(scope="module")
def dataset(audit):
    return audit._auditor.study.dataset


def test_each_subgroup_has_the_members_and_name_that_its_attribute_gives(dataset):
    for subgroups in Plan(dataset, None, 2, ()).sides.values():
        values = np.random.default_rng(0).normal(size=len(subgroups.family.profile))
        sums = subgroups.family.sums(values)
        for n in range(0, len(subgroups), 3):
            subgroup = subgroups.all[n]
            groups = make_groups(dataset, subgroup.specs)
            assert (groups.name, groups.labels[0]) == (subgroup.attribute, subgroup.label)
            assert np.array_equal(subgroups.family.codes(n), groups.codes)
            assert sums.own[n] == pytest.approx(values[groups.codes == 0].sum())
            assert sums.rest[n] == pytest.approx(values[groups.codes == 1].sum())


def test_every_large_pair_of_categories_is_a_subgroup(frames, dataset):
    subgroups = Plan(dataset, ["gender", "region"], 2, ()).sides["user"]
    pairs = frames["users"].groupby(["gender", "region"]).size()
    sizes = dict(zip((s.label for s in subgroups.all), subgroups.family.sizes.own, strict=True))
    assert {f"{a} & {b}": n for (a, b), n in pairs.items()}.items() <= sizes.items()
    assert sizes["(missing)"] == 100 and len(sizes) == 2 + 5 + 10


def test_ks_and_means_equal_scipys(frames, audit):
    scores = audit.scores().query("system == 'standard'").astype({"user": int, "item": int})
    scores = scores.merge(frames["users"]).merge(frames["items"])
    checks = audit.checks.query("system == 'standard' and topic == 'scores'").set_index("group")
    for group, column, inside in [
        ("West", "region", scores["region"] == "West"),
        ("Drama", "genres", scores["genres"].str.contains("Drama")),
    ]:
        sides = (scores.loc[(inside == side) & scores[column].notna(), "score"] for side in (1, 0))
        assert checks.loc[group, "value"] == pytest.approx(stats.ks_2samp(*sides).statistic)


@pytest.mark.parametrize("topic", ["scores", "accuracy", "popularity", "exposure"])
def test_a_scanned_group_has_the_very_figures_of_its_own_audit(frames, audit, topic):
    checks = [c for c in audit.result.assessment.checks if c.is_scanned and c.topic == topic]
    for scanned_check in [c for c in checks if c.verdict != "untested"][:12:4]:
        name, group = scanned_check.system, scanned_check.group
        alone = run_audit(
            **frames,
            attribute=group.specs,
            systems={name: SYSTEMS[name]},
            evaluation={"try_remedies": False},
        )
        [named_check] = [
            c for c in alone.result.named_checks if (c.topic, c.group.label) == (topic, group.label)
        ]
        first, second = (c.unadjusted or c.comparison for c in (scanned_check, named_check))
        assert (*first.value, first.reference) == pytest.approx((*second.value, second.reference))
        assert tuple(first.widest_size) == pytest.approx(tuple(second.widest_size), abs=1e-6)


def test_checks_come_by_verdict_and_then_by_size(audit):
    order = ["finding", "small", "explained", "unclear", "none", "untested"]
    keys = [
        *zip(
            audit.checks["verdict"].map(order.index),
            -audit.checks["size"].abs().fillna(0),
            strict=True,
        )
    ]
    assert keys == sorted(keys)


def test_an_attribute_beside_a_scan_has_each_check_once():
    checks = scanned(0, northern_women, attribute="gender").checks
    tested = checks[checks["group"] != ""]
    assert not tested.duplicated(["system", "attribute", "group", "topic"]).any()
    assert {"gender", "gender × region", "age"} <= set(checks["attribute"])


def test_a_findings_attribute_opens_it():
    [finding] = scanned(0, northern_women).findings
    opened = scanned(0, northern_women, attribute=finding.attribute)
    assert opened.groups["group"].tolist() == ["Women & North", "everyone else"]
    assert [(f.group, f.attribute) for f in opened.findings] == [("Women & North", ())]
    assert Spec.from_toml(opened.result.spec.to_toml()) == opened.result.spec


def test_ids_and_free_text_are_skipped_and_named(frames):
    users = frames["users"].assign(email=lambda u: u["user"].astype(str) + "@example.org")
    users = users.assign(account_id=users["user"] * 7, bio="likes " + users["user"].astype(str))
    audit = run_audit(**frames | {"users": users}, scan=True, systems={"p": {"model": "popular"}})
    assert any("skipped email, account_id, bio, title: ids and free text" in n for n in audit.notes)
    assert audit.result.scan.columns["user"] == ["gender", "age", "region"]


def test_columns_and_depth_narrow_a_scan():
    audit = scanned(0, northern_women, scan={"columns": ["Gender", "region"], "depth": 1})
    assert set(audit.checks.query("group != ''")["attribute"]) == {"gender", "region"}


def test_a_named_column_that_cannot_be_scanned_is_an_error(frames):
    with pytest.raises(InputError, match="cannot use 'title': no value is shared"):
        run_audit(**frames, scan={"columns": "title"}, systems={"p": {"model": "popular"}})


def test_too_many_pairs_are_left_out_and_said_to_be(monkeypatch):
    monkeypatch.setattr(subgroups_module, "MAX_SUBGROUPS", 100)
    audit = scanned(0)
    assert not audit.result.scan.pairs
    assert any("left out pairs" in note for note in audit.notes)


def test_with_no_attributes_the_counts_are_scanned(frames):
    audit = run_audit(frames["ratings"], scan=True, systems={"p": {"model": "popular"}})
    assert audit.result.scan.columns == {"user": ["activity"], "item": ["popularity"]}


@pytest.mark.parametrize("count", [3, 19])
def test_too_few_users_are_untested(count):
    assert set(scanned(0, count=count).checks["verdict"]) == {"untested"}


def test_numbers_that_are_codes_go_by_their_names():
    rng = np.random.default_rng(0)
    users = people(rng)[["user"]].assign(age=rng.choice([1, 18, 25, 35, 45], 1000))
    users["band"] = users["age"].map({1: "child", 18: "18-24", 25: "25-34", 35: "35-44", 45: "45+"})
    lists = pd.DataFrame({"user": users["user"], "item": users["user"] % 3, "rank": 1})
    missed = (users["age"] > 30) & (users["user"] % 2 == 0)
    heldout = lists[["user"]].assign(item=lists["item"] + missed)
    audit = run_audit(users=users, heldout=heldout, systems={"x": {"lists": lists}}, scan=True)
    assert [f.group for f in audit.findings] == ["from 35-44"]
