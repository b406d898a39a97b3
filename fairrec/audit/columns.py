"""The further columns that measuring uses: users' controls, and items' labels."""

import numpy as np
import pandas as pd

from fairrec.audit.study import Study
from fairrec.base import InputError
from fairrec.data.groups import find_attribute
from fairrec.metrics.grouping import Control
from fairrec.sparse import Rows

MAX_CONTROL_LEVELS = 100


def controls(study: Study) -> list[Control]:
    """The columns of `[evaluation] controls`. Activity is always held equal, so it adds none."""
    dataset, found = study.dataset, []
    compared = {find_attribute(dataset, spec.column) for spec in study.attributes}
    for name in dict.fromkeys(find_attribute(dataset, c) for c in study.evaluation.controls):
        column = dataset.attributes[name]
        if column.level != "user":
            raise InputError(f"A control describes users, and {name!r} describes {column.level}s.")
        if name in compared:
            raise InputError(
                f"{name!r} is both the attribute and a control, which would explain every "
                "difference away. Remove it from the controls."
            )
        if column.values is None:
            continue
        if not isinstance(column.values.dtype, pd.CategoricalDtype):
            found.append(Control(name, column.values.to_numpy(float)))
        elif (levels := column.values.nunique()) <= MAX_CONTROL_LEVELS:
            found.append(Control(name, column.values.cat.codes.to_numpy()))
        else:
            raise InputError(
                f"The control {name!r} has {levels:,} values, and the limit is "
                f"{MAX_CONTROL_LEVELS}. Choose a coarser column."
            )
    return found


def diversity_column(study: Study) -> str | None:
    """What intra-list diversity is measured over: as chosen, or the likeliest column of items."""
    columns = study.dataset.attributes
    textual = [
        n for n, c in columns.items() if c.level == "item" and c.kind in ("labels", "category")
    ]
    if (chosen := study.evaluation.diversity_by) is None:
        suggested = (name for name in textual if columns[name].suggested)
        return min(suggested, key=lambda name: columns[name].kind != "labels", default=None)
    name = find_attribute(study.dataset, chosen)
    if columns[name].level != "item" or columns[name].values is None:
        raise InputError(f"diversity_by needs a column of the items, and {name!r} is none.")
    return name


def labels_of_items(study: Study) -> Rows | None:
    """Each item's labels in that column, as codes. A plain value is one label."""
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
    each = [*sets, []]
    members = np.fromiter((label for n in cell.tolist() for label in each[n]), np.int32)
    return Rows(np.r_[0, np.array([*map(len, each)])[cell].cumsum()], members)
