"""The parts of a log are read by jobs, whose results come back in order."""

from concurrent.futures import Future

import pytest

from fairrec.progress import cancellable
from fairrec.reading.logs import in_order


def test_a_jobs_own_timeout_is_raised_and_not_waited_on():
    good, failed, rounds = Future(), Future(), iter(range(100))
    good.set_result("first")
    failed.set_exception(TimeoutError("the disk"))
    results = in_order(iter([good, failed]), ahead=2)
    with cancellable(lambda: next(rounds)):  # An endless loop would run out of rounds.
        assert next(results) == "first"
        with pytest.raises(TimeoutError, match="the disk"):
            next(results)
