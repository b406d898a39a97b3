"""No held-out row reaches training, tuning, popularity counts or a step."""

import numpy as np
import pandas as pd
import pytest

from fairrec import run_audit
from fairrec.audit.auditor import Auditor
from fairrec.audit.predictions import FoldRunner
from fairrec.audit.spec import Spec, parse
from fairrec.models import MODELS
from fairrec.reading.tables import read_table
from tests.support import YEAR, small_frames

STEPS = [
    {"kind": "align"},
    {"kind": "popularity"},
    {"kind": "diversify", "strength": 2},
    {"kind": "balance", "target": "ratings"},
]
SYSTEMS = {name: {"model": name} for name in MODELS} | {
    "steps": {"model": "logistic_pmf", "steps": STEPS}
}


@pytest.mark.parametrize("feedback", ["explicit", "implicit"])
@pytest.mark.parametrize("attribute", [YEAR, "popularity"], ids=["year", "popularity"])
def test_other_heldout_rows_change_no_list_and_no_score(attribute, feedback):
    frames = small_frames()
    held = frames["ratings"].sample(frac=0.2, random_state=0)
    frames["ratings"] = frames["ratings"].drop(held.index)
    other = held[held["item"] % 3 > 0].assign(rating=lambda rows: 6 - rows["rating"])
    settings = {
        "attribute": attribute,
        "systems": SYSTEMS,
        "feedback": feedback,
        "relevant_from": 4,
    }
    first, second = (
        run_audit(**frames, heldout=rows, **settings, evaluation={"resamples": 0})
        for rows in (held, other)
    )
    pd.testing.assert_frame_equal(first.lists(), second.lists())
    both = second.scores().merge(first.scores(), on=["system", "user", "item", "group", "score"])
    assert len(both) == len(other) * len(SYSTEMS)


@pytest.mark.parametrize("column", ["activity", " Activity_"])
def test_counted_groups_rest_on_training_rows_however_they_are_spelt(column):
    ratings = small_frames()["ratings"]
    ratings["timestamp"] = 10**9 + np.random.default_rng(0).permutation(len(ratings))
    settings = {"evaluation": {"split": "time"}, "systems": {"x": {"model": "popular"}}}
    audit = run_audit(ratings, attribute={"column": column, "cuts": [20]}, **settings)
    held = audit.scores()
    trained = (
        ratings["user"].astype(str).value_counts().sub(held["user"].value_counts(), fill_value=0)
    )
    assert ((held["group"] == "21 ratings or more") == (held["user"].map(trained) > 20)).all()
    assert audit.groups["users"].tolist() == [(trained <= 20).sum(), (trained > 20).sum()]


@pytest.mark.parametrize("split", ["random", "time"])
def test_folds_share_no_row_and_their_labels_reach_nothing(split):
    frames = small_frames()
    frames["ratings"]["timestamp"] = 10**9 + np.random.default_rng(0).integers(
        10**6, size=len(frames["ratings"])
    )
    spec = parse(
        Spec,
        {
            "data": {n: n for n in frames},
            "attribute": YEAR,
            "systems": SYSTEMS,
            "evaluation": {"split": split},
        },
    )

    def runner():
        study = Auditor(*Auditor.read(spec, lambda name, _: read_table(frames[name], name))).study
        return study, FoldRunner(study, 0)

    (study, before), (same, _) = runner(), runner()
    held, data = study.is_heldout(0), study.dataset
    assert held.mean() == pytest.approx(0.2, abs=0.001)
    training, heldout = before.plain
    assert (training.seen.find(heldout.user, heldout.item) < 0).all()
    assert len(training.rows) + len(heldout) == len(held)
    if split == "time":
        assert data.time[held].min() > data.time[~held].max()
    else:
        assert (sum(study.is_heldout(fold) for fold in study.folds) == 1).all()

    same.dataset.relevant[held] ^= True
    after = FoldRunner(same, 0)
    for system in spec.systems.values():
        old, new = before.predict(system, "both"), after.predict(system, "both")
        np.testing.assert_array_equal(old.lists.items, new.lists.items)
        np.testing.assert_array_equal(old.scores, new.scores)


@pytest.mark.parametrize("steps", [[], STEPS[1:2], STEPS[2:3]], ids=["plain", "β", "diversify"])
@pytest.mark.parametrize("model", MODELS)
def test_an_item_that_is_only_held_out_is_never_listed(model, steps):
    """Its being in the catalogue would give the held-out rows away."""
    frames = small_frames()
    held = frames["ratings"][frames["ratings"]["item"] % 4 == 0]
    frames["ratings"] = frames["ratings"].drop(held.index)
    audit = run_audit(
        **frames,
        heldout=held,
        min_match=0,
        attribute=YEAR,
        systems={"x": {"model": model, "steps": steps}},
        evaluation={"resamples": 0, "list_size": 30},
    )
    assert len(audit.lists()) > 4000 and (audit.lists()["item"].astype(int) % 4 > 0).all()
    assert audit.metrics.query("metric == 'ndcg'")["value"].tolist() == [0]


def test_predictions_know_no_grouping(monkeypatch):
    frames, systems = small_frames(), {"x": {"model": "logistic_pmf"}, "y": {"model": "p3alpha"}}
    settings = {"systems": systems, "feedback": "implicit", "evaluation": {"try_remedies": False}}
    first = run_audit(**frames, attribute=YEAR, cache=True, **settings)
    monkeypatch.delattr(FoldRunner, "predict")
    for attribute in ("gender", "activity", ["region", YEAR]):
        again = run_audit(**frames, attribute=attribute, cache=True, **settings)
        pd.testing.assert_frame_equal(again.lists(), first.lists())
