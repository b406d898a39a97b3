import errno
import gc
import io
import os
import pickle
import weakref
import zipfile
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from fairrec import InputError, report
from fairrec.audit.spec import Spec, System
from fairrec.hosting import bundle, demo, intake, uploads
from fairrec.hosting.service import Service, Task
from fairrec.hosting.uploads import DeadLink
from fairrec.models import Popular
from fairrec.models.solver import Solver
from fairrec.paths import DASHBOARD
from fairrec.reading.tables import Table
from fairrec.steps import Popularity
from fairrec.store.config import Config
from tests.support import YEAR, finish, small_frames, upload

RARE = "Secretive"


@pytest.fixture
def owner(service):
    frames = small_frames()
    frames["users"].loc[:2, "gender"] = RARE
    return upload(service, "owner", frames, attribute={"column": "gender"})


@pytest.fixture
def guest(service, owner):
    return service.open(owner.address, "guest")


def test_links_do_not_follow_from_the_data_and_a_change_alters_nobody_elses(service, owner, guest):
    twin = upload(service, "owner", small_frames(), attribute={"column": "gender"})
    assert twin.saved.upload != owner.saved.upload and twin.saved.link != owner.saved.link
    changed = service.change(guest, guest.spec.replace(evaluation={"list_size": 5}))
    assert changed.guest and changed.address != owner.address
    assert service.open(owner.address, "owner").spec == owner.spec
    assert [audit.latest.saved.token for audit in service.owned("owner").all()] == [
        twin.saved.token,
        owner.saved.token,
    ]
    assert service.owned("guest").all() == []


def test_a_guest_gets_no_trace_of_a_small_group(service, owner, guest):
    assert RARE in set(finish(service, owner).metrics["group"])
    for task in (Task(), Task("sweep", "enhanced"), Task("frontier", "walk")):
        assert RARE.encode() not in pickle.dumps(finish(service, guest, task))
    result = finish(service, guest)
    assert RARE not in report.render(result)
    assert (result.users, result.ratings) == tuple(result.groups[["users", "ratings"]].sum())
    walk = result.summaries["walk"]
    sizes = result.groups[["group", "users"]].to_numpy()
    mean = sum(walk.value("popularity", group) * users for group, users in sizes) / result.users
    assert walk.value("popularity") == pytest.approx(mean, abs=0.001)


def test_a_guest_gets_no_figure_that_few_users_stand_behind(service):
    frames = small_frames()
    users = frames["users"].sort_values("gender")["user"]
    chosen = [*users.iloc[:2], *users.iloc[-20:]]
    frames["mine"] = frames["ratings"][frames["ratings"]["user"].isin(chosen)].rename(
        columns={"rating": "score"}
    )
    data = {name: name for name in ("ratings", "users")}
    tables = {
        "data": data,
        "attribute": {"column": "gender"},
        "systems": {"mine": {"lists": "mine"}},
    }
    owner = upload(service, "owner", frames, **tables)
    mine, theirs = (
        finish(service, v).summaries["mine"] for v in (owner, service.open(owner.address, "guest"))
    )
    assert mine.people["listed"] == ({"Men": 2, "Women": 20}, 0, 22) and mine.get(
        "popularity", "Men"
    )
    assert not theirs.get("popularity", "Men")
    assert theirs.value("popularity") == round(mine.value("popularity", "Women"), 3)


def test_a_link_that_would_not_open_is_never_made(service, owner):
    system = System(model=Popular(), steps=(Popularity(),) * 6).then(Popularity())
    with pytest.raises(InputError, match="at most 6"):
        service.change(owner, owner.spec.model_copy(update={"systems": {"x": system}}))


def test_work_that_starts_after_a_deletion_leaves_nothing(service, owner, home):
    loaded = service.dataset(owner)
    service.owned("owner").delete(owner.saved.upload)
    service._loader.dataset = lambda visit, reserve: loaded
    assert service.ask(owner, Task()).finished.wait(60)
    assert [path.suffix for path in home.rglob("*") if path.is_file()] == [".gone"]


def test_a_guest_reaches_no_rows_and_cannot_regroup(service, guest):
    refused = [
        lambda: service.table(guest, "users"),
        lambda: service.dataset(guest),
        lambda: service.auditor(guest),
        lambda: service.pack(guest),
        lambda: service.owned("guest").delete(guest.saved.upload),
        lambda: service.remove_file(guest, "users"),
        lambda: service.change(guest, guest.spec.replace(attribute={"column": "age"})),
        lambda: service.change(guest, guest.spec.replace(systems={"x": {"scores": "ratings"}})),
    ]
    for attempt in refused:
        with pytest.raises(InputError, match="Only the audit's owner"):
            attempt()


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"folds": 4}, {"split": "time"}, {"heldout_share": 0.201}, {"controls": ["age"]}],
)
def test_a_guest_cannot_change_who_is_counted(service, guest, change):
    with pytest.raises(InputError, match="decides who is counted"):
        service.change(guest, guest.spec.replace(evaluation=change))


def test_an_error_that_quotes_cells_is_for_the_owner_alone(service, owner):
    broken = service.change(owner, owner.spec.replace(attribute={"column": "gender", "cuts": [1]}))
    with pytest.raises(InputError, match="cannot be cut"):
        finish(service, broken)
    with pytest.raises(InputError, match="Its owner can see why"):
        finish(service, service.open(broken.address, "guest"))


def test_a_file_name_is_never_a_path(service, owner):
    spec = Spec.from_toml(f'[data]\nratings = "{DASHBOARD / "data" / "ratings.csv"}"')
    for attempt in (
        lambda: service.change(owner, spec),
        lambda: service.create("owner", spec, {}),
        lambda: finish(service, service.open({"demo": demo.encode(spec)}, "owner")),
    ):
        with pytest.raises(InputError, match="has no file named"):
            attempt()


def test_a_restart_retrains_nothing(service, owner, home, monkeypatch):
    before = finish(service, owner).metrics
    monkeypatch.delattr(Solver, "fit")
    restarted = Service(Config(home=home))
    pd.testing.assert_frame_equal(
        restarted.ask(restarted.open(owner.address, "owner"), Task()).metrics, before
    )
    assert len(finish(restarted, owner, Task("frontier", "standard")).table) == 18


def test_a_removed_file_is_gone_from_disk_memory_results_and_the_bundle(service, owner, home):
    finish(service, owner)
    unneeded = service.change(owner, intake.assign(owner.spec, "users", "unused"))
    table = weakref.ref(service.table(owner, "users"))
    running = service.ask(service.change(owner, owner.spec.replace(evaluation={"seed": 1})), Task())
    after = service.remove_file(owner, "users")
    assert running.finished.wait(60)

    gc.collect()
    assert table() is None and service.finished(owner, Task()) is None
    assert sorted(
        Table.from_parquet(path.read_bytes()).name for path in home.rglob("*.parquet")
    ) == ["items", "ratings"]
    assert not list(home.rglob("*.joblib"))
    for visit in (after, service.open(unneeded.address, "owner")):
        assert sorted(bundle.unpack("a.fairrec", service.pack(visit), print)[1]) == [
            "items",
            "ratings",
        ]
    with pytest.raises(DeadLink, match="needs users, which has been removed"):
        service.open(owner.address, "guest")
    assert finish(service, service.change(after, after.spec.replace(attribute=YEAR))).users == 150


def test_deletion_leaves_only_a_marker(service, owner, guest, home):
    derived = service.change(guest, guest.spec.replace(evaluation={"list_size": 5}))
    finish(service, owner)
    running = service.ask(derived, Task())
    service.owned("owner").delete(owner.saved.upload)
    running.finished.wait(60)
    assert [path.read_text() for path in home.rglob("*") if path.is_file()] == ["deleted"]
    for visit in (owner, derived):
        with pytest.raises(DeadLink, match="deleted"):
            service.open(visit.address, "owner")


@pytest.mark.parametrize(
    "address",
    [{"audit": "0" * 24 + "." + "1" * 24}, {"audit": "../x"}, {"audit": ""}, {"demo": "eNq1"}],
)
def test_a_bad_link_never_opens_the_demo(service, address):
    with pytest.raises(DeadLink, match=r"unknown|incomplete"):
        service.open(address, "visitor")


def test_only_uploads_with_a_term_expire(service, owner, home, monkeypatch):
    brief = upload(Service(Config(home=home, keep_days=7)), "owner", small_frames())
    later = type("Later", (datetime,), {"now": lambda _: datetime.now(UTC) + timedelta(days=8)})
    monkeypatch.setattr(uploads, "datetime", later)
    service.uploads.tidy()
    assert not (home / "uploads" / brief.saved.upload).exists()
    with pytest.raises(DeadLink, match="expired"):
        service.open(brief.address, "owner")
    assert len(service.dataset(service.open(owner.address, "owner"))[1].user) > 0


def test_a_job_too_large_for_memory_is_refused_with_its_estimate(home, monkeypatch):
    monkeypatch.delattr(Solver, "fit")
    service = Service(Config(home=home, memory_mb=5))
    with pytest.raises(
        InputError, match=r"needs about \d+ MB of memory, and the server allows 5 MB"
    ):
        finish(service, service.open({}, "visitor"))


def test_a_full_disk_is_reported_and_harms_nothing(service, owner, home, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    saved = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    monkeypatch.setattr(os, "replace", full)
    for attempt in (
        lambda: upload(service, "owner", small_frames()),
        lambda: service.change(owner, owner.spec.replace(evaluation={"seed": 1})),
    ):
        with pytest.raises(InputError, match="No space left on device"):
            attempt()
    assert len(finish(service, owner).metrics) > 0 and "No space left" in service.trouble
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == saved


def test_an_audit_moves_to_another_server(service, owner, tmp_path):
    other = Service(Config(home=tmp_path / "other"))
    moved = other.create("new owner", *bundle.unpack("a.fairrec", service.pack(owner), print))
    pd.testing.assert_frame_equal(finish(other, moved).metrics, finish(service, owner).metrics)


def test_no_pickle_is_accepted(service, owner):
    artifact, buffer = pickle.dumps(pd.DataFrame({"user": [1]})), io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(service.pack(owner))) as real,
        zipfile.ZipFile(buffer, "w") as fake,
    ):
        for name in real.namelist():
            fake.writestr(name, real.read(name) if name.endswith("json") else artifact)
    for attempt in (
        lambda: bundle.unpack("a.fairrec", buffer.getvalue(), print),
        lambda: bundle.unpack("a.fairrec", artifact, print),
        lambda: intake.read_files({"model.joblib": artifact}, None, print),
        lambda: Table.from_parquet(artifact),
    ):
        with pytest.raises(InputError):
            attempt()


def test_dropped_files_find_their_roles_in_any_order():
    names = ["users.csv", "lists.csv", "heldout.csv", "ratings.csv", "scores.csv", "items.csv"]
    tables, _ = intake.read_files(
        {n: (DASHBOARD / "data" / n).read_bytes() for n in names}, None, print
    )
    together, one_by_one, old = intake.with_files(Spec(), {}, tables), Spec(), {}
    for name, table in tables.items():
        one_by_one, old[name] = intake.with_files(one_by_one, old, {name: table}), table
    for spec in (together, one_by_one):
        assert [intake.role_of(spec, name) + ".csv" for name in names] == names


def test_a_readme_is_passed_over_and_a_change_of_mind_keeps_the_systems():
    files = {
        "ReadMe.txt": b"a,b\nc\n",
        "ratings.csv": (DASHBOARD / "data/ratings.csv").read_bytes(),
    }
    tables, _ = intake.read_files(files, None, print)
    spec = intake.with_files(Spec(), {}, tables).replace(systems={"x": {"model": "popular"}})
    assert (
        intake.assign(intake.assign(spec, "ratings.csv", "unused"), "ratings.csv", "ratings")
        == spec
    )
