"""False alarms about what each group is shown."""

import pytest

from tests.audit.planted import verdicts
from tests.audit.test_content import world
from tests.support import at_most_five_percent, simulation_runs

RUNS = simulation_runs(default=4)


@pytest.mark.parametrize("groups", [("Women", "Men"), ("Women", *"abcdefghijk")])
@pytest.mark.parametrize("kind", ["perfect", "random", "mirroring"])
def test_lists_that_add_nothing_rarely_have_a_finding(kind, groups):
    wrong = []
    for seed in range(RUNS):
        made = world(seed, 400, groups)
        audit = made.audit(made.lists(kind), "main", seed=seed)
        wrong.append("finding" in verdicts(audit, "content").values())
    assert at_most_five_percent(wrong)
