"""What a release has stored must open in every later one. Never regenerate these fixtures."""

import json
import shutil
import zipfile
from io import BytesIO
from pathlib import Path

import pandas as pd
import pytest

from fairrec.audit.auditor import Auditor
from fairrec.audit.spec import Spec, parse
from fairrec.data.groups import make_groups
from fairrec.hosting import bundle, migrate, records
from fairrec.hosting.service import Service
from fairrec.reading.tables import Table, read_table
from fairrec.store.config import Config
from tests.logs.synthetic import world
from tests.support import finish

V1 = Path(__file__).parent / "format-1"
V2 = Path(__file__).parent / "format-2"
V3 = Path(__file__).parent / "format-3"
DEMO_V1 = Path(__file__).with_name("demo-link-0.1.0.txt").read_text().strip()


def from_folder(service, home, stored=V1):
    shutil.copytree(stored / "uploads", home / "uploads")
    [audit] = service.owned("owner").all()
    return service.open({"audit": audit.latest.saved.token}, "owner")


def from_file(service, home, stored=V1):
    return service.create(
        "owner", *bundle.unpack("audit.fairrec", (stored / "audit.fairrec").read_bytes(), print)
    )


def from_demo_link(service, home):
    return service.open({"demo": DEMO_V1}, "owner")


@pytest.mark.parametrize("open_it", [from_folder, from_file])
def test_format_1_opens_whole(open_it, service, home):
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


def test_a_demo_link_of_format_1_opens_whole(service, home):
    spec = from_demo_link(service, home).spec
    assert list(spec.systems) == ["standard", "enhanced", "aligned", "walk"]
    assert spec.attribute[0].column == "gender"


@pytest.mark.parametrize("open_it", [from_folder, from_file, from_demo_link])
def test_format_1_is_migrated_and_what_is_saved_from_it_is_not(open_it, service, home, monkeypatch):
    def next_seed(spec):
        return spec | {"evaluation": {"seed": spec["evaluation"]["seed"] + 1}}

    monkeypatch.setattr(migrate, "from_format_1", next_seed)
    old = open_it(service, home)
    new = service.open(service.change(old, old.spec).address, "owner")
    assert old.spec.evaluation.seed == new.spec.evaluation.seed == 1


def test_new_links_and_bundles_are_format_3_and_old_links_stay_as_they_were(service, home):
    old = from_folder(service, home)
    before = {path: path.read_bytes() for path in home.rglob("*.json")}
    new = service.change(old, old.spec)
    assert {path: path.read_bytes() for path in before} == before
    assert json.loads(next(home.rglob(f"{new.saved.link}.json")).read_text())["format"] == 3
    assert json.loads(zipfile.ZipFile(BytesIO(service.pack(old))).read("audit.json"))["format"] == 3


def test_a_format_1_audit_keeps_the_models_that_it_had(home):
    """Even for an attribute of users, and even if it relied on the default systems."""
    shutil.copytree(V1 / "uploads", home / "uploads")
    [path] = home.glob("uploads/*/links/*.json")
    link = json.loads(path.read_text())
    start = (
        '[data]\nratings = "ratings.csv"\nusers = "users.csv"\n[[attribute]]\ncolumn = "gender"\n'
    )
    for systems, names in [
        ("", ["standard", "enhanced", "walk"]),
        ('[systems.enhanced]\nmodel = "independent_pmf"\n', ["enhanced"]),
    ]:
        path.write_text(json.dumps(link | {"spec": start + systems}))
        service = Service(Config(home=home))
        visit = service.open({"audit": f"{path.parents[1].name}.{path.stem}"}, "owner")
        assert list(visit.spec.systems) == names
        assert visit.spec.systems["enhanced"].model.parameters == "per_group"

    new = service.change(visit, Spec.from_toml(start))
    assert finish(service, new).spec.systems["enhanced"].model.parameters == "shared"


@pytest.mark.parametrize(("mark", "count"), [(0, 60), (-1, 20)])
def test_a_format_1_audit_keeps_what_its_ratings_meant(mark, count):
    """A common 0 was a rating, where it is now a question. A lone -1 still means not rated."""
    rows = [
        (user, item, mark if item > 1 else 1 + (user + item) % 5)
        for user in range(10)
        for item in range(6)
    ]
    table = read_table(pd.DataFrame(rows, columns=["user", "item", "rating"]), "r")
    spec = parse(Spec, migrate.from_format_1({"data": {"ratings": "r"}}))
    assert len(Auditor.read(spec, lambda *_: table)[1].user) == count


@pytest.mark.parametrize("open_it", [from_folder, from_file])
def test_format_2_opens_whole(open_it, service, home):
    visit = open_it(service, home, V2)
    assert (visit.saved.name, len(visit.files)) == ("Spring launch", 6)
    assert visit.spec.evaluation.margin == 0.1 and visit.spec.limits[0].max == 0.5
    stored = [visit.spec.systems[n].model.parameters for n in ("enhanced", "shared", "default")]
    assert stored == ["per_group", "shared", "auto"]
    result = finish(service, visit)
    assert (result.ratings, result.users, result.items) == (1200, 60, 48)
    assert result.summaries["lists"].value("ndcg") == pytest.approx(0.572298, abs=1e-6)


def test_format_2_keeps_its_owners_key_variants_and_demo_links(service, home):
    visit = from_folder(service, home, V2)
    who = ("owner", "https://id.example 42", "browser")
    assert [service.open(visit.address, visitor).owner for visitor in who] == [True, True, False]
    newcomer = service.owned("newcomer")
    assert newcomer.claim((V2 / "key.txt").read_text().strip()).name == "Spring launch"
    assert len(list(newcomer.variants(visit.saved.upload))) == 2
    demo = service.open({"demo": (V2 / "demo-link.txt").read_text().strip()}, "anyone").spec
    assert (demo.attribute[0].column, demo.systems["enhanced"].model.parameters) == (
        "gender",
        "auto",
    )


@pytest.mark.parametrize("written_in", [1, 2, 3])
def test_lists_with_times_and_clicks_were_no_log_before_format_3(written_in):
    log = world()[0]
    table = read_table(
        log[log["request_id"].isin(log.drop_duplicates("user_id")["request_id"])], "l"
    )
    spec = records.read_spec('[systems.mine]\nlists = "l"', written_in)
    data = Auditor.read(spec, lambda *_: table)[1]
    assert (len(data.outputs), len(data.logs)) == ((0, 1) if written_in == 3 else (1, 0))


@pytest.mark.parametrize("open_it", [from_folder, from_file])
def test_format_3_opens_whole(open_it, service, home):
    visit = open_it(service, home, V3)
    settings = visit.spec.evaluation
    assert (visit.saved.name, settings.baseline, settings.period) == ("Two arms", "old", "week")
    assert visit.spec.limits[0].change and visit.spec.scan.depth == 1
    rates = [summary.value("click_rate") for summary in finish(service, visit).summaries.values()]
    assert rates == pytest.approx([84 / 459, 96 / 441])
    demo = service.open({"demo": (V3 / "demo-link.txt").read_text().strip()}, "anyone").spec
    assert demo.attribute[0].column == "year"


def test_a_format_3_table_keeps_its_numbers_and_times():
    cells = Table.from_parquet((V3 / "typed-table.parquet").read_bytes()).cells.to_pydict()
    assert (cells["user"], cells["item"], cells["score"]) == ([1, 2], ["a", "b"], [0.1, None])
    assert cells["time"][0] == pd.Timestamp("2026-01-05 10:30", tz="UTC")


@pytest.mark.parametrize(
    ("columns", "then", "now"),
    [
        (["seller_id"], ["105 or less", "106 or more"], [str(n) for n in range(100, 112)]),
        (["brand"], ["0", "1"], ["0", "1"]),
        (["sex", "genres"], ["F & a|b", "F & b", "M & a|b", "M & b"], ["F", "M"]),
    ],
)
def test_groups_stay_as_they_were_before_format_3(columns, then, now):
    number = pd.RangeIndex(12)
    frames = {
        "r": pd.MultiIndex.from_product([range(2), number], names=["user", "item"]).to_frame(False),
        "u": pd.DataFrame({"user": [0, 1], "sex": ["F", "M"]}),
        "i": pd.DataFrame({"item": number, "seller_id": number + 100, "brand": number % 2}),
    }
    frames["i"]["genres"] = ["a|b", "b"] * 6
    stored = '[data]\nratings = "r"\nusers = "u"\nitems = "i"\n'
    stored += "".join(f'[[attribute]]\ncolumn = "{column}"\n' for column in columns)
    for written_in, expected in [(1, then), (2, then), (3, now)]:
        saved_again = records.read_spec(stored, written_in).to_toml()
        spec, data = Auditor.read(
            records.read_spec(saved_again, 3), lambda name, _: read_table(frames[name], name)
        )
        assert list(make_groups(data, spec.attribute).labels) == expected


@pytest.mark.parametrize(("written_in", "groups"), [(1, "012345x"), (2, "012345")])
def test_text_among_numbers_stays_a_group_in_format_1(written_in, groups):
    files = {
        "r": pd.DataFrame({"user": range(12), "item": range(12)}),
        "u": pd.DataFrame({"user": range(12), "children": list("x12345012345")}),
    }
    stored = '[data]\nratings = "r"\nusers = ["u"]\n[[attribute]]\ncolumn = "children"'
    spec, data = Auditor.read(
        records.read_spec(stored, written_in), lambda name, _: read_table(files[name], name)
    )
    assert make_groups(data, spec.attribute).labels == tuple(groups)
