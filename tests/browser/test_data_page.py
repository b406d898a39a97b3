"""Slips on the Data page: nothing changes unasked, and everything can be undone."""

import zipfile

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.browser.driver import ROOT

RATINGS, USERS, ITEMS, HELD, LISTS = (
    ROOT / "data" / f"{name}.csv" for name in ("ratings", "users", "items", "heldout", "lists")
)


@pytest.fixture
def tab(server, new_tab):
    return new_tab().open(f"{server.url}data")


@pytest.fixture
def saved(tmp_path):
    """Write a DataFrame or some text under a name, and return its path."""

    def save(name, content):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def card(tab, name):
    label = tab.page.get_by_text(name, exact=True)
    return tab.page.locator("[class*=st-key-file-]").filter(has=label)


def press(tab, name, within=None):
    (within or tab.page).get_by_role("button", name=name).locator("visible=true").first.click()
    return tab.settle()


def role(tab, name):
    return card(tab, name).get_by_role("combobox").first.input_value()


def give_role(tab, name, option):
    box = card(tab, name).get_by_role("combobox").first
    box.click()
    box.fill(option)
    tab.page.get_by_role("option", name=option, exact=True).click()
    return tab.settle()


def offer(tab, path, expected):
    """Upload a file that is not taken at once."""
    tab.page.locator("input[type=file]").first.set_input_files(path)
    tab.page.get_by_text(expected).wait_for()
    return tab.settle()


def can_run(tab):
    return tab.page.get_by_role("button", name="Run the audit").is_enabled()


def test_the_first_rows_show_a_swap_and_a_click_mends_it(tab, saved):
    rows = pd.read_csv(RATINGS)
    swapped = rows.iloc[:, [1, 0, 2]].to_csv(header=False, index=False)
    assert "48 users, 60 items" in tab.upload(saved("r.csv", swapped)).text
    assert "User (column 1)Item (column 2)Rating (column 3)" in tab.text
    assert "60 users, 48 items" in press(press(tab, "Columns"), "Swap").text
    tab.page.keyboard.press("Escape")
    assert f"(column3){''.join(map(str, rows.iloc[0, :3]))}" in "".join(tab.text.split())
    assert "48 users, 60 items" in press(tab, "Undo").text


def test_a_removed_file_leaves_the_disk_and_the_whole_audit(tab, saved, server, tmp_path):
    tab.upload(RATINGS, saved("salaries.csv", "name,salary\nx,100\ny,200\n"))
    press(tab, "Options", card(tab, "salaries.csv")).choose("Header row", "no")
    assert "salaries.csv 3 rows" in press(tab, "Read again").text
    press(tab.open(tab.page.url), "Options", card(tab, "salaries.csv"))  # The bytes are gone.
    tab.page.locator("input[type=file]").last.set_input_files(tmp_path / "salaries.csv")
    assert "salaries.csv 2 rows" in press(tab.settle(), "Read again").text
    tab.page.keyboard.press("Escape")
    press(press(tab, "Remove", card(tab, "salaries.csv")), "Remove for good")
    assert "salaries" not in tab.text and can_run(tab)
    assert not any("salary" in str(pq.read_table(p)) for p in server.home.rglob("*.parquet"))
    with zipfile.ZipFile(tab.go("Share").download("The whole audit", tmp_path)) as whole:
        assert len(whole.namelist()) == 2 and b"salaries" not in whole.read("audit.json")


def test_a_file_of_the_same_name_or_its_copy_is_asked_about(tab, saved):
    users = pd.read_csv(USERS)
    before = tab.upload(RATINGS, USERS).choose("Sensitive attribute", "gender").page.url
    offer(tab, USERS, "is here already")
    other = users.assign(gender=["Left", "Right"] * 30)
    offer(tab, saved("users.csv", other), "has a file users.csv already")
    assert press(tab, "Discard the upload").page.url == before and "Left" not in tab.text
    offer(tab, saved("users (1).csv", other), "to replace users.csv?")
    assert "Left" in press(tab, "Replace").text
    assert (role(tab, "users.csv"), role(tab, "users (1).csv")) == ("Not used", "User attributes")
    assert "Left" not in press(tab, "Undo").text and role(tab, "users.csv") == "User attributes"


def test_one_workbook_supplies_several_roles(tab, tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        for sheet, path in {"Sheet1": RATINGS, "People": USERS, "Films": ITEMS}.items():
            pd.read_csv(path).to_excel(book, sheet_name=sheet, index=False)
    tab.upload(tmp_path / "all.xlsx")
    roles = [role(tab, f"all.xlsx/{sheet}") for sheet in ("Sheet1", "People", "Films")]
    assert roles == ["Ratings", "User attributes", "Item attributes"] and can_run(tab)


def test_the_threshold_and_columns_outlast_a_new_file_and_a_wrong_role(tab, saved):
    rows = pd.read_csv(RATINGS).set_axis(["user", "item", "rating", "when"], axis=1)
    tab.upload(saved("ratings.csv", rows)).type("Relevant from", "3,5")
    press(tab, "Columns").choose("Time column", "when").page.keyboard.press("Escape")
    give_role(give_role(tab, "ratings.csv", "Item attributes"), "ratings.csv", "Ratings")
    press(offer(tab, saved("ratings.csv", rows[:900]), "has a file"), "Replace")
    assert "900 ratings" in tab.text and "Time (when)" in tab.text
    assert tab.page.get_by_label("Relevant from", exact=True).input_value() == "3.5"


def test_a_refused_file_blocks_nothing_and_options_hold_for_one_file(tab, saved):
    first = tab.upload(ITEMS).page.url
    tab.click("Start a new audit").upload(RATINGS)
    assert tab.page.url != first and "items.csv" not in tab.text
    offer(tab, saved("empty.csv", ""), "empty.csv is empty")
    assert "960 ratings" in tab.upload(ITEMS).text and "empty.csv" not in tab.text

    offer(tab, saved("users.csv", USERS.read_text() + "61"), "line 62")
    assert "under “Options”" in tab.text and "skip_bad_rows" not in tab.text
    press(tab, "Options").click("Leave out, and count, lines with the wrong number of cells")
    assert role(press(tab, "Read again"), "users.csv") == "User attributes"
    offer(tab, saved("heldout.csv", HELD.read_text() + "61"), "line 242")


def test_files_get_the_role_that_they_have_or_a_question(tab, saved):
    tab.upload(saved("test.csv", HELD.read_text()), USERS)
    assert role(tab, "test.csv") == "Held-out ratings" and not can_run(tab)
    scores = saved("als.csv", (ROOT / "data/scores.csv").read_text())
    tab.upload(saved("citations.csv", RATINGS.read_text()), scores)
    assert (role(tab, "citations.csv"), role(tab, "als.csv")) == ("Ratings", "My system's scores")
    tab.upload(saved("mystery.csv", pd.read_csv(LISTS).iloc[:, :2]))
    assert "Say what mystery.csv holds" in tab.text and not can_run(tab)
    assert can_run(give_role(tab, "mystery.csv", "Not used"))


def test_groups_survive_slips(tab, saved):
    users = pd.read_csv(USERS).assign(region=["north", "south", "east", "other"] * 15)
    tab.upload(RATINGS, saved("users.csv", users), ITEMS).choose("Sensitive attribute", "age")
    for typed in ("25,40", "41, 26"):
        tab.type("Cut at values", typed)
    assert tab.page.get_by_label("Cut at values", exact=True).input_value() == "26, 41"
    assert "26 to 40" in press(tab, "Undo").text

    tab.choose("Intersect with", "year")
    assert "No file in use has the column 'year'" in give_role(tab, "items.csv", "Not used").text
    assert can_run(press(tab, "Leave out year"))

    press(tab.choose("Sensitive attribute", "region"), "Merge categories")
    tab.choose("Values", "north").choose("Values", "south")
    tab.page.get_by_label("Name of the merged group").click()
    tab.page.get_by_role("button", name="Merge", exact=True).click()
    assert "north + south" in tab.settle().text and "other" in tab.text


def test_questions_about_the_data_are_answered_with_a_click(tab, saved):
    ratings = pd.read_csv(RATINGS).iloc[:, :3]
    ratings.iloc[::2, 2] = 0
    lists = pd.read_csv(LISTS)
    both = pd.concat([lists.assign(model="ALS"), lists[::2].assign(model="Pop")])
    both["rank"] = both.groupby(["model", both.columns[0]]).cumcount() + 1
    tab.upload(saved("ratings.csv", ratings), saved("recs.csv", both), HELD)
    assert "Column 'model' tells them apart" in tab.text and "where" not in tab.text
    press(tab, "Make a system of each model")
    assert "720 ratings" in press(tab, "0 means “not rated”").text
    assert "ALS" in tab.click("Run the audit").go("Overview").text and "Pop" in tab.text
