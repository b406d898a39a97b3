"""Each test adds a few kernels to a copy of the package, and runs them in new processes."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fairrec
from fairrec import kernel_cache

PACKAGE = Path(fairrec.__file__).parent
HEAD = "from fairrec.compute import kernel\n"
OUTER = HEAD + "from fairrec.inner import value\n@kernel()\ndef twice():\n    return 2 * value()\n"
INNER = HEAD + "from fairrec import constants\n@kernel()\ndef value():\n    return constants.N\n"
CALL = "from fairrec.outer import twice; print(twice(), len(twice.stats.cache_hits))"
WHERE = CALL + "; print(twice.stats.cache_path)"


@pytest.fixture
def site(tmp_path):
    (package := tmp_path / "site/fairrec").mkdir(parents=True)
    for name in ("__init__", "compute", "kernel_cache", "progress"):
        shutil.copy(PACKAGE / f"{name}.py", package)
    for name, text in {"outer": OUTER, "inner": INNER, "constants": "N = 1", "page": ""}.items():
        (package / f"{name}.py").write_text(text)
    return package.parent


def run(site, script, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    environment = inherited | {"HOME": str(site.parent / "user")} | variables
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=site, env=environment, text=True).split()


def test_a_kernel_is_compiled_again_only_when_something_that_it_imports_changes(site):
    assert run(site, CALL) == ["2", "0"]
    (site / "fairrec/page.py").write_text("TITLE = 'New'")
    assert run(site, CALL) == ["2", "1"]
    (site / "fairrec/inner.py").write_text(INNER.replace("constants.N", "50 * constants.N"))
    assert run(site, CALL) == ["100", "0"]
    (site / "fairrec/constants.py").write_text("N = 30")
    assert run(site, CALL) == ["3000", "0"]


def test_every_import_of_the_package_counts_towards_the_hash():
    for file in PACKAGE.rglob("*.py"):
        names = []
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
        stems = [PACKAGE.parent / n.replace(".", "/") for n in names if n.startswith("fairrec")]
        files = {path for s in stems for path in (s.with_suffix(".py"), s / "__init__.py")}
        assert set(kernel_cache._read(file)[1]) == set(filter(Path.is_file, files)), file


@pytest.mark.parametrize("chosen", [False, True])
def test_numba_cache_dir_is_respected_and_a_hosts_own_cache_stays_put(site, tmp_path, chosen):
    (site / "host.py").write_text("import numba\n@numba.njit(cache=True)\ndef own():\n    pass\n")
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "chosen")} if chosen else {}
    script = WHERE + "; import host; print(host.own.stats.cache_path)"
    ours, hosts = map(Path, run(site, script, **variables)[2:])
    if chosen:
        assert ours.is_relative_to(tmp_path / "chosen/fairrec")
        assert hosts.parent == tmp_path / "chosen"
    else:
        assert ours.is_relative_to(site / "fairrec/__pycache__/kernels")
        assert hosts == site / "__pycache__"


def test_an_install_that_cannot_be_written_uses_the_home_or_else_no_cache(site, tmp_path):
    (site / "fairrec/__pycache__").touch()  # a file in the folder's place stops root too
    assert Path(run(site, WHERE)[2]).is_relative_to(tmp_path / "user")
    assert run(site, CALL) == ["2", "1"]
    (tmp_path / "file").touch()
    assert run(site, WHERE, HOME=str(tmp_path / "file/none")) == ["2", "0", "None"]


def test_no_folder_is_used_that_could_go_stale(site):
    assert run(site, WHERE, NUMBA_CACHE_LOCATOR_CLASSES="InTreeCacheLocator")[2] == "None"


def test_only_the_folders_that_were_used_last_are_kept(tmp_path):
    def use(version, when):
        (source := tmp_path / f"{version}.py").write_text(f"N = {version}")
        folder = kernel_cache.folder_for.__wrapped__("module", source, str(tmp_path))
        assert folder.stat().st_mtime > 1000
        os.utime(folder, (when, when))
        return folder

    used = [use(version, when) for when, version in enumerate([1, 2, 3, 4, 1, 5, 6])]
    assert set(used[0].parent.iterdir()) == set(used[-kernel_cache.VERSIONS_KEPT :])
