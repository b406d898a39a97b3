"""An answer depends neither on the path that computed it, nor on labels or the order of rows."""

import numpy as np
import pandas as pd
import pytest

from fairrec import demo_frames, run_audit
from tests.audit.planted import perfect, split, top, trained, verdicts
from tests.audit.weekly import ITEM_TABLE, users_table, weekly_log
from tests.support import YEAR, value

QUICK = {"resamples": 200, "try_remedies": False, "folds": 2}
SYSTEMS = {
    "pmf": {"model": "logistic_pmf", "regularization": 1},
    "walk": {"model": "p3alpha"},
    "popular": {"model": "popular"},
}


def assert_the_scan_changes_no_named_check(**settings):
    alone, scanned = (run_audit(**settings, scan=scan) for scan in (False, True))
    keys = ["system", "attribute", "group", "topic", "metric", "period"]
    tested = scanned.checks.query("verdict != 'untested'")
    assert len(tested) > len(alone.checks) and not tested.duplicated(keys).any()
    assert len(alone.checks.merge(scanned.checks)) >= len(alone.checks)
    for check in scanned.result.assessment.checks:
        if check.verdict == "unclear" and check.size.low == check.size.low:
            assert check.size.low <= 0 <= check.size.high
        if check.verdict == "finding":
            assert check.size.excludes_zero and abs(check.size.value) >= check.margin


@pytest.mark.parametrize("attribute", [YEAR, "region"], ids=str)
def test_a_scan_changes_no_check_of_the_attribute_or_the_baseline(attribute):
    evaluation = QUICK | {"baseline": "walk"}
    assert_the_scan_changes_no_named_check(
        **demo_frames(), attribute=attribute, systems=SYSTEMS, evaluation=evaluation
    )


def test_a_scan_changes_no_check_over_time():
    log = weekly_log(0, 6, users=400, kept=lambda week: 1 - 0.3 * (week > 3))
    assert_the_scan_changes_no_named_check(
        users=users_table(1200),
        items=ITEM_TABLE,
        attribute="kind",
        systems={"live": {"lists": log}},
        evaluation=QUICK,
    )


@pytest.fixture(scope="module")
def films():
    frames = demo_frames()
    train, held = split(frames["ratings"])
    return frames["users"], train, held, top(trained(train, held, {"model": "p3alpha"}))


@pytest.mark.parametrize("column", ["gender", "region"])
def test_neither_spelling_nor_the_order_of_rows_changes_a_verdict(films, column):
    users, train, held, lists = films
    labels = sorted(users[column].unique())
    spelt = dict(zip(labels, "zyxwv", strict=False))  # these sort the other way round

    def audit(users, train, lists):
        systems = {"mine": {"lists": lists}}
        return run_audit(
            train, users=users, heldout=held, attribute=column, systems=systems, evaluation=QUICK
        )

    plain = audit(users, train, lists)
    other = audit(
        *(t.sample(frac=1, random_state=0) for t in (users.replace({column: spelt}), train, lists))
    )
    assert value(other, "mine", "leakage") == pytest.approx(value(plain, "mine", "leakage"), 1e-4)
    first, second = (
        checks.set_index(["topic", "group"]).sort_index()
        for checks in (plain.checks.replace({"group": spelt}), other.checks)
    )
    assert first["verdict"].equals(second["verdict"])
    figures = ["value", "reference", "size", "size_low", "size_high"]
    assert np.allclose(first[figures], second[figures], atol=2e-3, equal_nan=True)


class NicheTastes:
    """A third of the users mostly like little-known items."""

    def __init__(self):
        rng, user = np.random.default_rng(0), np.arange(900).repeat(40)
        is_rare = rng.random(len(user)) < np.where(user % 3, 0.2, 0.7)
        item = np.where(is_rare, rng.integers(100, 1500, len(user)), rng.integers(100, size=36000))
        ratings = pd.DataFrame({"user": user, "item": item}).drop_duplicates()
        self.train, self.held = split(ratings.assign(rating=rng.choice([2, 5, 5], len(ratings))))
        self.users = pd.DataFrame({"user": user, "taste": np.where(user % 3, "usual", "niche")})

    def audit(self, systems, **more):
        return run_audit(
            self.train,
            heldout=self.held,
            users=self.users.drop_duplicates(),
            systems={name: {"lists": lists} for name, lists in systems.items()},
            **{"evaluation": QUICK} | more,
        )


@pytest.mark.parametrize("how", [{"attribute": "taste"}, {"scan": True}], ids=["named", "scan"])
def test_popularity_is_judged_against_what_each_user_likes(how):
    world = NicheTastes()
    lists = perfect(world.held)
    audit = world.audit({"mine": lists}, **how)
    assert not audit.findings and set(verdicts(audit, "popularity").values()) == {"explained"}

    far_too_rare = lists["item"].where(lists["user"] % 3 > 0, 100 + lists["user"] + lists["rank"])
    audit = world.audit({"mine": lists.assign(item=far_too_rare)}, **how)
    assert verdicts(audit, "popularity")["niche"] == "finding"


def test_a_version_that_follows_tastes_is_not_worse_for_it():
    world = NicheTastes()
    lists = perfect(world.held)
    systems = {"v1": lists.assign(item=lists["rank"]), "v2": lists}
    audit = world.audit(systems, attribute="taste", evaluation=QUICK | {"baseline": "v1"})
    assert not [f for f in audit.findings if f.system == "v2" and "popularity" in f.metric]
