import threading

import pytest

from fairrec import InputError
from fairrec.hosting.jobs import Queue


class Work:
    """Reports progress until it is released or cancelled."""

    def __init__(self):
        self.started, self.release, self.runs, self.done = (
            threading.Event(),
            threading.Event(),
            0,
            False,
        )

    def __call__(self, job):
        self.runs += 1
        self.started.set()
        while not self.release.wait(0.005):
            job.progress("Training", 0.5)
        self.done = True


def test_two_requests_share_a_job_that_outlives_one_of_them():
    queue, work = Queue(2, 2, 100), Work()
    job = queue.submit("key", work, "a")
    assert queue.submit("key", work, "b") is job
    queue.leave("key", "a")
    assert not job.finished.wait(0.05)
    queue.leave("key", "b")
    assert job.finished.wait(5) and (work.runs, work.done) == (1, False)


def test_the_queue_is_bounded_and_runs_in_order():
    queue, works = Queue(1, 1, 100), [Work(), Work()]
    jobs = [queue.submit(n, work, str(n)) for n, work in enumerate(works)]
    with pytest.raises(InputError, match="queue is full"):
        queue.submit("more", Work(), "c")
    assert works[0].started.wait(5) and not works[1].started.is_set()
    for work in works:
        work.release.set()
    assert jobs[1].finished.wait(5) and works[1].done


def test_one_visitor_cannot_fill_the_queue():
    queue = Queue(1, 4, 100)
    jobs = [queue.submit(n, Work(), "restless") for n in range(20)]
    assert sum(bool(job.waiting) for job in jobs) == 3
    queue.cancel_all()
