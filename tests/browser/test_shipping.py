import subprocess

import pandas as pd

from tests.browser.driver import FAIRREC
from tests.shipping.synthetic import frames, rows


def test_a_remedy_is_downloaded_by_its_owner_and_applied(server, new_tab, tmp_path):
    names = {"ratings": "train", "heldout": "test", "items": "items", "candidates": "my_lists"}
    files = {part: tmp_path / f"{name}.csv" for part, name in names.items()}
    for part, path in files.items():
        frames()[part].to_csv(path, index=False)
    tab = new_tab().open(f"{server.url}data").upload(*files.values())
    tab.choose("Sensitive attribute", "era").go("Rerank").choose("Reranker", "Balance")
    assert "For users whom the fit never saw, this remedy" in tab.text
    remedy, shown = (tab.download(name, tmp_path) for name in ("Remedy (JSON)", "Reranked lists"))

    command = [FAIRREC, "rerank", remedy, files["candidates"], "--seen", files["ratings"]]
    subprocess.run([*command, "--out", tmp_path / "lists.csv"], check=True)
    assert rows(pd.read_csv(tmp_path / "lists.csv")) == rows(pd.read_csv(shown))

    guest = new_tab().open(tab.page.url)
    assert guest.charts == 1 and "Remedy (JSON)" not in guest.text
