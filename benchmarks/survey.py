"""Every model, step and reader, metrics and checks, on other data, and through each interface."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from playwright.sync_api import Browser

from benchmarks.common import fastest, table, timed
from benchmarks.interfaces import COLUMNS, dashboard, through_each
from benchmarks.shapes import SHAPES
from fairrec.audit.auditor import Auditor
from fairrec.audit.join import Joiner
from fairrec.audit.predictions import FoldRunner
from fairrec.audit.spec import Spec, System, parse
from fairrec.base import InputError
from fairrec.compute import serial_blas
from fairrec.families.attribute import compare_groups
from fairrec.models import MODELS
from fairrec.reading.load import Paths
from fairrec.reading.tables import read_table
from fairrec.registry import measure, measure_groups

STEPS = [
    {"kind": "popularity"},
    {"kind": "diversify", "strength": 8},
    {"kind": "align"},
    {"kind": "balance"},
]
REAL = {
    "ml-100k": "year",
    "ml-latest-small": "year",
    "lastfm-2k": "popularity",
    "uci-restaurant": "price",
    "itm-rec": "popularity",
    "book-crossing": "popularity",
}


def run(data: Path, browser: Browser) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        specs = {
            name: {"data": {"ratings": str(data / name)}, "attribute": [{"column": column}]}
            for name, column in REAL.items()
        }
        specs |= {name: write(scratch / name) for name, write in SHAPES.items()}

        header = ("Data", *MODELS, *(step["kind"] for step in STEPS), "metrics", "checks")
        rows = ((name, *_parts(spec)) for name, spec in specs.items())
        table("Each part on one fold and one core (s)", header, rows)
        with dashboard(scratch / "home", browser) as board:
            rows = ((name, *through_each(spec, scratch, board)) for name, spec in specs.items())
            table("The default audit through each interface (s)", ("Data", *COLUMNS), rows)
        ratings = pd.read_csv(specs["50 groups"]["data"]["ratings"])
        table("Reading 1,000,000 ratings (s)", ("Format", "Seconds"), _readers(ratings, scratch))


def _parts(spec: dict[str, Any]) -> Iterator[object]:
    """Models with their tuning, lists and scores; steps after P3α; metrics of P3α."""
    auditor = Auditor(*Auditor.read(parse(Spec, spec), Paths(Path())))
    runner, walk = FoldRunner(auditor.study, 0), {"model": "p3alpha"}
    systems = [{"model": name} for name in MODELS] + [walk | {"steps": [step]} for step in STEPS]
    for settings in systems:
        try:
            with serial_blas:
                yield timed(partial(runner.predict, parse(System, settings), "both"))[0]
        except InputError:
            yield "refused"
    system = parse(System, walk)
    grouped = Joiner(auditor.study).join(system, auditor.predictions({"walk": system})["walk"])
    yield timed(lambda: [*measure(grouped.output), *measure_groups(grouped)])[0]
    yield timed(lambda: compare_groups(grouped))[0]


def _readers(frame: pd.DataFrame, scratch: Path) -> Iterator[tuple[str, float]]:
    writers = {
        "csv": partial(frame.to_csv, index=False),
        "utf-16.csv": partial(frame.to_csv, index=False, sep=";", encoding="utf-16"),
        "csv.gz": partial(frame.to_csv, index=False),
        "parquet": frame.to_parquet,
        "jsonl": partial(frame.to_json, orient="records", lines=True),
        "xlsx": partial(_write_workbook, frame),
    }
    for ending, write in writers.items():
        write(path := scratch / f"ratings.{ending}")
        yield ending, fastest(partial(read_table, path, path.name), 2)[0]
    yield "DataFrame", fastest(partial(read_table, frame, "ratings"), 2)[0]


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    """Row by row, in a fraction of the time that `to_excel` takes."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [frame.columns.tolist(), *frame.to_numpy().tolist()]:
        sheet.append(row)
    book.save(path)
