"""The Changes page, for the demo, an owner and a guest."""

from fairrec.audit.spec import Spec
from fairrec.hosting import demo
from tests.audit.weekly import ITEM_TABLE, week, weekly_log
from tests.support import upload
from tests.ui.driver import labelled, says, settle, visit


def test_the_demos_log_has_both_planted_changes(service):
    quick = Spec.from_toml(demo.SPEC).replace(systems={"x": {"model": "popular"}}, scan=None)
    at = visit("changes", {"demo": demo.encode(quick)})
    labelled(at.button, "Open the demo's log").click()
    assert "“candidate” is worse on concentration" in says(settle(at))
    address = {"demo": at.query_params["demo"]}
    said = says(visit("changes", address, changes="Over time"))
    assert "from the week of 2026-02-23 on, the share of exposure for “1991 or later” fell" in said


def test_a_guest_may_choose_the_baseline_but_not_the_period(service):
    log = weekly_log(0, 4, 60).assign(arm=lambda rows: rows["user"] % 2)
    log = log[(log["time"] < week(3)) | (log["user"] < 12)]
    systems = {f"**{arm}**": {"lists": "log", "where": {"arm": arm}} for arm in (0, 1)}
    frames = {"items": ITEM_TABLE, "log": log}
    tables = {"data": {"items": "items"}, "systems": systems, "attribute": {"column": "kind"}}
    address = upload(service, "owner", frames, **tables).address

    at = visit("changes", address, "guest")
    labelled(at.selectbox, "Baseline").select("**0**")
    assert "Against “**0**”, “**1**”" in says(settle(at))
    guest, owner = (
        visit("changes", address, who, changes="Over time") for who in ("guest", "owner")
    )
    assert "fewer than 10 users is left out" in says(guest)
    assert "Period" not in [box.label for box in guest.selectbox]
    labelled(owner.selectbox, "Period").select("month")
    assert "by month" in says(settle(owner)) and "left out" not in says(owner)
