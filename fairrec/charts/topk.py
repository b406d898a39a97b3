"""Figures 4 and 5 of Kamishima and Akaho, and each group's share of the top k pooled pairs."""

import pandas as pd

from fairrec.audit.result import Result
from fairrec.charts.chart import Chart, axis, extremes, of_systems, plot, reference
from fairrec.data.groups import small_groups

K = "k, the number of top-scored user–item pairs"
LEAST_K = 100
"""Below this, a share is mostly noise."""


def large_groups(result: Result) -> list[str]:
    """List the groups to choose from. The choice goes into the address, so none is small."""
    small = small_groups(result.groups)
    return [group for group in result.curves["group"].unique() if group not in small]


def default_group(result: Result) -> str:
    """Pick the last of two groups, as the paper does, or of more the one that stands out most."""
    curves = result.table("top_k")
    widest = curves["cvs"].abs().groupby(curves["group"], sort=False).max()
    large = widest.index.isin(large_groups(result))
    widest = widest[large] if large.any() else widest
    return str(widest.index[-1] if len(widest) == 2 else widest.idxmax())


def _of(result: Result, group: str, *columns: str) -> pd.DataFrame:
    curves = result.table("top_k")
    return curves.loc[curves["group"] == group, ["system", "k", *columns]]


def share(result: Result, group: str) -> Chart:
    table = _of(result, group, "group", "share")
    last = table.groupby("system", sort=False).last().sort_values("k").iloc[-1]
    total, overall = last["k"], last["share"]
    # The sentence's k is a power of ten: about a thousandth to a hundredth of all pairs.
    small = 10 ** max(len(str(total)) - 3, 1) if total > 10 else total
    shown = table[table["k"] >= min(LEAST_K, small)]
    traces = of_systems(result).lines(shown, "system", "k", "share")
    traces.append(reference("Share of all pairs", [shown["k"].min(), total], [overall] * 2))
    at_small = table[table["k"] == small].set_index("system")["share"]
    sentence = f"“{group}” is {overall:.1%} of all pairs. " + extremes(
        at_small, ".1%", f"Its share of the top {small:,}"
    )
    figure = plot(
        traces, axis(K, type="log", dtick=1), axis("Share of the top k", tickformat=".3~%")
    )
    return Chart("share_by_k", "One group's share of the top k", sentence, figure, table)


def mutual_information(result: Result, group: str) -> Chart:
    table = _of(result, group, "mi")
    sentence = extremes(table.groupby("system")["mi"].max(), ".2g", "At its highest, MI")
    y = axis("MI in nats (lower is better)", exponentformat="none")
    figure = plot(of_systems(result).lines(table, "system", "k", "mi"), axis(K), y)
    return Chart("mi_by_k", "Mutual information against k", sentence, figure, table)


def cvs(result: Result, group: str) -> Chart:
    table = _of(result, group, "group", "cvs")
    widest = table["cvs"].abs().groupby(table["system"]).max()
    sentence = f"Above 0, “{group}” is likelier to be in the top k than the rest. " + extremes(
        widest, ".3f", "The widest gap"
    )
    y = axis("CVS (nearer 0 is better)", zeroline=True)
    figure = plot(of_systems(result).lines(table, "system", "k", "cvs"), axis(K), y)
    return Chart("cvs_by_k", "CVS against k", sentence, figure, table)
