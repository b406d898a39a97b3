import os
import sys
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

MAIN = sys.modules["__main__"]


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds ml-1m, ml-100k and the other public sets."""
    folder = os.environ.get("FAIRREC_TEST_DATA")
    if not folder:
        pytest.skip("set FAIRREC_TEST_DATA to the folder of real data sets")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRREC_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def one_core(monkeypatch):
    """For simulations. In a tiny audit, more threads only wait for each other, at a cost."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    with threadpool_limits(1):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FAIRREC_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"No test may skip here: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def real_main():
    """AppTest leaves its script as `__main__`, which a later spawned process would run."""
    sys.modules["__main__"] = MAIN
