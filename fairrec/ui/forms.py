"""Controls made from settings' own fields, so that a new model or step needs no page edits."""

from collections.abc import Collection
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import streamlit as st
from pydantic.fields import FieldInfo

from fairrec.base import Settings
from fairrec.ui.widgets import keyed


def fields(
    kind: type[Settings], current: Settings | None, name: str, only: Collection[str] | None = None
) -> dict[str, Any]:
    """Draw a control for each described field, or `only` some. Return the unvalidated values."""
    described = {
        key: field
        for key, field in kind.model_fields.items()
        if field.description and (only is None or key in only)
    }
    start = dict(current) if type(current) is kind and current is not None else {}
    values = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for key, field in described.items():
            value = start.get(key, field.default)
            values[key] = _control(key, field, value, keyed(f"{name} {kind.__name__} {key}", value))
    return values


def _control(name: str, field: FieldInfo, value: Any, key: str) -> Any:
    kinds, label = _kinds(field.annotation), name.replace("_", " ").capitalize()
    common: dict[str, Any] = {"key": key, "help": field.description}
    if bool in kinds:
        return st.checkbox(label, value, **common)
    if int in kinds:
        return st.number_input(label, value=value, step=1, width=150, **common)
    if float in kinds:
        start = float(value) if isinstance(value, int | float) else None
        empty = "auto" if "auto" in kinds else "not set"
        number = st.number_input(
            label, value=start, format="%g", placeholder=empty, width=150, **common
        )
        return field.default if number is None else number
    options = [kind for kind in kinds if isinstance(kind, str)]
    options += [] if value in options else [value]
    return st.selectbox(
        label,
        options,
        options.index(value),
        lambda v: v if isinstance(v, str) else "as given",
        width=150,
        **common,
    )


def _kinds(annotation: Any) -> list[Any]:
    """List the types and literal values that an annotation allows."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [kind for part in parts if part is not NoneType for kind in _kinds(part)]
    if origin is Annotated:
        return _kinds(parts[0])
    return list(parts) if origin is Literal else [annotation]
