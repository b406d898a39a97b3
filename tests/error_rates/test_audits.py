"""How often whole audits are wrong, on synthetic data whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from fairrec import demo_frames, run_audit
from tests.support import at_most_five_percent, simulation_runs

pytestmark = pytest.mark.usefixtures("one_core")

RUNS = simulation_runs(default=60)
SYSTEMS = {
    "standard": {"model": "logistic_pmf", "regularization": 1},
    "enhanced": {"model": "independent_pmf", "regularization": 1},
    "walk": {"model": "p3alpha"},
    "popular": {"model": "popular"},
}


@pytest.mark.parametrize(("level", "groups"), [("user", 2), ("user", 5), ("item", 2), ("item", 10)])
def test_unbiased_audits_rarely_have_a_finding(level, groups):
    wrong = []
    for seed in range(RUNS):
        frames = dict(demo_frames.__wrapped__(False, seed, 250, 150))
        ids = frames[f"{level}s"][[level]]
        labels = np.random.default_rng([seed, 1]).integers(groups, size=len(ids))
        frames[f"{level}s"] = ids.assign(label=[f"g{label}" for label in labels])
        settings = {"folds": 3, "resamples": 200, "seed": seed, "try_remedies": False}
        audit = run_audit(**frames, attribute="label", systems=SYSTEMS, evaluation=settings)
        wrong.append(bool(audit.findings))
    assert at_most_five_percent(wrong)


@pytest.mark.parametrize("users", [3000, 12_000])
def test_a_difference_of_the_margins_size_is_rarely_called_none(users):
    """One group's lists hit 5% less often. With these numbers, `none` is within reach."""
    wrong, ids = [], np.arange(users)
    halves = pd.DataFrame({"user": ids, "half": np.where(ids % 2, "a", "b")})
    heldout = pd.DataFrame({"user": ids, "item": 0})
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        hits = {name: rng.random(users) < 0.7 * (1 - 0.05 * (ids % 2)) for name in "xyz"}
        systems = {
            name: {"lists": pd.DataFrame({"user": ids, "item": np.where(hit, 0, 1), "rank": 1})}
            for name, hit in hits.items()
        }
        settings = {"list_size": 1, "resamples": 200, "seed": seed}
        audit = run_audit(
            users=halves, heldout=heldout, attribute="half", systems=systems, evaluation=settings
        )
        checks = audit.checks.query("topic == 'accuracy' and group == 'a'")
        wrong += list(checks["verdict"] == "none")
    assert at_most_five_percent(wrong)
