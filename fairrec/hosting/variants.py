"""Words that tell one link of an audit from another."""

from collections.abc import Iterator

from fairrec.audit.spec import Spec
from fairrec.hosting.uploads import Saved


def summary(saved: Saved) -> str:
    """Such as "ratings.csv, users.csv · by gender · standard, walk"."""
    spec = saved.spec
    parts = [", ".join(spec.files() or saved.tables), _grouping(spec), ", ".join(spec.systems)]
    return " · ".join(filter(None, parts))


def difference(variant: Saved, latest: Saved) -> str:
    """How a variant differs from the latest, such as "by age; without “walk”; list size 5"."""
    return "; ".join(_differences(variant, latest)) or "the same settings"


def _differences(variant: Saved, latest: Saved) -> Iterator[str]:
    this, other = variant.spec, latest.spec
    files = list(_membership(dict(variant.tables), dict(latest.tables)))
    yield from files
    if this.data != other.data and not files:
        yield "files read differently"
    if this.attribute != other.attribute:
        yield _grouping(this) or "no groups"
    yield from _membership(dict(this.with_systems().systems), dict(other.with_systems().systems))
    for key in sorted(Spec.model_fields.keys() - {"data", "attribute", "systems", "evaluation"}):
        if getattr(this, key) != getattr(other, key):
            yield f"other {key}"
    for key, value in this.evaluation:
        if value != getattr(other.evaluation, key):
            yield f"{key.replace('_', ' ')} {'not set' if value in (None, ()) else value}"


def _membership(these: dict[str, object], others: dict[str, object]) -> Iterator[str]:
    ways = {
        "with": [name for name in these if name not in others],
        "without": [name for name in others if name not in these],
        "another": [name for name in these if others.get(name, these[name]) != these[name]],
    }
    for way, names in ways.items():
        if names:
            yield f"{way} {', '.join(f'“{name}”' for name in names)}"


def _grouping(spec: Spec) -> str:
    parts = []
    for attribute in spec.attribute:
        cuts = ", ".join(f"{cut:g}" for cut in attribute.cuts or attribute.quantiles or ())
        way = attribute.label or ", ".join(attribute.merge or ()) or (cuts and f"cut at {cuts}")
        way = attribute.only or way
        parts.append(f"{attribute.column} ({way})" if way else attribute.column)
    return f"by {' and '.join(parts)}" if parts else ""
