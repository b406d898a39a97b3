"""How often whole audits are wrong, on synthetic data whose truth is known."""

import numpy as np
import pytest

from fairrec import demo_frames, run_audit
from fairrec.families.attribute import compare_groups
from fairrec.metrics.grouping import Grouped
from tests.audit.weekly import ITEM_TABLE, ITEMS, users_table, weekly_log
from tests.error_rates.arrays import (
    RESAMPLES,
    between_versions,
    findings,
    grouping,
    logged,
    over_time,
    weekly_codes,
)
from tests.support import assert_rare, cases, seeds

SYSTEMS = {
    "standard": {"model": "logistic_pmf", "regularization": 1},
    "enhanced": {"model": "independent_pmf", "regularization": 1},
    "walk": {"model": "p3alpha"},
    "popular": {"model": "popular"},
}
ATTRIBUTES = {
    "2 groups of users": ("user", 2),
    "5 groups of users": ("user", 5),
    "2 groups of items": ("item", 2),
    "10 groups of items": ("item", 10),
}


def labelled(seed, level, groups, users=250, items=150):
    """Unbiased ratings, with groups that are drawn at random."""
    frames = dict(demo_frames.__wrapped__(False, seed, users, items))
    ids = frames[f"{level}s"][[level]]
    labels = np.random.default_rng([seed, 1]).integers(groups, size=len(ids))
    frames[f"{level}s"] = ids.assign(label=[f"g{label}" for label in labels])
    return frames | {"attribute": "label"}


def unbiased_audit(case, seed):
    settings = {"folds": 3, "resamples": 200, "seed": seed, "try_remedies": False}
    if case == "a scan":
        frames = demo_frames.__wrapped__(False, seed, 250, 150)
        return run_audit(**frames, scan=True, evaluation=settings | {"resamples": 500})
    if case in ATTRIBUTES:
        return run_audit(**labelled(seed, *ATTRIBUTES[case]), systems=SYSTEMS, evaluation=settings)
    frames = labelled(seed, ["user", "item"][seed % 2], 2, 120, 80)
    systems = {"standard": SYSTEMS["standard"]}
    return run_audit(**frames, systems=systems, evaluation=settings | {"folds": 2})


@pytest.mark.parametrize("case", cases(["one model"], [*ATTRIBUTES, "a scan"]))
def test_unbiased_audits_rarely_have_a_finding(case):
    wrong = [bool(unbiased_audit(case, seed).findings) for seed in seeds()]
    assert_rare(f"whole audits of unbiased ratings, {case}: false alarms", wrong)


@pytest.mark.parametrize("level", ["user", "item"])
def test_the_short_way_gives_the_verdicts_and_sizes_of_a_whole_audit(level):
    """One kind of item loses exposure and one side of users clicks less, both from week 3."""
    log = weekly_log(
        0, 4, 400, lambda n: 0.5 if n > 1 else 1, lambda n, user: 1 - 0.9 * (user % 5 < 2) * (n > 1)
    )
    ids, log["user"] = np.unique(log["user"], return_inverse=True)
    users, is_new = users_table(1200).loc[ids].assign(user=range(len(ids))), log["user"] % 3 == 0
    audit = run_audit(
        users=users,
        items=ITEM_TABLE,
        attribute="kind" if level == "item" else "side",
        systems={"old": {"lists": log[~is_new]}, "new": {"lists": log[is_new]}},
        evaluation={"baseline": "old", "period": "week", "resamples": RESAMPLES, "seed": 0},
    )
    codes = weekly_codes(level, 1200)
    groups = grouping(level, codes[ids] if level == "user" else codes)
    new, old = (Grouped(logged(log[x], len(ids), ITEMS, 0), groups) for x in (is_new, ~is_new))
    families = [between_versions(new, old)]
    for arm in (new, old):
        families += [*compare_groups(arm), over_time(arm)]

    def found(checks):
        """The short way gives items no labels, and so has no diversity within a list."""
        shared = (check for check in checks if check.metric != "intra_list_diversity")
        return sorted((c.topic, c.metric, c.period, round(c.size.value, 6)) for c in shared)

    whole = [
        c for c in audit.result.assessment.checks if c.verdict == "finding" and not c.is_mirror
    ]
    assert found(whole) == found(findings(families)) != []
