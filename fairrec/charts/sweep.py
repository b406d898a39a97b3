"""Figures 2 and 3 of Kamishima and Akaho: what rising η buys, and what it costs."""

from collections.abc import Callable
from functools import partial

from fairrec.audit.explore import Sweep
from fairrec.audit.result import Result
from fairrec.charts.chart import (
    Chart,
    axis,
    line,
    metric_axis,
    of_groups,
    of_systems,
    plot,
    reference,
)
from fairrec.registry import METRICS

ETA = axis("η (more independence to the right)", type="log", dtick=1)
MARKED = "lines+markers"


def own_eta(result: Result, sweep: Sweep) -> float:
    """Return the η that the swept system has in the audit."""
    return dict(result.spec.systems[sweep.system].model or ())["eta"]


def against_eta(result: Result, sweep: Sweep, metric: str) -> Chart | None:
    table, label = sweep.table[["eta", metric]], METRICS[metric].label
    if table[metric].isna().any():
        return None
    (first, start), (last, end) = table.iloc[0], table.iloc[-1]
    traces = [of_systems(result).line(sweep.system, table["eta"], table[metric], mode=MARKED)]
    sentence = f"{label} goes from {start:.3f} at η = {first:g} to {end:.3f} at η = {last:g}."
    systems = result.spec.systems
    if not own_eta(result, sweep):  # a logarithmic axis has no place for it
        level = result.summaries[sweep.system].value(metric)
        traces.append(reference(f"{sweep.system}, at its η = 0", [first, last], [level] * 2))
        sentence += f" At its own η = 0 it is {level:.3f}."
    for name, system in systems.items():
        plain = (
            not system.steps and not system.uses_groups and systems[sweep.system].remedies(system)
        )
        if plain and result.summaries[name].get(metric):
            level = result.summaries[name].value(metric)
            traces.append(of_systems(result).line(name, [first, last], [level] * 2))
            futile = metric == "ks" and table[metric].min() >= level
            sentence += f" “{name}” has {level:.3f}{', so no η here helps' if futile else ''}."
    figure = plot(traces, ETA, metric_axis(metric))
    return Chart(f"{metric}_by_eta", f"{label} against η", sentence, figure, table)


def means(result: Result, sweep: Sweep) -> Chart | None:
    if sweep.means.empty:
        return None
    traces = of_groups(result).lines(sweep.means, "group", "eta", "mean_score", mode=MARKED)
    gaps = sweep.means.groupby("eta")["mean_score"].agg(lambda scores: scores.max() - scores.min())
    sentence = (
        f"The groups' means are {gaps.iloc[0]:.3f} apart at η = {gaps.index[0]:g}, and "
        f"{gaps.iloc[-1]:.3f} at η = {gaps.index[-1]:g}."
    )
    figure = plot(traces, ETA, metric_axis("mean_score"))
    return Chart("means_by_eta", "Group means against η", sentence, figure, sweep.means)


def movement(result: Result, sweep: Sweep) -> Chart:
    table = sweep.table[["eta", "change", "spearman"]]
    colour = of_systems(result).colour(sweep.system)
    traces = [
        line("Mean absolute change", table["eta"], table["change"], colour, mode=MARKED),
        reference("1 − Spearman's ρ", table["eta"], 1 - table["spearman"], mode=MARKED),
    ]
    later = table.iloc[1:]
    own = later[later["eta"] == own_eta(result, sweep)]
    row = (own if len(own) else later).iloc[-1]
    sentence = (
        f"From η = {table['eta'].iloc[0]:g} to {row['eta']:g}, a score changes by "
        f"{row['change']:.3f} on average, and Spearman's ρ between the two orders is "
        f"{row['spearman']:.3f}."
    )
    figure = plot(traces, ETA, axis("Distance from the scores at the least η"))
    return Chart("movement_by_eta", "How far scores moved", sentence, figure, table)


def drawings(result: Result, sweep: Sweep) -> list[Callable[[], Chart | None]]:
    by_metric = [partial(against_eta, result, sweep, metric) for metric in ("auc", "ks")]
    return [*by_metric, partial(means, result, sweep), partial(movement, result, sweep)]
