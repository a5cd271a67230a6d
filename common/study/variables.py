"""What a study says about each column: inputs, the outcome and auxiliary targets.

Once harmonized, every column is an array of floats with NaN for missing. A number is itself, in the
study's unit. A category is its position in `levels`, so that it means the same at every site. A binary
value is 0 or 1, and a date is its seconds since 1970.
"""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from wardround.common.outcomes import outcome_type
from wardround.common.protocol.records import added

if TYPE_CHECKING:
    from wardround.common.outcomes.base import OutcomeType

DEFAULT_FLOOR = 5
MAX_LEVELS = 200
MAX_RULES = 50
MAX_HORIZONS = 5
_YES = frozenset(["1", "true", "yes"])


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


Take = Literal["first", "last", "min", "max", "mean", "first_row", "last_row"]


class Window(Settings):
    """The time in which a patient's rows count. A single length runs from the date `after`. Both ends are inside."""

    after: str
    hours: float | tuple[float, float] | None = None
    days: float | tuple[float, float] | None = None

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.hours is None) == (self.days is None) or self._ends[0] > self._ends[1]:
            raise ValueError("give `hours` or `days`: a length, such as 24, or [from, to], such as [-6, 24].")
        return self

    @property
    def _ends(self) -> tuple[float, float]:
        length = self.hours or self.days or 0
        return length if isinstance(length, tuple) else (0, length)

    @property
    def seconds(self) -> tuple[float, float]:
        hours = 1 if self.days is None else 24
        return self._ends[0] * hours * 3600, self._ends[1] * hours * 3600

    @property
    def words(self) -> str:
        unit = "hours" if self.days is None else "days"
        return f"from {self._ends[0]:g} to {self._ends[1]:g} {unit} after {self.after}"


class Cohort(Settings):
    """Who is in the study, and how a patient's rows become one."""

    include: list[str] = Field([], max_length=MAX_RULES)
    one_row: bool = False
    time: str | None = None
    take: Literal["first", "last", "first_row", "last_row"] = "first"
    complete_cases: bool = False


class About(Settings):
    """The study in its lead's own words, for the report."""

    patients: str = ""
    event: str = ""


class Column(Settings):
    description: str = ""
    unit: str = ""
    range: tuple[float, float] | None = Field(None, description="Values outside it become missing.")
    levels: list[Label] = Field([], max_length=MAX_LEVELS)
    level_aliases: dict[str, list[Label]] = Field({}, description="Other spellings of each level.")
    aliases: list[str] = Field([], description="Other names under which a site may hold the column.")
    missing: list[Label] = Field([], description="Codes that mean missing.")
    type: str
    formula: str = added("")
    take: Take | None = added(None)
    window: Window | None = added(None)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("write `range` as [lowest, highest].")
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("a level appears twice in `levels`. Remove one.")
        if strays := set(self.level_aliases) - set(self.levels):
            raise ValueError(f"`level_aliases` names {sorted(strays)}. Add them to `levels`.")
        if self.take == "mean" and self.value_type != "number" and self.type != "survival":
            raise ValueError('only a number has a mean. Choose another `take`, such as "max" or "first".')
        if self.take in ("min", "max") and not self.has_order:
            raise ValueError(f"its levels have no order, so none is the {self.take}. Choose another `take`.")
        return self

    @property
    def has_order(self) -> bool:
        return self.value_type != "category"

    @property
    def value_type(self) -> str:
        """How it is read: as a "number", "binary", "category" or "date"."""
        return self.type

    @property
    def labels(self) -> list[str]:
        """The meaning of codes 0, 1, ...; empty for a number."""
        return self.levels or (["no", "yes"] if self.value_type == "binary" else [])


class Variable(Column):
    """An input, or a source for formulas. A binary one without `levels` takes the usual spellings of no and yes."""

    type: Literal["number", "binary", "category", "date"]
    ordered: bool = added(False)

    @property
    def has_order(self) -> bool:
        return self.ordered or self.type != "category"

    @property
    def how_it_is_found(self) -> dict[str, object]:
        """For a source that is also the `event` or the `entry` of a survival target."""
        return {
            key: getattr(self, key)
            for key in ("description", "aliases", "missing", "formula", "take", "window")
        }

    @property
    def unordered_levels(self) -> int:
        """How many levels a model tells apart. It takes ordered ones as a number, their rank."""
        return 0 if self.ordered and len(self.levels) > 2 else len(self.labels)

    @model_validator(mode="after")
    def _levels_fit_type(self) -> Self:
        if self.type == "number" and self.levels:
            raise ValueError('a number has no `levels`. Remove them, or set type = "category".')
        if self.type == "date" and (self.levels or self.range or self.unit):
            raise ValueError("a date has no `levels`, `range` or `unit`. Limit it by a rule under [cohort].")
        if self.ordered and not self.levels:
            raise ValueError('only `levels` can be `ordered`. List them, with type = "category".')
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
    # Of a time to an event, whose own column is the time.
    event: str = added("")
    competing: list[Label] = added([])
    entry: str = added("")
    horizons: list[float] = added([], max_length=MAX_HORIZONS)

    @model_validator(mode="after")
    def _follow_up_is_described(self) -> Self:
        if "event" not in self.outcome_type.keys:
            if self.event or self.competing or self.entry or self.horizons:
                raise ValueError('`event`, `competing`, `entry` and `horizons` need type = "survival".')
            return self
        if not self.event:
            raise ValueError("a survival target needs `event`: the column that says how the follow-up ended.")
        if (counts := re.fullmatch(r"(days|years)\([^()]*\)", self.formula.strip())) and self.unit[
            :1
        ].lower() not in ("", counts[1][0]):
            raise ValueError(f"the formula gives {counts[1]}, but `unit` is {self.unit}. Change one of them.")
        if self.horizons != sorted(set(self.horizons)) or min(self.horizons, default=1) <= 0:
            raise ValueError("write `horizons` as rising times above 0, such as [365, 1825].")
        if self.competing and not (self.positive and self.negative):
            raise ValueError(
                "with `competing` values, also list the `positive` and the `negative` (censored) ones."
            )
        if both := set(self.competing) & {*self.positive, *self.negative}:
            raise ValueError(
                f"{sorted(both)} is `competing`, and also `positive` or `negative`. Keep it in one."
            )
        return self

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
        if (
            self.formula
            and not self.event
            and not (set(self.positive) <= _YES and _YES.isdisjoint(self.negative))
        ):
            raise ValueError("a `formula` says itself who has the event. Remove `positive` and `negative`.")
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


class SecondReading(Target):
    """Another meaning in the cells of the column `of`."""

    of: str


class Outcome(Target):
    name: str

    @model_validator(mode="after")
    def _has_horizons(self) -> Self:
        if self.event and not self.horizons:
            raise ValueError(
                "a survival outcome needs `horizons`: the times by which to give the risk, such as [365]."
            )
        return self

    @property
    def predicted(self) -> str:
        """The column whose values are counted as its classes or events."""
        return self.event or self.name


class Augmentation(Settings):
    """Which rows stand beside the real ones in training."""

    train_on: Literal["real", "real+virtual", "virtual", "real+bootstrap"] = "real"
    ratio: float = Field(2, gt=0, le=20)
    rare_share: float | None = Field(None, gt=0, le=0.5)

    @property
    def growth(self) -> float:
        """How many rows teach, for each real one."""
        return {"real": 1, "virtual": self.ratio}.get(self.train_on, 1 + self.ratio)
