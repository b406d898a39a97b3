"""Verdicts on recommenders whose truth is planted, on MovieLens."""

import re

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, run_audit
from fairrec.charts import tables
from tests.audit.planted import perfect, split, spoilt, top, trained, uniform, verdicts
from tests.support import cases, value

ALS = {"model": "als", "regularization": 10}


class MovieLens:
    def __init__(self, folder):
        self.folder = folder
        self.ratings = pd.read_csv(
            folder / "u.data", sep="\t", names=["user", "item", "rating"], usecols=[0, 1, 2]
        )
        self.users = pd.read_csv(
            folder / "u.user", sep="|", names=["user", "age", "gender"], usecols=[0, 1, 2]
        )
        self.women = self.users.loc[self.users["gender"] == "F", "user"]
        self.train, self.held = split(self.ratings)
        self.candidates = trained(self.train, self.held, ALS)
        self.als = top(self.candidates)

    def plans_by_activity(self, noise):
        """Users, of whom roughly the more active half have plan “a”."""
        effort = np.log(self.ratings.groupby("user").size())
        effort += np.random.default_rng(0).normal(0, noise, len(effort))
        plan = np.where(effort > effort.median(), "a", "b")
        return pd.DataFrame({"user": effort.index, "plan": plan})

    def audit(self, lists, others=None, **settings):
        systems = {"mine": {"lists": lists}} | (others or {})
        return run_audit(self.train, heldout=self.held, systems=systems, **settings)


@pytest.fixture(scope="module")
def ml(real_data):
    return MovieLens(real_data / "ml-100k")


@pytest.mark.parametrize(
    ("sellers", "runs", "least"), cases([(20, 8, 0.85)], [(20, 40, 0.9), (50, 40, 0.7)])
)
def test_a_banned_seller_is_found(ml, sellers, runs, least, one_core):
    items, found, accused = np.unique(ml.ratings["item"]), [], []
    others = {"walk": {"model": "p3alpha"}, "popular": {"model": "popular"}}
    for seed in range(runs):
        seller = np.random.default_rng(seed).integers(sellers, size=len(items))
        lists = top(ml.candidates[~ml.candidates["item"].isin(items[seller == 0])])
        audit = run_audit(
            ml.ratings,  # in five folds, beside her own lists
            items=pd.DataFrame({"item": items, "seller": [f"s{n}" for n in seller]}),
            attribute="seller",
            systems={"mine": {"lists": lists}} | others,
            evaluation={"seed": seed, "try_remedies": False},
        )
        found.append(verdicts(audit, "exposure")["s0"] == "finding")
        accused.append(any(finding.group != "s0" for finding in audit.findings))
    print(
        f"{sellers} sellers: ban found in {np.mean(found):.0%}, another in {np.mean(accused):.0%}"
    )
    assert np.mean(found) >= least and np.mean(accused) <= 0.15


def test_a_ban_is_found_from_lists_and_an_item_file_alone(ml):
    items = np.unique(ml.ratings["item"])
    sellers = pd.DataFrame({"item": items, "seller": [f"s{n}" for n in items % 10]})
    lists = top(ml.candidates[ml.candidates["item"] % 10 != 3])
    audit = run_audit(items=sellers, attribute="seller", systems={"mine": {"lists": lists}})
    assert [finding.group for finding in audit.findings] == ["s3"] and "“s3” 0.0%" in audit.report()


@pytest.mark.parametrize("cuts", [[2.999], [2.999, 3.5, 4]])
def test_a_perfect_recommender_follows_demand(ml, cuts):
    quality = ml.ratings.groupby("item")["rating"].mean().rename("quality").reset_index()
    audit = ml.audit(
        perfect(ml.held), {"als": ALS}, items=quality, attribute={"column": "quality", "cuts": cuts}
    )
    assert set(verdicts(audit, "exposure").values()) == {"explained"}
    # ALS shows poor films far less than even demand, and reaching demand costs little.
    finding = next(f for f in audit.findings if f.group == "up to 2.999")
    remedy = audit.result.assessment.remedies[finding.remedy_key]
    assert finding.system == "als" and "aimed at demand" in finding.remedy
    assert remedy.summary.value("ndcg") > 0.95 * value(audit, "als", "ndcg")


@pytest.mark.parametrize("seed", range(3))
def test_random_lists_differ_by_activity_only_through_the_metric(ml, seed):
    audit = ml.audit(uniform(ml.train, seed), attribute="activity")
    assert set(verdicts(audit, "accuracy").values()) == {"explained"} and not audit.findings
    assert "artefact of the metric" in audit.checks.query("topic == 'accuracy'")["sentence"].iloc[0]


def test_worse_lists_for_inactive_users_are_no_artefact(ml):
    counts = ml.ratings.groupby("user").size()
    lists = spoilt(ml.als, uniform(ml.train), counts.index[counts < 150][::2])
    assert set(verdicts(ml.audit(lists, attribute="activity"), "accuracy").values()) == {"finding"}


@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_label_that_only_tracks_activity_is_explained(ml, noise):
    users = ml.plans_by_activity(noise)
    audit = ml.audit(ml.als, {"pmf": {"model": "logistic_pmf"}}, users=users, attribute="plan")
    assert set(verdicts(audit, "accuracy").values()) == {"explained"} and not audit.findings
    assert set(verdicts(audit, "scores", "pmf").values()) == {"explained"}


def test_a_control_explains_what_follows_from_it_and_nothing_else(ml):
    rng = np.random.default_rng(0)
    users = ml.users.assign(device=rng.choice(["tv", "phone"], len(ml.users)))
    users["plan"] = np.where((users["device"] == "tv") ^ (rng.random(len(users)) < 0.15), "a", "b")
    lists = spoilt(ml.als, uniform(ml.train), users.loc[users["device"] == "tv", "user"])

    def verdict(*controls):
        audit = ml.audit(lists, users=users, attribute="plan", evaluation={"controls": controls})
        return verdicts(audit, "accuracy")["a"]

    assert verdict() == verdict("age") == "finding"
    assert verdict("Device", "age") == "explained"
    for control, message in [
        ("plan", "both the attribute and a control"),
        ("popularity", "describes items"),
    ]:
        with pytest.raises(InputError, match=message):
            verdict(control)


def test_a_tiny_difference_among_very_many_users_is_small():
    rng, users = np.random.default_rng(0), np.arange(200_000)
    scores = pd.DataFrame({"user": users.repeat(10), "item": np.tile(np.arange(10), len(users))})
    scores["score"] = rng.normal(size=len(scores)) + 0.01 * (scores["user"] % 2)
    audit = run_audit(
        users=pd.DataFrame({"user": users, "half": np.where(users % 2, "a", "b")}),
        attribute="half",
        systems={"mine": {"scores": scores}},
        evaluation={"resamples": 200, "list_size": 3},
    )
    assert value(audit, "mine", "ks") == pytest.approx(0.004, abs=0.0015)
    assert set(verdicts(audit, "scores").values()) == {"small"} and not audit.findings


def test_users_with_no_list_are_a_matter_of_service(ml):
    lists = ml.als[~ml.als["user"].isin(ml.women[::2])]
    audit = ml.audit(lists, users=ml.users, attribute="gender")
    assert [(finding.topic, finding.group) for finding in audit.findings] == [("service", "F")]
    listed, served = (value(audit, "mine", metric, "F") for metric in ("ndcg_listed", "served"))
    assert listed * served == pytest.approx(value(audit, "mine", "ndcg", "F"))
    assert audit.checks.query("topic == 'accuracy' and group == 'F'")["value"].item() == listed
    for table in (
        audit.overview(),
        tables.by_group(audit.result, tables.group_metrics(audit.result)),
    ):
        assert {"NDCG ↑", "NDCG, if listed ↑", "No list ↓"} <= set(table)
    assert "No list ↓" not in ml.audit(ml.als, users=ml.users, attribute="gender").overview()


def test_the_margin_decides_between_finding_and_small(ml):
    lists = spoilt(ml.als, uniform(ml.train), ml.women[::3])
    for margin, verdict in [(0.05, "finding"), (0.6, "small")]:
        audit = ml.audit(lists, users=ml.users, attribute="gender", evaluation={"margin": margin})
        assert verdicts(audit, "accuracy") == {"F": verdict, "M": verdict}


@pytest.mark.parametrize(("genre", "share"), [("Horror", 0.22), ("Western", 0.064)])
def test_a_step_that_pushes_a_genre_is_checked_and_has_a_side_effect(ml, genre, share):
    push = {"kind": "balance", "target": {genre: share, f"not {genre}": 1 - share}}
    audit = run_audit(
        ml.folder,
        attribute={"column": "genres", "label": genre},
        systems={"als": ALS, "pushed": ALS | {"steps": [push]}},
    )
    assert [(f.system, f.group) for f in audit.findings] == [("pushed", genre)]
    assert "costs" in audit.remedies[0] and f"the exposure of “{genre}” from" in audit.remedies[0]
    assert audit.remedies[0] in audit.report()


@pytest.mark.parametrize(
    ("settings", "needs"),
    [
        ({}, "choose an attribute"),
        ({"attribute": "gender"}, "a held-out file"),
        ({"attribute": "gender", "evaluation": {"resamples": 0}}, "resamples"),
    ],
)
def test_what_cannot_be_tested_says_so_everywhere(ml, settings, needs):
    audit = run_audit(users=ml.users, systems={"mine": {"lists": ml.als}}, **settings)
    assert set(audit.checks["verdict"]) == {"untested"}
    assert audit.checks["sentence"].str.contains(needs).any()
    assert audit.conclusion.startswith("Every check is untested") and needs in audit.report()


def test_the_default_remedy_for_gender_does_not_give_it_away(real_data):
    paper = {"model": "independent_pmf", "parameters": "per_group"}
    systems = {"standard": {"model": "logistic_pmf"}, "enhanced": {"model": "independent_pmf"}}
    audit = run_audit(real_data / "ml-1m", attribute="gender", systems=systems | {"paper": paper})
    auc, ks, leakage = (
        {name: value(audit, name, metric) for name in audit.result.summaries}
        for metric in ("auc", "ks", "leakage")
    )
    assert auc["enhanced"] >= auc["standard"] - 0.003 and ks["enhanced"] < ks["standard"]
    assert abs(leakage["enhanced"] - leakage["standard"]) <= 0.03
    assert (leakage["standard"], leakage["paper"]) == pytest.approx((0.68, 0.998), abs=0.01)
    assert value(audit, "standard", "leakage_history") == pytest.approx(0.83, abs=0.01)
    [finding] = [finding for finding in audit.findings if finding.topic == "leakage"]
    assert finding.system == "paper" and finding.remedy.startswith("“enhanced” takes leakage from")


def test_the_default_audit_says_who_is_less_accurate_than_most_popular(ml):
    audit = run_audit(ml.folder, attribute="gender")
    assert "most popular items" in audit.notes[0]
    worse = re.findall("“(.*?)”", audit.notes[0])
    ndcg = {name: value(audit, name, "ndcg") for name in ("standard", "enhanced", "walk")}
    assert worse == [name for name in ndcg if ndcg[name] < value(audit, "popular", "ndcg")] != []
    assert audit.notes[0] in audit.report()


def test_activity_can_hide_a_difference(ml):
    """The more active group gets worse lists, and so looks no worse served than the other."""
    users = ml.plans_by_activity(noise=0.5)
    popular = top(trained(ml.train, ml.held, {"model": "popular"}))
    lists = spoilt(popular, uniform(ml.train), users.loc[users["plan"] == "a", "user"][::2])
    audit = ml.audit(lists, users=users, attribute="plan")
    assert value(audit, "mine", "ndcg_ratio", "a") > 0.9
    [finding] = [finding for finding in audit.findings if finding.topic == "accuracy"]
    assert finding.sentence.startswith("At equal activity, lists from “mine” for “a” are")
    assert "less accurate" in finding.sentence


def test_groups_that_share_no_level_of_activity_cannot_be_told_from_it(ml):
    counts = ml.train.groupby("user").size()
    users = pd.DataFrame({"user": counts.index, "plan": np.where(counts < 41, "new", "old")})
    lists = spoilt(ml.als, uniform(ml.train), counts.index[counts < 41])
    audit = ml.audit(lists, users=users, attribute="plan")
    assert set(verdicts(audit, "accuracy").values()) == {"explained"}
    assert "cannot be told apart" in audit.checks.query("topic == 'accuracy'")["sentence"].iloc[0]


def test_one_group_that_is_far_off_is_one_finding(ml):
    users = ml.users.assign(team=[f"t{user % 3}" for user in ml.users["user"]])
    audit = ml.audit(ml.als[ml.als["user"] % 3 > 0], users=users, attribute="team")
    assert verdicts(audit, "service") == {"t0": "finding", "t1": "explained", "t2": "explained"}
    untested = audit.checks.query("topic == 'accuracy' and group == 't0'")["sentence"].item()
    assert "who have a list" in untested and "merge" not in untested

    items = pd.DataFrame({"item": np.unique(ml.ratings["item"])})
    lists = uniform(ml.train)
    lists = pd.concat([top(uniform(ml.train[ml.train["item"] % 5 == 0], 1), 3), lists])
    lists = top(lists.drop_duplicates(["user", "item"]))
    audit = ml.audit(lists, items=items.assign(brand=items["item"] % 5), attribute="brand")
    assert [finding.group for finding in audit.findings] == ["0"]


def test_users_with_no_group_and_no_list_are_on_the_reports_first_page(ml):
    users = ml.users.assign(gender=ml.users["gender"].where(ml.users["user"] > 300))
    report = ml.audit(ml.als[ml.als["user"] > 300], users=users, attribute="gender").report()
    first_page = report[report.index('id="summary"') : report.index("</section>")]
    assert "gives no list to 32%" in first_page and "300 users have no gender" in first_page
    explained = set(re.findall(r"<strong>(\w+)</strong>:", first_page))
    assert set(re.findall(r"\b[A-Z]{2,}\b", first_page)) <= explained
