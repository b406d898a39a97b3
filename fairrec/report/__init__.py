"""One HTML file that opens offline, prints cleanly, and holds no individual's rows."""

import re
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from fairrec import charts, text
from fairrec.audit.findings import CAVEATS, Finding
from fairrec.charts import brief, omissions, tables
from fairrec.checks.check import MEANINGS
from fairrec.disclosure import PublicResult, PublicSweep
from fairrec.registry import METRICS, TOPICS
from fairrec.report.ratios import to_best_served
from fairrec.store.keys import versions
from fairrec.words.changes import pairing
from fairrec.words.checks import describe

FINDINGS_ON_FIRST_PAGE = 3
GROUPS_ON_FIRST_PAGE = 5
PAGE_PIXELS = 820

ABBREVIATIONS = {
    "NDCG": "normalised discounted cumulative gain, the accuracy of a list from 0 to 1",
    "AUC": "area under the curve, how well a score tells two kinds apart: 0.5 is chance, 1 perfect",
    "KS": "Kolmogorov–Smirnov distance between two groups' scores: 0 is alike, 1 wholly apart",
    "MIL": "mean inter-list diversity, the share of a list that another user's list lacks",
    "PMF": "probabilistic matrix factorisation, a model that predicts whether a user likes an item",
    "ALS": "alternating least squares, a matrix factorisation that is made for lists",
    "P3α": "a model that walks three steps along what users liked",
    "RP³β": "that walk, with popular items held back",
    "UTC": "Coordinated Universal Time",
    "MI": "mutual information between group and being selected",
    "CVS": "Calders–Verwer score, a group's chance of being selected less the others'",
    "CDF": "cumulative distribution function, the share of scores up to each value",
    "CSV": "comma-separated values, a table that spreadsheets open",
    "SHA-256": "a fingerprint of a file's content",
}


_PLOTLY_GOES_HERE = b'<script id="plotly"></script>'


def render(result: PublicResult, sweep: PublicSweep | None = None) -> str:
    return render_bytes(result, sweep).decode()


def render_bytes(result: PublicResult, sweep: PublicSweep | None = None) -> bytes:
    """Render the report as UTF-8. That spares decoding Plotly's 5 MB, which is the slowest part."""
    if not isinstance(result, PublicResult) or not isinstance(sweep, PublicSweep | None):
        raise TypeError("A report is made for passing on, so it takes only what publish returns.")
    before, _, after = _page(result, sweep).encode().rpartition(_PLOTLY_GOES_HERE)
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return b"".join([before, b"<script>", plotly, b"</script>", after])


def _page(result: PublicResult, sweep: PublicSweep | None) -> str:
    sections = charts.sections(result, sweep)
    in_order = [chart for section in sections.values() for chart in section]

    def anchor(finding: Finding) -> int | None:
        """Find the number of the chart that shows this finding."""
        name = finding.evidence and finding.evidence.chart
        alike = ((n, chart) for n, chart in enumerate(in_order) if chart.name == name)
        return next((n for n, chart in alike if finding.system in set(chart.table["system"])), None)

    environment = _environment()
    shared = {"result": result, "anchor": anchor, "meanings": MEANINGS}
    shared |= {"tables": tables, "omissions": omissions, "describe": describe, "pairing": pairing}
    tested = {topic for topic, _, verdict in result.assessment.verdicts if verdict != "untested"}
    ratios = to_best_served(result)
    first_page = environment.get_template("first_page.html").render(
        **shared,
        ratios=ratios,
        date=datetime.now(UTC).strftime("%Y-%m-%d at %H:%M UTC"),
        most_findings=FINDINGS_ON_FIRST_PAGE,
        most_groups=GROUPS_ON_FIRST_PAGE,
        topics={name.capitalize(): topic.about for name, topic in TOPICS.items() if name in tested},
    )
    words = set(re.findall(r"[\w³]+", first_page))
    return environment.get_template("report.html").render(
        **shared,
        first_page=first_page,
        brief=brief,
        compared=charts.versions,
        abbreviations=ABBREVIATIONS,
        used_first={word: meaning for word, meaning in ABBREVIATIONS.items() if word in words},
        ratios=[found for found in ratios if len(found.table) > GROUPS_ON_FIRST_PAGE],
        sections=sections,
        plots=[_printable(chart.plot) for chart in in_order],
        caveats=CAVEATS,
        glossary=[metric for metric in METRICS.values() if metric.headline or metric.diversity],
        versions=versions(),
    )


def macros() -> Any:
    """Return the templates' macros, which the pages also use to show tables and lists."""
    return _environment().get_template("macros.html").module


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    environment.filters["download"] = _download
    environment.tests["missing"] = pd.isna
    return environment


def _printable(plot: dict[str, Any]) -> dict[str, Any]:
    """Cut a plot's height to that of a printed page."""
    height = min(plot["layout"]["height"], PAGE_PIXELS)
    return plot | {"layout": plot["layout"] | {"height": height}}


def _download(table: pd.DataFrame) -> str:
    return "data:text/csv;charset=utf-8;base64," + b64encode(text.csv(table).encode()).decode()
