"""The manual's example of a topic, with its one line in the registry, reaches every part."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

WITH_THE_TOPIC = """
import sys
from importlib.util import spec_from_file_location

class Added:
    def find_spec(name, *_):
        if name in ("fairrec.registry", "fairrec.topics.long_tail"):
            return spec_from_file_location(name, f"{sys.argv[1]}/{name.split('.')[-1]}.py")

sys.meta_path.insert(0, Added)
from tests.test_new_topic import check_every_part
check_every_part()
"""


def test_a_topic_is_one_module_and_one_line(tmp_path):
    manual = (ROOT / "docs/architecture.md").read_text()
    (tmp_path / "long_tail.py").write_text(re.search("```python\n(.*?)```", manual, re.DOTALL)[1])
    registry = (ROOT / "fairrec/registry.py").read_text()
    last = '    "topics.clicks",\n'
    (tmp_path / "registry.py").write_text(registry.replace(last, f'{last}"topics.long_tail",\n'))
    command = [sys.executable, "-c", WITH_THE_TOPIC, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def check_every_part():
    """This runs in a process of its own, since the registry is read once, on import."""
    import numpy as np
    import pandas as pd

    from fairrec import run_audit

    rng, user = np.random.default_rng(0), np.arange(600)
    users = pd.DataFrame({"user": user, "plan": np.where(user % 3, "paid", "free")})
    known, rare = rng.integers(20, size=(600, 8)), rng.integers(20, 400, size=(600, 4))
    ratings = pd.DataFrame({"user": user.repeat(12), "item": np.hstack([known, rare]).ravel()})

    def lists(tail, day=0):
        """Five items for each user, of which a share `tail` is little known."""
        is_rare = rng.random((600, 5)) < np.reshape(tail, (-1, 1))
        item = np.where(is_rare, rng.integers(4, 80, (600, 1)), rng.integers(4, size=(600, 1)))
        table = {"user": user.repeat(5), "item": (5 * item + np.arange(5)).ravel()}
        time = pd.Timestamp("2026-01-05") + pd.Timedelta(days=day)
        return pd.DataFrame(table | {"rank": np.tile(np.arange(1, 6), 600), "time": time})

    def audit(systems, evaluation=(), **more):
        settings = {"resamples": 200, "list_size": 5, "try_remedies": False, **dict(evaluation)}
        systems = {name: {"lists": table} for name, table in systems.items()}
        return run_audit(ratings, users=users, systems=systems, evaluation=settings, **more)

    def found(done):
        own = (f for f in done.findings if f.topic == "long tail" or f.metric == "long_tail")
        return [(f.topic, f.group, f.period) for f in own]

    unequal = {"mine": lists(np.where(user % 3, 0.5, 0.2)).drop(columns="time")}
    for how in ({"attribute": "plan"}, {"scan": True}):
        done = audit(unequal, **how)
        assert found(done) == [("long tail", "free", "")]
        assert re.search("come [5-6][0-9]% less often from the long tail", done.report())
    assert "long_tail_by_group" in audit(unequal, attribute="plan").figures()

    versions = {"v1": lists(0.43).drop(columns="time"), "v2": lists(0).drop(columns="time")}
    done = audit(versions, {"baseline": "v1"}, attribute="plan")
    assert found(done) == [("change", "", "")]
    row = done.changes.set_index(["metric", "group"]).loc["long_tail", ""]
    assert (round(row["before"], 1), row["after"], row["answer"]) == (0.4, 0, "worse")

    log = pd.concat([lists(0.5 if day < 5 else 0.25, day) for day in range(8)])
    done = audit({"live": log}, attribute="plan")
    assert found(done) == [("change", "", "2026-01-10")]
    assert "long_tail" in set(done.trend["metric"]) and "long_tail_over_time" in done.figures()
