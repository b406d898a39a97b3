"""Choosing the attribute, with the groups' sizes drawn as she chooses."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import pyarrow as pa
import streamlit as st

from fairrec import text
from fairrec.audit.spec import parse
from fairrec.base import InputError
from fairrec.charts import groups as group_charts
from fairrec.charts.chart import Chart
from fairrec.data import names
from fairrec.data.coded import fold
from fairrec.data.dataset import Attribute, Dataset
from fairrec.data.divide import has_providers, holds_provider_ids, labels_of
from fairrec.data.groups import group_sizes, make_groups
from fairrec.data.spec import AttributeSpec
from fairrec.hosting import intake
from fairrec.ui import inbox, session, typed, widgets

MAX_ATTRIBUTES = 3
MAX_OPTIONS = 2000


def choose(dataset: Dataset) -> None:
    """Draw the controls of each chosen attribute, and offer one more."""
    specs = session.visit().spec.attribute
    columns = [names.find(spec.column, dataset.attributes) or spec.column for spec in specs]
    for n in range(max(len(specs), min(len(specs) + 1, MAX_ATTRIBUTES))):
        _attribute(dataset, columns, n)
    if lost := [name for name in columns if name not in dataset.attributes]:
        raise InputError(
            f"No file in use has the column {lost[0]!r}. Choose another attribute, leave this one "
            "out, or give its file a role again."
        )


def _attribute(dataset: Dataset, columns: list[str], n: int) -> None:
    """Draw the nth attribute's controls. `columns` are those of all chosen attributes."""
    offered, specs = dataset.attributes, list(session.visit().spec.attribute)
    now = columns[n] if n < len(columns) else ""
    others = (offered.get(name) for name in columns[:n] + columns[n + 1 :])
    with_users = {other and other.level for other in others} == {"user"}
    column = _pick_column(offered, now, n)
    if column != now:
        if column:
            specs[n : n + 1] = [_first_division(column, offered[column], with_users)]
            if offered[column].level == "user" and n == len(specs) - 1:
                specs = [_beside_users(spec, offered) for spec in specs]
        else:
            specs = specs[:n] + specs[n + 1 :] if n else []
        _set(dataset, specs)
    if not now:
        if n == 0:
            st.caption(
                "The audit will look at every attribute, and rank the groups that stand out."
            )
    elif now not in offered:
        if st.button(text.markdown(f"Leave out {now}"), key=widgets.keyed("gone", n)):
            _set(dataset, specs[:n] + specs[n + 1 :])
    elif specs[n].only:
        st.text(f"Only “{specs[n].only}”, against everyone else.")
        if st.button("Compare all its groups", key=widgets.keyed("all groups", n)):
            specs[n] = specs[n].model_copy(update={"only": None})
            inbox.edit(attribute=specs)
    elif (new := _divide(specs[n], offered[now], f"{n} {now}", with_users)) is not None:
        specs[n] = parse(AttributeSpec, {"column": now} | new)
        inbox.edit(attribute=specs)


def _pick_column(offered: Mapping[str, Attribute], now: str, n: int) -> str:
    """Ask for the nth attribute's column. "" means none, and no first attribute means a scan."""
    providers = session.remembered(
        lambda: {name for name, column in offered.items() if has_providers(name, column)},
        "provider columns",
    )
    titles = {"": "(nothing)" if n else "(scan them all)"}
    if now and now not in offered:
        titles[now] = f"{now} (gone)"
    for name in sorted(offered, key=lambda x: (not offered[x].suggested, x not in providers)):
        kind = "providers of items" if name in providers else f"of {offered[name].level}s"
        titles[name] = f"{name} ({kind})"
    label = "Intersect with" if n else "Sensitive attribute"
    return widgets.pick(label, list(titles), now, f"attribute {n}", format_func=titles.get) or ""


def _set(dataset: Dataset, specs: list[AttributeSpec]) -> NoReturn:
    """Move to an audit of these attributes. The first one to be chosen turns the scan off."""
    old = session.visit().spec
    new = intake.with_attribute(old, dataset, specs)
    inbox.change(new if old.attribute else new.replace(scan=None))


def _first_division(column: str, attribute: Attribute, with_users: bool) -> AttributeSpec:
    """Combinations of labels make poor groups, so start from the most common label.

    Beside an attribute of users, all labels of the items are compared at once.
    """
    at_once = with_users and attribute.level == "item"
    labels = labels_of(attribute) if attribute.kind == "labels" and not at_once else []
    return AttributeSpec(column=column, label=next(iter(labels), None))


def _beside_users(spec: AttributeSpec, offered: Mapping[str, Attribute]) -> AttributeSpec:
    """Undo the label that a column of items started from, now that one of users has joined it.

    The audit is then the same in whichever order she chose the two. A label that she chose stays.
    """
    attribute = offered.get(spec.column)
    if attribute and spec == _first_division(spec.column, attribute, with_users=False):
        return _first_division(spec.column, attribute, with_users=True)
    return spec


def _divide(
    spec: AttributeSpec, attribute: Attribute, name: str, with_users: bool
) -> dict[str, Any] | None:
    """Draw the controls that divide one attribute. Return its settings if they were changed."""
    if attribute.kind == "labels":
        combined = spec.categories is False  # as in audits that were saved by earlier versions
        unset = "(each combination)" if combined else "(each label in turn)"
        every = [""] if combined or (with_users and attribute.level == "item") else []
        label = widgets.pick(
            "Those with the label",
            every + labels_of(attribute)[:MAX_OPTIONS],
            spec.label or "",
            f"label {name}",
            format_func=lambda label: label or unset,
        )
        return {"label": label or None} if (label or None) != spec.label else None
    is_cut = spec.categories is False or spec.cuts or spec.quantiles
    if attribute.kind == "category" or (holds_provider_ids(spec.column, attribute) and not is_cut):
        return _merge(spec, attribute, name)

    with st.container(horizontal=True):
        hint = "Each cut closes the lower group: 1990 gives “1990 or earlier” and “1991 or later”."
        cuts = typed.numbers(
            "Cut at values",
            spec.cuts,
            f"cuts {name}",
            partial(_can_cut, attribute),
            help=hint,
            width=150,
        )
        quantiles = typed.numbers(
            "or at quantiles",
            spec.quantiles,
            f"quantiles {name}",
            lambda shares: all(0 < share < 1 for share in shares),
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


def _can_cut(attribute: Attribute, cuts: typed.Numbers) -> bool:
    """True if the cuts lie among the values, and are whole numbers where the values are."""
    whole = all(cut % 1 == 0 for cut in cuts)
    if attribute.values is None:
        return whole
    values = attribute.values.dropna()
    if (values % 1 == 0).all():
        return whole and any(values.min() <= cut < values.max() for cut in cuts)
    return all(values.min() <= cut < values.max() for cut in cuts)


def _merge(spec: AttributeSpec, attribute: Attribute, name: str) -> dict[str, Any] | None:
    assert attribute.values is not None
    merged, key = spec.merge or {}, widgets.keyed(name, spec.merge)
    taken = {value for values in merged.values() for value in values}
    free = [
        v for v in attribute.values.value_counts().index[:MAX_OPTIONS].tolist() if v not in taken
    ]
    with st.popover("Merge categories"):
        with st.form(f"merge {key}", border=False):
            title = st.text_input("Name of the merged group", placeholder="A + B")
            values = st.multiselect("Values", free, format_func=_shown)
            if st.form_submit_button("Merge") and values:
                title = title.strip() or " + ".join(map(_shown, values))
                if _folded(title) in {_folded(value) for value in free if value not in values}:
                    raise InputError(
                        f"There is a group {title!r} already. Add it to “Values” to merge it too, "
                        "or give the merged group another name."
                    )
                return {
                    "merge": merged | {title: (*merged.get(title, ()), *values)},
                    "categories": spec.categories,
                }
        if merged and st.button(text.markdown(f"Undo {', '.join(merged)}"), key=f"undo {key}"):
            return {"categories": spec.categories}
    return None


def _shown(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _folded(value: str | float) -> str:
    return str(fold(pa.array([_shown(value)]))[0])


def sizes(dataset: Dataset) -> None:
    def draw() -> Chart:
        groups = make_groups(dataset, session.visit().spec.attribute)
        chart = group_charts.sizes(group_sizes(dataset, groups), groups.name, groups.level)
        if groups.sides is None:
            return chart
        users, items = groups.sides
        more = (
            f" The Exposure page will show what each {users.name} group gets of the "
            f"{len(items.labels)} groups of {items.name}."
        )
        return replace(chart, sentence=chart.sentence + more)

    if session.visit().spec.attribute:
        widgets.chart(draw, "live sizes")
