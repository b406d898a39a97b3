"""The command line. Exit status: 0 done, 1 a gate is shut, 2 bad input, 3 a fault of ours."""

import gc
import io
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

# Each command imports the parts of fairrec that it needs, so that `fairrec --help` does not wait a
# second for pandas and numba, and only `fairrec app` waits for Streamlit.
if TYPE_CHECKING:
    from fairrec.api import Audit
    from fairrec.progress import StageProgress

app = typer.Typer(
    help="Audit a recommender: differences between groups, concentration, and remedies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def _messages() -> Iterator[None]:
    from fairrec.base import InputError

    try:
        yield
    except InputError as error:
        from fairrec.text import terminal

        _console(stderr=True).print(f"Error: {terminal(error)}", style="red")
        raise typer.Exit(2) from None


@app.command()
def audit(
    spec: Annotated[Path, typer.Argument(help="The audit's TOML file")],
    out: Annotated[Path, typer.Option(help="The folder for the results")],
    rows: Annotated[
        bool, typer.Option("--rows", help="Also write each score, list and user")
    ] = False,
    sweep: Annotated[bool, typer.Option("--sweep", help="Also sweep η from 0.01 to 100")] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VERDICT", help="Exit with 1 if any check has this verdict. Repeatable"
        ),
    ] = None,
    cache: Annotated[bool, typer.Option(help="Reuse and keep models in FAIRREC_HOME")] = True,
    scheduler: Annotated[
        str | None, typer.Option(envvar="FAIRREC_SCHEDULER", help="A Dask scheduler's address")
    ] = None,
) -> None:
    """Run an audit, and write its checks, metrics, curves and report."""
    from fairrec.api import run_spec
    from fairrec.checks.check import VERDICTS
    from fairrec.text import terminal

    if unknown := [verdict for verdict in fail_on or () if verdict not in VERDICTS]:
        advice = f"{unknown[0]!r} is not one of {', '.join(VERDICTS)}."
        raise typer.BadParameter(advice, param_hint="--fail-on")
    with _messages():
        with _progress() as progress:
            done = run_spec(spec, cache=cache, scheduler=scheduler, progress=progress)
            if sweep:
                done.sweep()
            progress("Writing", 0)
            written = done.write(out, with_rows=rows)
        _summarise(done)
        _name_files(out, written)
        broken = [f"Limit broken: {line}" for line in done.broken_limits()]
    if done.result.spec.limits and not broken:
        _console().print("All limits hold.")
    counts = done.checks["verdict"].value_counts()
    broken += [
        f"Checks with the verdict “{v}”: {n}." for v, n in counts.items() if v in (fail_on or ())
    ]
    for line in broken:
        _console(stderr=True).print(terminal(line), style="red")
    if broken:
        raise typer.Exit(1)


@app.command()
def rerank(
    remedy: Annotated[Path, typer.Argument(help="A remedy's JSON file, from an audit")],
    candidates: Annotated[Path, typer.Argument(help="Rows of user, item, and score or rank")],
    out: Annotated[Path, typer.Option(help="The CSV or Parquet file for the lists")],
    seen: Annotated[Path | None, typer.Option(help="Ratings, whose pairs are left out")] = None,
    users: Annotated[
        Path | None, typer.Option(help="Each user's group, if the remedy needs it")
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Also write the new scores")] = False,
) -> None:
    """Apply a remedy to your candidates, and write each list as user, item and rank."""
    from fairrec.rerank_files import rerank_files
    from fairrec.text import terminal

    with _messages():
        for line in rerank_files(remedy, candidates, out, seen=seen, users=users, scores=scores):
            _console().print(terminal(line))


@app.command()
def inspect(
    ratings: Annotated[str, typer.Argument(help="Ratings or a log: a file, a zip or a folder")],
    users: Annotated[list[str] | None, typer.Option(help="A file of user attributes")] = None,
    items: Annotated[list[str] | None, typer.Option(help="A file of item attributes")] = None,
) -> None:
    """Print, as JSON, how files are understood."""
    from fairrec.data.spec import DataSpec
    from fairrec.reading.load import Paths, describe, load_any

    with _messages():
        spec = DataSpec(ratings=ratings, users=tuple(users or ()), items=tuple(items or ()))
        dataset = load_any(spec, Paths(Path()))
    print(json.dumps(describe(dataset), indent=2))


@app.command("app", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def dashboard(context: typer.Context) -> None:
    """Serve the dashboard. Options go to Streamlit, such as --server.port 8600."""
    from fairrec.store.config import Config
    from fairrec.ui.launch import serve

    with _messages():
        Config.from_environment()
    serve(context.args)


@contextmanager
def _progress() -> Iterator["StageProgress"]:
    """Show progress as a bar on a terminal, and elsewhere as a line for each stage."""
    console = _console(stderr=True)
    if not console.is_terminal:
        stages: set[str] = set()

        def announce(stage: str, share: float) -> None:
            if stage not in stages:
                stages.add(stage)
                console.print(f"{stage}…")

        yield announce
        return
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, share: bar.update(task, description=stage, completed=share)


def _summarise(done: "Audit") -> None:
    from fairrec.charts import brief, omissions, tables, versions
    from fairrec.text import terminal

    console, result = _console(), done.result
    console.print(terminal(result.headline))
    for frame in (tables.overview(result, intervals=False), tables.verdict_grid(result)):
        table = Table(*frame.columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in frame.itertuples(index=False):
            table.add_row(*map(terminal, row))
        Console(markup=False, emoji=False, width=None if console.is_terminal else 200).print(table)
    console.print(terminal(result.conclusion), style="bold")
    assessment, (findings, left_out) = result.assessment, brief.findings(result)
    lines = [
        *(f"{f.sentence} {f.detail} {f.remedy}" for f in (*findings, *result.concentration)),
        *filter(None, [left_out]),
        *(versions.summary(result, system) for system in assessment.versions),
        *result.below_popular,
        *omissions.unserved(result),
        *(remedy.sentence for remedy in assessment.remedies.values() if remedy.in_audit),
        *(f"Untested: {line}" for line in omissions.untested(result)),
    ]
    for line in lines:
        console.print(terminal(f"• {line}"))
    console.print()
    for note in filter(None, [*omissions.notes(result), done.cache.trouble]):
        console.print(terminal(note), style="dim")


def _name_files(out: Path, written: list[Path]) -> None:
    from fairrec.output import left_over
    from fairrec.text import terminal

    console = _console()
    console.print(terminal(f"\nThe report is {out / 'report.html'}"))
    for remedy in (path for path in written if path.suffix == ".json"):
        console.print(terminal(f"A remedy for `fairrec rerank` is {remedy}"))
    if old := [path.relative_to(out).as_posix() for path in left_over(out, written)]:
        console.print(terminal(f"Also in {out}, but not from this run: {', '.join(old)}"))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no arrows or Greek
        sys.stdout.reconfigure(errors="replace")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and we use none
    if sys.argv[1:2] == ["app"]:
        gc.set_threshold(200_000)
        sys.exit(_run())
    # Importing pandas and numba makes a million objects and no garbage: collecting is wasted time.
    gc.set_threshold(2_000_000)
    sys.setswitchinterval(0.0005)  # a thread that leaves a short kernel soon gets to start the next
    status = _run()
    gc.freeze()  # Python's last collection would walk all those objects again
    sys.exit(status)


def _run() -> int:
    """Run the command, and return the exit status."""
    try:
        app()
    except SystemExit as end:
        return int(end.code or 0)
    except Exception:  # Python would exit with 1, which a release gate reads as a broken limit.
        traceback.print_exc()
        return 3
    return 0
