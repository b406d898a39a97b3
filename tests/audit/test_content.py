"""What each group of users is shown, on synthetic tastes that do differ."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

from fairrec import run_audit
from fairrec.charts import content
from tests.audit.planted import perfect, split, top, uniform, verdicts
from tests.disclosure.test_policy import readable
from tests.support import published, value

QUICK = {"resamples": 200, "try_remedies": False}
GENRES = ["Romance", "Action", "Drama", "Comedy", "Horror", "Western"]
ITEMS = 300


class World:
    """Women pick romance twice as often as others do, and like what they pick of it more."""

    def __init__(self, seed=0, users=400, groups=("Women", "Men")):
        rng = self.rng = np.random.default_rng(seed)
        drawn = rng.choice(GENRES, (ITEMS, 2), p=[0.2, 0.25, 0.3, 0.15, 0.08, 0.02])
        genres = ["|".join(sorted(set(pair))) for pair in drawn]
        self.items = pd.DataFrame({"item": range(ITEMS), "genres": genres, "main": drawn[:, 0]})
        self.users = pd.DataFrame({"user": range(users), "sex": rng.choice(groups, users)})
        self.women = (self.users["sex"] == "Women").to_numpy()[:, None]
        self.romance = self.items["genres"].str.contains("Romance").to_numpy()
        self.taste = (1 + self.women * self.romance) * rng.gamma(4, size=(users, ITEMS))
        ratings = self.drawn(self.taste, 60)
        fond = (self.women * self.romance)[ratings["user"], ratings["item"]]
        liked = rng.random(len(ratings)) < 0.4 + 0.4 * fond
        self.train, self.held = split(ratings[["user", "item"]].assign(rating=1 + 4 * liked), seed)

    def drawn(self, weights, size=10):
        order = np.argsort(self.rng.exponential(size=weights.shape) / weights)[:, :size]
        user = np.arange(len(order)).repeat(size)
        return top(pd.DataFrame({"user": user, "item": order.ravel()}), size)

    def lists(self, kind, size=10):
        if kind == "segregated":
            return self.drawn(np.where(self.women == self.romance, 1, 1e-9), size)
        if kind == "mirroring":
            return self.drawn(self.taste, size)
        return perfect(self.held) if kind == "perfect" else uniform(self.train)

    def audit(self, lists, column="genres", rated=True, **settings):
        return run_audit(
            self.train if rated else None,
            heldout=self.held if rated else None,
            users=self.users,
            items=self.items,
            attribute=["sex", column],
            systems={"mine": {"lists": lists}},
            evaluation=QUICK | settings,
        )


world = cache(World)


def shares(rows, items, column):
    """Users × labels."""
    labels = items.set_index("item")[column].dropna().str.get_dummies("|")
    return labels.reindex(rows["item"]).set_axis(rows["user"]).dropna().groupby("user").mean()


@pytest.mark.parametrize("column", ["genres", "main"])
def test_shares_and_miscalibration_match_pandas(column):
    made = World(1)
    made.items.loc[:19, column] = None
    lists = made.lists("mirroring").query("user >= 30")
    audit, sex = made.audit(lists, column), made.users["sex"]
    shown = shares(lists, made.items, column)
    rated = shares(made.train, made.items, column).loc[shown.index]
    table = audit.content.set_index(["user_group", "item_group"]).sort_index()
    for name, own in {"list_share": shown, "history_share": rated}.items():
        np.testing.assert_allclose(table[name], own.groupby(sex).mean().stack(), atol=1e-6)
    error = shown.groupby(sex).sem().stack()
    np.testing.assert_allclose(table["high"] - table["list_share"], 1.97 * error, rtol=0.25)

    apart = shown.div(shown.sum(axis=1), axis=0) - rated.div(rated.sum(axis=1), axis=0)
    distance = apart.abs().sum(axis=1) / 2
    for group, expected in {"": distance.mean(), **distance.groupby(sex).mean()}.items():
        assert value(audit, "mine", "miscalibration", group) == pytest.approx(expected, abs=1e-6)
    assert ("Women & Romance" in set(audit.groups["group"])) == (column == "main")


@pytest.mark.parametrize("column", ["genres", "main", {"column": "genres", "label": "romance"}])
def test_romance_for_women_only_is_found(column):
    audit = world().audit(world().lists("segregated"), column)
    assert verdicts(audit, "content") == {"Women": "finding", "Men": "finding"}
    (finding,) = (f for f in audit.findings if f.topic == "content")
    assert "Romance”" in finding.sentence


def test_following_each_groups_history_is_the_measured_remedy(tmp_path):
    audit = world().audit(world().lists("segregated", ITEMS), try_remedies=True)
    (finding,) = (f for f in audit.findings if f.topic == "content")
    assert "aimed at each group's own history" in finding.remedy
    cured = audit.result.assessment.remedies[finding.remedy_key].summary.curves["content"]
    assert (cured["list_share"] - cured["history_share"]).abs().max() < 0.05
    audit.write(tmp_path)
    written = pd.read_csv(tmp_path / "content.csv")
    pd.testing.assert_frame_equal(written, audit.content, check_dtype=False, atol=1e-5)


def test_one_group_of_several_is_one_finding():
    made = world(0, 400, ("Women", "a", "b"))
    lists = made.drawn(np.where(made.women & ~made.romance, 1e-9, made.taste))
    assert [f.group for f in made.audit(lists).findings if f.topic == "content"] == ["Women"]


def test_groups_that_share_none_of_many_categories_are_found():
    made = World()
    made.items["shelf"] = [f"shelf {n % 80}" for n in range(ITEMS)]
    lists = made.drawn(np.where(made.women == (np.arange(ITEMS) % 2), 1, 1e-9))
    audit = made.audit(lists, "shelf")
    assert audit.content["list_share"].max() < 0.05
    (finding,) = (f for f in audit.findings if f.topic == "content")
    assert finding.size > 0.5 and "Over all item groups" in finding.detail


def test_lists_without_ratings_are_described_but_not_judged():
    audit = world().audit(world().lists("segregated"), rated=False)
    table = audit.content.query("item_group == 'Romance'").set_index("user_group")
    assert table["list_share"].to_dict() == {"Men": 0, "Women": 1}
    assert table["history_share"].isna().all() and verdicts(audit, "content") == {"": "untested"}
    sentence = content.heat_map(audit.result, "mine").sentence
    assert "from 0% for “Men” to 100% for “Women”" in sentence


@pytest.mark.parametrize("column", ["genres", "main"])
def test_guests_learn_nothing_of_a_few_users(column):
    """One group is small, in another only three have a list, and one label has two raters."""

    def audited(secret):
        made = World(2, 200, ("Women", "Men", "Others"))
        made.users.loc[:3, "sex"] = "Secretive"
        others = made.users.loc[made.users["sex"] == "Others", "user"]
        made.items.loc[ITEMS] = [ITEMS, "Hushed", "Hushed"]
        rare = pd.DataFrame({"user": [50, 51], "item": ITEMS, "rating": 5})
        made.train = pd.concat([made.train, rare])
        lists = made.lists("mirroring")
        lists = lists[~lists["user"].isin(others[3:])]
        private = lists["user"].isin([0, 1, 2, 3, *others[:3]])
        lists.loc[private, "item"] = (lists.loc[private, "item"] + secret) % ITEMS
        return made.audit(lists, column)

    audits = [audited(secret) for secret in (0, 7)]
    assert not audits[0].content.equals(audits[1].content)
    assert {"Secretive", "Others"} < set(audits[0].content["user_group"])
    guest, twin = (published(audit) for audit in audits)
    pd.testing.assert_frame_equal(guest.content, twin.content)
    calibration = [x.metrics.query("metric == 'miscalibration'") for x in (guest, twin)]
    pd.testing.assert_frame_equal(*calibration)
    assert set(guest.content["user_group"]) == {"Women", "Men"}
    everything = pickle.dumps(guest) + readable(audits[0].report()).encode()
    assert b"Secretive" not in everything and b"Hushed" not in everything
