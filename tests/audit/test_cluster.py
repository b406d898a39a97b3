"""A real Dask scheduler and two workers, on loopback."""

import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client

from fairrec import Audit, InputError, demo_frames, run_audit
from fairrec.audit.schedule import runner
from fairrec.audit.spec import Spec
from fairrec.data.impressions import Collector
from fairrec.hosting import demo
from fairrec.hosting.jobs import Cancelled
from fairrec.hosting.service import Service, Task
from fairrec.models.solver import Solver
from fairrec.progress import cancellable
from fairrec.reading import blocks, log_digest
from fairrec.reading.tables import read_table
from fairrec.store.config import Config
from tests.browser.driver import free_port
from tests.logs.synthetic import world
from tests.support import YEAR, finish

DASK = str(Path(sys.executable).with_name("dask"))


@pytest.fixture
def cluster(tmp_path):
    port, quiet = free_port(), {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    scheduler = subprocess.Popen([DASK, "scheduler", "--port", str(port), *local], **quiet)
    workers = [
        subprocess.Popen(
            [DASK, "worker", address, "--nthreads", "1", "--no-nanny", *local], **quiet
        )
        for _ in range(2)
    ]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, workers, client
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_results_equal_the_local_ones_though_a_worker_is_killed(cluster):
    address, workers, client = cluster
    spec, copies = Spec.from_toml(demo.SPEC), []

    def opener(name, reading):
        return read_table(demo_frames()[name], name)

    def kill_one(stage, share):
        if stage == "Training" and share > 0.2 and workers[0].poll() is None:
            copies.extend(
                len(held) for key, held in client.who_has().items() if key.startswith("Study")
            )
            workers[0].kill()
            workers[0].wait()

    local, remote = Audit(spec, opener), Audit(spec, opener, scheduler=address, progress=kill_one)
    assert copies == [2]
    pd.testing.assert_frame_equal(remote.metrics, local.metrics, check_exact=True)
    pd.testing.assert_frame_equal(remote.lists(), local.lists())
    assert remote.findings == local.findings

    with pytest.raises(InputError, match="“x”: diversify cannot reach"):
        steps = [{"kind": "diversify", "mil": 1}]
        run_audit(
            **demo_frames(), systems={"x": {"model": "popular", "steps": steps}}, scheduler=address
        )


def test_a_logs_parts_are_jobs_that_survive_a_killed_worker(cluster, tmp_path, monkeypatch):
    address, workers, _ = cluster
    log, _, items = world()
    (folder := tmp_path / "log").mkdir()
    for day, rows in log.groupby(log["timestamp"].dt.date):
        rows.to_parquet(folder / f"{day}.parquet")

    def audit(lists, scheduler=None):
        systems = {"log": {"lists": lists}}
        return run_audit(items=items, attribute="kind", systems=systems, scheduler=scheduler)

    def kill_one(collector, *part):
        if collector.rows and workers[0].poll() is None:
            workers[0].kill()
            workers[0].wait()
        return add(collector, *part)

    local, add = audit(folder), Collector.add
    monkeypatch.setattr(Collector, "add", kill_one)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1000)
    monkeypatch.delattr(log_digest, "_system_rows")  # so that only the workers can read a part
    for remote in (audit(folder, address), audit(log, address)):
        pd.testing.assert_frame_equal(remote.metrics, local.metrics, check_exact=True)
        pd.testing.assert_frame_equal(remote.trend, local.trend, check_exact=True)
    assert workers[0].poll() is not None

    log.assign(click="maybe").to_parquet(folder / "2024-02-01.parquet")
    with pytest.raises(InputError, match=r"\(2024-02-01.parquet\), row 1 .* 'maybe'"):
        audit(folder, address)


def test_the_dashboard_sweeps_on_the_cluster(cluster, monkeypatch):
    address, _, _ = cluster
    monkeypatch.setenv("FAIRREC_SCHEDULER", address)
    local = run_audit(**demo_frames(), attribute=YEAR).sweep()
    monkeypatch.delattr(Solver, "fit")  # so that only the workers can train
    service = Service(Config.from_environment())
    remote = finish(service, service.open({}, "visitor"), Task("sweep", "enhanced"))
    pd.testing.assert_frame_equal(remote.table, local)


def test_a_slow_job_and_its_slow_download_are_not_restarted_by_the_poll(cluster, tmp_path):
    class SlowToSend:
        def __reduce__(self):
            time.sleep(1.5)
            return str, ("done",)

    def work(path):
        with path.open("a") as file:
            file.write("started ")
        time.sleep(1.5)
        return SlowToSend()

    def give_up_at_last():
        assert time.monotonic() < deadline

    deadline = time.monotonic() + 40
    with cancellable(give_up_at_last):
        assert list(runner(cluster[0])(work, [(tmp_path / "calls",)])) == ["done"]
    assert (tmp_path / "calls").read_text() == "started "


def test_an_unreachable_scheduler_is_named():
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match=f"No Dask scheduler with a worker answers at {address}"):
        run_audit(**demo_frames(), scheduler=address)


def test_cancelling_does_not_wait_for_the_clusters_jobs(cluster):
    address, _, client = cluster

    def once_they_run():
        if any(client.processing().values()):
            raise Cancelled

    for_minutes = {"x": {"model": "logistic_pmf", "factors": 64, "sweeps": 2000}}
    with pytest.raises(Cancelled), cancellable(once_they_run):
        run_audit(**demo_frames(), systems=for_minutes, scheduler=address)
