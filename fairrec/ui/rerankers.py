"""The Rerank page's controls and charts for each kind of step."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fairrec import text
from fairrec.audit.explore import Frontier
from fairrec.audit.result import Result
from fairrec.audit.spec import MAX_STEPS, System
from fairrec.charts import content, diversity, groups, providers, scores, tables
from fairrec.charts.chart import Chart
from fairrec.data.wording import count
from fairrec.hosting.service import Task
from fairrec.registry import METRICS
from fairrec.steps import Align, Balance
from fairrec.steps.step import Step
from fairrec.topics.exposure import FLOOR
from fairrec.ui import session, waiting, widgets

ABOUT = {
    "popularity": "Dividing scores by popularity is RP³β's reranker. It favours less rated items.",
    "diversify": "Diversifying optimises MIL itself: it spreads lists over more items.",
    "balance": "Balancing adds a price to each group's scores, until exposure meets a target.",
    "align": "Aligning gives every group the same distribution of scores.",
}
TARGETS = {
    "catalogue": "Share of the catalogue",
    "demand": "Share of demand",
    "history": "Each user group's history",
}
EXACT = 1.0
FLOORS = (0.25, 0.5, FLOOR, 0.9, EXACT)
FIRST_SETTING = 2
"""Where in a step's grid its slider starts: a mild setting, whose effect already shows."""
CARDS = ("ndcg", "mil", "coverage", "gini")
NOT_JUDGED = "Its side effects have not been checked. Add it to the audit to have them checked."


class Choice(NamedTuple):
    """One setting of one reranker, and the family of systems that it was measured in."""

    frontier: Frontier
    row: int
    words: str
    """For the name of the new system, as in “diversify 2”."""

    @property
    def step(self) -> Step | None:
        return self.frontier.steps[self.row]


def suited(result: Result, name: str, system: System) -> list[str]:
    """List the kinds of step that this audit's data and groups allow for the system."""
    people = result.summaries[name].people
    reranks = "listed" in people or not system.scores
    allowed = {
        "popularity": reranks and bool(result.spec.data.ratings),
        "diversify": reranks,
        "balance": reranks and bool(_targets(result)),
        "align": result.level is not None and "scored" in people,
    }
    kinds = [kind for kind, suits in allowed.items() if suits] or ["diversify"]  # it says why not
    return kinds if len(system.steps) < MAX_STEPS else []


def choose(result: Result, name: str, kind: str, controls: DeltaGenerator) -> Choice | None:
    """Draw the step's settings in `controls`. Return None until its results are ready."""
    if kind in ("balance", "align"):
        with controls:
            step, words = _balance(result) if kind == "balance" else (Align(), "align")
        frontier = waiting.wait_for(Task("frontier", name, step))
        return frontier and Choice(frontier, 1, words)  # row 0 is the system as it is
    if (frontier := waiting.wait_for(Task("frontier", name))) is None:
        return None
    grid = frontier.table[frontier.table["step"] == kind]
    values, setting = list(grid["value"]), grid["setting"].iloc[0]
    label = "β, the power on popularity" if setting == "beta" else setting.capitalize()
    with controls:
        value = widgets.slider(label, values, setting, values[FIRST_SETTING])
    return Choice(frontier, grid.index[values.index(value)], f"{kind} {value:g}")


def _targets(result: Result) -> list[str]:
    rated = bool(result.spec.data.ratings)
    if result.level == "item":
        return ["catalogue", "demand"] if rated else ["catalogue"]
    return ["history"] if rated and content.systems(result) else []


def _balance(result: Result) -> tuple[Step, str]:
    targets, many = _targets(result), "providers" in result.groups
    default = targets[-1] if many else targets[0]
    target = widgets.view("Target", targets, "target", default, format_func=TARGETS.get, width=230)
    floor = EXACT
    if target != "history":
        exact = "Exact, by size band" if many else "Exact shares"
        floor = widgets.view(
            "Guarantee",
            FLOORS,
            "floor",
            FLOOR if many else EXACT,
            format_func=lambda share: exact if share == EXACT else f"At least {share:.0%} of it",
            help="Meet the target, or only give each group or provider a part of it.",
            width=200,
        )
    step = Balance.model_validate({"target": target, "floor": None if floor == EXACT else floor})
    return step, f"balance {target}" if floor == EXACT else f"balance {target} {floor:g}"


def cards(choice: Choice) -> None:
    """Show each of the main list metrics after the step, and how far it moved."""
    before, after = choice.frontier.table.iloc[0], choice.frontier.table.loc[choice.row]
    for column, name in zip(st.columns(len(CARDS)), CARDS, strict=True):
        metric = METRICS[name]
        card = partial(column.metric, tables.heading(metric), help=metric.about, border=True)
        if name in after:
            card(
                f"{after[name]:.3f}",
                round(round(after[name], 3) - round(before[name], 3), 3),  # so that it adds up
                "normal" if metric.better == "higher" else "inverse",
                delta_description=f"from {before[name]:.3f}",
            )
        else:
            reason = tables.NEEDS_HELDOUT if metric.needs_heldout else None
            card(tables.ABSENT, delta_description=reason)


def remarks(result: Result, name: str, choice: Choice) -> list[str]:
    """Say who is left with no list, and what the audit has ruled on the step's side effects."""
    before, after = choice.frontier.summaries[None], choice.frontier.summaries[choice.step]
    lines = []
    if (unserved := after.value("no_list")) > 0:
        lines.append(
            f"{count(unserved, 'user')} got no list and scored 0. Among the others, NDCG "
            f"goes from {before.value('ndcg_listed'):.3f} to {after.value('ndcg_listed'):.3f}."
        )
    if choice.step:
        trial = name, result.spec.systems[name].then(choice.step)
        judged = (r for r in result.assessment.remedies.values() if (r.base, r.system) == trial)
        lines.append(next((remedy.side_effects for remedy in judged), NOT_JUDGED))
    return lines


def pictures(result: Result, name: str, choice: Choice) -> None:
    """Draw what the step does, in the charts that suit it."""
    frontier, row, step = choice.frontier, choice.row, choice.step
    if not isinstance(step, Balance | Align):
        others = [("mil", "coverage"), ("mil", "gini")]
        axes = [("mil", "ndcg"), ("coverage", "ndcg")] if "ndcg" in frontier.table else others
        drawings = [partial(diversity.trade_off, frontier, x, y, row) for x, y in axes]
        widgets.grid(drawings, 2, "frontier", name, row)
        return
    panels = {"Before": frontier.summaries[None], "After": frontier.summaries[step]}
    pair = replace(result, summaries=panels)
    draw: Callable[[], Chart | None]
    if isinstance(step, Align):
        draw = partial(scores.cdfs, result, panels)
    elif step.target == "history":
        draw = partial(content.heat_map, pair, "After")
    elif step.floor and "providers" in result.groups:
        draw = partial(providers.lorenz, pair)
    else:
        draw = partial(groups.exposure, pair)
    if isinstance(step, Balance) or all("pairs" in s.curves for s in panels.values()):
        widgets.chart(draw, "trial", name, repr(step))
    widgets.estimates(session.remembered(lambda: tables.of_systems(panels), name, repr(step)))
    if notes := [note for note in panels["After"].notes if note not in panels["Before"].notes]:
        st.caption(text.markdown(" ".join(map(str, notes))))
