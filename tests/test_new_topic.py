"""The manual's examples of a topic, each with its one line in the registry, reach every part."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairrec

ROOT = Path(__file__).parents[1]

WITH_THE_TOPIC = """
import sys
from importlib.util import spec_from_file_location

class Added:
    def find_spec(name, *_):
        if name in ("fairrec.registry", "fairrec.topics.added"):
            return spec_from_file_location(name, f"{sys.argv[1]}/{name.split('.')[-1]}.py")

sys.meta_path.insert(0, Added)
from tests import test_new_topic
getattr(test_new_topic, sys.argv[2])()
"""


def run_with_topic(folder, check):
    """The check runs in a process of its own, since the registry is read once, on import."""
    registry, last = (ROOT / "fairrec/registry.py").read_text(), '    "topics.clicks",\n'
    (folder / "registry.py").write_text(registry.replace(last, f'{last}    "topics.added",\n'))
    command = [sys.executable, "-c", WITH_THE_TOPIC, folder, check.__name__]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def example():
    return re.search("```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1]


def test_a_topic_for_users_is_one_module_and_one_line(tmp_path, example):
    (tmp_path / "added.py").write_text(example)
    done = run_with_topic(tmp_path, check_long_tail)
    assert done.returncode == 0, done.stderr


def test_a_topic_for_items_is_too_and_may_be_better_when_lower(tmp_path):
    shutil.copy(ROOT / "tests/placement.py", tmp_path / "added.py")
    done = run_with_topic(tmp_path, check_placement)
    assert done.returncode == 0, done.stderr


def test_a_name_that_is_taken_is_refused(tmp_path, example):
    (tmp_path / "added.py").write_text(example.replace('"long_tail"', '"novelty"'))
    assert "Two metrics have the same name" in run_with_topic(tmp_path, check_long_tail).stderr


RNG, USER = np.random.default_rng(0), np.arange(600)
SETTINGS = {"resamples": 200, "list_size": 5, "try_remedies": False}


def as_lists(items, day=None):
    ranks = np.tile(np.arange(1, 6), len(USER))
    table = pd.DataFrame({"user": USER.repeat(5), "item": items.ravel(), "rank": ranks})
    return table if day is None else table.assign(time=pd.Timestamp(2026, 1, 5 + day))


def check_every_part(frames, attribute, topic, metric, loser, lists):
    """`lists(own, others, day)` makes lists that are bad for the loser, the others, or neither."""
    from fairrec.hosting import web
    from tests.support import upload
    from tests.ui.driver import says, visit

    def audit(systems, baseline=None, **how):
        systems = {name: {"lists": table} for name, table in systems.items()}
        evaluation = SETTINGS | {"baseline": baseline}
        return fairrec.run_audit(**frames, systems=systems, evaluation=evaluation, **how)

    def found(done):
        own = (f for f in done.findings if f.topic == topic or f.metric == metric)
        return [(f.topic, f.group, f.period) for f in own]

    fair, rigged = lists(False), lists(True)
    assert not found(audit({"mine": fair}, attribute=attribute, scan=True))
    named, scanned = (
        audit({"mine": rigged}, attribute=attribute),
        audit({"mine": rigged}, scan=True),
    )
    assert found(named) == found(scanned) == [(topic, loser, "")]
    sentence = next(f.sentence for f in named.findings if f.topic == topic)
    assert sentence.partition(" (")[0] in named.report()
    assert f"{metric}_by_group" in named.figures()
    assert f"serves “{attribute}: {loser}” worst" in scanned.report()

    log = pd.concat([lists(day >= 5, day) for day in range(8)])
    for how in ({"attribute": attribute}, {"scan": True}):
        versions = audit({"v1": fair, "v2": rigged}, "v1", **how)
        assert ("change", loser, "") in found(versions)
        assert ("change", loser, "2026-01-10") in found(audit({"live": log}, **how))

    spec = {"attribute": [{"column": attribute}], "systems": {"mine": {"lists": "lists"}}}
    files, data = frames | {"lists": rigged}, {name: name for name in frames}
    saved = upload(web.service(), "owner", files, data=data, evaluation=SETTINGS, **spec)
    for visitor in ("owner", "guest"):
        assert f"“{loser}” " in says(visit("overview", saved.address, visitor))
        view = {"top": "In users' own lists", "metric": metric}
        page = visit("top_k", saved.address, visitor, **view)
        assert [box.value for box in page.selectbox if box.label == "Metric"] == [metric]


def check_long_tail():
    known, rare = RNG.integers(20, size=(600, 8)), RNG.integers(20, 400, size=(600, 4))
    frames = {
        "ratings": pd.DataFrame({"user": USER.repeat(12), "item": np.c_[known, rare].ravel()}),
        "users": pd.DataFrame({"user": USER, "plan": np.where(USER % 3, "paid", "free")}),
    }

    def lists(is_rigged, day=None):
        """43% of the items are little known, but for free users none if it is rigged."""
        is_rare = RNG.random((600, 5)) < np.where(is_rigged & (USER % 3 == 0), 0, 0.43)[:, None]
        run = np.where(is_rare, RNG.integers(4, 80, (600, 1)), RNG.integers(4, size=(600, 1)))
        return as_lists(5 * run + np.arange(5), day)

    check_every_part(frames, "plan", "long tail", "long_tail", "free", lists)


def check_placement():
    item = np.arange(200)
    frames = {"items": pd.DataFrame({"item": item, "maker": np.where(item % 2, "big", "small")})}

    def lists(is_rigged, day=None):
        """Five random items. If it is rigged, those of small makers come last."""
        items = RNG.random((600, 200)).argsort(axis=1)[:, :5]
        order = np.argsort(is_rigged & (items % 2 == 0), axis=1, kind="stable")
        return as_lists(np.take_along_axis(items, order, axis=1), day)

    check_every_part(frames, "maker", "placement", "mean_rank", "small", lists)
