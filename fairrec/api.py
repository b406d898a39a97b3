"""fairrec from Python, on DataFrames or files."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from plotly.graph_objects import Figure

from fairrec import charts, output, report, text
from fairrec.audit import explore, rows, shipment
from fairrec.audit.auditor import Auditor
from fairrec.audit.findings import Finding
from fairrec.audit.limits import broken_limits
from fairrec.audit.own import OwnModel, Recommender, as_table
from fairrec.audit.result import conclude
from fairrec.audit.spec import Spec, parse
from fairrec.base import InputError
from fairrec.charts import omissions, tables
from fairrec.data.spec import AttributeSpec
from fairrec.disclosure import publish
from fairrec.metrics import providers
from fairrec.progress import StageProgress, no_progress
from fairrec.reading.load import Opener, Paths
from fairrec.shipping.file import RemedyFile
from fairrec.shipping.reranker import Reranker
from fairrec.store.cache import Cache
from fairrec.store.config import Config
from fairrec.store.files import atomically, make_folder

Source: TypeAlias = pd.DataFrame | str | Path
AttributeChoice = str | Mapping[str, Any] | AttributeSpec
SystemChoice = Mapping[str, Any] | Recommender | Callable[[], Recommender]


class Audit:
    """A finished audit. `run_audit` and `run_spec` make one.

    All that it offers is for the owner of the data, except `report`, which is made for passing on.

    >>> import fairrec
    >>> audit = fairrec.run_audit(
    ...     **fairrec.demo_frames(), attribute="gender", systems={"walk": {"model": "p3alpha"}}
    ... )
    >>> audit.checks.query("topic == 'accuracy'")[["group", "verdict"]].values.tolist()
    [['Women', 'finding'], ['Men', 'finding']]
    >>> audit.findings[0].sentence
    'Lists from “walk” for “Women” are ...% less accurate than those for “Men” (...).'
    """

    source: Path | None = None
    """The spec's file, if it came from one. Its paths start from that folder."""

    def __init__(
        self,
        spec: Spec,
        opener: Opener,
        cache: bool = False,
        scheduler: str | None = None,
        progress: StageProgress = no_progress,
        frames: Mapping[str, pd.DataFrame] | None = None,
    ) -> None:
        progress("Reading", 0)
        self.cache = Config.from_environment().cache("local") if cache else Cache()
        self._started_in = Path.cwd()
        self._frames = list(frames or ())
        """The names that the spec gives to DataFrames."""
        spec, dataset = Auditor.read(spec, opener, scheduler)
        for system in spec.systems.values():
            if isinstance(system.model, OwnModel):
                system.model.use_ids(dataset, spec.data, frames or {})
        self._auditor = Auditor(spec, dataset, self.cache, progress, scheduler)
        with self._auditor:
            self.result = conclude(self._auditor)
        self._sweep: explore.Sweep | None = None

    @property
    def checks(self) -> pd.DataFrame:
        """Every comparison with its verdict, the gravest first.

        The columns are system, attribute, group, topic, verdict, value, reference, low, high, size,
        size_low, size_high and sentence; and for a change, metric and period.
        """
        return self.result.checks

    @property
    def findings(self) -> list[Finding]:
        """The checks whose verdict is `finding`, in words and with a measured remedy.

        An empty list does not mean that groups are alike: `checks` says what was unclear or
        untested.
        """
        return self.result.findings

    @property
    def conclusion(self) -> str:
        """All verdicts in a sentence or two."""
        return self.result.conclusion

    @property
    def remedies(self) -> list[str]:
        """For each remedy that was measured, its cost and its side effects."""
        return [remedy.sentence for remedy in self.result.assessment.remedies.values()]

    @property
    def metrics(self) -> pd.DataFrame:
        """system, metric, group, value, low, high. The group is empty for everyone."""
        return self.result.metrics

    @property
    def changes(self) -> pd.DataFrame:
        """Each system less the baseline; no rows without one.

        The columns are system, metric, group, value, low, high, before, after, answer and note.
        """
        return self.result.changes

    @property
    def trend(self) -> pd.DataFrame:
        """system, period, metric, group, value, low, high, partial: each log that has times."""
        return self.result.trend

    @property
    def curves(self) -> pd.DataFrame:
        """system, k, group, share, mi, cvs: each group's part in the top k of all scored pairs."""
        return self.result.curves

    @property
    def content(self) -> pd.DataFrame:
        """What each group of users is shown, for an attribute of users with one of items.

        The columns are system, user_group, item_group, list_share, history_share, low and high (of
        the share in lists), history_low, history_high and users.
        """
        return self.result.content

    @property
    def providers(self) -> pd.DataFrame:
        """The large providers' shares, from the furthest below its demand. Empty with none."""
        return self.result.table("providers").reindex(columns=["system", *providers.COLUMNS])

    @property
    def groups(self) -> pd.DataFrame:
        """group, users, items, ratings, small"""
        return self.result.groups

    @cached_property
    def notes(self) -> list[str]:
        """Who is less accurate than most-popular, and all that was missing, left out or assumed."""
        return [*self.result.below_popular, *omissions.notes(self.result)]

    def overview(self) -> pd.DataFrame:
        """The headline metrics of all systems, as text with intervals."""
        return tables.overview(self.result)

    def broken_limits(self) -> list[str]:
        """A sentence for each of the spec's limits that does not hold."""
        return broken_limits(self.result)

    def figures(self) -> dict[str, Figure]:
        """Every chart, by name, small groups included. A second chart of one kind gets a number."""
        figures: dict[str, Figure] = {}
        seen: Counter[str] = Counter()
        for section in charts.sections(self.result, self._sweep).values():
            for chart in section:
                seen[chart.name] = number = seen[chart.name] + 1
                figures[chart.name if number == 1 else f"{chart.name}_{number}"] = chart.figure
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
        """Every list, in your own ids: system, fold, user, rank, item."""
        with self._auditor:
            return rows.to_frame("lists", self._auditor)

    def scores(self) -> pd.DataFrame:
        """Every judged pair: system, fold, user, item, group, relevant, score."""
        with self._auditor:
            return rows.to_frame("scores", self._auditor)

    def reranker(self, system: str) -> Reranker:
        """The fitted steps of an uploaded system, or of a remedy that was measured for one."""
        with self._auditor:
            made = shipment.of_result(self._auditor, self.result, system)
        return Reranker(RemedyFile.from_json(made.json))

    def users(self) -> pd.DataFrame:
        """Each user's values: system, user, group, and a column for each per-user metric."""
        with self._auditor:
            return rows.to_frame("users", self._auditor)

    def report(self) -> str:
        """The self-contained HTML report. Nothing in it rests on only a few users."""
        return self._report().decode()

    def _report(self) -> bytes:
        with self._auditor as auditor:
            sweep = publish(self._sweep, auditor) if self._sweep else None
            return report.render_bytes(publish(self.result, auditor), sweep)

    def write(self, folder: str | Path, with_rows: bool = False) -> list[Path]:
        """Write the files of `fairrec audit`, and return their paths.

        `with_rows` adds every list, score and user.
        """
        folder, spec = Path(folder), self.result.spec
        base = self.source.parent if self.source else self._started_in
        make_folder(folder)
        frames = {"checks": self.checks, "metrics": self.metrics, "curves": self.curves}
        frames |= {"content": self.content, "providers": self.providers}
        frames |= {"changes": self.changes, "trend": self.trend}
        frames |= {"sweep": self._sweep.table} if self._sweep else {}
        texts = {f"{name}.csv": text.csv(frame) for name, frame in frames.items()}
        texts["audit.toml"] = output.portable_spec(spec, base, folder, self._frames)
        with self._auditor:
            remedies = shipment.remedy_files(self._auditor, self.result)
        texts |= {f"{output.REMEDIES}/{name}": content for name, content in remedies.items()}
        contents = {name: content.encode() for name, content in texts.items()}
        contents["report.html"] = self._report()
        row_files = {f"{kind}.parquet": kind for kind in rows.KINDS if with_rows}
        inputs = [(base / name).resolve() for name in spec.files() if name not in self._frames]
        inputs += [self.source] if self.source else []
        output.spare_inputs(inputs, folder, contents | dict.fromkeys(row_files, b""))
        for name, content in contents.items():
            make_folder((folder / name).parent)
            with atomically(folder / name, private=False) as file:
                file.write(content)
        for name, kind in row_files.items():
            with self._auditor, atomically(folder / name, private=False) as file:
                rows.write_parquet(kind, self._auditor, file)
        return [folder / name for name in (*contents, *row_files)]


def run_audit(
    ratings: Source | None = None,
    *,
    users: Source | None = None,
    items: Source | None = None,
    heldout: Source | None = None,
    attribute: AttributeChoice | Sequence[AttributeChoice] = (),
    scan: bool | Mapping[str, Any] = False,
    systems: Mapping[str, SystemChoice] | None = None,
    evaluation: Mapping[str, Any] | None = None,
    limits: Sequence[Mapping[str, Any]] = (),
    cache: bool = False,
    scheduler: str | None = None,
    **data: Any,
) -> Audit:
    """Audit DataFrames or files. The arguments are the spec's tables; other keywords go to [data].

    A system's `lists` or `scores` may be a DataFrame too. A system, or its `model`, may be any
    object with `fit(ratings)` and `recommend(users, k)`. Nothing is written to disk unless `cache`
    is set. Bad input raises `InputError`.

    >>> import fairrec
    >>> audit = fairrec.run_audit(
    ...     **fairrec.demo_frames(),
    ...     attribute={"column": "year", "cuts": [1990]},
    ...     systems={"mine": {"model": "logistic_pmf"}},
    ... )
    >>> audit.groups["group"].tolist()
    ['1990 or earlier', '1991 or later']
    """
    frames: dict[str, pd.DataFrame] = {}

    def named(name: str, source: Any) -> Any:
        if isinstance(source, pd.DataFrame):
            name = next((known for known, frame in frames.items() if frame is source), name)
            frames[name] = source
            return name
        return str(source) if isinstance(source, Path) else source

    sources = {"ratings": ratings, "users": users, "items": items, "heldout": heldout}
    attributes = [attribute] if isinstance(attribute, str | Mapping | AttributeSpec) else attribute
    spec = {
        "data": {name: named(name, source) for name, source in sources.items()} | data,
        "attribute": [{"column": a} if isinstance(a, str) else a for a in attributes],
        "scan": scan,
        "evaluation": evaluation or {},
        "systems": {
            name: {
                key: named(f"{name}.{key}", value)
                for key, value in as_table(name, settings).items()
            }
            for name, settings in (systems or {}).items()
        },
        "limits": limits,
    }
    return Audit(parse(Spec, spec), Paths(Path(), frames), cache, scheduler, frames=frames)


def run_spec(
    path: str | Path,
    *,
    cache: bool = False,
    scheduler: str | None = None,
    progress: StageProgress = no_progress,
) -> Audit:
    """Run a TOML spec. Its paths are relative to its own folder.

    >>> audit = run_spec("data/audit.toml")
    >>> audit.metrics["system"].unique().tolist()
    ['standard', 'enhanced', 'walk', 'popular']
    """
    path = Path(path).resolve()
    try:
        spec = Spec.from_toml(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"The spec {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The spec {path} is not UTF-8 text. Save it as UTF-8.") from None
    audit = Audit(spec, Paths(path.parent), cache, scheduler, progress)
    audit.source = path
    return audit
