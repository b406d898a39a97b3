"""Heavy settings: every slow path can be cancelled, and guests may not ask for them."""

import inspect
import threading

import pytest

from fairrec import InputError
from fairrec.audit.auditor import Auditor
from fairrec.audit.result import conclude
from fairrec.compute import spread
from fairrec.data.demo import demo_frames
from fairrec.hosting.jobs import Cancelled
from fairrec.hosting.service import Service, Task
from fairrec.models.solver import Solver
from fairrec.progress import cancellable, checkpoint
from fairrec.store.config import Config
from tests.support import YEAR, finish, small_frames, upload

GENDER = {"column": "gender"}
HOURS = {"heavy": {"model": "logistic_pmf", "factors": 64, "sweeps": 2000}}


def after_popular(**step):
    return {"model": "popular", "steps": [step]}


@pytest.mark.parametrize(
    ("function", "system", "attribute"),
    [
        ("likelihood", {"model": "logistic_pmf"}, GENDER),
        ("ndcg", {"model": "als"}, GENDER),
        ("enhance", {"model": "independent_pmf"}, GENDER),
        ("pairs", {"model": "p3alpha"}, GENDER),
        ("validate_by_refitting", {"model": "logistic_pmf", "steps": [{"kind": "align"}]}, YEAR),
        ("_search", after_popular(kind="balance"), YEAR),
        ("at_strength", after_popular(kind="diversify", mil=0.7), YEAR),
        ("distance", {"model": "popular"}, YEAR),
        ("permuted_totals", {"model": "popular"}, YEAR),
        ("_cross_validated", {"model": "popular"}, GENDER),
    ],
)
def test_work_can_be_cancelled_from_inside(service, function, system, attribute):
    def check():
        if any(frame.function == function for frame in inspect.stack(context=0)):
            raise Cancelled

    visit = upload(service, "owner", small_frames(), attribute=attribute, systems={"x": system})
    with pytest.raises(Cancelled), cancellable(check):
        conclude(Auditor(*service.dataset(visit)))


def test_one_threads_inputs_never_wait_behind_anothers():
    busy, release = threading.Barrier(3), threading.Event()

    def hold(_):
        busy.wait(30)
        release.wait()

    threading.Thread(target=spread, args=(hold, [1, 2], 2)).start()
    busy.wait(30)
    timer = threading.Timer(30, release.set)
    timer.start()
    assert spread(abs, [-1, -2], 2) == [1, 2] and not release.is_set()
    timer.cancel()
    release.set()


def test_cancel_ends_a_job_that_is_tuning(service, monkeypatch):
    tuning, gave_up = threading.Event(), threading.Event()

    def endless(*_):
        tuning.set()
        while not gave_up.wait(0.01):
            checkpoint()

    monkeypatch.setattr(Solver, "fit", endless)
    visit = upload(service, "owner", small_frames(), systems={"x": {"model": "logistic_pmf"}})
    job = service.ask(visit, Task())
    assert tuning.wait(60)
    service.cancel(visit, Task())
    ended = job.finished.wait(30)
    gave_up.set()
    assert ended and service.ask(visit, Task()) is None


def test_the_demo_and_guests_are_refused_heavy_settings(service, monkeypatch):
    monkeypatch.delattr(Solver, "fit")
    uploaded = upload(service, "owner", demo_frames(True), attribute=YEAR)
    for visit in (service.open({}, "visitor"), service.open(uploaded.address, "guest")):
        with pytest.raises(InputError, match=r"take about [\d,]+ seconds, .* may ask for 120\."):
            finish(service, service.change(visit, visit.spec.replace(systems=HOURS)))


def test_the_cost_limit_spares_what_an_owner_chose_or_runs(home):
    service = Service(Config(home=home).model_copy(update={"guest_seconds": 0}))
    owners = upload(service, "owner", small_frames(), systems={"x": {"model": "popular"}})
    guest = service.open(owners.address, "guest")
    assert finish(service, guest).users == 150

    guests = service.change(guest, guest.spec.replace(evaluation={"list_size": 5}))
    with pytest.raises(InputError, match="may ask for"):
        finish(service, guests)
    assert finish(service, service.open(guests.address, "owner")).users == 150
    assert finish(service, guests).users == 150
