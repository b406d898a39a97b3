"""False alarms about providers."""

import pandas as pd
import pytest

from fairrec import demo_frames
from tests.audit.planted import perfect, split, uniform
from tests.audit.test_providers import audit_of, sellers
from tests.support import at_most_five_percent, simulation_runs

RUNS = simulation_runs(default=6)


@pytest.fixture(scope="module")
def rows():
    return split(demo_frames(False, 0, 400, 600)["ratings"])


@pytest.mark.parametrize("kind", ["perfect", "random"])
def test_unbiased_lists_rarely_have_a_finding(rows, kind):
    wrong = []
    for seed in range(RUNS):
        lists = perfect(rows[1], seed) if kind == "perfect" else uniform(rows[0], seed)
        audit = audit_of(rows, sellers(pd.concat(rows), seed), lists, seed=seed)
        wrong.append(bool(audit.findings))
    assert at_most_five_percent(wrong)
