"""Published figures, and the targets of the remedies, on the public data sets."""

import pytest

from fairrec import run_audit
from tests.support import YEAR, value

PAPER = {"factors": 5, "regularization": 0.1}
WALK = {"model": "p3alpha", "alpha": 1, "neighbours": 200}
ALIGNED = {"model": "logistic_pmf", "steps": [{"kind": "align"}]}


def audit(folder, **settings):
    return run_audit(folder, evaluation={"resamples": 0}, **settings)


@pytest.mark.parametrize(
    ("attribute", "before", "auc", "after"),
    [(YEAR, 0.138, 0.799, 0.02), ("gender", 0.044, 0.805, 0.025)],
)
def test_kamishima_and_akaho(real_data, attribute, before, auc, after):
    systems = {
        "standard": {"model": "logistic_pmf"} | PAPER,
        "enhanced": {"model": "independent_pmf", "eta": 10, "parameters": "per_group"} | PAPER,
    }
    done = audit(real_data / "ml-1m", attribute=attribute, systems=systems)
    assert value(done, "standard", "auc") >= 0.812
    assert value(done, "standard", "ks") == pytest.approx(before, abs=0.005)
    assert value(done, "enhanced", "auc") >= auc
    assert value(done, "enhanced", "ks") <= after


def test_ferrari_dacrema_and_others(real_data):
    published = [
        ({"model": "popular"}, [0.1832, 0.0685, 0.4946, 0.9495]),
        (
            {"model": "p3alpha", "neighbours": 162, "alpha": 1.4534},
            [0.3456, 0.1627, 0.9080, 0.9908],
        ),
        (
            {"model": "rp3beta", "neighbours": 109, "alpha": 1.1222, "beta": 0.1090},
            [0.3508, 0.1639, 0.9121, 0.9912],
        ),
    ]
    done = audit(
        real_data / "ml-1m", relevant_from=1, systems={s["model"]: s for s, _ in published}
    )
    for system, figures in published:
        ours = [
            value(done, system["model"], m) for m in ("precision", "recall", "mil", "herfindahl")
        ]
        assert ours == pytest.approx(figures, abs=0.008)


def test_remedies(real_data):
    systems = {
        "aligned": ALIGNED,
        "als": {"model": "als"},
        "balanced": {"model": "als", "steps": [{"kind": "balance", "target": "catalogue"}]},
        "diverse": WALK | {"steps": [{"kind": "diversify", "mil": 0.986}]},
    }
    done = audit(real_data / "ml-1m", attribute=YEAR, systems=systems)
    assert value(done, "aligned", "ks") <= 0.004
    assert value(done, "aligned", "auc") >= 0.807
    share = done.curves.query("system == 'aligned' and group == '1991 or later'").set_index("k")[
        "share"
    ]
    assert share[10_000] == pytest.approx(543_526 / 1_000_209, abs=0.015)
    assert value(done, "als", "ndcg") >= 0.34
    assert value(done, "balanced", "exposure_gap") <= 0.005
    assert value(done, "balanced", "ndcg") >= 0.985 * value(done, "als", "ndcg")
    assert value(done, "diverse", "mil") >= 0.986
    assert value(done, "diverse", "ndcg") >= 0.30


def test_defaults_suit_a_smaller_set_with_six_groups(real_data):
    attribute = ["gender", {"column": "age", "cuts": [25, 40]}]
    done = audit(
        real_data / "ml-100k",
        attribute=attribute,
        systems={"standard": {"model": "logistic_pmf"}, "aligned": ALIGNED},
    )
    assert len(done.groups) == 6
    assert value(done, "standard", "auc") >= 0.783
    assert value(done, "aligned", "ks") <= value(done, "standard", "ks") / 2
