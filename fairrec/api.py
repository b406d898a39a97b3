"""fairrec from Python, on DataFrames or files."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from fairrec import charts, report, text
from fairrec.audit import explore, rows
from fairrec.audit.auditor import Auditor
from fairrec.audit.findings import Finding
from fairrec.audit.limits import broken_limits
from fairrec.audit.result import conclude
from fairrec.audit.spec import Spec, parse
from fairrec.base import InputError
from fairrec.charts import tables
from fairrec.data.spec import Reading
from fairrec.progress import StageProgress, no_progress
from fairrec.reading.load import Opener, open_paths
from fairrec.reading.tables import Table, read_table
from fairrec.store.cache import Cache
from fairrec.store.config import Config
from fairrec.store.files import StorageError, atomically

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Source: TypeAlias = pd.DataFrame | str | Path
AttributeChoice = str | Mapping[str, Any]


class Audit:
    """A finished audit. `run_audit` and `run_spec` make one."""

    source: Path | None = None
    """The spec's file, if it came from one. Its paths start from that folder."""

    def __init__(
        self,
        spec: Spec,
        opener: Opener,
        cache: bool = False,
        scheduler: str | None = None,
        progress: StageProgress = no_progress,
    ) -> None:
        progress("Reading", 0)
        self.cache = Config.from_environment().cache("local") if cache else Cache()
        self._auditor = Auditor(*Auditor.read(spec, opener), self.cache, progress, scheduler)
        with self._auditor:
            self.result = conclude(self._auditor)
        self._sweep: explore.Sweep | None = None

    @property
    def metrics(self) -> pd.DataFrame:
        """system, metric, group, value, low, high"""
        return self.result.metrics

    @property
    def curves(self) -> pd.DataFrame:
        """system, k, group, share, mi, cvs"""
        return self.result.curves

    @property
    def findings(self) -> list[Finding]:
        return self.result.findings

    @property
    def groups(self) -> pd.DataFrame:
        return self.result.groups

    @cached_property
    def notes(self) -> list[str]:
        return tables.notes(self.result)

    def overview(self) -> pd.DataFrame:
        """The headline metrics of all systems, as text with intervals."""
        return tables.overview(self.result)

    def broken_limits(self) -> list[str]:
        return broken_limits(self.result)

    def figures(self) -> dict[str, "Figure"]:
        """The report's charts, by name. A second chart of one kind gets a number."""
        figures: dict[str, Figure] = {}
        for section in charts.sections(self.result, self._sweep).values():
            for chart in section:
                taken = sum(name.startswith(chart.name) for name in figures)
                figures[f"{chart.name}_{taken + 1}" if taken else chart.name] = chart.figure
        return figures

    def sweep(self, system: str | None = None) -> pd.DataFrame:
        """AUC, KS and the movement of scores against η. Its charts join the figures and report."""
        with self._auditor:
            self._sweep = explore.sweep(self._auditor, system)
        return self._sweep.table

    def frontier(self, system: str) -> pd.DataFrame:
        """Accuracy and diversity under each reranker, from gentle to strong."""
        with self._auditor:
            return explore.frontier(self._auditor, system).table

    def lists(self) -> pd.DataFrame:
        """system, fold, user, rank, item"""
        with self._auditor:
            return rows.to_frame("lists", self._auditor)

    def scores(self) -> pd.DataFrame:
        """system, fold, user, item, group, relevant, score"""
        with self._auditor:
            return rows.to_frame("scores", self._auditor)

    def report(self) -> str:
        """The self-contained HTML report."""
        return report.render(self.result, self._sweep)

    def write(self, folder: str | Path, with_rows: bool = False) -> None:
        """The files of `fairrec audit`."""
        folder = Path(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"{folder} cannot be made a folder: {error.strerror}.") from error
        contents = {"metrics.csv": text.csv(self.metrics), "curves.csv": text.csv(self.curves)}
        contents |= {"report.html": self.report(), "audit.toml": self._moved_to(folder).to_toml()}
        if self._sweep:
            contents["sweep.csv"] = text.csv(self._sweep.table)
        self._spare_inputs(
            folder, contents, [f"{kind}.parquet" for kind in rows.KINDS if with_rows]
        )
        for name, content in contents.items():
            with atomically(folder / name, private=False) as file:
                file.write(content.encode())
        for kind in rows.KINDS if with_rows else ():
            with self._auditor, atomically(folder / f"{kind}.parquet", private=False) as file:
                rows.write_parquet(kind, self._auditor, file)

    def _spare_inputs(self, folder: Path, contents: Mapping[str, str], more: list[str]) -> None:
        base = self.source.parent if self.source else Path()
        inputs = {(base / name).resolve() for name in self.result.spec.files()} | {self.source}
        for name in (*contents, *more):
            path = (folder / name).resolve()
            if (
                path in inputs
                and path.is_file()
                and path.read_bytes() != contents.get(name, "").encode()
            ):
                raise InputError(
                    f"The results would overwrite the input {path}. Choose another folder."
                )

    def _moved_to(self, folder: Path) -> Spec:
        """The spec with paths that lead to the same files from `folder`, so that it runs there."""
        if self.source is None:
            return self.result.spec
        base = self.source.parent
        return self.result.spec.renamed(lambda name: os.path.relpath(base / name, folder.resolve()))


def run_audit(
    ratings: Source | None = None,
    *,
    users: Source | None = None,
    items: Source | None = None,
    heldout: Source | None = None,
    attribute: AttributeChoice | Sequence[AttributeChoice] = (),
    systems: Mapping[str, Mapping[str, Any]] | None = None,
    evaluation: Mapping[str, Any] | None = None,
    limits: Sequence[Mapping[str, Any]] = (),
    cache: bool = False,
    scheduler: str | None = None,
    **data: Any,
) -> Audit:
    """Audit DataFrames or files. The arguments are the spec's tables; other keywords go to [data].

    A system's `lists` or `scores` may be a DataFrame too. Nothing is written to disk unless
    `cache` is set.
    """
    frames: dict[str, pd.DataFrame] = {}

    def named(name: str, source: Any) -> Any:
        if isinstance(source, pd.DataFrame):
            return next((n for n, f in frames.items() if f is source), None) or _add(
                frames, name, source
            )
        return str(source) if isinstance(source, Path) else source

    def opener(name: str, reading: Reading) -> Table:
        return read_table(frames.get(name, Path(name)), name, reading)

    sources = {"ratings": ratings, "users": users, "items": items, "heldout": heldout}
    attributes = [attribute] if isinstance(attribute, str | Mapping) else attribute
    spec = {
        "data": {name: named(name, source) for name, source in sources.items()} | data,
        "attribute": [{"column": a} if isinstance(a, str) else a for a in attributes],
        "evaluation": evaluation or {},
        "systems": {
            name: {key: named(f"{name}.{key}", value) for key, value in settings.items()}
            for name, settings in (systems or {}).items()
        },
        "limits": limits,
    }
    return Audit(parse(Spec, spec), opener, cache, scheduler)


def _add(frames: dict[str, pd.DataFrame], name: str, frame: pd.DataFrame) -> str:
    frames[name] = frame
    return name


def run_spec(
    path: str | Path,
    *,
    cache: bool = False,
    scheduler: str | None = None,
    progress: StageProgress = no_progress,
) -> Audit:
    """Run a TOML spec. Its paths are relative to its own folder."""
    path = Path(path).resolve()
    try:
        spec = Spec.from_toml(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"The spec {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The spec {path} is not UTF-8 text. Save it as UTF-8.") from None
    audit = Audit(spec, open_paths(path.parent), cache, scheduler, progress)
    audit.source = path
    return audit
