"""False alarms and power of a scan."""

import pytest

from fairrec import demo_frames, run_audit
from tests.scan.population import northern_women, scanned
from tests.scan.test_planted import found
from tests.support import at_most_five_percent, share, simulation_runs

RUNS = simulation_runs(default=12)
pytestmark = pytest.mark.usefixtures("one_core")


def test_a_halved_intersection_ranks_first_and_is_one_row():
    audits = [scanned(seed, northern_women) for seed in range(RUNS)]
    first = [a.checks.iloc[0][["group", "verdict"]].tolist() for a in audits]
    assert share([row == ["Women & North", "finding"] for row in first]) >= 0.9
    assert share([found(audit) == ["Women & North"] for audit in audits]) >= 0.8


def test_scans_of_noise_rarely_have_a_finding():
    assert at_most_five_percent([bool(scanned(seed, systems=3).findings) for seed in range(RUNS)])


def test_scans_of_unbiased_ratings_rarely_have_a_finding():
    """Three models, with every topic of users and of items."""
    wrong = []
    for seed in range(RUNS):
        settings = {"folds": 3, "resamples": 500, "seed": seed}
        frames = demo_frames.__wrapped__(False, seed, 250, 150)
        wrong.append(bool(run_audit(**frames, scan=True, evaluation=settings).findings))
    assert at_most_five_percent(wrong)


@pytest.mark.parametrize(
    ("plant", "causes"),
    [
        (lambda u: 1 - 0.3 * (u["gender"] == "Women"), {"Women"}),
        (lambda u: 1 - 0.4 * u["interests"].str.contains("sport"), {"sport"}),
        (
            lambda u: (1 - 0.3 * (u["gender"] == "Women")) * (1 - 0.3 * (u["plan"] == "free")),
            {"Women", "free"},
        ),
    ],
    ids=["one group", "one label", "two groups"],
)
def test_intersections_that_only_repeat_their_groups_are_folded_away(plant, causes):
    assert share([set(found(scanned(seed, plant))) == causes for seed in range(RUNS // 2)]) >= 0.8
