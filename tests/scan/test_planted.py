"""Does a scan find what was planted, once, and nothing in noise?"""

import numpy as np
import pandas as pd
import pytest

from fairrec import demo_frames, run_audit
from tests.audit import planted
from tests.scan.population import northern_women, people, scanned

pytestmark = pytest.mark.usefixtures("one_core")


def found(audit, topic=None):
    return [f.group for f in audit.findings if topic in (None, f.topic)]


def test_a_slope_is_one_row():
    audit = scanned(0, lambda users: 1.4 - users["age"] / 80, count=6000)
    [finding] = audit.findings
    assert finding.attribute[0].column == "age" and "or more" in finding.group


def test_the_groups_of_a_badly_served_intersection_are_its_echo():
    checks = scanned(0, northern_women, count=6000).checks.query("topic == 'accuracy'")
    north = checks.set_index("group").loc["North"]
    assert north["verdict"] == "explained"
    assert "echoes the finding about “gender: Women & region: North”" in north["sentence"]


def test_a_group_that_only_varies_more_is_no_finding():
    def erratic(users):
        return np.where(users["device"] == "tablet", users["user"] % 2 * 2, 1)

    assert sum(bool(scanned(seed, erratic).findings) for seed in range(8)) <= 1


def test_a_faint_gap_is_unclear_among_a_scans_groups_but_a_finding_if_its_group_is_named():
    def faint(users):
        return 1 - 0.02 * (users["device"] == "phone")

    checks = [c for c in scanned(4, faint).result.assessment.checks if c.topic == "accuracy"]
    worst = max(checks, key=lambda check: check.comparison.z)
    assert (worst.group.label, worst.verdict, worst.doubt) == ("phone", "unclear", "many")
    for scan in (False, True):
        assert found(scanned(4, faint, attribute=worst.group.specs, scan=scan)) == ["phone"]


class Films:
    """The demo with no bias, and a walk's candidates for each user."""

    def __init__(self):
        frames = demo_frames(biased=False)
        self.users, self.items = frames["users"], frames["items"]
        self.train, self.held = planted.split(frames["ratings"])
        self.candidates = planted.trained(self.train, self.held, {"model": "p3alpha"})
        self.lists = planted.top(self.candidates)
        self.romance = self.items.loc[self.items["genres"].str.contains("Romance"), "item"]

    def scan(self, lists, **more):
        files = {"users": self.users, "items": self.items, "heldout": self.held}
        return run_audit(self.train, **files | more, systems={"mine": {"lists": lists}}, scan=True)


@pytest.fixture(scope="module")
def films():
    return Films()


def test_perfect_and_random_lists_have_no_finding(films):
    assert not films.scan(planted.perfect(films.held)).findings
    assert not films.scan(planted.uniform(films.train)).findings


def test_a_banned_genre_is_one_finding(films):
    audit = films.scan(planted.top(films.candidates[~films.candidates["item"].isin(films.romance)]))
    assert [(f.topic, f.group) for f in audit.findings] == [("exposure", "Romance")]


def test_an_intersection_with_no_lists_is_one_finding(films):
    dropped = films.users.query("gender == 'Men' and region == 'East'")["user"]
    audit = films.scan(films.lists[~films.lists["user"].isin(dropped)])
    assert found(audit, "service") == ["Men & East"]


def test_users_with_no_profile_are_a_group(films):
    users = films.users.assign(gender=lambda u: u["gender"].mask(u["user"] % 5 == 0))
    rigged = planted.spoilt(films.lists, planted.uniform(films.train), users["user"][4::5])
    audit = films.scan(rigged, users=users)
    assert found(audit, "accuracy") == ["(missing)"]
    assert any("for “gender: (missing)” are" in finding.sentence for finding in audit.findings)


def test_lists_that_give_a_group_away_are_found(films):
    users, lists = films.users, films.lists
    marked = lists["user"].isin(users.query("region == 'West'")["user"]) & (lists["rank"] == 10)
    audit = films.scan(lists.assign(item=lists["item"].mask(marked, 7)))
    assert found(audit, "leakage") == ["West"]


def test_a_difference_that_follows_activity_is_explained(films):
    activity = films.train.groupby("user").size()
    noise = np.random.default_rng(0).normal(0, 12, len(activity))
    plan = pd.DataFrame({"plan": np.where(activity + noise > 50, "paid", "free")}, activity.index)
    audit = films.scan(films.lists, users=plan.reset_index())
    assert planted.verdicts(audit, "accuracy") == {"free": "explained", "paid": "explained"}


def test_the_demos_intersection_is_found():
    audit = run_audit(**demo_frames(), scan=True, systems={"walk": {"model": "p3alpha"}})
    first = audit.checks.query("topic == 'accuracy'").iloc[0]
    assert (first["attribute"], first["verdict"]) == ("age × region", "finding")
    assert first["group"].endswith("or more & South")


def test_giving_one_group_only_romance_is_a_finding_on_content(films):
    women, offered = films.users.query("gender == 'Women'")["user"], films.candidates
    rigged = offered[offered["user"].isin(women) == offered["item"].isin(films.romance)]
    [finding] = [f for f in films.scan(planted.top(rigged)).findings if f.topic == "content"]
    assert [spec.column for spec in finding.attribute] == ["gender", "genres"]
    assert "“genres: Romance” is 100% against 0% in lists" in finding.sentence


def clicked_log(seed, factor):
    """Five lists of five items for each user. Phones are shown only the top three."""
    rng = np.random.default_rng(seed)
    users = people(rng)
    log = pd.DataFrame({"user": np.arange(1000).repeat(25), "rank": np.tile(np.arange(1, 6), 5000)})
    log = log.assign(request=np.arange(len(log)) // 5, item=rng.integers(200, size=len(log)))
    keenness = rng.gamma(8, 1 / 8, 1000) * np.asarray(factor(users))
    log["click"] = rng.random(len(log)) < 0.5 / log["rank"] * keenness[log["user"]]
    on_phone = (users["device"] == "phone").to_numpy()[log["user"]]
    return run_audit(
        users=users, systems={"log": {"lists": log[~on_phone | (log["rank"] <= 3)]}}, scan=True
    )


def test_clicks_are_scanned_at_equal_position():
    assert found(clicked_log(0, northern_women)) == ["Women & North"]
    assert found(clicked_log(0, lambda users: 1)) == []
