"""From upload to every chart, on real data."""

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

CHARTS = {"Models": 4, "Scores": 1, "Top-k": 3, "Diversity": 3, "Rerank": 2, "Overview": 1}


def every_page(tab):
    for title, charts in CHARTS.items():
        assert tab.go(title).charts == charts, (title, tab.text)


def test_movielens_by_year_and_then_gender(server, new_tab, real_data):
    tab = new_tab().open(f"{server.url}data").upload(*(real_data / "ml-1m").glob("*.dat"))
    tab.choose("Sensitive attribute", "year").type("Cut at values", "1990").click("Run the audit")
    assert "1,000,209 ratings by 6,040 users of 3,706 items" in tab.text
    every_page(tab)
    assert "for “η = 30”" in tab.go("Scores").slide().text
    assert "KS, the widest gap" in tab.click("Cumulative").text
    assert "Lists beside histories" in tab.go("Exposure").text
    assert "top 5% of items" in tab.go("Diversity").click("Lorenz curve").text
    assert "one piece of evidence" in tab.click("Why Herfindahl and MIL are one").text

    tab.go("Data").choose("Sensitive attribute", "gender").click("Run the audit")
    assert "“standard” for “F” are 33% less accurate than those for “M”" in tab.text
    assert "See popularity by group" not in tab.text
    assert "they like differ about as much in popularity" in tab.click("Every check in words").text
    assert "at equal activity, by group" in tab.click("See accuracy by group").text


def test_play_counts_by_popularity(server, new_tab, real_data):
    tab = new_tab().open(server.url).go("Data").upload(*(real_data / "lastfm-2k").glob("*.dat"))
    assert "most popular 20%" in tab.choose("Sensitive attribute", "popularity").text
    every_page(tab)
    assert "Negatives are sampled uniformly" in tab.go("Scores").text


def test_lists_made_by_implicit(server, new_tab, real_data, tmp_path):
    ratings = pd.read_csv(real_data / "ml-1m/ratings.dat", sep=":", header=None, usecols=[0, 2, 4])
    ratings.columns = ["user", "item", "rating"]
    held = ratings.sample(frac=0.2, random_state=0)
    train = ratings.drop(held.index)
    seen = csr_matrix((np.where(train["rating"] >= 4, 2.0, 0.01), (train["user"], train["item"])))
    users = np.unique(train["user"])
    with threadpool_limits(1):
        als = AlternatingLeastSquares(32, 20, iterations=6, random_state=0)
        als.fit(seen, show_progress=False)
        items, scores = als.recommend(users, seen[users], N=60)
    lists = {"user_id": users.repeat(60), "item_id": items.ravel(), "score": scores.ravel()}
    for name, table in {"train": train, "test": held, "als_lists": pd.DataFrame(lists)}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)

    tab = new_tab().open(f"{server.url}data")
    tab.upload(*tmp_path.glob("*.csv"), real_data / "ml-1m/users.dat")
    tab.choose("Sensitive attribute", "gender").click("Run the audit")
    assert "Lists from “als_lists” for “F” are" in tab.text
    tab.go("Rerank").choose("Reranker", "Diversify").slide()
    reranked = pd.read_csv(tab.download("Reranked lists", tmp_path))
    offered = set(zip(lists["user_id"], lists["item_id"], strict=True))
    assert len(reranked) == 10 * len(users)
    assert set(zip(reranked["user"], reranked["item"], strict=True)) <= offered
    assert reranked["item"].nunique() > len(np.unique(items[:, :10]))

    report, reader = tab.go("Share").download("Report", tmp_path), new_tab(offline=True)
    reader.page.goto(report.as_uri())
    assert (
        reader.page.locator(".js-plotly-plot").count() == reader.page.locator("figure").count() > 5
    )
    assert "Lists from “als_lists”" in reader.page.inner_text("body")
    assert reader.requests == [report.as_uri()]


def test_a_findings_link_opens_the_remedy_that_it_names(server, new_tab):
    tab = new_tab().open(server.url)
    named = tab.page.get_by_role("link", name="See the remedy")
    assert tab.text.index("Adding the balance step") < tab.text.index("“aligned” takes KS")
    named.nth(1).click()
    assert "Against “standard”, “aligned” costs" in tab.settle().text
    tab.go("Overview").page.get_by_role("link", name="See the remedy").first.click()
    assert "Against “standard”, “standard + balance”" in tab.settle().text
    tab.click("Add to the audit").go("Overview")
    assert "“standard + balance” takes the exposure" in tab.text


def test_a_control_and_a_margin_are_set_on_the_models_page(server, new_tab):
    tab = new_tab().open(f"{server.url}data").choose("Sensitive attribute", "gender")
    tab.go("Models").click("Split, list size, margin and controls")
    tab.choose("Compare at equal", "region").page.keyboard.press("Escape")
    tab.type("Margin", "0.1").go("Overview")
    assert "margin of 10%" in tab.text and "At equal activity and region, it is" in tab.text
