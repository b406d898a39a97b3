import numpy as np

from tests.scan.population import northern_women, people, recommendations


def test_an_upload_is_scanned_and_a_click_opens_the_group(server, new_tab, tmp_path):
    rng = np.random.default_rng(0)
    users = people(rng).replace({"North": "<b>*North*</b>"})
    factor = northern_women(users.replace({"<b>*North*</b>": "North"})).to_numpy()
    lists, heldout = recommendations(rng, factor)
    for name, frame in {"users": users, "lists": lists, "heldout": heldout}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)

    tab = new_tab().open(f"{server.url}data").upload(*tmp_path.glob("*.csv"))
    tab.click("Run the audit")
    assert "serves “gender: Women & region: <b>*North*</b>” worst" in tab.text and tab.charts == 1

    guest = new_tab().open(tab.page.url)
    assert "about 100 and 900 users" in guest.text and "Audit this group" not in guest.text

    tab.click("Audit this group")
    assert "grouped by gender × region (Women & <b>*North*</b>, everyone else)" in tab.text
    assert "Only “Women”, against everyone else" in tab.go("Data").text
