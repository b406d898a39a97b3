"""The further columns that measuring uses: users' controls, and items' labels."""

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrec.audit.study import Study
from fairrec.base import InputError, PublicError
from fairrec.data.dataset import Attribute, Dataset
from fairrec.data.groups import find_attribute
from fairrec.sparse import Rows
from fairrec.stats.regression import Control

MAX_CONTROL_LEVELS = 100


def control_options(dataset: Dataset) -> list[str]:
    """List the columns that can be controls."""
    return [
        name
        for name, column in dataset.attributes.items()
        if column.level == "user"
        and column.values is not None
        and _levels(column) <= MAX_CONTROL_LEVELS
    ]


def diversity_options(dataset: Dataset) -> list[str]:
    """List the columns that intra-list diversity can be measured over."""
    columns = dataset.attributes.items()
    return [
        name for name, column in columns if column.level == "item" and column.values is not None
    ]


def _levels(column: Attribute) -> int:
    """Count a column's categories. A column of numbers has 0."""
    values = column.values
    return values.nunique() if values is not None and values.dtype == "category" else 0


def controls(study: Study) -> list[Control]:
    """The columns of `[evaluation] controls`. Activity is always held equal, so it adds none."""
    dataset, found = study.dataset, []
    compared = {find_attribute(dataset, spec.column) for spec in study.attributes}
    for name in dict.fromkeys(find_attribute(dataset, c) for c in study.evaluation.controls):
        column = dataset.attributes[name]
        if column.level != "user":
            raise PublicError(f"A control describes users, and {name!r} describes {column.level}s.")
        if name in compared:
            raise PublicError(
                f"{name!r} is both the attribute and a control, which would explain every "
                "difference away. Remove it from the controls."
            )
        if column.values is None:
            continue
        if not (levels := _levels(column)):
            found.append(Control(name, column.values.to_numpy(float, na_value=np.nan)))
        elif levels <= MAX_CONTROL_LEVELS:
            found.append(Control(name, column.values.cat.codes.to_numpy()))
        else:
            raise InputError(
                f"The control {name!r} has {levels:,} values, and the limit is "
                f"{MAX_CONTROL_LEVELS}. Choose a coarser column."
            )
    return found


def diversity_column(study: Study) -> str | None:
    """Choose the column for intra-list diversity: the named one, or else the likeliest."""
    columns = study.dataset.attributes
    textual = [
        n for n, c in columns.items() if c.level == "item" and c.kind in ("labels", "category")
    ]
    if (chosen := study.evaluation.diversity_by) is None:
        suggested = (name for name in textual if columns[name].suggested)
        return min(suggested, key=lambda name: columns[name].kind != "labels", default=None)
    name = find_attribute(study.dataset, chosen)
    if name not in diversity_options(study.dataset):
        raise PublicError(f"diversity_by needs a column of the items, and {name!r} is none.")
    return name


def labels_of_items(study: Study) -> Rows | None:
    """Encode each item's labels in that column. A plain value counts as one label."""
    if (name := diversity_column(study)) is None:
        return None
    column = study.dataset.attributes[name]
    assert column.values is not None
    cell, distinct = pd.factorize(column.values)
    codes: dict[str, int] = {}
    sets = []
    for value in map(str, distinct.tolist()):
        parts = value.split("|") if column.kind == "labels" else [value]
        labels = filter(None, (part.strip().casefold() for part in parts))
        sets.append(sorted({codes.setdefault(label, len(codes)) for label in labels}))
    own = pa.array([*sets, []], pa.list_(pa.int32())).take(cell % (len(sets) + 1))
    return Rows(own.offsets.to_numpy().astype(np.int64), own.flatten().to_numpy().copy())
