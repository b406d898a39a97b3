"""Any spec gives numbers or a message. None is a fault of ours."""

import sys
from importlib.metadata import PackageNotFoundError, version

import pytest

import fairrec
from fairrec.paths import DASHBOARD
from fairrec.store import keys

RATINGS = (DASHBOARD / "data/ratings.csv").as_posix()
HUGE = "9" * 400


def run(folder, more):
    (path := folder / "audit.toml").write_text(f'data.ratings = "{RATINGS}"\n{more}')
    return fairrec.run_spec(path)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("limits = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("systems.x.model" + ".model" * 3000 + " = 1", "nested too deeply"),
        ("evaluation.seed = " + "9" * 5000, "not valid TOML"),
        (f"attribute = {{ column = 'activity', merge.a = [{HUGE}] }}", "more than 18 digits"),
        (f"data.reading.'{RATINGS}'.skip_rows = {2**63 - 1}", "more than 18 digits"),
        (f"data.reading.'{RATINGS}'.skip_rows = {10**18 - 1}", "ratings.csv"),
        ("systems.x = { model = 'als', regularization = 1e30 }", "“x”: Training diverged"),
    ],
    ids=["lists", "tables", "digits", "merge", "skip_rows", "most skip_rows", "ALS"],
)
def test_an_extreme_spec_is_bad_input(tmp_path, more, message):
    with pytest.raises(fairrec.InputError, match=message):
        run(tmp_path, more)


def test_without_implicit_only_als_is_lost(tmp_path, monkeypatch):
    def installed(name):
        if name == "implicit":
            raise PackageNotFoundError(name)
        return version(name)

    monkeypatch.setattr(keys, "version", installed)
    monkeypatch.setitem(sys.modules, "implicit.cpu.als", None)
    assert "numba" in (found := keys.versions.__wrapped__()) and "implicit" not in found
    assert "ndcg" in set(run(tmp_path, "").metrics["metric"])
    with pytest.raises(fairrec.InputError, match="ALS needs the implicit package"):
        run(tmp_path, "systems.x.model = 'als'")
