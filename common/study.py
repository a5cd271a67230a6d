"""The study file: everything that the study lead decides."""

import hashlib
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationError, field_validator, model_validator

from wardround.common.errors import InputError
from wardround.common.files import explain, read_toml
from wardround.common.models.registry import ModelSettings, read_settings
from wardround.common.variables import DEFAULT_FLOOR, Label, Outcome, Settings, Target, Variable

MAX_VARIABLES = 5_000


class Validation(Settings):
    scheme: Literal["leave-site-out", "holdout", "kfold", "none"] = "leave-site-out"
    site: Label | list[Label] | None = None
    folds: int | None = Field(None, ge=2, le=10)
    threshold: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _holdout_has_a_site(self) -> Self:
        if self.scheme == "holdout" and not self.site:
            raise ValueError("a holdout needs `validation.site`. Name the site to hold out.")
        return self


class Sites(Settings):
    order: list[Label] = []
    floor: int | None = Field(None, ge=1)


class Harmonization(Settings):
    matching: Literal["exact", "stringent", "flexible"] = "exact"
    min_overlap: float = Field(0, ge=0, le=1)
    trust_scale: list[str] = []
    trust_outcome: list[Label] = []


class Quality(Settings):
    outliers: Literal["keep", "remove"] = "keep"
    correlated: Literal["keep", "drop"] = "keep"


class Augmentation(Settings):
    train_on: Literal["real", "real+virtual", "virtual", "real+bootstrap"] = "real"
    ratio: float = Field(2, gt=0, le=20)
    rare_share: float | None = Field(None, gt=0, le=0.5)


class Comparison(Settings):
    repeats: int = Field(3, ge=2, le=50)
    arms: dict[str, dict[str, Any]] = Field({}, max_length=20)


class Study(Settings):
    """See docs/study-file.md for the meaning of each key."""

    format: Literal[1] = 1
    name: str = "Study"
    seed: int = Field(0, ge=0)
    id: str | None = None
    outcome: Outcome
    variables: dict[str, Variable] = Field(min_length=1, max_length=MAX_VARIABLES)
    auxiliary: dict[str, Target] = {}
    subgroups: dict[str, list[float]] = Field({}, max_length=20)
    model: SerializeAsAny[ModelSettings] = Field({}, validate_default=True)  # type: ignore[assignment]
    validation: Validation = Validation()
    sites: Sites = Sites()
    harmonization: Harmonization = Harmonization()
    quality: Quality = Quality()
    augmentation: Augmentation = Augmentation()
    comparison: Comparison = Comparison()

    _read_model = field_validator("model", mode="before")(read_settings)

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        names = [*self.variables, self.outcome.name, *self.auxiliary, *filter(None, [self.id])]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"`{twice[0]}` has two roles among inputs, outcome, auxiliary targets and id. Keep one."
            )
        return self

    @model_validator(mode="after")
    def _subgroups_are_variables(self) -> Self:
        for name, cuts in self.subgroups.items():
            if name not in self.variables:
                raise ValueError(f"the subgroup `{name}` is no variable. Add it to [variables].")
            if (self.variables[name].type == "number") != bool(cuts) or cuts != sorted(set(cuts)):
                raise ValueError(f"give the subgroup `{name}` rising cut points if it is a number, else [].")
        return self

    @model_validator(mode="after")
    def _model_fits_outcome(self) -> Self:
        self.model.check(self.outcome.type)
        return self

    @property
    def columns(self) -> dict[str, Variable | Target]:
        """Inputs, then the outcome, then auxiliary targets: the order of a harmonized table."""
        return {**self.variables, self.outcome.name: self.outcome, **self.auxiliary}

    @property
    def floor(self) -> int:
        """The floor that the study asks for. Each site applies the higher of this and its own."""
        return self.sites.floor or DEFAULT_FLOOR

    @cached_property
    def digest(self) -> str:
        """What a steward approves. Comments and layout of the file do not count."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @classmethod
    def load(cls, source: "Study | Mapping[str, Any] | str | Path", /) -> "Study":
        if isinstance(source, Study):
            return source
        if isinstance(source, Mapping):
            return _validate(dict(source), "The study")
        return _validate(read_toml(Path(source)), source)

    def changed(self, overrides: Mapping[str, Any], source: str = "--set") -> "Study":
        """A copy with some keys replaced, each given as `{"model.kind": ...}` or `{"model": {"kind": ...}}`."""
        content = self.model_dump(exclude_unset=True)
        changes = dict(_flatten(overrides))
        if changes.get("model.kind", self.model.kind) != self.model.kind:
            content.pop("model", None)  # One family's settings mean nothing to another.
        for key, value in changes.items():
            section = content
            *path, last = _split_key(key, self.columns)
            for part in path:
                section = section.setdefault(part, {})
                if not isinstance(section, dict):
                    raise InputError(f"{source}: `{part}` has no keys, so `{key}` cannot be set.")
            section[last] = value
        return _validate(content, source)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` pairs, where a value is TOML or else a plain string."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as model.kind=mart.")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key.strip()] = text.strip()
    return overrides


def _flatten(overrides: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for key, value in overrides.items():
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _split_key(key: str, columns: Iterable[str]) -> list[str]:
    """Split at dots, except those inside a column's name."""
    section, _, rest = key.partition(".")
    for name in sorted(columns, key=len, reverse=True):
        if "." in name and f"{rest}.".startswith(f"{name}."):
            return [section, name, *filter(None, rest[len(name) :].split("."))]
    return key.split(".")


def _validate(content: dict[str, Any], source: object) -> Study:
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        raise explain(error, source) from None
