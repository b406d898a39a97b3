"""Installed outside the checkout, and behind nginx."""

import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.browser.driver import ROOT, Server, free_port, wait_until_up
from tests.browser.test_sharing import FILES

UV = str(Path(sys.executable).with_name("uv"))


def wheel(folder):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def requirements(folder):
    return f"--requirements={ROOT / 'requirements.txt'}"


@pytest.mark.parametrize("source", [wheel, git_url, requirements])
def test_each_way_to_install_serves_the_whole_dashboard(source, new_tab, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", venv, "-c", ROOT / "requirements.txt"]
    subprocess.run([*install, source(tmp_path)], check=True)
    command = [venv / "bin/fairrec", "app"]
    if source is requirements:
        command = [venv / "bin/streamlit", "run", ROOT / "app.py"]
    with Server(tmp_path / "home", command, cwd=tmp_path) as server:
        tab = new_tab().open(f"{server.url}top_k")
        assert tab.charts == 3
        assert tab.go("Data").click("Templates").download("plays.csv", tmp_path).stat().st_size > 0
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        assert all(url.startswith(server.url) for url in tab.requests)
        assert not tab.page.get_by_test_id("stAppDeployButton").count()


def test_behind_nginx_under_a_prefix(new_tab, tmp_path):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("nginx is not installed")
    port = free_port()
    with Server(tmp_path / "home", prefix="fairrec/") as server:
        location = (ROOT / "docs/nginx.conf").read_text().replace("8501", str(server.port))
        paths = "".join(
            f"{kind}_temp_path {tmp_path};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (config := tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
            f"http {{ access_log off; {paths} server {{ listen 127.0.0.1:{port};\n{location} }} }}"
        )
        proxy, url = (
            subprocess.Popen([nginx, "-e", "stderr", "-c", config]),
            f"http://127.0.0.1:{port}/fairrec/",
        )
        try:
            wait_until_up(url, proxy)
            owner = new_tab().open(url).go("Data").upload(*FILES).go("Rerank")
            assert "One user's list" in owner.open(owner.page.url).text
            assert "Findings" in owner.go("Share").download("Report", tmp_path).read_text()
            link = owner.page.get_by_test_id("stCode").inner_text().strip()
            assert link.startswith(f"{url}?audit=") and "by 60 users" in new_tab().open(link).text
        finally:
            proxy.kill()
            proxy.wait()


def test_with_auth_set_up_nothing_shows_before_sign_in(new_tab, tmp_path):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit/secrets.toml").write_text('[auth]\ncookie_secret = "for this test"\n')
    with Server(
        tmp_path / "home", [Path(sys.executable).with_name("fairrec"), "app"], tmp_path
    ) as server:
        page = new_tab().open(server.url).text
    assert "Sign in" in page and "Findings" not in page
