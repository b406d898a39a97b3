"""Jobs on this machine's threads. The cluster has its own tests."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from fairrec.audit import schedule
from fairrec.audit.schedule import Scheduler
from fairrec.hosting.jobs import Cancelled
from fairrec.paths import DASHBOARD
from fairrec.progress import cancellable, checkpoint, no_progress


def run(monkeypatch, jobs, at_once=2):
    """Each job is a function, which stands in for a fold's work."""
    monkeypatch.setattr(schedule, "run_job", lambda study, job, *_: job())
    monkeypatch.setattr(Scheduler, "jobs_at_once", at_once)
    return Scheduler(None, None, lambda: 1).run(jobs, no_progress)


def test_results_come_as_they_finish(monkeypatch):
    go = threading.Event()
    results = run(monkeypatch, [lambda: go.wait(30) and "slow", lambda: "quick"])
    assert next(results) == "quick"
    go.set()
    assert list(results) == ["slow"]


def test_jobs_that_run_one_at_a_time_stay_on_the_callers_thread(monkeypatch):
    assert set(run(monkeypatch, [threading.get_ident] * 3, at_once=1)) == {threading.get_ident()}


def test_a_failed_job_stops_the_others(monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    def for_a_minute():
        started.set()
        try:
            for _ in range(6000):
                checkpoint()
                time.sleep(0.01)
        finally:
            stopped.set()

    with pytest.raises(ZeroDivisionError):
        list(run(monkeypatch, [for_a_minute, lambda: started.wait(30) / 0]))
    assert stopped.wait(20)


def test_cancelling_does_not_wait_for_a_job_that_passes_no_checkpoint(monkeypatch):
    started, release, ended = (threading.Event() for _ in range(3))

    def busy():
        started.set()
        release.wait(30)
        ended.set()

    def once_it_runs():
        if started.is_set():
            raise Cancelled

    with pytest.raises(Cancelled), cancellable(once_it_runs):
        list(run(monkeypatch, [busy, busy]))
    assert not ended.is_set()
    release.set()


def test_ctrl_c_ends_the_command_without_finishing_its_jobs(tmp_path):
    slow = "\n".join(
        f'x{n} = {{ model = "logistic_pmf", factors = {n}, sweeps = 2000 }}' for n in (63, 64)
    )
    ratings = (DASHBOARD / "data/ratings.csv").as_posix()
    (spec := tmp_path / "audit.toml").write_text(
        f'[data]\nratings = "{ratings}"\n[systems]\n{slow}'
    )
    command = [Path(sys.executable).with_name("fairrec"), "audit", spec, "--out", tmp_path / "out"]

    def heed_interrupts():  # a shell makes its background jobs ignore them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed_interrupts) as process:
        try:
            assert any(b"Training" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
