"""Users' text stays text. The browser tests check the same in real pages."""

import io

import pandas as pd

from fairrec import run_audit, text
from tests.support import small_frames


def test_no_cell_or_header_is_a_formula_and_numbers_stay_numbers():
    cells = ["=1+1", "+a", "-b", "@SUM(1)", "\t=1", " =1", "-1", "plain", None]
    table = pd.read_csv(io.StringIO(text.csv(pd.DataFrame({"=h": cells, "n": -1.5}))))
    assert list(table) == ["'=h", "n"] and (table["n"] == -1.5).all()
    assert table["'=h"].dropna().tolist() == [f"'{cell}" for cell in cells[:6]] + ["-1", "plain"]


def test_control_characters_do_not_reach_a_terminal():
    assert text.terminal("a\x1b[2Jb\n") == "a\ufffd[2Jb\n"


def test_the_report_escapes_text_and_holds_no_rows():
    frames, tag = small_frames(), "</script><img src=x>"
    frames["users"]["gender"] += tag
    for name in ("users", "ratings"):
        frames[name]["user"] = "person" + frames[name]["user"].astype(str)
    audit = run_audit(**frames, attribute="gender", systems={tag: {"model": "logistic_pmf"}})
    report = audit.report()
    assert tag not in report and "&lt;/script&gt;&lt;img src=x&gt;" in report
    assert "person1" not in report
    assert all(digest in report for digest in audit.result.hashes.values())
    assert tag not in str([figure.to_dict() for figure in audit.figures().values()])
