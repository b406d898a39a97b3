"""Two real logs, from upload to their comparison."""

import pandas as pd
import pytest


def test_the_two_open_bandit_logs_are_compared(server, new_tab, real_data, tmp_path):
    folder = real_data / "open-bandit"
    tab = new_tab().open(f"{server.url}data").upload(*folder.glob("*.csv"))
    tab.choose("Sensitive attribute", "item_feature_3").go("Changes").choose("Baseline", "random")
    assert "“bts” is worse on concentration on few items" in tab.text
    # Its gain of 0.23 points (0.02 to 0.44) could be chance, among all of the audit's checks.
    assert "It is not worse on the click rate" in tab.text and "different users" in tab.text

    clicks = {
        name: pd.read_csv(folder / f"{name}.csv")["click"].mean() for name in ("bts", "random")
    }
    changes = pd.read_csv(tab.download("CSV", tmp_path)).query("metric == 'click_rate'")
    assert changes["value"].iloc[0] == pytest.approx(clicks["bts"] - clicks["random"])

    assert (
        "from 2019-11-25 through 2019-11-26, the share of exposure" in tab.click("Over time").text
    )
    assert " fell from " not in tab.choose("Log", "random").text and tab.charts == 1
