"""From dropped files to a spec: which file plays which role, and a sensible first audit."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from fairrec.audit import logs
from fairrec.audit.spec import Evaluation, Scan, Spec, System
from fairrec.base import InputError
from fairrec.data import names, wording
from fairrec.data.dataset import Dataset
from fairrec.data.question import Question
from fairrec.data.spec import AttributeSpec, Reading
from fairrec.hosting import originals
from fairrec.hosting.budget import Reserve
from fairrec.hosting.originals import Original
from fairrec.reading.archives import is_not_data
from fairrec.reading.columns import PROFILES, Role
from fairrec.reading.grids import NoRows
from fairrec.reading.propose import propose, propose_outputs
from fairrec.reading.tables import Table
from fairrec.steps import Align

FileRole = Role | Literal["unused"]
FILE_ROLES: tuple[FileRole, ...] = (*get_args(Role), "unused")

_DATA_ROLES = ("ratings", "heldout", "users", "items")

ALIGN_FROM = 1000
"""With fewer ratings there is too little for align to learn from."""

_LONGEST_FILE_NAME = 255
_COPY = re.compile(r"(?i)( ?\(\d+\)|( -)? copy( \d+)?)(?=(\.\w+)*(/|$))")
"""What a browser or a file manager adds to a name that is taken."""


class Refusal(NamedTuple):
    """Why a table could not be read, and the reading option that may help."""

    cause: str
    setting: str = ""

    @classmethod
    def of(cls, error: InputError) -> "Refusal":
        return cls(error.cause, error.setting) if isinstance(error, Question) else cls(str(error))


@dataclass
class Receipt:
    """What became of some uploaded files, besides the tables that they gave."""

    originals: dict[str, Original] = field(default_factory=dict)
    refusals: dict[str, Refusal] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    """Empty sheets, READMEs and the like."""


class NothingRead(InputError):
    """None of the uploaded files gave a table."""

    def __init__(self, receipt: Receipt) -> None:
        causes = [refusal.cause for refusal in receipt.refusals.values()]
        super().__init__(" ".join(causes[:3]) or f"No data is in {', '.join(receipt.passed_over)}.")
        self.receipt = receipt


def read_files(
    files: Mapping[str, bytes], reading: Reading | None, reserve: Reserve
) -> tuple[dict[str, Table], Receipt]:
    """The tables in these files, zips and workbooks. One that is refused stops no other."""
    receipt = Receipt(passed_over=[name for name in files if is_not_data(name) and len(files) > 1])
    data = {name: content for name, content in files.items() if name not in receipt.passed_over}
    found: dict[str, Original] = {}
    for file, upload in originals.group(data).items():
        try:
            for name, original in originals.split(file, upload, reserve).items():
                found[free_name(name, found)] = original
        except InputError as error:
            receipt.refusals[file] = Refusal.of(error)
    tables: dict[str, Table] = {}
    for name, original in found.items():
        held = sum(table.cells.nbytes for table in tables.values())
        try:
            claim = originals.claims_on(reserve, held)
            tables[name] = original.read(name, reading or Reading(), claim)
        except InputError as error:
            if isinstance(error, NoRows) and original.sheet:
                receipt.passed_over.append(name)
            else:
                receipt.refusals[name] = Refusal.of(error)
            if not isinstance(error, Question):  # No reading option could help.
                continue
        receipt.originals[name] = original
    if not tables:
        raise NothingRead(receipt)
    return tables, receipt


def free_name(name: str, taken: Collection[str]) -> str:
    """A file's name, or if that is taken, `users (2).csv`."""
    if name not in taken:
        return name
    original = _COPY.sub("", name)
    stem, dot, ending = original.partition(".")
    return wording.free_name(stem, {original, *taken}, dot + ending, _LONGEST_FILE_NAME)


def role_of(spec: Spec, name: str) -> FileRole:
    data = spec.data
    roles: dict[FileRole, object] = {
        "ratings": name == data.ratings,
        "heldout": name == data.heldout,
        "users": name in data.attribute_files("user"),
        "items": name in data.attribute_files("item"),
    }
    roles |= {output.kind: True for output in spec.outputs if output.file == name}
    return next((role for role, is_it in roles.items() if is_it), "unused")


def assign(spec: Spec, name: str, role: FileRole) -> Spec:
    """The spec with this file in this role, and in no other.

    What she has set stays: the threshold, and the columns of this file and of any that it replaces.
    """
    data, changes = spec.data, {}
    for key in ("ratings", "heldout"):
        old = getattr(data, key)
        changes[key] = name if role == key else None if old == name else old
    for side in ("user", "item"):
        others = tuple(file for file in data.attribute_files(side) if file != name)
        changes[f"{side}s"] = others + (name,) * (role == f"{side}s") or None
    systems = {title: system for title, system in spec.systems.items() if system.file != name}
    if role in ("lists", "scores"):
        if not changes["ratings"]:  # With nothing to train on, no built-in model can run.
            systems = {title: system for title, system in systems.items() if system.file}
        source: dict[str, Any] = {"lists": None, "scores": None, role: name}
        own = {t: s.model_copy(update=source) for t, s in spec.systems.items() if s.file == name}
        uploaded = {title: system for title, system in systems.items() if system.file}
        own = own or {wording.free_name(_title(name), systems): System(**source)}
        systems = uploaded | own | systems
    return with_systems(spec, systems).replace(data=data.model_copy(update=changes))


def without_reading(spec: Spec, name: str) -> Spec:
    """The spec with nothing said of this file's columns."""
    reading = {file: how for file, how in spec.data.reading.items() if file != name}
    return spec.replace(data=spec.data.model_copy(update={"reading": reading}))


def split_systems(spec: Spec, file: str, column: str, values: Sequence[str]) -> Spec:
    """Each system of the file becomes one for each value of the column that tells them apart."""
    systems: dict[str, System] = {}
    for title, system in spec.systems.items():
        if system.file != file or column in (system.where or {}):
            systems[wording.free_name(title, systems)] = system
            continue
        for value in values:
            where = (system.where or {}) | {column: value}
            name = f"{title} {value}" if system.steps or system.where else value
            taken = {*systems, *spec.systems} - {title}
            systems[wording.free_name(name, taken)] = system.model_copy(update={"where": where})
    return with_systems(spec, systems)


def with_files(spec: Spec, old: Mapping[str, Table], new: Mapping[str, Table]) -> Spec:
    """Give each new file its likely role, unless another file has that role already."""
    for name, role in _likely_roles(old, new).items():
        if role not in ("ratings", "heldout") or getattr(spec.data, role) is None:
            spec = assign(spec, name, role)
    return spec


def rivals(spec: Spec, old: Mapping[str, Table], new: Mapping[str, Table]) -> dict[str, str]:
    """For each new file that may be meant to replace an old one, the name of that one.

    It has the same name or that of a copy, or it would bring the same columns in the same role.
    """
    found: dict[str, str] = {}
    for name, table in new.items():
        free = [other for other in old if other not in found.values()]
        alike = [other for other in free if _COPY.sub("", other) == _COPY.sub("", name)]
        if not alike and (role := _likely_roles({}, {name: table})[name]) in _DATA_ROLES:
            same_role = (other for other in free if role_of(spec, other) == role)
            alike = [other for other in same_role if _share_columns(old[other], table, role)]
        if alike:
            found[name] = max(alike, key=lambda other: role_of(spec, other) != "unused")
    return found


def is_a_data_set(tables: Mapping[str, Table]) -> bool:
    """Whether files bring their own ratings and attributes."""
    own = propose(tables)
    return bool(own.ratings and (own.users or own.items))


def in_place_of(spec: Spec, rivals: Mapping[str, str]) -> Spec:
    """Each new file with its rival's role, columns and systems. The rivals become unused."""
    successors = {old: new for new, old in rivals.items()}
    return spec.renamed(lambda file: successors.get(file, file))


def _likely_roles(old: Mapping[str, Table], new: Mapping[str, Table]) -> dict[str, FileRole]:
    proposal, outputs = Spec(data=propose({**old, **new})), propose_outputs({**old, **new})
    return {name: outputs.get(name) or role_of(proposal, name) for name in new}


def _share_columns(old: Table, new: Table, role: FileRole) -> bool:
    """Files of pairs have all the same columns; files of attributes, one besides their id."""
    ours, theirs = (set(map(names.plain, table.cells.column_names)) for table in (old, new))
    return len(ours & theirs) > 1 if role in PROFILES else ours == theirs


def _title(file: str) -> str:
    """A name for the system in a file: the file's own, or that of its sheet or folder."""
    titles = (re.split(r"[.*]", piece)[0].strip(" -_") for piece in reversed(file.split("/")))
    return next((title.strip() for title in titles if title not in ("", "part")), "mine")


def with_systems(spec: Spec, systems: dict[str, System]) -> Spec:
    """The spec with these systems, and with no limit or baseline that names another."""
    limits = [limit for limit in spec.limits if limit.system in (None, *systems)]
    evaluation = spec.evaluation
    if evaluation.baseline not in (None, *systems):
        evaluation = evaluation.model_copy(update={"baseline": None})
        limits = [limit for limit in limits if not limit.change]
    return spec.replace(systems=systems, limits=limits, evaluation=evaluation)


def with_list_size(spec: Spec, size: int) -> Spec:
    return spec.replace(evaluation=spec.evaluation.model_copy(update={"list_size": size}))


def sized_for_logs(spec: Spec, dataset: Dataset) -> Spec:
    """If the list size is still the default, one at which every position of a new log counts."""
    size, depth = spec.evaluation.list_size, logs.depth(dataset)
    return with_list_size(spec, depth) if depth > size == Evaluation().list_size else spec


def first_audit(spec: Spec, dataset: Dataset) -> Spec:
    """A scan until an attribute is chosen, and the default models unless there are systems."""
    if not spec.attribute and spec.scan is None:
        spec = spec.replace(scan=Scan())
    if spec.systems or not spec.data.ratings:
        return spec
    return spec.replace(systems=_default_systems(spec, dataset))


def with_attribute(spec: Spec, dataset: Dataset, attribute: Sequence[AttributeSpec]) -> Spec:
    """The spec with these groups. If its systems are the default ones, they stay the default."""
    new = spec.replace(attribute=attribute)
    if spec.data.ratings and spec.systems == _default_systems(spec, dataset):
        return new.replace(systems=_default_systems(new, dataset))
    return new


def _default_systems(spec: Spec, dataset: Dataset) -> dict[str, System]:
    """With an attribute, these include the paper's remedy and ours."""
    systems = list(Spec(attribute=spec.attribute).with_systems().systems.items())
    if spec.attribute and len(dataset.user) >= ALIGN_FROM:
        systems.insert(2, ("aligned", systems[0][1].then(Align())))
    return dict(systems)
