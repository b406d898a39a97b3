"""Installed outside the checkout, locked down, with the operator's settings, and behind nginx."""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import trustme
from playwright.sync_api import expect

from fairrec.hosting.web import COOKIE
from tests.browser.driver import FAIRREC_APP, FILES, ROOT, Server, free_port, running

PINS = ROOT / "requirements.txt"


def uv(*arguments):
    command = [Path(sys.executable).with_name("uv"), "--quiet", *arguments]
    return subprocess.check_output(command, text=True)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def requirements(folder):
    return f"--requirements={PINS}"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """`--exact` leaves only what an install asks for, and what stays keeps its bytecode."""
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, folder)
    return folder


def lend_kernels(venv):
    """Copy the checkout's compiled kernels into the install, which only saves time.

    numba names the innermost folder after the path of the source's folder.
    """
    [site] = venv.glob("lib/*/site-packages")
    for folder in ROOT.glob("fairrec/__pycache__/kernels/fairrec.*/*/*"):
        package = site.joinpath(*folder.parts[-3].split(".")).parent
        name = f"{package.name}_{hashlib.sha1(bytes(package)).hexdigest()}"
        shutil.copytree(folder, site / folder.relative_to(ROOT).with_name(name), dirs_exist_ok=True)


@pytest.mark.parametrize("source", [requirements, wheel, git_url])
def test_each_way_to_install_serves_the_whole_dashboard(source, venv, new_tab, tmp_path):
    uv("pip", "install", "--exact", "--python", venv, "-c", PINS, source(tmp_path))
    if source is requirements:
        command = [venv / "bin/streamlit", "run", ROOT / "app.py"]
    else:
        command = [venv / "bin/fairrec", "app"]
        lend_kernels(venv)
    with Server(tmp_path / "home", command, cwd=tmp_path) as server:
        tab = new_tab().open(f"{server.url}top_k")
        assert tab.charts == 3
        assert tab.go("Data").click("Templates").download("plays.csv", tmp_path).stat().st_size > 0
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        assert all(url.startswith(server.url) for url in tab.requests)
        assert not tab.page.get_by_test_id("stAppDeployButton").count()


@contextmanager
def nginx_with_tls(server, folder):
    """The manual's example in front of this server. Yields its address."""
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("nginx is not installed")
    port, certificate = free_port(), folder / "certificate.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    location = (ROOT / "docs/nginx.conf").read_text().replace("8501", str(server.port))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (config := folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log {folder}/access.log; error_log {folder}/error.log;
            {"".join(f"{kind}_temp_path {folder};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {certificate};
                {location}
            }}
        }}"""
    )
    with running([nginx, "-e", "stderr", "-c", config], port):
        yield f"https://127.0.0.1:{port}/fairrec/"


def test_behind_nginx_with_tls_under_a_prefix(new_tab, tmp_path):
    owner, guest = (new_tab(ignore_https_errors=True) for _ in range(2))
    with (
        Server(tmp_path / "home", prefix="fairrec/") as server,
        nginx_with_tls(server, tmp_path) as url,
    ):
        owner.open(url).go("Data").upload(*FILES).go("Rerank")
        assert "One user's list" in owner.open(owner.page.url).text
        assert [c["secure"] for c in owner.context.cookies() if c["name"] == COOKIE] == [True]
        link = owner.go("Share").link()
        assert link.startswith(f"{url}rerank?audit=") and guest.open(link).charts == 2

        with owner.page.expect_download() as download:
            owner.page.get_by_text("Every list", exact=True).click()
        rows = owner.context.request.get(download.value.url)
        assert rows.body().startswith(b"PAR1") and "no-store" in rows.headers["cache-control"]

        server.stop()
        assert guest.context.request.get(link).status == 502
    logs = [path.read_text() for path in tmp_path.glob("*.log")]
    assert len(logs) == 3 and link.split("audit=")[1][:24] not in "".join(logs)


def test_as_another_user_from_a_read_only_install_with_no_home(new_tab, tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    uv("pip", "install", "--no-deps", "--target", site, wheel(tmp_path))
    home.mkdir()
    subprocess.run(["chmod", "-R", "a-w", site, home], check=True)
    # Root may write anywhere. In a user namespace of its own it is nobody, and may not.
    nobody = ["unshare", "--user"] if os.geteuid() == 0 else []
    command = [*nobody, sys.executable, site / "bin/fairrec", "app"]
    with Server(home, command, site, PYTHONPATH=str(site), HOME=str(site / "none")) as server:
        tab = new_tab().open(f"{server.url}data")
        assert "could not write to its disk: Permission denied" in tab.upload(*FILES).text
        assert tab.go("Diversity").charts == 3 and "Results were not kept" in tab.text
    assert "Traceback" not in server.log.read_text()


def test_the_operators_own_streamlit_settings_win(new_tab, tmp_path):
    (tmp_path / ".streamlit").mkdir()
    settings = '[server]\nmaxUploadSize = 7\naddress = "127.0.0.2"\n[theme]\nprimaryColor = "red"'
    (tmp_path / ".streamlit/config.toml").write_text(settings)
    with Server(tmp_path / "home", FAIRREC_APP, tmp_path, host="127.0.0.2") as server:
        tab = new_tab().open(f"{server.url}data")
        assert "7MB per file" in tab.text
        primary = tab.page.get_by_test_id("stBaseButton-primary").first
        expect(primary).to_have_css("background-color", "rgb(255, 0, 0)")
        assert not tab.page.get_by_test_id("stAppDeployButton").count()  # ours still fill the gaps


def test_an_upload_that_could_not_fit_in_memory_is_never_sent(new_tab, tmp_path):
    with Server(tmp_path / "home", FAIRREC_MEMORY_MB="500") as server:
        assert "250MB per file" in new_tab().open(f"{server.url}data").text


@pytest.mark.parametrize("python", ["3.14", "3.15"])
def test_the_newest_pythons_that_the_readme_names_have_wheels(python):
    """What `make run` installs, with no compiler."""
    wheels_only = "--no-deps", "--only-binary=:all:", f"--python-version={python}"
    pinned = uv("pip", "compile", *wheels_only, PINS)
    assert "streamlit==" in pinned and ("implicit==" in pinned) == (python != "3.15")
