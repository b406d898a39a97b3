"""A log's way through the dashboard."""

import numpy as np

from fairrec.paths import DASHBOARD
from tests.logs.synthetic import world


def test_daily_files_are_one_log_that_splits_into_arms(server, new_tab, tmp_path):
    log, users, _ = world(days=5, size=16, requests=200)
    log = log.assign(variant=np.where(log["user_id"] % 4 < 2, "control", "candidate"))
    users.to_csv(tmp_path / "users.csv", index=False)
    for day, rows in log.groupby(log["timestamp"].dt.date):
        rows.to_csv(tmp_path / f"shown-{day}.csv", index=False)
    tab = new_tab().open(f"{server.url}data").upload(*tmp_path.glob("*.csv"))
    assert "3,200 impressions" in tab.text
    tab.click("Make a system of each variant")
    assert "audited as one" not in tab.text
    tab.choose("Sensitive attribute", "gender").click("Run the audit")
    for rate in log.groupby("variant")["click"].mean():
        assert f"{rate:.4f}" in tab.text
    assert "Click rate at equal position, by group" in tab.go("Top-k").text


def test_the_readmes_log_leads_from_the_scan_to_its_clicks(server, new_tab):
    tab = new_tab().open(f"{server.url}data").upload(DASHBOARD / "data" / "log.csv")
    assert "“region: North & device: phone” worst" in tab.click("Run the audit").text
    tab.click("Audit this group").click("See clicks by group")
    assert "Clicks over impressions" in tab.text
