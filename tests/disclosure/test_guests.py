"""What a guest of a saved audit may ask for, and what she is told when it fails."""

import pickle

import numpy as np
import pytest

from fairrec import InputError
from fairrec.audit.spec import Spec, System, parse
from fairrec.disclosure.requests import NOT_FOR_GUESTS
from fairrec.hosting.service import Service, Task
from fairrec.reading.tables import read_table
from fairrec.store.config import Config
from tests.disclosure.twins import HIDDEN, USERS, catalogue, log_with_staff, picks
from tests.support import finish

ALL = {"lists": "log"}
CUSTOMERS = {"lists": "log", "where": {"account": "customer"}}


@pytest.fixture
def service(home):
    service = Service(Config(home=home))
    yield service
    service.queue.cancel_all()


def shared(service, systems):
    """The guest's visit to an audit of a log that has one member of staff."""
    log, users = log_with_staff(0)
    lists = picks(np.random.default_rng(0), users["user"], 8)
    frames = {"log": log, "users": users, "items": catalogue(), "lists": lists, "few": lists[:24]}
    data = {"users": "users", "items": "items"}
    spec = parse(
        Spec, {"data": data, "systems": systems, "evaluation": {"resamples": 100, "list_size": 4}}
    )
    visit = service.create("owner", spec, {name: read_table(f, name) for name, f in frames.items()})
    return service.open({"audit": visit.saved.token}, "guest")


def with_systems(service, visit, systems):
    parsed = {name: parse(System, settings) for name, settings in systems.items()}
    return service.change(visit, visit.spec.replace(systems=parsed))


@pytest.mark.parametrize(
    "systems",
    [
        {"all": ALL},
        {"all": ALL, "customers": {"lists": "log", "where": {"region": "North"}}},
        {"all": ALL, "customers": CUSTOMERS, "staff": ALL | {"where": {"account": HIDDEN}}},
    ],
    ids=["remove", "change", "add"],
)
def test_a_guest_cannot_change_which_rows_the_systems_have(service, systems):
    """Alone, `all` would count the member of staff, and differ from the first link by her rows."""
    guest = shared(service, {"all": ALL, "customers": CUSTOMERS})
    with pytest.raises(InputError, match="Only the audit's owner"):
        with_systems(service, guest, systems)


def test_every_link_that_a_guest_makes_leaves_out_the_same_user(service):
    guest = shared(service, {"all": ALL, "customers": CUSTOMERS})
    renamed = with_systems(service, guest, {"a": CUSTOMERS, "b": ALL, "c": ALL})
    settings = guest.spec.evaluation.model_copy(update={"baseline": "all", "resamples": 0})
    for visit in (guest, renamed, service.change(guest, guest.spec.replace(evaluation=settings))):
        result = finish(service, visit)
        assert result.users == USERS - 1
        assert len({summary.value("click_rate") for summary in result.summaries.values()}) == 1
        assert {s.people["listed"].everyone for s in result.summaries.values()} == {USERS - 1}
        assert HIDDEN.encode() not in pickle.dumps(result)


@pytest.mark.parametrize(
    ("system", "step", "cause"),
    [
        ("log", {"kind": "diversify", "strength": 1}, "A log holds only what was shown"),
        ("lists", {"kind": "popularity"}, "The popularity step counts ratings"),
        ("lists", {"kind": "balance"}, "balance shares exposure among groups of items"),
        ("lists", {"kind": "diversify", "mil": 0.999}, "diversify cannot reach MIL 0.999 with"),
    ],
)
def test_a_guest_learns_why_her_step_failed_but_no_count(service, system, step, cause):
    systems = {"log": ALL, "lists": {"lists": "lists"}}
    guest = shared(service, systems)
    [step] = parse(System, systems[system] | {"steps": [step]}).steps
    with pytest.raises(InputError, match=cause) as raised:
        finish(service, guest, Task("frontier", system, step))
    assert str(USERS) not in str(raised.value)


def test_an_error_does_not_name_a_system_of_three_users(service):
    guest = shared(
        service, {"log": ALL, HIDDEN: {"lists": "few", "steps": [{"kind": "popularity"}]}}
    )
    with pytest.raises(InputError, match=r"^The popularity step counts ratings"):
        finish(service, guest)
    with pytest.raises(InputError, match=HIDDEN):
        finish(service, service.open({"audit": guest.saved.token}, "owner"))


def test_an_error_that_quotes_cells_is_for_the_owner(service):
    guest = shared(service, {"x": ALL | {"where": {"account": "nobody"}}})
    with pytest.raises(InputError) as raised:
        finish(service, guest)
    assert str(raised.value) == NOT_FOR_GUESTS
