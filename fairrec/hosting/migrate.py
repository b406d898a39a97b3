"""Specs that earlier releases stored, in today's terms. A saved audit keeps its meaning."""

from typing import Any

from fairrec.data import names
from fairrec.data.divide import PROVIDERS


def from_format_1(spec: dict[str, Any]) -> dict[str, Any]:
    """The TOML table of format 2 for one that fairrec 0.1.0 put in a link, a demo link or a bundle.

    The table is not validated yet, and may come from anyone. It is not changed in place.
    """
    if isinstance(data := spec.get("data"), dict):
        spec = spec | {"data": _with_its_stray_text(_with_its_zeros(data))}
    systems = spec.get("systems") or _default_systems(bool(spec.get("attribute")), data)
    if not isinstance(systems, dict) or not systems:
        return dict(spec)
    return spec | {"systems": {name: _with_its_model(system) for name, system in systems.items()}}


def from_format_2(spec: dict[str, Any]) -> dict[str, Any]:
    """The TOML table of format 3. Format 2 knew no logs, providers or overlapping labels."""
    return _with_its_groups(_with_plain_lists(spec))


def _with_its_groups(spec: dict[str, Any]) -> dict[str, Any]:
    """Numbers under a name such as `seller_id` were cut, and a cell of labels was one category.

    The latter has changed only beside another attribute.
    """
    attributes = spec.get("attribute")
    if not isinstance(attributes, list) or not all(isinstance(a, dict) for a in attributes):
        return spec

    def kept(attribute: dict[str, Any]) -> dict[str, Any]:
        affected = len(attributes) > 1 or names.matching(PROVIDERS, [str(attribute.get("column"))])
        is_undivided = not any(value for key, value in attribute.items() if key != "column")
        return attribute | {"categories": False} if affected and is_undivided else attribute

    return spec | {"attribute": list(map(kept, attributes))}


def _with_plain_lists(spec: dict[str, Any]) -> dict[str, Any]:
    """Lists are no log, whatever times or clicks stand beside them."""
    systems, data = spec.get("systems"), spec.get("data", {})
    if not isinstance(systems, dict) or not isinstance(data, dict):
        return spec
    for system in systems.values():
        if isinstance(system, dict):
            data = _with_reading(data, system.get("lists"), log=False)
    return spec | {"data": data}


def _with_its_zeros(data: dict[str, Any]) -> dict[str, Any]:
    """0.1.0 took a 0 for a rating without asking, however common it was."""
    return _with_reading(data, data.get("ratings") or data.get("heldout"), zero_is_rating=True)


def _with_its_stray_text(data: dict[str, Any]) -> dict[str, Any]:
    """In 0.1.0, one cell of text among an attribute's numbers made categories of them all."""
    for files in (data.get(role) for role in ("ratings", "heldout", "users", "items")):
        for file in files if isinstance(files, list) else [files]:
            data = _with_reading(data, file, keep_stray_text=True)
    return data


def _with_reading(data: dict[str, Any], file: Any, **settings: bool) -> dict[str, Any]:
    readings = data.get("reading", {})
    if not isinstance(file, str) or not isinstance(readings, dict):
        return data
    if not isinstance(reading := readings.get(file, {}), dict):
        return data
    return data | {"reading": readings | {file: reading | settings}}


def _default_systems(has_attribute: bool, data: Any) -> dict[str, Any]:
    """What 0.1.0 ran for a spec that named no system."""
    if not isinstance(data, dict) or not data.get("ratings"):
        return {}
    models = {"standard": "logistic_pmf", "enhanced": "independent_pmf", "walk": "p3alpha"}
    if not has_attribute:
        del models["enhanced"]
    return {name: {"model": model} for name, model in models.items()}


def _with_its_model(system: Any) -> Any:
    """0.1.0 had only the paper's variant of the independence-enhanced model."""
    if isinstance(system, dict) and system.get("model") == "independent_pmf":
        return {"parameters": "per_group"} | system
    return system
