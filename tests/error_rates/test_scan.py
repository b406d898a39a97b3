"""False alarms and power of a scan. The attributes stay the same, and the outcomes are redrawn."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from fairrec.changes.screens import screen_periods, screen_versions
from fairrec.checks.check import ranked
from fairrec.metrics.grouping import UNGROUPED, Grouped
from fairrec.metrics.input import FoldContext
from tests.audit.weekly import ITEM_TABLE, ITEMS, users_table, week, weekly_log
from tests.error_rates.arrays import (
    MARGIN,
    RESAMPLES,
    findings,
    listed,
    logged,
    over_time,
    plan_of,
    rows_of,
)
from tests.metrics import simulate
from tests.scan.population import northern_women, people
from tests.support import assert_rare, cases, seeds

USERS, SIZE = 1000, 10


@cache
def population():
    users = people(np.random.default_rng(0), USERS)
    return users, plan_of(users)


def scanned(seed, plant=lambda users: 1, systems=1):
    """A slot is a hit with the user's own chance, times the factor that `plant` gives her."""
    (users, plan), rng, families = population(), np.random.default_rng([10, seed]), []
    context = FoldContext(2 * SIZE, rows_of(np.ones((USERS, SIZE), bool)))
    for _ in range(systems):
        chance = rng.beta(4, 4 / 0.3 - 4, USERS) * np.asarray(plant(users))
        items = np.arange(SIZE) + SIZE * (rng.random((USERS, SIZE)) > chance[:, None])
        families += plan.scan(Grouped(listed(items, context, seed), UNGROUPED), [])
    return [check.group.label for check in ranked(findings(families))]


def test_a_halved_intersection_ranks_first_and_is_one_row():
    found = [scanned(seed, northern_women) for seed in seeds(40)]
    not_first = [groups[:1] != ["Women & North"] for groups in found]
    assert_rare("a halved intersection does not rank first", not_first, 0.05, 0.3)
    not_alone = [groups != ["Women & North"] for groups in found]
    assert_rare("a halved intersection is not the only finding", not_alone, 0.1, 0.3)


PLANTS = {
    "one group": (lambda u: 1 - 0.3 * (u["gender"] == "Women"), {"Women"}),
    "one label": (lambda u: 1 - 0.4 * u["interests"].str.contains("sport"), {"sport"}),
    "two groups": (
        lambda u: (1 - 0.3 * (u["gender"] == "Women")) * (1 - 0.3 * (u["plan"] == "free")),
        {"Women", "free"},
    ),
}


@pytest.mark.parametrize("case", PLANTS)
def test_intersections_that_only_repeat_their_groups_are_folded_away(case):
    plant, causes = PLANTS[case]
    wrong = [set(scanned(seed, plant)) != causes for seed in seeds(20)]
    assert_rare(f"{case}: the findings are not just the causes", wrong, 0.1, 0.4)


@pytest.mark.parametrize("systems", cases([1], [3]))
def test_scans_of_noise_rarely_have_a_finding(systems):
    wrong = [bool(scanned(seed, systems=systems)) for seed in seeds()]
    assert_rare(f"scans of {systems} system(s) with nothing planted: false alarms", wrong)


def with_noise_columns(table):
    rng, count = np.random.default_rng(len(table)), len(table)
    return table.assign(
        **{f"band{count}": rng.choice([*"pqrst"], count), f"size{count}": rng.random(count)}
    )


def test_scans_of_every_topic_rarely_have_a_finding():
    """Users and items both have attributes, and the system has scores, lists and ratings."""
    users = users_table(200).assign(plan=np.resize([*"ppq"], 200))
    items = pd.DataFrame(
        {"item": range(simulate.ITEMS), "kind": np.resize([*"aab"], simulate.ITEMS)}
    )
    plan, wrong = plan_of(users, items), []
    for seed in seeds():
        output = simulate.World("user", 2, 0, seed).audit(200, seed, RESAMPLES).output
        wrong.append(bool(findings(plan.scan(Grouped(output, UNGROUPED), []))))
    assert_rare("scans of users and items on every topic: false alarms", wrong)


def sides_of_log(users):
    plan = plan_of(with_noise_columns(users_table(users)), with_noise_columns(ITEM_TABLE), depth=1)
    return list(plan.sides.values())


def test_a_group_that_loses_a_fifth_of_its_exposure_is_found_in_its_week():
    sides, wrong = sides_of_log(3000), []
    for seed in seeds(20):
        log = weekly_log(seed, 8, kept=lambda n: 1 - 0.2 * (n >= 5))
        grouped = Grouped(logged(log, 3000, ITEMS, seed), UNGROUPED)
        found = findings([over_time(grouped), screen_periods(grouped, sides, "week")])
        of_groups = [(c.metric, c.group.label, c.period) for c in found if c.group.attribute]
        wrong.append(of_groups != [("exposure_share", "a", week(5))])
    assert_rare("a scanned drop is not the only change of a group, in its week", wrong, 0.1, 0.4)


def test_steady_and_equal_logs_rarely_raise_a_change():
    sides, wrong = sides_of_log(900), []
    for seed in seeds():
        log = weekly_log(seed, 4, 300)
        is_new = np.random.default_rng(seed).random(900)[log["user"]] < 0.3
        new, old = (Grouped(logged(log[x], 900, ITEMS, seed), UNGROUPED) for x in (is_new, ~is_new))
        families = [screen_periods(arm, sides, "week") for arm in (new, old)]
        families.append(screen_versions(new, old.output, "old", sides, MARGIN))
        wrong.append(bool(findings(families)))
    assert_rare("scans of steady, equal arms: false alarms", wrong)
