"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
from inspect import signature

import pytest

import fairrec
from fairrec import run_spec
from fairrec.paths import DASHBOARD
from fairrec.registry import METRICS

PAGES = [DASHBOARD / "README.md", *sorted((DASHBOARD / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    shutil.copytree(DASHBOARD / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page, capsys):
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


def test_the_example_spec(tmp_path):
    (tmp_path / "audit.toml").write_text(blocks(DASHBOARD / "docs/usage.md", "toml")[0])
    audit = run_spec("audit.toml")
    assert audit.result.spec.limits and audit.broken_limits() == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_metric_is_documented():
    text = (DASHBOARD / "docs/results.md").read_text()
    plain = [name for name in METRICS if not re.search("_(gap|ratio|equal_activity)$", name)]
    assert [name for name in plain if f"`{name}`" not in text] == []


def test_the_reference_has_every_public_name():
    text = (DASHBOARD / "docs/python.md").read_text()
    members = [name for name in vars(fairrec.Audit) if name[0] != "_" and name != "source"]
    arguments = [name for name in signature(fairrec.run_audit).parameters if name != "data"]
    names = [*fairrec.__all__, *members, *arguments]
    assert [name for name in names if not re.search(rf"`(fairrec\.)?{name}\b", text)] == []
