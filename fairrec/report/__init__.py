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
from fairrec.charts import brief, tables
from fairrec.checks.verdicts import MEANINGS
from fairrec.disclosure import PublicResult, PublicSweep
from fairrec.metrics import METRICS
from fairrec.report.ratios import to_best_served
from fairrec.store.keys import versions

FINDINGS_ON_FIRST_PAGE = 3
GROUPS_ON_FIRST_PAGE = 5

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


def render(result: PublicResult, sweep: PublicSweep | None = None) -> str:
    if not isinstance(result, PublicResult) or not isinstance(sweep, PublicSweep | None):
        raise TypeError("A report is made for passing on, so it takes only what publish returns.")
    sections = charts.sections(result, sweep)
    numbered = list(enumerate(chart for section in sections.values() for chart in section))

    def chart_of(topic: str) -> str:
        return charts.CHART_OF_TOPIC.get(topic, "checks")

    def anchor(finding: Finding) -> int | None:
        """The chart of this topic that shows this system."""
        name = "scan" if finding.attribute else chart_of(finding.topic)
        name = (
            charts.trend.chart_name(finding.metric)
            if finding.period and not finding.attribute
            else name
        )
        if name == "exposure" and finding.group not in set(result.groups["group"]):
            name = "worst_served"  # it is about one provider
        alike = (pair for pair in numbered if pair[1].name == name)
        return next((n for n, chart in alike if finding.system in set(chart.table["system"])), None)

    environment = _environment()
    shared = {"result": result, "tables": tables, "anchor": anchor, "meanings": MEANINGS}
    ratios = to_best_served(result)
    first_page = environment.get_template("first_page.html").render(
        **shared,
        ratios=ratios,
        date=datetime.now(UTC).strftime("%Y-%m-%d at %H:%M UTC"),
        most_findings=FINDINGS_ON_FIRST_PAGE,
        most_groups=GROUPS_ON_FIRST_PAGE,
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
        plots=[_printable(chart.plot) for _, chart in numbered],
        caveats=CAVEATS,
        glossary=[metric for metric in METRICS.values() if metric.headline or metric.diversity],
        versions=versions(),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    )


def macros() -> Any:
    """`table` and `cells` give a DataFrame as HTML, for the pages too."""
    return _environment().get_template("macros.html").module


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    environment.filters["download"] = _download
    environment.tests["missing"] = pd.isna
    return environment


def _printable(plot: dict[str, Any]) -> dict[str, Any]:
    """No taller than a page."""
    return plot | {"layout": plot["layout"] | {"height": min(plot["layout"]["height"], 820)}}


def _download(table: pd.DataFrame) -> str:
    return "data:text/csv;charset=utf-8;base64," + b64encode(text.csv(table).encode()).decode()
