"""One HTML file that opens offline, prints cleanly, and holds no individual's rows."""

from base64 import b64encode
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from fairrec import charts, text
from fairrec.audit.explore import Sweep
from fairrec.audit.findings import CAVEATS, Finding
from fairrec.audit.result import Result
from fairrec.charts import tables
from fairrec.metrics import METRICS
from fairrec.store.keys import versions


def render(result: Result, sweep: Sweep | None = None) -> str:
    result = result.to_pass_on()
    if sweep:
        shown = sweep.means["group"].isin(result.metrics["group"])
        sweep = replace(sweep, means=sweep.means[shown])
    sections = charts.sections(result, sweep)
    numbered = list(enumerate(chart for section in sections.values() for chart in section))

    def anchor(finding: Finding) -> int | None:
        """The chart of this topic that shows this system."""
        alike = (pair for pair in numbered if pair[1].name == charts.CHART_OF_TOPIC[finding.topic])
        return next((n for n, chart in alike if finding.system in set(chart.table["system"])), None)

    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    environment.filters["download"] = _download
    return environment.get_template("report.html").render(
        result=result,
        sections=sections,
        plots=[_printable(chart.plot) for _, chart in numbered],
        anchor=anchor,
        tables=tables,
        caveats=CAVEATS,
        glossary=[metric for metric in METRICS.values() if metric.headline],
        versions=versions(),
        date=datetime.now(UTC).strftime("%Y-%m-%d"),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    )


def _printable(plot: dict[str, Any]) -> dict[str, Any]:
    """No taller than a page."""
    return plot | {"layout": plot["layout"] | {"height": min(plot["layout"]["height"], 820)}}


def _download(table: pd.DataFrame) -> str:
    return "data:text/csv;charset=utf-8;base64," + b64encode(text.csv(table).encode()).decode()
