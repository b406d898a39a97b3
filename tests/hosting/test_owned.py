"""An owner's audits: names, variants, keys, accounts, damage and the quota."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError
from fairrec.hosting import bundle, variants
from fairrec.hosting.service import Service
from fairrec.hosting.uploads import DeadLink
from fairrec.reading.tables import read_table
from fairrec.store.config import Config
from tests.hosting.test_format import from_folder
from tests.support import YEAR, small_frames, upload


def new_audit(service, home, visitor="owner"):
    return upload(service, visitor, small_frames(), attribute={"column": "gender"})


@pytest.fixture(params=[new_audit, from_folder], ids=["new", "format 1"])
def visit(request, service, home):
    return request.param(service, home)


def names(service, visitor):
    return [audit.name for audit in service.owned(visitor).all()]


def test_audits_get_names_that_tell_them_apart(service, home):
    for visitor in ("owner", "owner", "other"):
        new_audit(service, home, visitor)
    assert names(service, "owner") == ["ratings (2)", "ratings"]
    assert names(service, "other") == ["ratings"]


def test_a_name_is_changed_by_its_owner_and_travels_in_the_bundle(service, visit):
    service.owned("owner").rename(visit.saved.upload, " Spring\n launch ")
    for visitor, name in [("guest", "Mine"), ("owner", " "), ("owner", "x" * 81)]:
        with pytest.raises(InputError):
            service.owned(visitor).rename(visit.saved.upload, name)
    service.create("other", *bundle.unpack("a.fairrec", service.pack(visit), print))
    assert names(service, "owner") == names(service, "other") == ["Spring launch"]


def test_variants_are_her_own_links_told_by_how_they_differ(service, home):
    first = new_audit(service, home)
    guest = service.open(first.address, "guest")
    systems = {"top": {"model": "popular"}}
    second = service.change(first, first.spec.replace(systems=systems))
    changes = {"attribute": YEAR, "evaluation": {"list_size": 5}}
    third = service.change(second, second.spec.replace(**changes))
    service.change(guest, guest.spec.replace(systems={"theirs": {"model": "popular"}}))
    service.withdraw(service.change(third, third.spec.replace(evaluation={"split": "time"})))

    latest, *earlier = (v.saved for v in service.owned("owner").variants(first.saved.upload))
    assert [s.token for s in (latest, *earlier)] == [v.saved.token for v in (third, second, first)]
    assert variants.summary(latest) == "ratings, users, items · by year (cut at 1990) · top"
    assert variants.difference(earlier[0], latest) == "by gender; list size 10"
    assert re.search("with “standard”, .*; without “top”", variants.difference(earlier[1], latest))


def test_the_key_makes_another_browser_an_owner_and_no_link_does(service, visit):
    key, newcomer = service.owned("owner").key(visit.saved.upload), service.owned("new browser")
    with pytest.raises(InputError):
        newcomer.key(visit.saved.upload)
    for wrong in (visit.saved.token, key[:-1], "../x"):
        with pytest.raises(DeadLink):
            newcomer.claim(wrong)
    with pytest.raises(DeadLink):
        service.open({"audit": key}, "new browser")
    assert service.open(visit.address, "new browser").guest

    assert newcomer.claim(key).latest.saved.token == visit.saved.token
    assert all(service.open(visit.address, who).owner for who in ("owner", "new browser"))
    newcomer.delete(visit.saved.upload)
    with pytest.raises(DeadLink, match="deleted"):
        newcomer.claim(key)


def test_the_first_account_to_sign_in_takes_over_its_browsers_audits(service, visit):
    for account in ("first account", "second account"):
        service.owned(account).take_over("owner")
    who = ("first account", "second account", "owner")
    assert [service.open(visit.address, visitor).owner for visitor in who] == [True, False, False]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:110])


def unreadable(path):
    """Permissions would not stop root."""
    path.unlink()
    path.mkdir()


def from_the_future(path):
    path.write_text(path.read_text().replace('"format": ', '"format": 9'))


@pytest.mark.parametrize("harm", [cut_short, unreadable, from_the_future, os.remove])
@pytest.mark.parametrize("pattern", ["upload.json", "links/*.json"])
def test_a_damaged_audit_stays_listed_and_deletable(service, home, harm, pattern):
    damaged, theirs = new_audit(service, home), new_audit(service, home, "other")
    folder = home / "uploads" / damaged.saved.upload
    for path in folder.glob(pattern):
        harm(path)
    os.utime(folder, (0, 0))
    service.uploads.tidy()

    assert [a.latest.saved.token for a in service.owned("other").all()] == [theirs.saved.token]
    with pytest.raises(InputError, match=r"damaged|cannot be read|unknown"):
        service.open(damaged.address, "guest")
    [audit] = service.owned("owner").all()
    assert audit.latest is None and "saved audit" in audit.problem
    service.owned("owner").delete(audit.upload)
    assert not folder.exists() and not service.owned("owner").all()


def test_a_record_of_format_1_that_is_cut_short_keeps_its_owner(service, home):
    folder = home / "uploads" / from_folder(service, home).saved.upload
    cut_short(folder / "upload.json")
    [audit] = service.owned("owner").all()
    assert "damaged" in audit.problem
    service.owned("owner").delete(audit.upload)
    assert not folder.exists()


def test_an_upload_that_was_never_finished_is_tidied_away(service, home):
    folder = home / "uploads" / new_audit(service, home).saved.upload
    (folder / "upload.json").unlink()
    shutil.rmtree(folder / "owners")
    os.utime(folder, (0, 0))
    service.uploads.tidy()
    assert not folder.exists()


def test_the_quota_refuses_an_upload_and_deletes_none(home):
    service = Service(Config(home=home, uploads_mb=1))
    noise = {
        "ratings": pd.DataFrame(np.random.default_rng(0).random((22_000, 3)), columns=[*"abc"])
    }
    first = upload(service, "owner", noise)
    stored = sorted(home.rglob("*"))
    for attempt in (
        lambda: upload(service, "other", noise),
        lambda: service.change(first, first.spec, {"more": read_table(noise["ratings"], "more")}),
    ):
        with pytest.raises(InputError, match=r"need 0\.\d MB on disk.*FAIRREC_UPLOADS_MB"):
            attempt()
    assert sorted(home.rglob("*")) == stored
    assert service.change(first, first.spec.replace(evaluation={"seed": 1})).owner
    service.owned("owner").delete(first.saved.upload)
    assert upload(service, "other", noise).owner
