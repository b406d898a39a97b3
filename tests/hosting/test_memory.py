"""What the server admits fits its memory, and what it keeps stops growing."""

import gc
import threading

import pandas as pd
import pytest

from benchmarks import estimates, shapes
from fairrec import InputError
from fairrec.audit.result import Result
from fairrec.data.dataset import Dataset
from fairrec.hosting import bundle
from fairrec.hosting.budget import MemoryBudget
from fairrec.hosting.service import Service
from fairrec.reading.tables import Table
from fairrec.store.config import Config
from tests.support import finish, small_frames, upload


@pytest.mark.parametrize(
    ("shape", "resamples"),
    [((900, 600, 60_000, 53), 1500), ((2000, 20_000, 150_000), 1000)],
    ids=["many groups", "many items"],
)
def test_the_estimates_are_near_what_an_audit_takes(tmp_path, shape, resamples):
    spec = shapes.generate(tmp_path / "data", *shape) | {"evaluation": {"resamples": resamples}}
    outcome = estimates.measure(spec, tmp_path)
    assert 0.5 < outcome.estimated_mb / outcome.peak_mb < 2


def test_a_small_bundle_that_unpacks_to_much_is_refused(home, monkeypatch):
    service, repeated = Service(Config(home=home)), pd.DataFrame({"user": ["x" * 200] * 50_000})
    packed = service.pack(upload(service, "owner", {"users": repeated}))
    monkeypatch.delattr(Table, "from_parquet")
    assert len(packed) < 20_000
    with pytest.raises(InputError, match="the server allows 20 MB"):
        bundle.unpack("audit.fairrec", packed, MemoryBudget(20 * 2**20).check)


def test_loading_saved_tables_counts_too(home):
    pairs = pd.DataFrame({"user": range(50_000), "item": range(50_000)})
    service = Service(Config(home=home, memory_mb=1))
    with pytest.raises(InputError, match="the server allows 1 MB"):
        service.dataset(upload(service, "owner", {"ratings": pairs}))


def test_what_is_kept_levels_off_over_100_audits(home):
    service, counts = Service(Config(home=home)), []
    ratings = {"ratings": small_frames()["ratings"].head(300)}
    quick = {"systems": {"x": {"model": "popular"}}, "evaluation": {"resamples": 0, "folds": 2}}
    threads = threading.active_count()
    for n in range(1, 101):
        visit = upload(service, f"owner {n}", ratings, **quick)
        finish(service, visit)
        if n in (60, 100):
            gc.collect()
            counts.append(
                sum(issubclass(type(o), Result | Dataset | Table) for o in gc.get_objects())
            )
    assert counts[1] <= counts[0] + 3  # the last job may not have let go of its own yet
    assert threading.active_count() < threads + 10
