"""Choosing the attribute, with the groups' sizes drawn as she chooses."""

from typing import Any

import streamlit as st

from fairrec import text
from fairrec.audit.spec import parse
from fairrec.charts import groups as group_charts
from fairrec.data import names
from fairrec.data.dataset import Attribute, Dataset
from fairrec.data.divide import labels_of
from fairrec.data.groups import group_sizes, make_groups
from fairrec.data.spec import AttributeSpec
from fairrec.ui import session, widgets

MAX_OPTIONS = 2000


def choose(dataset: Dataset) -> None:
    offered, specs = dataset.attributes, list(session.visit().spec.attribute)
    options = sorted(offered, key=lambda name: not offered[name].suggested)
    current = [names.find(spec.column, offered) for spec in specs]

    def title(name: str) -> str:
        return f"{name} (of {offered[name].level}s)"

    for n in range(min(len(specs) + 1, 3)):
        now = current[n] if n < len(specs) else None
        label = "Intersect with" if n else "Sensitive attribute"
        column = widgets.pick(
            label,
            ["", *options] if n else options,
            now or ("" if n else None),
            f"attribute {n}",
            format_func=lambda name: title(name) if name else "(nothing)",
        )
        if (column or None) != now:
            specs[n : n + 1] = [_first_division(column, offered[column])] if column else []
            session.edit(attribute=specs)
        if column and (new := _divide(specs[n], offered[column], f"{n} {column}")) is not None:
            specs[n] = parse(AttributeSpec, {"column": column} | new)
            session.edit(attribute=specs)


def _first_division(column: str, attribute: Attribute) -> AttributeSpec:
    """Combinations of labels make poor groups, so start from the most common label."""
    labels = labels_of(attribute) if attribute.kind == "labels" else []
    return AttributeSpec(column=column, label=next(iter(labels), None))


def _divide(spec: AttributeSpec, attribute: Attribute, name: str) -> dict[str, Any] | None:
    """The controls for one attribute. Returns its new settings if she changed any."""
    if attribute.kind == "labels":
        label = widgets.pick(
            "Those with the label", labels_of(attribute)[:MAX_OPTIONS], spec.label, f"label {name}"
        )
        return {"label": label} if label != spec.label else None
    if attribute.kind == "category":
        return _merge(spec, attribute, name)

    with st.container(horizontal=True):
        hint = "Each cut closes the lower group: 1990 gives “1990 or earlier” and “1991 or later”."
        cuts = widgets.numbers("Cut at values", spec.cuts, f"cuts {name}", help=hint, width=150)
        quantiles = widgets.numbers(
            "or at quantiles",
            spec.quantiles,
            f"quantiles {name}",
            placeholder="0.25, 0.75",
            width=150,
        )
    if cuts != (spec.cuts or ()):
        return {"cuts": cuts or None}
    if quantiles != (spec.quantiles or ()):
        return {"quantiles": quantiles or None}
    if attribute.values is None:
        return None
    each = st.checkbox(
        "Each number is a category", bool(spec.categories), key=widgets.keyed(name, spec.categories)
    )
    if each != bool(spec.categories):
        return {"categories": each or None}
    return _merge(spec, attribute, name) if each else None


def _merge(spec: AttributeSpec, attribute: Attribute, name: str) -> dict[str, Any] | None:
    assert attribute.values is not None
    merged, key = spec.merge or {}, widgets.keyed(name, spec.merge)
    taken = {value for values in merged.values() for value in values}
    free = [
        v for v in attribute.values.value_counts().index[:MAX_OPTIONS].tolist() if v not in taken
    ]
    with st.popover("Merge categories"):
        with st.form(f"merge {key}", border=False):
            values = st.multiselect("Values", free)
            title = st.text_input("Name of the merged group", placeholder="Other")
            if st.form_submit_button("Merge") and values:
                title = title.strip() or "Other"
                return {
                    "merge": merged | {title: (*merged.get(title, ()), *values)},
                    "categories": spec.categories,
                }
        if merged and st.button(text.markdown(f"Undo {', '.join(merged)}"), key=f"undo {key}"):
            return {"categories": spec.categories}
    return None


def sizes(dataset: Dataset) -> None:
    def draw() -> Any:
        groups = make_groups(dataset, session.visit().spec.attribute)
        return group_charts.sizes(group_sizes(dataset, groups), groups.name, groups.level)

    if session.visit().spec.attribute:
        widgets.chart(draw, "live sizes")
