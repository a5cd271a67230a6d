"""The study file: everything that the study lead decides."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, SerializeAsAny, ValidationError, field_validator, model_validator

from wardround.common.errors import InputError
from wardround.common.io.files import explain, read_toml
from wardround.common.models.family import ModelSettings
from wardround.common.models.registry import read_settings
from wardround.common.protocol.records import added
from wardround.common.study.comparators import MAX_COMPARATORS, Comparator
from wardround.common.study.overrides import flatten, replace_keys
from wardround.common.study.recipe import Recipe
from wardround.common.study.variables import (
    DEFAULT_FLOOR,
    About,
    Augmentation,
    Cohort,
    Label,
    Outcome,
    Settings,
    Target,
    Variable,
)
from wardround.common.survival.times import Span

MAX_VARIABLES = 5_000
DEFAULT_ARMS = ("real", "real+virtual", "virtual", "real+bootstrap")
ARM_KEYS = ("model", "augmentation", "quality", "seed", "without")


class Validation(Settings):
    scheme: Literal["leave-site-out", "holdout", "kfold", "temporal", "external", "none"] = "leave-site-out"
    site: Label | list[Label] | None = None
    folds: int | None = Field(None, ge=2, le=10)
    threshold: float | None = Field(None, gt=0, lt=1)
    time: str | None = added(None)
    split: float | str | None = added(None)
    model: str = added(
        ""
    )  # In an external validation: the model's hash, so that an approval is for that one.

    @field_validator("split", mode="before")
    @classmethod
    def _as_text(cls, split: object) -> object:
        return split.isoformat() if isinstance(split, date | datetime) else split

    @model_validator(mode="after")
    def _holdout_has_a_site(self) -> Self:
        if self.scheme == "holdout" and not self.site:
            raise ValueError("a holdout needs `validation.site`. Name the site to hold out.")
        if (self.scheme == "temporal") != (self.split is not None):
            raise ValueError(
                'scheme = "temporal" and `validation.split`, the first date to test on, need each other.'
            )
        if self.scheme == "external" and not self.model:
            raise ValueError("to test a saved model at new sites, run `wardround validate MODEL`.")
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


class Comparison(Settings):
    repeats: int = Field(3, ge=2, le=50)
    arms: dict[str, dict[str, Any]] = Field({}, max_length=20)


class Places(NamedTuple):
    """Where each role stands among `Study.columns`."""

    inputs: slice
    predicted: int  # The outcome's first column.
    spans: list[Span]  # Of the outcome, and of each auxiliary target.

    @property
    def targets(self) -> slice:
        return slice(self.predicted, None)


class Study(Settings):
    """Everything that the study lead decides: the content of a study file.

    A study cannot be changed. docs/study-file.md explains each key.

    Attributes
    ----------
    name, seed, format
        The report's title, the seed of all random choices, and the file's format.
    id : str or None
        The column that tells patients apart.
    outcome, variables, auxiliary
        What to predict, the inputs by name, and further targets that are known only in training.
    sources, cohort
        Further columns that only formulas and rules read, and who is in the study.
    comparators, about
        Published scores to compare with, and words on the patients and the event for the report.
    subgroups
        The variables by which the results are also shown, with cut points for a number.
    model, validation, sites, harmonization, quality, augmentation, comparison
        The file's other sections.
    """

    format: Literal[1] = 1
    name: str = "Study"
    seed: int = Field(0, ge=0)
    id: str | None = None
    outcome: Outcome
    variables: dict[str, Variable] = Field(min_length=1, max_length=MAX_VARIABLES)
    auxiliary: dict[str, Target] = {}
    subgroups: dict[str, list[float]] = Field({}, max_length=20)
    model: SerializeAsAny[ModelSettings] = Field({}, validate_default=True)
    validation: Validation = Validation()
    sites: Sites = Sites()
    harmonization: Harmonization = Harmonization()
    quality: Quality = Quality()
    augmentation: Augmentation = Augmentation()
    comparison: Comparison = Comparison()
    sources: dict[str, Variable] = added({}, max_length=MAX_VARIABLES)
    cohort: Cohort = added(Cohort())
    comparators: dict[str, Comparator] = added({}, max_length=MAX_COMPARATORS)
    about: About = added(About())

    _read_model = field_validator("model", mode="before")(read_settings)

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        linked = [name for target in self.targets.values() for name in (target.event, target.entry) if name]
        sources = [name for name in self.sources if name not in linked]  # Those say more of such a column.
        names = [
            *self.variables,
            self.outcome.name,
            *self.auxiliary,
            *linked,
            *sources,
            *filter(None, [self.id]),
        ]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"`{twice[0]}` has two roles among inputs, sources, outcome, auxiliary targets and id. Keep one."
            )
        return self

    @model_validator(mode="after")
    def _cohort_can_be_built(self) -> Self:
        if dates := [name for name, variable in self.variables.items() if variable.type == "date"]:
            raise ValueError(
                f"`{dates[0]}` is a date, and no date may leave a site. Move it to [sources], and make a "
                "variable from it with a formula, such as days(FROM, TO)."
            )
        self.recipe.check()
        return self

    @model_validator(mode="after")
    def _comparators_fit_outcome(self) -> Self:
        scales = self.outcome.outcome_type.comparator_scales
        for name, comparator in self.comparators.items():
            if comparator.scale not in scales:
                cure = f"Its `scale` may be {' or '.join(scales)}." if scales else "Remove it."
                raise ValueError(
                    f"a {self.outcome.type} outcome cannot be compared with the {comparator.scale} `{name}`. {cure}"
                )
            other = (self.columns | self.sources).get(name)
            is_itself = isinstance(other, Variable) and other.has_order and other.type != "date"
            if name == self.id or (other and not (is_itself and comparator.formula.strip() in ("", name))):
                raise ValueError(f"the comparator `{name}` has the name of another column. Rename it.")
        return self

    @model_validator(mode="after")
    def _subgroups_are_variables(self) -> Self:
        for name, cuts in self.subgroups.items():
            if name not in self.variables:
                raise ValueError(f"the subgroup `{name}` is not a variable. Add it to [variables].")
            if (self.variables[name].type == "number") != bool(cuts) or cuts != sorted(set(cuts)):
                raise ValueError(
                    f"give the subgroup `{name}` rising cut points if it is a number, and [] if it is not."
                )
        return self

    @model_validator(mode="after")
    def _model_fits_outcome(self) -> Self:
        self.model.check([target.outcome_type for target in (self.outcome, *self.auxiliary.values())])
        self.model.check_variables(self.variables)
        if self.outcome.event and self.validation.threshold:
            raise ValueError(
                "a survival outcome has no `validation.threshold`. Remove it; net benefit covers them all."
            )
        return self

    @model_validator(mode="after")
    def _arms_are_studies(self) -> Self:
        if self.comparison.arms:
            self.arms()
        return self

    def arms(self) -> list["Arm"]:
        """What `compare` compares. The first is the reference."""
        declared = self.comparison.arms or {name: {"augmentation.train_on": name} for name in DEFAULT_ARMS}
        base, arms = self.model_copy(update={"comparison": Comparison()}), []
        for name, overrides in declared.items():
            changes = dict(flatten(overrides))
            without = changes.pop("without", [])
            if strays := [key for key in changes if key.partition(".")[0] not in ARM_KEYS]:
                raise ValueError(f"the arm `{name}` sets `{strays[0]}`. Arms may set {', '.join(ARM_KEYS)}.")
            if not isinstance(without, list) or any(str(other) not in self.variables for other in without):
                raise ValueError(f"`without` in the arm `{name}` must list some of the study's variables.")
            arms.append(Arm(name, base.changed(changes, f"the arm `{name}`"), tuple(map(str, without))))
        return arms

    def subgroup_levels(self) -> dict[str, list[str]]:
        """Each subgroup variable's levels, or a number's bands."""
        levels = {}
        for name, cuts in self.subgroups.items():
            between = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
            bands = [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} or more"] if cuts else []
            levels[name] = self.variables[name].labels or bands
        return levels

    @property
    def columns(self) -> dict[str, Variable | Target]:
        """Inputs, then the outcome, then auxiliary targets: the order of a harmonized table."""
        found: dict[str, Variable | Target] = dict(self.variables)
        for name, target in self.targets.items():
            found |= target.outcome_type.columns(name, target)
        for name in found.keys() & self.sources.keys() - self.targets.keys() - self.variables.keys():
            found[name] = found[name].model_copy(update=self.sources[name].how_it_is_found)
        return found

    @property
    def targets(self) -> dict[str, Target]:
        return {self.outcome.name: self.outcome, **self.auxiliary}

    @property
    def recipe(self) -> Recipe:
        columns, validation = self.columns, self.validation
        columns |= {name: source for name, source in self.sources.items() if name not in columns}
        columns |= {name: each.column for name, each in self.comparators.items() if name not in columns}
        split = (
            None
            if validation.split is None
            else (validation.time or self.cohort.time or "", validation.split)
        )
        seen, timed = list(self.columns), [span for span in self.places.spans if span.time]
        return Recipe(columns, seen, self.harmonization.matching, self.id, self.cohort, split, timed)

    @property
    def places(self) -> Places:
        spans, first = [], len(self.variables)
        for name, target in self.targets.items():
            keys = ["label", *(key for key in ("event", "competing", "entry") if getattr(target, key))]
            spans.append(Span(**{key.replace("event", "time"): first + i for i, key in enumerate(keys)}))
            first += len(target.outcome_type.columns(name, target))
        return Places(slice(len(self.variables)), len(self.variables), spans)

    @property
    def floor(self) -> int:
        """The floor that the study asks for. Each site applies the higher of this and its own."""
        return self.sites.floor or DEFAULT_FLOOR

    @property
    def digest(self) -> str:
        """What a steward approves. Comments and layout of the file do not count."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @classmethod
    def load(cls, source: "StudySource", /) -> "Study":
        """Read and check a study.

        Parameters
        ----------
        source : path, dict or Study
            A study file, or its content.

        Returns
        -------
        Study
        """
        if isinstance(source, Study):
            return source
        if isinstance(source, Mapping):
            return _validate(dict(source), "The study")
        return _validate(read_toml(Path(source)), source)

    def changed(self, overrides: Mapping[str, Any], source: str = "--set") -> "Study":
        """Make a copy with some keys replaced.

        Parameters
        ----------
        overrides : dict
            Each as `{"model.kind": ...}` or `{"model": {"kind": ...}}`.
        source : str
            What an error message calls the overrides.

        Returns
        -------
        Study
        """
        content = self.model_dump(exclude_unset=True)
        changes = dict(flatten(overrides))
        if changes.get("model.kind", self.model.kind) != self.model.kind:
            content.pop("model", None)  # One family's settings mean nothing to another.
        replace_keys(content, changes, self.recipe.columns, source)
        study = _validate(content, source)
        if (
            "validation.site" in changes
            and "validation.scheme" not in changes
            and study.validation.scheme != "holdout"
        ):
            raise InputError(
                f"{source}: `validation.site` is for a holdout. Also set validation.scheme=holdout."
            )
        return study


StudySource = Study | Mapping[str, Any] | str | Path


class Arm(NamedTuple):
    name: str
    study: Study
    without: tuple[str, ...] = ()  # Variables that this arm may not use.


def _validate(content: dict[str, Any], source: object) -> Study:
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        raise explain(error, source) from None
