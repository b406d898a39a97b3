"""What a release has stored must open in every later one. Never regenerate these fixtures."""

import shutil
from pathlib import Path

import pytest

from fairrec.hosting import bundle
from fairrec.hosting.service import Service
from fairrec.store.config import Config
from tests.support import finish

V1 = Path(__file__).parent / "format-1"


def from_folder(service, home):
    shutil.copytree(V1 / "uploads", home / "uploads")
    [saved] = service.uploads.owned_by("owner")
    return service.open({"audit": saved.token}, "owner")


def from_file(service, home):
    return service.create(
        "owner", *bundle.unpack("audit.fairrec", (V1 / "audit.fairrec").read_bytes())
    )


@pytest.mark.parametrize("open_it", [from_folder, from_file])
def test_format_1_opens_whole(open_it, home):
    service = Service(Config(home=home))
    visit = open_it(service, home)
    assert sorted(visit.files) == [
        "heldout.csv",
        "items.csv",
        "lists.csv",
        "ratings.csv",
        "scores.csv",
        "users.csv",
    ]
    assert visit.spec.systems["enhanced"].model.eta == 3 and visit.spec.limits[0].max == 0.5
    result = finish(service, visit)
    assert (result.ratings, result.users, result.items) == (1200, 60, 48)
    assert result.groups["group"].tolist() == ["1990 or earlier", "1991 or later"]
    assert result.summaries["lists"].value("ndcg") == pytest.approx(0.572298, abs=1e-6)
