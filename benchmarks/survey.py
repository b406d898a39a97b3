"""Every model, step and reader, metrics and checks, on other data, and through each interface."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from playwright.sync_api import Browser

import fairrec
from benchmarks.common import FAIRREC, fastest, process, table
from benchmarks.shapes import SHAPES, generate, saved
from fairrec.audit.auditor import Auditor
from fairrec.audit.join import Joiner
from fairrec.audit.predictions import FoldRunner
from fairrec.audit.spec import Spec, System, parse
from fairrec.base import InputError
from fairrec.checks import compare
from fairrec.compute import serial_blas
from fairrec.hosting.service import Service
from fairrec.metrics import measure, measure_groups
from fairrec.models import MODELS
from fairrec.reading.load import Paths
from fairrec.reading.tables import read_table
from fairrec.store.config import Config
from tests.browser.driver import Server, Tab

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
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        specs = {
            n: {"data": {"ratings": str(data / n)}, "attribute": [{"column": c}]}
            for n, c in REAL.items()
        }
        specs |= {
            n: generate(scratch / str(k), *shape) for k, (n, shape) in enumerate(SHAPES.items())
        }
        parts = [
            *MODELS,
            *(step["kind"] for step in STEPS),
            "metrics",
            "checks",
        ]
        rows = ((name, *_parts(spec)) for name, spec in specs.items())
        table("Each part on one fold and one core (s)", ("Data", *parts), rows)
        header = ("Data", "Python", "Command line", "Dashboard")
        with Server(scratch / "home") as server:
            Tab(browser).open(server.url)
            rows = (
                (name, *_interfaces(spec, scratch, server, browser)) for name, spec in specs.items()
            )
            table("The default audit through each interface (s)", header, rows)
        table(
            "Reading 1,000,000 ratings (s)", ("Format", "Seconds"), _readers(scratch / "3", scratch)
        )


def _parts(table: dict[str, Any]) -> Iterator[object]:
    """Models with their tuning, lists and scores; steps after P3α; metrics of P3α."""
    auditor = Auditor(*Auditor.read(parse(Spec, table), Paths(Path())))
    runner, walk = FoldRunner(auditor.study, 0), {"model": "p3alpha"}
    for settings in [
        *({"model": name} for name in MODELS),
        *(walk | {"steps": [s]} for s in STEPS),
    ]:
        try:
            with serial_blas:
                yield fastest(partial(runner.predict, parse(System, settings), "both"), 1)[0]
        except InputError:
            yield "refused"
    system = parse(System, walk)
    grouped = Joiner(auditor.study).join(system, auditor.predictions({"walk": system})["walk"])
    yield fastest(lambda: [*measure(grouped.output), *measure_groups(grouped)], 1)[0]
    yield fastest(lambda: compare(grouped), 1)[0]


def _interfaces(
    table: dict[str, Any], scratch: Path, server: Server, browser: Browser
) -> Iterator[object]:
    path = saved(table, scratch)
    seconds, audit = fastest(lambda: fairrec.run_spec(path), 1)
    yield seconds
    yield process(FAIRREC, "audit", path, "--out", scratch)[0]
    spec = audit.result.spec
    tables = {name: read_table(Path(name), name) for name in spec.files()}
    visit = Service(Config(home=server.home)).create("benchmark", spec, tables)
    tab = Tab(browser)
    yield fastest(lambda: tab.open(f"{server.url}?audit={visit.address['audit']}"), 1)[0]
    assert "All systems" in tab.text
    tab.context.close()


def _readers(folder: Path, scratch: Path) -> Iterator[tuple[str, float]]:
    frame = pd.read_csv(folder / "ratings.csv")
    writers = {
        "csv": partial(frame.to_csv, index=False),
        "utf-16.csv": partial(frame.to_csv, index=False, sep=";", encoding="utf-16"),
        "csv.gz": partial(frame.to_csv, index=False),
        "parquet": frame.to_parquet,
        "jsonl": partial(frame.to_json, orient="records", lines=True),
        "xlsx": partial(frame.to_excel, index=False),
    }
    for ending, write in writers.items():
        write(path := scratch / f"ratings.{ending}")
        yield ending, fastest(partial(read_table, path, path.name), 2)[0]
    yield "DataFrame", fastest(partial(read_table, frame, "ratings"), 2)[0]
