import threading

import pytest

from fairrec import InputError
from fairrec.hosting import service
from fairrec.hosting.budget import MemoryBudget
from fairrec.store.config import MB, Config


def test_work_that_does_not_fit_together_takes_turns():
    budget, waiting, admitted = MemoryBudget(100), threading.Event(), threading.Event()

    def second():
        with budget.reservation(waiting.set) as reserve:
            reserve(60)
            admitted.set()

    with budget.reservation(pytest.fail) as reserve:
        for needed in (30, 60, 10):
            reserve(needed)
        threading.Thread(target=second).start()
        assert waiting.wait(30) and not admitted.is_set()
    assert admitted.wait(30)


def test_reading_is_refused_what_never_fits_and_what_others_hold(home, monkeypatch):
    monkeypatch.setattr(service, "READING_PATIENCE_SECONDS", 0)
    server = service.Service(Config(home=home, memory_mb=100))
    with server.reading() as first:
        with pytest.raises(InputError, match=r"about 101 MB .* allows 100 MB"):
            first(101 * MB)
        first(60 * MB)
        with server.reading() as second, pytest.raises(InputError, match="taken by other work"):
            second(60 * MB)
    with server.reading() as third:
        third(100 * MB)
