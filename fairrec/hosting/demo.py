"""The demo as an audit. Its link carries the whole spec, so it works on any server."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import cache

from fairrec.audit.spec import Spec
from fairrec.data.demo import demo_frames
from fairrec.data.demo_log import POSITIONS, demo_log
from fairrec.hosting.records import FORMAT, read_spec
from fairrec.hosting.uploads import DeadLink
from fairrec.reading.tables import Table, read_table

MAX_SPEC_BYTES = 20_000

LOG = "log"

_PARTS = {
    "ratings": (True, "ratings"),
    "ratings without bias": (False, "ratings"),
    "users": (True, "users"),
    "items": (True, "items"),
}
FILES = [*_PARTS, LOG]

SPEC = """
data = { ratings = "ratings", users = "users", items = "items" }
attribute = [{ column = "year", cuts = [1990] }]
scan = true

[systems]
standard = { model = "logistic_pmf" }
enhanced = { model = "independent_pmf" }
aligned = { model = "logistic_pmf", steps = [{ kind = "align" }] }
walk = { model = "p3alpha" }
popular = { model = "popular" }
"""


@cache
def table(name: str) -> Table:
    if name == LOG:
        return read_table(demo_log(), name)
    biased, part = _PARTS[name]
    return read_table(demo_frames(biased)[part], name)


def with_log(spec: Spec) -> Spec:
    """The two arms of the demo's log, in the place of a spec's systems."""
    arms = {arm: {"lists": LOG, "where": {"version": arm}} for arm in ("current", "candidate")}
    settings = spec.evaluation.model_copy(update={"baseline": "current", "list_size": POSITIONS})
    return spec.replace(systems=arms, evaluation=settings, limits=())


def encode(spec: Spec) -> str:
    """FORMAT.SPEC, with the spec compressed. A token of format 1 is the second part alone."""
    packed = urlsafe_b64encode(zlib.compress(spec.to_toml().encode(), 9))
    return f"{FORMAT}.{packed.decode().rstrip('=')}"


def decode(token: str) -> Spec:
    number, _, packed = token.rpartition(".")
    written_in = {"": 1, **{str(n): n for n in range(2, FORMAT + 1)}}.get(number)
    if written_in is None:
        raise DeadLink("This demo link is unknown here. It may come from a newer fairrec.")
    try:
        inflater = zlib.decompressobj()
        text = inflater.decompress(urlsafe_b64decode(packed + "=="), MAX_SPEC_BYTES).decode()
        if not inflater.eof:
            raise ValueError("cut short")
    except (ValueError, zlib.error):
        raise DeadLink(
            "This demo link is incomplete. Ask for it again, and copy all of it."
        ) from None
    return read_spec(text, written_in)
