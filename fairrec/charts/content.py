"""What each group of users is shown, beside what it has rated."""

from collections import Counter

import numpy as np
import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts.chart import (
    TOO_SMALL,
    Chart,
    axis,
    by_rows,
    dots_by_system,
    extremes,
    labelled_ticks,
    metric_axis,
    plot,
    shortened,
)
from fairrec.checks.phrases import percent, span
from fairrec.data.groups import MIN_USERS
from fairrec.stats.sizes import Interval
from fairrec.words.checks import describe

MOST_ROWS = 25
MOST_WITH_INTERVALS = 7
MOST_WITH_NUMBERS = 25
"""With more groups of users than these, a cell has room for less, and its tooltip says the rest."""

# Dark text can be read on all of these, on a white page or a black one.
LESS_AND_MORE = [[0, "#6BAED6"], [0.5, "#F7F7F7"], [1, "#F0944D"]]
NONE_TO_MOST = [[0, "#F7F7F7"], [1, "#6BAED6"]]


def systems(result: Result) -> list[str]:
    """List the systems whose lists are broken down by groups of users and of items."""
    return list(result.content["system"].unique())


def heat_map(result: Result, system: str) -> Chart | None:
    """Draw a column for each group of users, and a row for each common group of items."""
    table = result.content[result.content["system"] == system]
    if table.empty:
        return None
    rated = table["history_share"].notna().any()
    largest = table[["list_share", "history_share"]].max(axis=1).groupby(table["item_group"]).max()
    rows = [x for x in table["item_group"].unique() if x in largest.nlargest(MOST_ROWS).index]
    users = table.groupby("user_group", sort=False)["users"].first()
    cells = table.set_index(["item_group", "user_group"], drop=False).loc[
        pd.MultiIndex.from_product([rows, users.index])
    ]

    def grid(cell: list[str] | pd.Series) -> list[list[object]]:
        return np.reshape(np.array(cell, dtype=object), (len(rows), len(users))).tolist()

    colour = cells["list_share"] - cells["history_share"].fillna(0)
    judged = colour[cells["users"] >= MIN_USERS]  # a small group's noise would pale all the others
    deepest = max(float((judged if len(judged) else colour).abs().max()), 0.05)
    heat = {
        "type": "heatmap",
        "z": grid((100 * colour).round(2)),
        "zmin": -100 * deepest if rated else 0,
        "zmax": 100 * deepest,
        "colorscale": LESS_AND_MORE if rated else NONE_TO_MOST,
        "colorbar": {
            "title": {"text": "Lists less ratings, in points" if rated else "%", "side": "right"},
            "thickness": 12,
        },
        "text": grid([_label(cell, len(users)) for _, cell in cells.iterrows()]),
        "texttemplate": "%{text}",
        "textfont": {"color": "#1C2026", "size": 11},
        "hovertext": grid([_tooltip(cell) for _, cell in cells.iterrows()]),
        "hoverinfo": "text",
        "xgap": 2,
        "ygap": 2,
    }
    columns = [
        shortened(str(group)) + (TOO_SMALL if size < MIN_USERS else "")
        for group, size in users.items()
    ]
    labels = [shortened(group) for group in rows]
    two_lines = rated and len(users) <= MOST_WITH_INTERVALS
    figure = plot(
        [heat],
        axis("Group of users", side="top", showgrid=False) | labelled_ticks(columns),
        axis("Group of items", autorange="reversed", showgrid=False) | labelled_ticks(labels),
        height=130 + max(len(rows) * (36 if two_lines else 26), 130),
        showlegend=False,
        margin={"b": 10},
    )
    sentence = _sentence(result, system, table)
    if len(rows) < len(largest):
        sentence += f" These are the {len(rows)} commonest of {len(largest)} groups of items."
    return Chart("content", f"What each group is shown by “{system}”", sentence, figure, table)


def _label(cell: pd.Series, columns: int) -> str:
    if columns > MOST_WITH_INTERVALS:
        return f"{100 * cell['list_share']:.0f}" if columns <= MOST_WITH_NUMBERS else ""
    listed = f"<b>{cell['list_share']:.1%}</b>"
    if np.isfinite(cell["low"]):
        listed += f" ({100 * cell['low']:.1f}–{100 * cell['high']:.1f})"
    rated = cell["history_share"]
    return f"{listed}<br>rated {rated:.1%}" if np.isfinite(rated) else listed


def _tooltip(cell: pd.Series) -> str:
    shares = {
        "In lists": Interval(*cell[["list_share", "low", "high"]]),
        "In ratings": Interval(*cell[["history_share", "history_low", "history_high"]]),
    }
    lines = [f"{cell['item_group']} for {cell['user_group']} ({cell['users']:,.0f} users)"]
    lines += [f"{n}: {x.value:.1%} {span(x, '.1%')}" for n, x in shares.items() if x.value >= 0]
    return "<br>".join(map(text.plotly, lines))


def _sentence(result: Result, system: str, table: pd.DataFrame) -> str:
    """Give the gravest check if it is conclusive, and else the item group that differs most."""
    own = (c for c in result.named_checks if (c.system, c.topic) == (system, "content"))
    checks = [check for check in own if not check.is_mirror]
    verdicts = Counter(check.verdict for check in checks)
    tested = [check for check in checks if check.verdict != "untested"]
    if tested and (len(tested) == 1 or tested[0].verdict not in ("unclear", "none")):
        return describe(tested[0]).sentence
    large = table[table["users"] >= MIN_USERS]
    by_label = (large if large["user_group"].nunique() > 1 else table).groupby("item_group")
    widest = (by_label["list_share"].max() - by_label["list_share"].min()).idxmax()
    shares = by_label.get_group(widest).set_index("user_group")["list_share"].sort_values()
    ends = (f"{percent(shares.iloc[n])} for “{shares.index[n]}”" for n in (0, -1))
    said = f"“{widest}” differs most in lists: from {' to '.join(ends)}."
    if tested:
        counts = ", ".join(f"{number} {verdict}" for verdict, number in verdicts.items())
        return f"{said} No group is clearly set further apart than by its own ratings ({counts})."
    return f"{said} There is no verdict. {checks[0].obstacle}" if checks else said


def miscalibration(result: Result) -> Chart | None:
    table = result.metrics[result.metrics["metric"] == "miscalibration"]
    if (groups := table[table["group"] != ""]).empty:
        return None
    small = set(result.content.loc[result.content["users"] < MIN_USERS, "user_group"])
    traces = dots_by_system(result, groups, small)
    overall = table[table["group"] == ""].set_index("system")["value"]
    sentence = extremes(overall, ".3f", "Over all users, the distance between list and ratings")
    x = metric_axis("miscalibration")
    figure = by_rows(traces, x, "Group of users", groups["group"].nunique())
    return Chart("miscalibration", "Miscalibration, by group", sentence, figure, table)
