"""How concentrated lists are, and what spreading them costs."""

import pandas as pd

from fairrec.audit.explore import Frontier
from fairrec.audit.result import Result
from fairrec.charts.chart import (
    NEUTRAL,
    SYMBOLS,
    Chart,
    Properties,
    axis,
    extremes,
    line,
    metric_axis,
    of_systems,
    plot,
    reference,
    values,
)
from fairrec.registry import METRICS
from fairrec.steps import STEPS

STEP_COLOURS = ("#D55E00", "#009E73", "#CC79A7", "#56B4E9")
MOST_TICKS = 6


def by_size(result: Result, metric: str) -> Chart | None:
    """Draw a metric against the list size. Some metrics are defined only while lists are full."""
    table, about = result.table("by_size"), METRICS[metric]
    if metric not in table or (table := table[["system", "size", metric]].dropna()).empty:
        return None
    size = table.groupby("system")["size"].max().min()  # the largest that every system has
    at_size = table[table["size"] == size].set_index("system")[metric]
    sentence = extremes(at_size, f".{about.digits}f", f"In lists of {size}, {about.label}")
    x = axis("List size") | ({"dtick": 1} if table["size"].max() <= MOST_TICKS else {})
    traces = of_systems(result).lines(table, "system", "size", metric)
    figure = plot(traces, x, metric_axis(metric))
    return Chart(f"{metric}_by_size", about.label, sentence, figure, table)


def lorenz(result: Result) -> Chart | None:
    table = result.table("lorenz")
    if table.empty:
        return None
    traces = of_systems(result).lines(table, "system", "items", "recommendations")
    traces.append(reference("All items equally", [0, 1], [0, 1]))
    top = 1 - table[table["items"] == 0.95].set_index("system")["recommendations"]
    sentence = extremes(top, ".0%", "The share of recommendations that goes to the top 5% of items")
    x = axis("Share of the catalogue, least recommended first", tickformat=".0%")
    y = axis("Share of recommendations", tickformat=".0%")
    return Chart("lorenz", "Lorenz curve", sentence, plot(traces, x, y), table)


def identity(result: Result) -> Chart | None:
    """Draw Ferrari Dacrema's result, that MIL is a linear function of Herfindahl."""
    rows = [
        (n, s.value("herfindahl"), s.value("mil"), s.people["listed"].everyone)
        for n, s in result.summaries.items()
        if "listed" in s.people
    ]
    table = pd.DataFrame(rows, columns=["system", "herfindahl", "mil", "users"]).dropna()
    if table.empty:
        return None
    size, users = result.spec.evaluation.list_size, table["users"].max()
    ends = [min(table["herfindahl"].min() - 0.002, 1 - 0.1 / size), 1 - 1 / (users * size)]
    formula = [users / (users - 1) * (1 - size * (1 - h)) for h in ends]
    traces = [reference("The formula", ends, formula)] + [
        of_systems(result).line(name, [h], [mil], mode="markers", marker={"size": 11})
        for name, h, mil, _ in table.itertuples(index=False)
    ]
    sentence = (
        f"With U = {users:,} lists of c = {size}, MIL = U/(U − 1) · (1 − c · (1 − Herfindahl)). "
        "Every system lies on that line, so the two count as one piece of evidence."
    )
    figure = plot(traces, metric_axis("herfindahl"), metric_axis("mil"))
    return Chart(
        "herfindahl_and_mil", "Herfindahl and MIL are one quantity", sentence, figure, table
    )


def trade_off(frontier: Frontier, x: str, y: str, chosen: int) -> Chart | None:
    """Draw `y` against `x` along each reranker's grid, with a ring around row `chosen`."""
    if not {x, y} <= set(frontier.table):
        return None
    table = frontier.table[["step", "setting", "value", x, y]].dropna()
    traces, endings = [], []
    for n, (kind, rows) in enumerate(table.groupby("step", sort=False)):
        title = STEPS[str(kind)].title
        settings = rows["setting"] + rows["value"].map(" = {:g}".format)
        style: Properties = {"mode": "lines+markers", "marker": {"symbol": SYMBOLS[n], "size": 7}}
        traces.append(line(title, rows[x], rows[y], STEP_COLOURS[n], text=list(settings), **style))
        best = rows.loc[rows[x].idxmax()]
        endings.append(f"{best[x]:.3f} with {kind} ({METRICS[y].label} {best[y]:.3f})")
    if chosen in table.index:
        ring = {"symbol": "circle-open", "size": 18, "color": NEUTRAL, "line": {"width": 3}}
        point = {"x": values([table.loc[chosen, x]]), "y": values([table.loc[chosen, y]])}
        traces.append(
            {"type": "scatter", "mode": "markers", "name": "Chosen", "marker": ring} | point
        )
    sentence = f"{METRICS[x].label} reaches at most {' and '.join(endings)}."
    title = f"{METRICS[y].label} against {METRICS[x].label}"
    return Chart(
        f"{y}_by_{x}", title, sentence, plot(traces, metric_axis(x), metric_axis(y)), table
    )
