"""The types of a note's values decide whether it is passed on."""

import ast
from pathlib import Path

import pytest

import fairrec
from fairrec.data.notes import Count, Figure, File, Note, Public
from fairrec.disclosure.notes import public_notes
from fairrec.reading.tables import Table, read_table

NAMES = {"/home/a/top 10.csv": "top 10.csv"}


def said(notes, withheld):
    return [str(note) for note in public_notes(notes, NAMES, withheld)]


@pytest.mark.parametrize(
    "value", ["a cell", 3, None, ("id",), File("/other.csv"), Note("{}", "id")]
)
def test_a_value_that_is_not_marked_keeps_its_note_for_the_owner(value):
    assert said([Note("It has {}.", value)], withheld=False) == []


@pytest.mark.parametrize("figure", [Count(1, "row"), Figure(0.5), Note("{}", Count(2, "user"))])
def test_figures_are_passed_on_only_if_nobody_is_left_out(figure):
    note = Note("It has {}.", figure)
    assert said([note], withheld=False) == [str(note)] and said([note], withheld=True) == []


def test_digits_and_braces_in_names_decide_nothing():
    note = Note("Column {!r} never varies.", Public("{q1}")).about(*NAMES)
    assert str(note) == "/home/a/top 10.csv: column '{q1}' never varies."
    assert said([note], withheld=True) == ["top 10.csv: column '{q1}' never varies."]


def test_the_notes_of_a_saved_table_are_private():
    table = read_table(b"A title\n\nuser,item\na,1\nb,2\n", *NAMES)
    saved = Table.from_parquet(table.to_parquet())
    assert said(table.file_notes, withheld=False) == ["top 10.csv: skipped 1 row above the table."]
    assert len(saved.file_notes) == 1 and said(saved.file_notes, withheld=False) == []


def test_no_template_is_made_from_data():
    """A template is literal text, or a constant. Only a note's own may be copied."""
    for path in Path(fairrec.__file__).parent.rglob("*.py"):
        calls = (n for n in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(n, ast.Call))
        for template in (call.args[0] for call in calls if getattr(call.func, "id", "") == "Note"):
            text = ast.unparse(template)
            is_fixed = isinstance(template, ast.Constant) or (
                text.isidentifier() and text.isupper()
            )
            assert is_fixed or path.name == "notes.py", f"{path.name}: {text}"
