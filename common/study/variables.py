"""What a study says about each column: inputs, the outcome and auxiliary targets.

Once harmonized, every column is an array of floats with NaN for missing. A number is itself, in the
study's unit. A category is its position in `levels`, so that it means the same at every site. A binary
value is 0 or 1.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from wardround.common.outcomes import outcome_type

if TYPE_CHECKING:
    from wardround.common.outcomes.base import OutcomeType

DEFAULT_FLOOR = 5
MAX_LEVELS = 200


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, int | float) else value


Label = Annotated[str, BeforeValidator(_as_text)]  # `levels = [1, 2]` means the same as ["1", "2"].
OutcomeTypeName = Annotated[str, AfterValidator(lambda name: outcome_type(name).name)]


class Settings(BaseModel):
    """A section of a file that users write. An unknown key is an error, since it is usually a typo."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class Column(Settings):
    description: str = ""
    unit: str = ""
    range: tuple[float, float] | None = Field(None, description="Values outside it become missing.")
    levels: list[Label] = Field([], max_length=MAX_LEVELS)
    level_aliases: dict[str, list[Label]] = Field({}, description="Other spellings of each level.")
    aliases: list[str] = Field([], description="Other names under which a site may hold the column.")
    missing: list[Label] = Field([], description="Codes that mean missing.")
    type: str

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("write `range` as [lowest, highest].")
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("a level appears twice in `levels`. Remove one.")
        if strays := set(self.level_aliases) - set(self.levels):
            raise ValueError(f"`level_aliases` names {sorted(strays)}. Add them to `levels`.")
        return self

    @property
    def value_type(self) -> str:
        """How it is read: as a "number", "binary" or "category"."""
        return self.type

    @property
    def labels(self) -> list[str]:
        """The meaning of codes 0, 1, ...; empty for a number."""
        return self.levels or (["no", "yes"] if self.value_type == "binary" else [])


class Variable(Column):
    """An input. A binary one without `levels` takes the usual spellings of no and yes."""

    type: Literal["number", "binary", "category"]

    @model_validator(mode="after")
    def _levels_fit_type(self) -> Self:
        if self.type == "number" and self.levels:
            raise ValueError('a number has no `levels`. Remove them, or set type = "category".')
        if self.type == "binary" and len(self.levels) not in (0, 2):
            raise ValueError('a binary variable has two `levels`. For more, set type = "category".')
        if self.type == "category" and not self.levels:
            raise ValueError("a category needs its `levels`. List them.")
        return self


class Target(Column):
    """Something to predict. A binary one without `positive` takes the usual spellings of no and yes."""

    type: OutcomeTypeName
    positive: list[Label] = Field([], description="The values that count as an event.")
    negative: list[Label] = Field([], description="The values that count as none; others become missing.")

    @model_validator(mode="after")
    def _values_fit_type(self) -> Self:
        keys = self.outcome_type.keys
        if "levels" in keys and len(self.levels) < 2:
            raise ValueError(f"a {self.type} target needs two `levels` or more. List them.")
        if "levels" not in keys and self.levels:
            raise ValueError("only a multiclass target has `levels`. A binary one has `positive`.")
        if "positive" not in keys and (self.positive or self.negative):
            raise ValueError("only a binary target has `positive` and `negative`. Remove them.")
        if both := set(self.positive) & set(self.negative):
            raise ValueError(f"{sorted(both)} is both `positive` and `negative`. Keep it in one.")
        return self

    @property
    def outcome_type(self) -> "OutcomeType":
        return outcome_type(self.type)

    @property
    def value_type(self) -> str:
        return self.outcome_type.value_type

    @property
    def outputs(self) -> int:
        """How many scores a model gives a patient."""
        return self.outcome_type.outputs(len(self.labels))


class Outcome(Target):
    name: str


class Augmentation(Settings):
    """Which rows stand beside the real ones in training."""

    train_on: Literal["real", "real+virtual", "virtual", "real+bootstrap"] = "real"
    ratio: float = Field(2, gt=0, le=20)
    rare_share: float | None = Field(None, gt=0, le=0.5)

    @property
    def growth(self) -> float:
        """How many rows teach, for each real one."""
        return {"real": 1, "virtual": self.ratio}.get(self.train_on, 1 + self.ratio)


class ColumnPlan(NamedTuple):
    """How a table becomes a model's columns. Training and `predict` each have one, and follow it the same way."""

    read: Mapping[str, Variable | Target]  # What is sought in the table,
    seen: Sequence[str] = ()  # and of that, what the model sees, in order. By default, all of it.
    matching: str = "exact"  # Which suggested matches apply.
    id: str | None = None  # The patient column, which is read and never seen.
