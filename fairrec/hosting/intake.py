"""From dropped files to a spec: which file plays which role, and a sensible first audit."""

from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Literal, get_args

from fairrec.audit.spec import Spec, System
from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.dataset import Dataset
from fairrec.data.groups import make_groups
from fairrec.data.spec import AttributeSpec, Reading
from fairrec.reading.archives import is_paperwork
from fairrec.reading.columns import Role
from fairrec.reading.propose import propose, propose_outputs
from fairrec.reading.tables import Table, read_table, unpack
from fairrec.steps import Align

Part = Role | Literal["unused"]
PARTS: tuple[Part, ...] = (*get_args(Role), "unused")

READING_BYTES = 8
"""About how much memory reading takes, per byte of text."""

ALIGN_FROM = 1000
"""With fewer ratings there is too little for align to learn from."""


def read_files(
    files: Mapping[str, bytes], reading: Reading, check_memory: Callable[[int], None]
) -> tuple[dict[str, Table], list[str]]:
    """The tables in these files and zips, and why any of a zip's members were passed over."""
    tables, skipped = {}, []
    for file, content in files.items():
        if is_paperwork(file) and len(files) > 1:
            continue
        members = unpack(file, content)
        check_memory(READING_BYTES * sum(map(len, members.values())))
        failures = []
        for member, raw in members.items():
            name = PurePosixPath(member).name
            name = member if name in tables else name
            try:
                tables[name] = read_table(raw, name, reading)
            except InputError as error:
                failures.append(str(error))
        if len(failures) == len(members):
            raise InputError(" ".join(failures[:3]) or f"{file} holds no data.")
        skipped += failures
    return tables, skipped


def part_of(spec: Spec, name: str) -> Part:
    data = spec.data
    parts: dict[Part, object] = {
        "ratings": name == data.ratings,
        "heldout": name == data.heldout,
        "users": name in data.attribute_files("user"),
        "items": name in data.attribute_files("item"),
    }
    parts |= {output.kind: True for output in spec.outputs if output.file == name}
    return next((part for part, is_it in parts.items() if is_it), "unused")


def assign(spec: Spec, name: str, part: Part) -> Spec:
    """The spec with this file in this role, and in no other."""
    data, systems = spec.data, {n: s for n, s in spec.systems.items() if s.file != name}
    changes: dict[str, object] = {"reading": {n: r for n, r in data.reading.items() if n != name}}
    for key in ("ratings", "heldout"):
        old = getattr(data, key)
        changes[key] = name if part == key else None if old == name else old
    for level in ("user", "item"):
        others = tuple(file for file in data.attribute_files(level) if file != name)
        changes[f"{level}s"] = others + (name,) * (part == f"{level}s") or None
    if changes["ratings"] != data.ratings:  # what was said of the old ratings' scale is void
        changes |= dict.fromkeys(["relevant_from", "feedback", "unrated"])
    if not changes["ratings"] and part in ("lists", "scores"):  # the "ratings" were never that
        systems = {title: system for title, system in systems.items() if system.file}
    if part in ("lists", "scores"):
        title = name.split(".")[0][:80] or "mine"
        systems = {title if title not in systems else name[-80:]: System(**{part: name})} | systems
    limits = [limit for limit in spec.limits if limit.system in (None, *systems)]
    return spec.replace(data=data.model_copy(update=changes), systems=systems, limits=limits)


def with_files(spec: Spec, old: Mapping[str, Table], new: Mapping[str, Table]) -> Spec:
    """Give each new file its likely role. One with the name of an old file takes that one's."""
    proposal = Spec(data=propose({**old, **new}))
    if spec.data.ratings and spec.data.ratings == proposal.data.heldout:  # it came before the rest
        spec = assign(spec, spec.data.ratings, "heldout")
    for name, table in new.items():
        part = part_of(proposal, name)
        if name in old and part_of(spec, name) != "unused":
            continue
        if part == "unused":
            part = propose_outputs({name: table}).get(name, part)
        if part not in ("ratings", "heldout") or getattr(spec.data, part) is None:
            spec = assign(spec, name, part)
    return spec


def is_another_data_set(spec: Spec, new: Mapping[str, Table]) -> bool:
    """Whether files that were added bring their own ratings and attributes."""
    own = propose(new)
    return bool(own.ratings and (own.users or own.items) and part_of(spec, own.ratings) == "unused")


def first_audit(spec: Spec, dataset: Dataset) -> Spec:
    """A likely attribute, and unless there are models already, the papers' and their remedy."""
    suggested = [name for name, column in dataset.attributes.items() if column.suggested]
    likely = [names.find(name, suggested) for name in ("gender", "sex", "year", "popularity")]
    for column in filter(None, [*likely, *suggested]):
        try:
            make_groups(dataset, [AttributeSpec(column=column)])
        except InputError:
            continue
        spec = spec.replace(attribute=[AttributeSpec(column=column)])
        break
    if spec.systems or not spec.data.ratings:
        return spec
    systems = list(spec.with_systems().systems.items())
    if spec.attribute and len(dataset.user) >= ALIGN_FROM:
        systems.insert(2, ("aligned", systems[0][1].then(Align())))
    return spec.replace(systems=dict(systems))
