"""What the controls say is what the figures show, also after a progress bar has replaced them."""

import pandas as pd
import pytest

from tests.browser.driver import FILES


@pytest.fixture
def tab(server, new_tab):
    return (
        new_tab().open(f"{server.url}data").upload(*FILES).choose("Sensitive attribute", "gender")
    )


def slider(tab):
    return tab.page.get_by_test_id("stSliderThumbValue").inner_text()


def test_rerank_keeps_its_controls_across_a_progress_bar(server, new_tab, tmp_path):
    """The demo is large enough for a bar."""
    tab = new_tab().open(f"{server.url}rerank?rerank=standard")
    beta, figures = slider(tab.choose("System", "walk").slide()), tab.cards
    tab.page.get_by_role("button", name="Add to the audit").dblclick()
    kept = f"walk + popularity {beta}"
    assert f"In the audit as “{kept}”" in tab.settle().text
    assert (tab.chosen("System"), slider(tab), tab.cards) == ("walk", beta, figures)
    lists = pd.read_csv(tab.download("Reranked lists", tmp_path))
    assert set(lists["system"]) == {kept} and set(lists.groupby("user").size()) == {10}
    assert "rest on 5 lists for each user" in tab.text

    strength = slider(tab.choose("Reranker", "Diversify").slide())
    figures = tab.choose("System", "enhanced").cards
    assert (tab.chosen("Reranker"), slider(tab)) == ("Diversify directly", strength)
    link = f"{tab.page.url}&step=diversify&strength={float(strength)}"
    assert new_tab().open(link).cards == figures

    tab.choose("Reranker", "Divide").choose("System", kept)
    assert "is not applied again" in tab.text and tab.chosen("Reranker") == "Diversify directly"
    assert tab.go("Models").text.count("walk + popularity") == 1


def test_scores_draws_the_eta_that_was_saved(tab):
    assert "for “η = 3”" in tab.go("Scores").slide("ArrowLeft").text
    tab.go("Models").click("Add or change a system").choose("Start from", "“enhanced”")
    tab.type("Eta", "100").click("Save and train").click("Replace it").go("Scores")
    assert slider(tab) == "100" and "for “enhanced”" in tab.text and "“η =" not in tab.text


def test_models_changes_nothing_unasked(tab):
    def names():
        return tab.settle().page.get_by_test_id("stMain").locator("strong").all_inner_texts()

    tab.go("Models")
    before = names()
    tab.page.get_by_role("button", name="Remove").first.dblclick()
    assert names() == before
    tab.page.keyboard.press("Escape")
    tab.click("Remove").page.get_by_text(f"Remove “{before[0]}”").dblclick()
    assert names() == before[1:]

    tab.page.keyboard.press("Escape")
    tab.click("Add or change a system").type("Name", "mine").choose("Steps", "Divide")
    tab.page.keyboard.press("Escape")
    tab.click("Save and train")
    assert names() == [*before[1:], "mine"]
    tab.type("Factors", "3").page.get_by_text("Save and train").dblclick()
    tab.settle().click("Keep both")
    assert names()[-2:] == ["mine", "mine (2)"]

    address = tab.page.url
    tab.type("Name", "senseless").choose("Steps", "Balance").page.keyboard.press("Escape")
    assert "That change was not kept. System “senseless”" in tab.click("Save and train").text
    assert tab.page.url == address and "senseless" not in names()


def test_on_a_phone_the_sidebar_closes_and_tables_say_that_they_scroll(server, new_tab):
    tab = new_tab(viewport={"width": 390, "height": 800}, is_mobile=True).open(server.url)
    tab.page.get_by_test_id("stExpandSidebarButton").click()
    sidebar = tab.go("Diversity").page.get_by_test_id("stSidebar")
    assert sidebar.get_attribute("data-collapsed") == "true"
    hint = "e => getComputedStyle(e.closest('[data-testid=stElementContainer]'), ':before').content"
    table = tab.page.get_by_test_id("stHtml").filter(has=tab.page.locator("table"))
    assert "scroll sideways" in table.evaluate(hint)
