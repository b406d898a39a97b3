import subprocess
import sys
from contextlib import ExitStack

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fairrec.audit.schedule import Scheduler
from fairrec.compute import serial_blas


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_blas_stays_serial_until_the_last_of_two_overlapping_audits_ends():
    with threadpool_limits(2, "blas"), ExitStack() as second:
        with serial_blas:
            second.enter_context(serial_blas)
        assert blas_threads() == 1
        second.close()
        assert blas_threads() == 2


def test_a_blas_that_is_imported_late_is_serial_too():
    script = """
from threadpoolctl import threadpool_info
from fairrec.compute import serial_blas
with serial_blas:
    import scipy.linalg
    assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} <= {1}
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(("audits", "cores"), [(1, 8), (2, 4), (3, 2), (20, 1)])
def test_audits_divide_the_cores(monkeypatch, audits, cores):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert Scheduler(None, None, lambda: audits).cores == cores
