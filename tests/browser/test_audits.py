"""Finding her audits again, with or without the cookie."""

import re
import urllib.request

from tests.browser.driver import FILES


def uploaded_bytes(server):
    """What Streamlit holds of raw uploads, by its own metrics."""
    with urllib.request.urlopen(f"{server.url}_stcore/metrics") as response:
        return sum(
            map(int, re.findall(r'"UploadedFileManager".*} (\d+)', response.read().decode()))
        )


def test_her_audits_are_on_the_first_screen_with_names_and_variants(server, new_tab):
    tab = new_tab().open(f"{server.url}data").upload(*FILES)
    tab.choose("Sensitive attribute", "year")
    assert tab.open(server.url).text.startswith("OverviewYour audits")
    tab.click("Rename").type("Name of the audit", "Spring *launch*")
    assert "Spring *launch*" in tab.text and "by year" in tab.text

    variants = tab.click("Earlier variants").page.get_by_test_id("stPopoverBody")
    variants.get_by_role("link").first.click()
    assert "The scan checked" in tab.settle().text
    assert "Your audits" not in new_tab().open(server.url).text


def test_the_shared_link_keeps_page_and_view_and_the_key_link_restores_ownership(server, new_tab):
    held = uploaded_bytes(server)
    owner = new_tab().open(f"{server.url}data").upload(*FILES).go("Diversity").click("Lorenz curve")
    link = owner.go("Share").link()
    assert "works on this machine only" in owner.text
    key = owner.click("Show the key link").link(-1)

    other = new_tab().open(link)
    assert other.text.startswith("Diversity") and "top 5% of items" in other.text
    assert "Your key" not in other.go("Share").text
    assert "key=" not in other.open(key).click("Become an owner").page.url
    assert "Your key" in other.go("Share").text

    owner.page.keyboard.press("Escape")
    assert "deleted by its owner" in owner.click("Delete").click("Delete for good").text
    assert "deleted by its owner" in other.open(key).text and uploaded_bytes(server) <= held


def test_a_damaged_audit_is_listed_and_can_be_deleted(server, new_tab):
    tab = new_tab().open(f"{server.url}data").upload(*FILES)
    folder = server.home / "uploads" / tab.page.url.split("audit=")[1][:24]
    (folder / "upload.json").write_bytes(b"\0" * 99)
    assert "This saved audit is damaged" in tab.open(server.url).text
    assert "damaged" not in new_tab().open(f"{server.url}share").text
    assert "Your audits" not in tab.click("Delete").click("Delete for good").text
    assert not folder.exists()
