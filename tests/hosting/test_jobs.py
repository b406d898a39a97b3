import threading
from queue import SimpleQueue

import pytest

from fairrec.hosting import jobs
from fairrec.hosting.jobs import Busy, Queue

PATIENCE = 30


class Work:
    """Reports progress until it is released or cancelled."""

    def __init__(self):
        self.starts, self.release, self.done = SimpleQueue(), threading.Event(), False

    def __call__(self, job, progress):
        self.starts.put(job)
        while not self.release.wait(0.005):
            progress("Training", 0.5)
        self.done = True

    def started(self):
        return self.starts.get(timeout=PATIENCE)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Time stands still, until a test appends a later one."""
    times = [0.0]
    monkeypatch.setattr(jobs, "monotonic", lambda: times[-1])
    return times


@pytest.fixture
def new_queue():
    queues = []
    yield lambda workers, length: queues.append(Queue(workers, length, 100)) or queues[-1]
    for queue in queues:
        queue.cancel_all()


def test_two_requests_share_a_job_that_outlives_one_of_them(new_queue):
    queue, work = new_queue(2, 2), Work()
    job = queue.submit("key", work, "a", owner=True)
    assert queue.submit("key", work, "b", owner=False) is job is work.started()
    queue.leave("key", "a")
    assert job.wanted
    queue.leave("key", "b")
    assert job.finished.wait(PATIENCE) and work.starts.empty() and not work.done


def test_the_queue_is_bounded_and_runs_in_order(new_queue):
    queue, works = new_queue(1, 1), [Work(), Work()]
    queued = [queue.submit(n, work, str(n), owner=True) for n, work in enumerate(works)]
    with pytest.raises(Busy, match="queue is full"):
        queue.submit("more", Work(), "c", owner=True)
    assert works[0].started() and works[1].starts.empty()
    for work in works:
        work.release.set()
    assert queued[1].finished.wait(PATIENCE) and works[1].done


def test_one_visitor_cannot_fill_the_queue(new_queue):
    queue = new_queue(1, 4)
    queued = [queue.submit(n, Work(), "restless", owner=True) for n in range(20)]
    assert sum(job.wanted for job in queued) == 3


def test_guests_get_one_worker_and_half_the_queue(new_queue):
    queue, theirs, hers = new_queue(2, 4), [Work() for _ in range(3)], Work()
    for n, work in enumerate(theirs):
        queue.submit(n, work, f"guest {n}", owner=False)
    with pytest.raises(Busy):
        queue.submit("one more", Work(), "guest 3", owner=False)
    for n in range(3):
        queue.submit(f"hers {n}", hers, "owner", owner=True)
    assert theirs[0].started() and hers.started().key == "hers 0"
    assert theirs[1].starts.empty() and theirs[2].starts.empty()


def test_work_that_nobody_watches_is_dropped_unless_an_owner_started_it(new_queue, clock):
    queue, owners_work, watched_work = new_queue(2, 4), Work(), Work()
    owners = queue.submit("owner's", owners_work, "owner", owner=True)
    running, pending = (queue.submit(name, Work(), name, owner=False) for name in "ab")
    watched = queue.submit("c", watched_work, "c", owner=False)
    clock.append(jobs.WATCH_SECONDS - 1)
    queue.watch(watched, "c")
    clock.append(jobs.WATCH_SECONDS + 1)
    assert running.finished.wait(PATIENCE) and pending.finished.wait(PATIENCE)
    assert watched_work.started()
    owners_work.release.set()
    assert owners.finished.wait(PATIENCE) and owners_work.done


def test_owners_who_have_left_do_not_hold_every_worker(new_queue, clock):
    queue, first, second, visitors = new_queue(2, 4), Work(), Work(), Work()
    for name, work in {"first": first, "second": second}.items():
        queue.submit(name, work, "absent", owner=True)
        work.started()
    clock.append(jobs.WATCH_SECONDS + 1)
    queue.submit("demo", visitors, "present", owner=False)
    assert visitors.started()
    visitors.release.set()
    resumed = second.started()
    second.release.set()
    assert resumed.finished.wait(PATIENCE) and second.done and first.starts.empty()


def test_a_long_public_job_takes_turns_with_the_next(new_queue, clock):
    queue, long, short = new_queue(2, 4), Work(), Work()
    job = queue.submit("long", long, "a", owner=False)
    assert long.started()
    while clock[-1] <= jobs.TURN_SECONDS:
        clock.append(clock[-1] + 1)
        queue.watch(job, "a")
    queue.submit("short", short, "b", owner=False)
    assert short.started()
    short.release.set()
    assert long.started() is job
