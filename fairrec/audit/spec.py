"""The audit spec: everything that decides a result, as one object that round-trips through TOML."""

import re
import tomllib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, TypeVar, Union

import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from fairrec.audit.own import OwnModel
from fairrec.base import InputError, Level, Settings
from fairrec.data.spec import AttributeSpec, DataSpec, OutputSpec
from fairrec.data.wording import MAX_NAME
from fairrec.models import MODELS
from fairrec.models.scorer import Model
from fairrec.registry import METRICS
from fairrec.steps import STEPS
from fairrec.steps.step import Step

MAX_SYSTEMS = 24
MAX_STEPS = 6
MIN_RESAMPLES = 100
MAX_DEPTH, MAX_DIGITS = 16, 18
"""The limits on a TOML file's nesting, and on the digits of its whole numbers."""

DEFAULT_MODELS = {
    "standard": "logistic_pmf",
    "enhanced": "independent_pmf",
    "walk": "p3alpha",
    "popular": "popular",
}
S = TypeVar("S", bound=Settings)

if TYPE_CHECKING:
    AnyModel: TypeAlias = Model
    AnyStep: TypeAlias = Step
else:
    AnyModel = Annotated[Union[*MODELS.values(), OwnModel], Field(discriminator="model")]
    AnyStep = Annotated[Union[*STEPS.values()], Field(discriminator="kind")]

Columns = Annotated[tuple[str, ...], BeforeValidator(lambda c: [c] if isinstance(c, str) else c)]
"""One column's name, or several."""


class Evaluation(Settings):
    split: Literal["random", "time"] = Field("random", description="Random folds, or by time")
    folds: int = Field(5, ge=2, le=20, description="Number of random folds")
    heldout_share: float = Field(0.2, gt=0, lt=1, description="The latest share, if split by time")
    list_size: int = Field(10, ge=1, le=200, description="Items in each user's list")
    seed: int = Field(0, ge=0, lt=2**31, description="Decides folds, starts and resamples")
    resamples: int = Field(1000, ge=0, le=5000, description="For intervals and findings; 0: none")
    try_remedies: bool = Field(True, description="Measure a remedy for a finding that has none")
    margin: float = Field(0.05, gt=0, lt=1, description="The least difference that makes a finding")
    controls: Columns = Field((), max_length=10)
    """Columns of users at equal values of which groups are compared, besides activity."""
    diversity_by: str | None = None
    """The column of items that intra-list diversity is measured over."""
    baseline: str | None = None
    """The system that the others are compared with."""
    period: Literal["day", "week", "month"] | None = None
    """What a log is cut into. By default, whichever suits its span."""

    @field_validator("resamples")
    @classmethod
    def _enough(cls, count: int) -> int:
        if 0 < count < MIN_RESAMPLES:
            raise ValueError(
                f"a 95% interval needs at least {MIN_RESAMPLES} resamples; 0 turns them off"
            )
        return count


class Scan(Settings):
    """Check every group that these attributes make, without being told where to look."""

    columns: Columns | None = Field(None, min_length=1)
    """By default, every usable attribute of users and items."""
    depth: Literal[1, 2] = 2
    """With 2, the intersections of two attributes too."""


class System(Settings):
    """A model or an uploaded file, followed by steps. In TOML the model's settings lie flat."""

    model: AnyModel | None = None
    lists: str | None = None
    scores: str | None = None
    where: dict[str, str | bool | int | float] | None = None
    """The rows of the file that belong to this system: a value for each of some columns."""
    steps: tuple[AnyStep, ...] = Field((), max_length=MAX_STEPS)

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        if sum(table.get(key) is not None for key in ("model", "lists", "scores")) != 1:
            raise ValueError("a system needs exactly one of model, lists and scores")
        if table.get("model") is not None and table.get("where"):
            raise ValueError("where picks rows of a lists or scores file, and a model has none")
        if not isinstance(table.get("model"), str):
            return table
        settings = {key: value for key, value in table.items() if key != "steps"}
        return {"model": settings, "steps": table.get("steps", ())}

    @model_serializer(mode="wrap")
    def _flatten(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        table = dump(self)
        return (table.pop("model", None) or {}) | {key: v for key, v in table.items() if v}

    @property
    def file(self) -> str | None:
        return self.lists or self.scores

    @property
    def is_own(self) -> bool:
        """Whether it is the user's recommender: uploaded, or her own object."""
        return bool(self.file) or isinstance(self.model, OwnModel)

    @property
    def output(self) -> OutputSpec | None:
        """The key of an uploaded system's rows in `Dataset.outputs`."""
        if self.file is None:
            return None
        where = sorted((column, str(value)) for column, value in (self.where or {}).items())
        return OutputSpec(self.file, "lists" if self.lists else "scores", tuple(where))

    @property
    def uses_groups(self) -> bool:
        return any(part.uses_groups for part in (self.model, *self.steps) if part)

    @property
    def calibrated(self) -> bool:
        """Whether its scores mean the same for every user."""
        return self.model is None or self.model.calibrated

    def then(self, step: Step) -> Self:
        return self.model_copy(update={"steps": (*self.steps, step)})

    def for_attribute_of(self, level: Level) -> Self:
        """Fill in the model's defaults for an attribute of users, items or ratings."""
        return self.model_copy(update={"model": self.model and self.model.for_attribute_of(level)})

    def remedies(self, base: "System") -> bool:
        """Whether this system is `base` with something added."""
        sources = (self.model, self.model.baseline()) if self.model else (None,)
        same_source = base.model in sources and base.output == self.output
        return same_source and self != base and self.steps[: len(base.steps)] == base.steps

    @property
    def title(self) -> str:
        """A name that says what the system is made of, with no settings."""
        return " → ".join(title for title, _ in self._parts())

    def describe(self) -> str:
        return " → ".join(title + _shown(settings) for title, settings in self._parts())

    def _parts(self) -> list[tuple[str, Settings | None]]:
        uploaded = f"Uploaded {'lists' if self.lists else 'scores'}"
        source = self.model.title if self.model else uploaded
        return [(source, self.model), *((step.title, step) for step in self.steps)]


def _shown(settings: Settings | None) -> str:
    values = settings.model_dump(exclude_defaults=True) if settings else {}
    # A table's keys may name groups that a guest must not see.
    values = {k: "given shares" if isinstance(v, dict) else v for k, v in values.items()}
    pairs = [f"{k} = {v:g}" if isinstance(v, float) else f"{k} = {v}" for k, v in values.items()]
    return f" ({', '.join(pairs)})" if pairs else ""


class Limit(Settings):
    """A bound on a metric. With no `system` it holds for every system."""

    system: str | None = None
    metric: str
    group: str = ""
    min: float | None = None
    max: float | None = None
    change: bool = False
    """Whether it bounds the change from the baseline. Then the whole interval must be outside."""

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if self.metric not in METRICS:
            close = get_close_matches(self.metric.lower(), METRICS) or ["auc", "ks", "ndcg", "mil"]
            raise ValueError(f"there is no metric {self.metric!r}; try {', '.join(close)}")
        if self.min is None and self.max is None:
            raise ValueError("a limit needs min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class Spec(Settings):
    data: DataSpec = Field(default_factory=DataSpec)
    attribute: tuple[AttributeSpec, ...] = ()
    scan: Scan | None = None
    evaluation: Evaluation = Field(default_factory=Evaluation)
    systems: dict[str, System] = Field(default_factory=dict, max_length=MAX_SYSTEMS)
    limits: tuple[Limit, ...] = ()

    @field_validator("attribute", "limits", mode="before")
    @classmethod
    def _one_or_many(cls, tables: Any) -> Any:
        return [tables] if isinstance(tables, Mapping) else tables

    @field_validator("scan", mode="before")
    @classmethod
    def _on_or_off(cls, table: Any) -> Any:
        return ({} if table else None) if isinstance(table, bool) else table

    @model_validator(mode="after")
    def _names(self) -> Self:
        if any(not 0 < len(name.strip()) <= MAX_NAME for name in self.systems):
            raise ValueError(f"a system's name needs 1 to {MAX_NAME} characters")
        for limit in self.limits:
            if limit.system is not None and limit.system not in self.with_systems().systems:
                raise ValueError(f"a limit names the system {limit.system!r}, and there is none")
        baseline = self.evaluation.baseline
        if baseline is not None and baseline not in self.with_systems().systems:
            raise ValueError(f"the baseline is the system {baseline!r}, and there is none")
        if baseline is None and any(limit.change for limit in self.limits):
            raise ValueError("a limit on a change needs [evaluation] baseline")
        return self

    @property
    def outputs(self) -> dict[OutputSpec, str]:
        """Each distinct output of the uploaded systems, and the file that holds it."""
        return {s.output: s.output.file for s in self.systems.values() if s.output}

    def files(self) -> list[str]:
        return list(dict.fromkeys([*self.data.files(), *self.outputs.values()]))

    def with_systems(self) -> Self:
        """Copy this spec, and give it the default systems if it names none."""
        if self.systems:
            return self
        models = dict(DEFAULT_MODELS)
        if not self.attribute:
            del models["enhanced"]
        systems = {name: System.model_validate({"model": model}) for name, model in models.items()}
        return self.model_copy(update={"systems": systems})

    def replace(self, **tables: Any) -> "Spec":
        """Make a validated copy with some top-level tables replaced.

        A baseline goes when its system does, and limits on a change go with the baseline.
        """
        new, settings = dict(self) | tables, tables.get("evaluation", self.evaluation)
        if self.evaluation.baseline and isinstance(settings, Evaluation):
            if "systems" in tables and settings.baseline not in tables["systems"]:
                settings = new["evaluation"] = settings.model_copy(update={"baseline": None})
            if settings.baseline is None:
                new["limits"] = [limit for limit in new["limits"] if not limit.change]
        return parse(Spec, new)

    def renamed(self, rename: Callable[[str], str]) -> "Spec":
        """Copy this spec with every file name changed."""

        def moved(settings: S, *keys: str) -> S:
            names = {key: value for key in keys if (value := getattr(settings, key))}
            new = {
                k: rename(v) if isinstance(v, str) else tuple(map(rename, v))
                for k, v in names.items()
            }
            return settings.model_copy(update=new)

        data = moved(self.data, "ratings", "users", "items", "heldout")
        data = data.model_copy(update={"reading": {rename(n): r for n, r in data.reading.items()}})
        return self.replace(
            data=data, systems={n: moved(s, "lists", "scores") for n, s in self.systems.items()}
        )

    def to_toml(self) -> str:
        tables = self.model_dump(mode="json", exclude_none=True)
        return tomli_w.dumps({name: table for name, table in tables.items() if table})

    @classmethod
    def from_toml(cls, text: str) -> Self:
        return parse(cls, read_toml(text))


def read_toml(text: str) -> dict[str, Any]:
    try:
        _check_extent(table := tomllib.loads(text))
    except ValueError as error:
        raise InputError(f"The spec is not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError("The spec's lists or tables are nested too deeply.") from None
    return table


def _check_extent(value: object, depth: int = 0) -> None:
    """Refuse deep nesting and numbers beyond 64 bits, which tomllib would let through."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, int) and abs(value) >= 10**MAX_DIGITS:
        raise ValueError(f"a whole number has more than {MAX_DIGITS} digits")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_extent(inner, depth + 1)


def parse(kind: type[S], table: Any) -> S:
    """Validate settings, and say in one message where each mistake is."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        mistakes: dict[str, str] = {}
        for mistake in error.errors():
            mistakes.setdefault(_place(mistake["loc"]), _explained(mistake))
        listed = "; ".join(
            f"{place}: {text}" if place else text for place, text in mistakes.items()
        )
        raise InputError(f"The settings have a mistake. {listed}.") from None


def _place(location: tuple[str | int, ...]) -> str:
    """Write the dotted key, without the parts that pydantic adds to name a branch of a union."""
    path = "\0".join(map(str, location))
    path = re.sub(rf"(^|\0)model\0({'|'.join(MODELS)}|own)(?=\0|$)", "", path)
    path = re.sub(rf"(steps\0\d+)\0({'|'.join(STEPS)})(?=\0|$)", r"\1", path)
    types = ("", "str", "constrained-float")
    return ".".join(part for part in path.split("\0") if "[" not in part and part not in types)


def _explained(mistake: Mapping[str, Any]) -> str:
    if mistake["type"] == "extra_forbidden":
        return "unknown key; check its spelling"
    if mistake["type"] in ("union_tag_invalid", "union_tag_not_found"):
        key = mistake["ctx"]["discriminator"].strip("'")
        choices = ", ".join(MODELS if key == "model" else STEPS)
        return f"{key} must be one of {choices}, not {mistake['ctx'].get('tag')!r}"
    return mistake["msg"].removeprefix("Value error, ")
