import gc
import json
import weakref
from functools import partial

import pandas as pd
import pytest
from streamlit.util import calc_hash

from app import PAGES
from fairrec.paths import DASHBOARD
from fairrec.reading import movielens
from tests.browser.driver import free_port
from tests.support import YEAR, finish, small_frames, upload
from tests.ui.driver import labelled, says, settle, visit

pytestmark = pytest.mark.usefixtures("service")


def test_the_baseline_can_be_removed(service):
    start = service.open({}, "owner")
    systems = {name: start.spec.systems[name] for name in ("walk", "popular")}
    spec = start.spec.replace(systems=systems, scan=None, evaluation={"baseline": "popular"})
    at = visit("models", service.change(start, spec).address)
    labelled(at.button, "popular").click()
    settle(at)
    left = at.session_state.visit.spec
    assert (list(left.systems), left.evaluation.baseline) == (["walk"], None) and not at.error


@pytest.mark.parametrize(
    ("page", "charts", "content"),
    [
        ("overview", 1, "gives items in “1991 or later”"),
        ("data", 1, "The number of items runs from"),
        ("models", 4, "Spearman's ρ"),
        ("scan", 1, "or more & region: South” are"),
        ("scores", 1, "for “aligned”"),
        ("top_k", 3, "Its share of the top"),
        ("diversity", 3, "In lists of 10, Herfindahl"),
        ("changes", 0, "Choose a baseline"),
        ("rerank", 2, "One user's list"),
        ("remedies", 0, "Against “standard”"),
        ("share", 0, "works on any fairrec server"),
    ],
)
def test_each_page_of_the_demo(page, charts, content):
    at = visit(page)
    assert (at.title[0].value, len(at.get("plotly_chart"))) == (PAGES[page][0], charts)
    assert content in says(at) and not at.error
    assert "demo" in at.query_params


def test_the_sliders_move_the_numbers_and_the_address():
    at = visit("scores")
    assert "for “η = 0.1”" in says(settle(at.select_slider[0].set_value(0.1).run()))
    at = visit("rerank")
    before = at.metric[1].value
    settle(at.select_slider[0].set_value(0.0).run())
    assert at.metric[1].value < before and at.metric[1].delta == "0.0"


def test_choosing_groups_gives_a_new_link():
    at = visit("data")
    first = at.query_params["demo"]
    settle(labelled(at.selectbox, "Sensitive").select("age").run())
    settle(labelled(at.text_input, "Cut at").input("30, 50").run())
    settle(labelled(at.selectbox, "Intersect").select("gender").run())
    assert "& Women”" in says(at) and at.query_params["demo"] != first
    assert len(at.session_state.visit.spec.attribute) == 2


@pytest.mark.parametrize(
    ("cuts", "message"),
    [("1800", "only one group"), ("x", "not a list of numbers"), ("1,5", "one number or several")],
)
def test_a_bad_cut_is_explained_and_can_be_undone(cuts, message):
    at = visit("data")
    assert message in says(settle(labelled(at.text_input, "Cut at").input(cuts).run()))
    assert "“2001 or later”" in says(settle(labelled(at.text_input, "Cut at").input("2000").run()))


def test_a_bad_upload_loses_nothing():
    at, ratings = visit("data"), (DASHBOARD / "data" / "ratings.csv").read_bytes()
    settle(at.file_uploader[0].upload("ratings.csv", ratings).run())
    address = at.query_params["audit"]
    settle(at.file_uploader[0].upload("users.csv", b"").run())
    assert "users.csv is empty" in says(at) and at.query_params["audit"] == address
    assert "will look at every attribute" in says(at)


def test_fetching_movielens_shows_the_terms_and_says_when_offline(monkeypatch):
    fetch = movielens.fetch
    monkeypatch.setattr(
        movielens, "fetch", partial(fetch, base_url=f"http://127.0.0.1:{free_port()}")
    )
    at = visit("data")
    assert "Commercial use needs their permission" in says(at)
    assert "offline" in says(labelled(at.button, "Accept the terms").click().run())
    monkeypatch.setattr(movielens, "fetch", lambda _: (DASHBOARD / "data/dataset.zip").read_bytes())
    assert "owns this audit" in says(settle(labelled(at.button, "Accept the terms").click().run()))


def test_a_system_that_cannot_work_is_refused_and_the_audit_stays_as_it_was(service):
    address = upload(service, "owner", small_frames(), attribute={"column": "gender"}).address
    at = visit("models", address)
    at.session_state["Add or change a system"] = True
    at.run()
    for act in (
        lambda: labelled(at.multiselect, "Steps").select("balance"),
        lambda: labelled(at.button, "Save").click(),
    ):
        at.session_state["Add or change a system"] = True
        settle(act().run())
    assert "not kept. System “logistic_pmf + balance”: balance shares" in says(at)
    assert at.query_params["audit"] == address["audit"] and len(at.get("plotly_chart")) == 4
    assert service.owned("owner").all()[0].latest.saved.token == address["audit"]


def test_a_guest_sees_no_user_and_no_small_group(service):
    frames = small_frames()
    frames["users"].loc[:2, "gender"] = "Secretive"
    for name in ("users", "ratings"):
        frames[name]["user"] = "person" + frames[name]["user"].astype(str)
    address = upload(service, "owner", frames, attribute={"column": "gender"}).address
    secrets = (b"person", b"Secretive", b"Every list", b"Reranked lists", b"The whole audit")
    for page in PAGES:
        at = visit(page, address, "guest", top="In users' own lists")
        sent = b"".join(e.proto.SerializeToString() for e in at.main if getattr(e, "proto", None))
        assert not at.error and "You are a guest" in says(at), page
        assert not [secret for secret in secrets if secret in sent], page


def test_lists_alone_go_through_every_page(service):
    frames = {name: pd.read_csv(DASHBOARD / "data" / f"{name}.csv") for name in ("lists", "users")}
    tables = {
        "data": {"users": "users"},
        "attribute": {"column": "gender"},
        "systems": {"mine": {"lists": "lists"}},
    }
    address = upload(service, "owner", frames, **tables).address
    for page, (title, _) in PAGES.items():
        at = visit(page, address)
        assert not at.error and at.title[0].value == title, page


def test_an_audit_with_only_small_groups(service):
    attribute = {"column": "age", "categories": True}
    address = upload(service, "owner", small_frames(), attribute=attribute).address
    assert "KS and gaps include them" in says(visit("overview", address))
    for page in PAGES:
        at = visit(page, address, "guest")
        assert not at.error and " nan" not in says(at), page


def test_an_unknown_link_says_so():
    at = visit("overview", {"audit": "nonsense"})
    assert "This link is unknown" in says(at) and "Findings" not in says(at)


def test_the_key_link_serves_a_host_that_passes_no_cookies(service):
    """No cookie reaches AppTest either: each session is a new visitor, as after a reload there."""
    uploaded = upload(service, "first session", small_frames())
    key = service.owned("first session").key(uploaded.saved.upload)
    assert "You are a guest" in says(visit("share", uploaded.address, "second session"))
    at = visit("overview", {"key": key}, "third session")
    settle(labelled(at.button, "Become an owner").click().run())
    assert "owns this audit" in says(at) and at.query_params == uploaded.address


def test_a_system_with_eta_0_is_drawn_and_the_histograms_come_with_ks(service):
    systems = {"plain": {"model": "independent_pmf", "eta": 0}}
    owner = upload(service, "owner", small_frames(), attribute=YEAR, systems=systems)
    at = visit("scores", owner.address)
    ks = finish(service, owner).summaries["plain"].value("ks")
    assert at.select_slider[0].value == 0 and f"is {ks:.3f} for “plain”" in says(at)
    assert f"At its own η = 0 it is {ks:.3f}" in says(visit("models", owner.address))


def test_at_list_size_1_the_diversity_charts_have_a_mark_for_each_system(service):
    owner = upload(service, "owner", small_frames(), evaluation={"list_size": 1})
    charts = visit("diversity", owner.address).get("plotly_chart")
    drawn = [trace for chart in charts for trace in json.loads(chart.proto.spec)["data"]]
    assert len(drawn) == 3 * len(finish(service, owner).summaries)
    assert all(trace["mode"] == "markers" and trace["y"][0] > 0 for trace in drawn)


def test_diversity_is_compared_at_a_list_size_that_every_system_fills(service):
    lists = pd.read_csv(DASHBOARD / "data" / "lists.csv")
    frames = {"long": lists, "short": lists[lists["rank"] == 1]}
    systems = {name: {"lists": name} for name in frames}
    at = visit("diversity", upload(service, "owner", frames, data={}, systems=systems).address)
    firsts = frames["short"].iloc[:, 1].to_numpy()
    mil = (firsts[:, None] != firsts).sum() / (len(firsts) * (len(firsts) - 1))
    assert f"In lists of 1, MIL is {mil:.3f} for each" in says(at)
    long, short = json.loads(at.get("plotly_chart")[1].proto.spec)["data"]
    assert (long["mode"], short["mode"]) == ("lines", "markers")


def test_figures_have_no_template_which_would_have_them_drawn_twice():
    (chart,) = visit("scores").get("plotly_chart")
    assert not json.loads(chart.proto.spec)["layout"].get("template") and not chart.proto.theme


def test_deleting_an_audit_frees_the_raw_upload():
    at = visit("data", visitor="tidy owner")
    settle(at.file_uploader[0].upload("r.csv", (DASHBOARD / "data/ratings.csv").read_bytes()).run())
    original = weakref.ref(at.session_state.inbox.originals["r.csv"])
    at._page_hash = calc_hash("share")
    settle(labelled(settle(at).button, "Delete for good").click().run())
    gc.collect()
    assert "deleted by its owner" in says(at) and original() is None
