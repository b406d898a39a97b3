"""Sign-in, against a real OpenID Connect provider on loopback."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.browser.driver import FAIRREC_APP, FILES, ROOT, STREAMLIT_RUN, Server, free_port, running

SECRETS = """[auth]
redirect_uri = "{url}oauth2callback"
cookie_secret = "only for this test, and long enough"
client_id = "fairrec"
client_secret = "any"
server_metadata_url = "http://127.0.0.1:{port}/.well-known/openid-configuration"
"""


@pytest.fixture
def secrets(tmp_path):
    (tmp_path / ".streamlit").mkdir()
    return tmp_path / ".streamlit/secrets.toml"


@pytest.fixture
def provider():
    port = free_port()
    with running([Path(sys.executable).with_name("oidc-provider-mock"), f"--port={port}"], port):
        yield port


def sign_in(tab, subject):
    assert tab.text == "fairrecSign in"
    tab.page.get_by_role("button", name="Sign in").click()
    tab.page.locator("input[name=sub]").fill(subject)
    tab.page.get_by_role("button", name="Authorize").click()
    tab.page.get_by_text("Sign out").wait_for()
    return tab.settle()


def test_an_audit_belongs_to_the_account(new_tab, provider, secrets, tmp_path):
    first, second, colleague = new_tab(), new_tab(), new_tab()
    with Server(tmp_path / "home", FAIRREC_APP, tmp_path) as server:
        link = first.open(f"{server.url}data").upload(*FILES).go("Rerank").page.url
        first.page.goto("about:blank")
        secrets.write_text(SECRETS.format(url=server.url, port=provider))
        server.restart()

        assert "One user's list" in sign_in(first.open(link), "owner").text
        assert "One user's list" in sign_in(second.open(link), "owner").text
        colleague.context.add_cookies(
            [c for c in first.context.cookies() if "fairrec" in c["name"]]
        )
        assert sign_in(colleague.open(link), "colleague").charts == 2
        assert "One user's list" not in colleague.text

        # Streamlit rereads the file while it runs. A slip then must not open the door.
        secrets.write_text(secrets.read_text().replace("[auth]", "[auth"))
        stranger = new_tab()
        for _ in range(30):
            assert "Overview" not in stranger.open(server.url).text
            if "not set up correctly" in stranger.text:
                break
        assert "not set up correctly" in stranger.text


def test_a_typo_in_the_secrets_stops_the_start(secrets, tmp_path):
    secrets.write_text(SECRETS.replace('"any"', '"any'))
    command = [*STREAMLIT_RUN, ROOT / "app.py", f"--server.port={free_port()}"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert "secrets.toml" in ended.stderr and "line 5" in ended.stderr
