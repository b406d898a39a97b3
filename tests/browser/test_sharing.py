"""Links, guests, deletion, long work, and text that tries to be more than text."""

import re

import pandas as pd
import psutil

from fairrec.data.demo import demo_frames
from tests.browser.driver import FILES, free_port
from tests.support import small_frames


def test_it_listens_on_loopback_only_and_talks_to_nobody_else(server, new_tab):
    tab = new_tab().open(server.url)
    assert "Findings" in tab.text and "demo=" in tab.page.url
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    assert all(url.startswith(server.url) for url in tab.requests)
    assert "fairrec_owner" not in tab.page.evaluate("document.cookie")


def test_a_link_from_upload_to_deletion(server, new_tab, tmp_path):
    def figures(tab):
        return tab.page.get_by_test_id("stMetricValue").all_inner_texts()

    owner = new_tab().open(f"{server.url}data").upload(*FILES).go("Rerank").slide()
    link, cards = owner.page.url, figures(owner)
    assert "/rerank?" in link and "audit=" in link and "beta=" in link
    assert figures(owner.go("Share").go("Rerank")) == cards != []

    def artifacts():
        return sorted((server.home / "cache").glob(f"{link.split('audit=')[1][:24]}/*"))

    before = artifacts()
    server.restart()
    guest = new_tab().open(link)
    assert figures(guest) == cards and guest.charts == 2
    assert artifacts() == before != []
    assert "One user's list" not in guest.text and "Reranked lists" not in guest.text
    assert "One user's list" in owner.open(link).text

    assert guest.click("Add to the audit").page.url != link
    assert "walk + popularity" in guest.go("Overview").text
    assert "walk + popularity" not in owner.go("Overview").text
    assert not re.search("Your audits|Your key|Every list", guest.go("Share").text)

    moved = owner.go("Share").download("The whole audit", tmp_path)
    assert "was deleted by its owner" in owner.click("Delete").click("Delete for good").text
    assert "was deleted by its owner" in guest.open(guest.page.url).text
    assert artifacts() == []
    assert "by 60 users" in new_tab().open(f"{server.url}data").upload(moved).go("Overview").text


def test_training_survives_a_reload_and_can_be_cancelled(server, new_tab, tmp_path):
    def train_for_minutes(tab):
        tab.go("Models").click("Add or change a system")
        tab.type("Factors", "64").type("Sweeps", "2000")
        tab.page.get_by_text("Save and train").click()

    train_for_minutes(tab := new_tab().open(server.url))
    assert "not kept. These settings would take about" in tab.settle().text

    for name, table in demo_frames(True).items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    train_for_minutes(tab.go("Data").upload(*tmp_path.glob("*.csv")))
    tab.page.get_by_text("The audit: training").wait_for()
    tab.page.reload()
    tab.page.get_by_text("The audit: training").wait_for()
    assert "You cancelled this" in tab.click("Cancel").text
    assert "You cancelled this" in tab.go("Scores").text


def test_markdown_html_and_formulas_stay_text(server, new_tab, tmp_path):
    bait = f"http://127.0.0.1:{free_port()}/bait"
    nasty = f'![x]({bait}) [y]({bait}) <img src="{bait}"> <a href="{bait}">z</a>'
    nasty += f" {bait} www.bait.example a@bait.example :red[r] $x$"
    frames = small_frames()
    frames["users"] = frames["users"][["user"]].assign(
        **{f"=1+1 {nasty}": "=2+2 " + frames["users"]["gender"] + nasty}
    )
    frames["items"]["title"] = f"@{nasty}" + frames["items"]["title"]
    paths = [tmp_path / f"{name} [a](b) www.bait.example.csv" for name in frames]
    for path, table in zip(paths, frames.values(), strict=True):
        table.to_csv(path, index=False)

    def inert(tab):
        assert not [
            url for url in tab.requests if url.startswith("http") and not url.startswith(server.url)
        ]
        links = tab.page.locator("a, img").evaluate_all(
            "all => all.map(e => e.outerHTML.split('>')[0])"
        )
        assert not [link for link in links if re.search('(href|src)="(b"|[^"?]*bait)', link)]

    tab = new_tab().open(f"{server.url}data").upload(*paths).choose("Sensitive attribute", "=1+1")
    assert f"=2+2 Women{nasty}" in tab.text
    inert(tab.click("Merge categories"))
    tab.page.keyboard.press("Escape")
    for title in ("Overview", "Models", "Scores", "Diversity", "Rerank", "Exposure", "Top-k"):
        inert(tab.go(title))
    inert(tab.click("In users' own lists"))
    assert f"=1+1 {nasty}" in tab.go("Overview").text

    metrics = pd.read_csv(tab.go("Share").download("Metrics", tmp_path))
    assert metrics["group"].dropna().str.startswith("'=2+2").all()
    reader = new_tab()
    reader.page.goto(tab.download("Report", tmp_path).as_uri())
    assert nasty in reader.page.inner_text("body")
    inert(reader)
