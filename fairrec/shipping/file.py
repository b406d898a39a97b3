"""A remedy's file: versioned JSON that describes items and groups, and no user."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, model_validator

from fairrec import __version__
from fairrec.base import InputError, Settings
from fairrec.shipping.rules import RULES, Codes, Rule

FORMAT = "fairrec-remedy"
VERSION = 1
"""Every earlier version must load, and give the same lists, for ever."""

_AGAIN = "Download it again, or write it with `fairrec audit`."
_MAX_NAME_BYTES = 120
_DEVICES = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")
"""Names that Windows will not give to a file."""


class _UnknownRule(Exception):
    """A file is intact, but has a kind of rule that is not defined here."""


def _as_rule(step: Any) -> Rule:
    if isinstance(step, Rule):
        return step
    if not isinstance(step, dict) or not isinstance(kind := step.get("kind"), str):
        raise ValueError("it has no kind")
    if kind not in RULES:
        raise _UnknownRule(kind)
    return RULES[kind].model_validate(step)


AnyRule = Annotated[SerializeAsAny[Rule], BeforeValidator(_as_rule)]


class Input(Settings):
    """How the audit read the system's candidates. The reranker reads them in the same way."""

    kind: Literal["lists", "scores"]
    scored: bool
    """False if the candidates had only an order, so that the steps saw `score_of_place`."""
    precision: Literal["float32", "float64"]


class RemedyFile(Settings):
    """The content of a remedy's file. Its tables have one entry for each of `items`."""

    made_by: str = f"fairrec {__version__}"
    description: str
    evidence: tuple[str, ...] = ()
    """Sentences that say what the steps achieved for users who were left out of the fit."""
    list_size: int = Field(ge=1, le=10_000)
    input: Input
    user_attribute: str = ""
    user_groups: tuple[str, ...] = ()
    items: tuple[str, ...]
    tie_rank: Codes
    """One rank for each item. Among equal scores, the item with the lower rank comes first."""
    steps: tuple[AnyRule, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sizes = {len(self.tie_rank), len(set(self.items)), *(rule.items for rule in self.steps)}
        if sizes - {None, len(self.items)}:
            raise ValueError("its tables do not have one entry for each item")
        if any(rule.user_groups not in (0, len(self.user_groups)) for rule in self.steps):
            raise ValueError("its tables do not have one entry for each group of users")
        return self

    def to_json(self) -> str:
        """Return the file's text, with one key on each line and the readable keys first."""
        content = {"format": FORMAT, "version": VERSION} | self.model_dump(mode="json")
        content["sha256"] = _checksum(json.dumps(content))
        lines = (f" {json.dumps(key)}: {_compact(value)}" for key, value in content.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "The file") -> Self:
        """Parse a file's text. If it is damaged or too new, raise `InputError` about `name`."""
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            raise InputError(
                f"{name} is damaged, or is not a remedy: it is not whole JSON. {_AGAIN}"
            ) from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError(f"{name} is not a remedy that fairrec wrote. {_AGAIN}")
        if type(version := content.get("version")) is not int or version < 1:
            raise InputError(f"{name} is damaged: it has no version. {_AGAIN}")
        if version > VERSION:
            raise InputError(
                f"{name} comes from a newer fairrec: its format is version {version}, and fairrec "
                f"{__version__} reads up to version {VERSION}. Upgrade fairrec."
            )
        if content.pop("sha256", None) != _checksum(json.dumps(content)):
            raise InputError(
                f"{name} is damaged, or was edited: it does not match its checksum. {_AGAIN}"
            )
        del content["format"], content["version"]
        try:
            return cls.model_validate(content)
        except _UnknownRule as kind:
            raise InputError(
                f"{name} has a step of the kind {str(kind)!r}, which fairrec {__version__} does "
                "not know. Upgrade to the version that wrote the file."
            ) from None
        except ValidationError as error:
            mistake = error.errors()[0]
            place, cause = ".".join(map(str, mistake["loc"])), mistake["msg"]
            cause = f"{place}{': ' * bool(place)}{cause.removeprefix('Value error, ')}"
            raise InputError(f"{name} is damaged: {cause}. {_AGAIN}") from None


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _checksum(text: str) -> str:
    """Hash JSON by its content, so that spacing, the order of keys and 1 for 1.0 do not matter."""
    canonical = json.dumps(json.loads(text, parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def file_names(systems: Iterable[str]) -> dict[str, str]:
    """Name each system's file so that it is safe on any disk, and differs in more than case.

    >>> list(file_names(["mine + balance", "../../x", "X", "nul", "?"]).values())
    ['mine_balance.json', 'x.json', 'X_2.json', 'nul_.json', 'remedy.json']
    """
    names: dict[str, str] = {}
    for system in systems:
        stem = re.sub(r"[^\w.-]+", "_", system).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        stem = re.sub(r"^[._-]+|[._]+$", "", stem) or "remedy"
        first, dot, rest = stem.partition(".")
        stem = first + "_" * bool(_DEVICES.fullmatch(first)) + dot + rest
        taken = {name.casefold() for name in names.values()}
        options = (
            f"{stem}_{n}.json" if n > 1 else f"{stem}.json" for n in range(1, len(taken) + 2)
        )
        names[system] = next(name for name in options if name.casefold() not in taken)
    return names
