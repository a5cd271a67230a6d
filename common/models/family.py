"""What a model family provides. docs/architecture.md shows how to add one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from wardround.common.outcomes.base import OutcomeType
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Step
from wardround.common.protocol.records import Floats, Record
from wardround.common.protocol.rows import View
from wardround.common.statistics.layout import Layout, TargetScale
from wardround.common.study.variables import Outcome, Settings, Variable


class ModelSettings(Settings):
    """The [model] section of a study."""

    kind: str
    losses: ClassVar[tuple[str, ...]] = ("logistic", "softmax", "squared")  # Empty if any outcome's will do.
    events_an_interval: ClassVar[int] = 20  # Of a time to an event. Each interval adds noise to the risks.

    def check(self, targets: list[OutcomeType]) -> None:
        """Raise ValueError if this kind cannot serve the outcome, which comes first, or an auxiliary target."""
        for target in targets:
            if self.losses and target.loss_name not in self.losses:
                raise ValueError(
                    f"{self.kind} cannot learn a {target.name} outcome. Choose another `model.kind`."
                )

    def check_variables(self, variables: Mapping[str, Variable]) -> None:
        """Raise ValueError if a setting does not fit the inputs."""

    def check_installed(self) -> None:
        """Raise InputError, with the install command, if training needs a library that is absent."""


class Fitted(Record):
    """A trained model: arrays, and functions of harmonized values that need numpy alone."""

    def scores(self, values: Floats) -> Floats:
        """(rows, variables) -> (rows, outputs): log odds, or the standardized outcome."""
        raise NotImplementedError

    def contributions(self, values: Floats) -> Floats:
        """(rows, variables) -> (rows, variables, outputs), which add up to the scores less a constant."""
        raise NotImplementedError


@dataclass(frozen=True)
class Job:
    """One fit: a fold of an arm, for one seed."""

    view: View
    sites: tuple[str, ...]  # In visiting order.
    patients: Floats  # About how many with an outcome train, at each site.
    rows: Floats  # Theirs.
    evidence: Floats  # How much each site can teach: its patients outside its commonest class.
    visited: tuple[str, ...]  # The sites that meet their floor, and so may take a turn.
    saved: bool  # Whether this fit becomes the study's model.
    variables: Mapping[str, Variable]
    outcome: Outcome
    floor: int  # For a figure over all sites.
    open_sites: tuple[
        str, ...
    ] = ()  # Those whose own counts meet the floor, in each class of a binary outcome.
    on_everyone: bool = (
        False  # Whether it is the saved fit, on all real rows of all sites. Only that may be exact.
    )
    repeats: bool = False  # Whether some patients have several rows,
    clustered: bool = False  # and whether the study itself has named their id.

    @property
    def reach(self) -> float:
        return self.layout.reach(self.rows.sum())

    @property
    def noise(self) -> float:
        """On a total over the teaching rows, for each unit that one real row can add to it."""
        return noise_of(len(self.sites)) * self.view.copies

    @property
    def layout(self) -> Layout:
        return self.view.layout

    @property
    def seed(self) -> int:
        return self.view.seed


@dataclass
class Fit:
    fitted: Fitted
    method: str  # Sentences for the report's methods paragraph, saying what ran.
    progress_title: str = ""
    progress: list[tuple[str, float]] = field(default_factory=list)  # A loss at each stage.
    ranking: Floats | None = None  # The family's own ranking of the variables, if it has one.
    idle: list[str] = field(default_factory=list)  # Sites that had a turn and could not use it.
    # Where sites teach only on their turn: the patients like it that a level needs at one site, beside the floor.
    least_at_a_site: int | None = None
    coefficients: list[dict[str, Any]] = field(default_factory=list)  # As docs/run-folder.md has them.
    contrasts: list[dict[str, Any]] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)  # What needs attention, and what to do.
    rare_levels: list[tuple[int, int]] | None = (
        None  # By variable and code, if the family knows better than the survey.
    )
    parameters: int | None = None  # For each output, if it has a fixed number.
    outcome: TargetScale | None = None  # With its baseline hazard, if the family has fitted that itself.
    hazards: dict[str, Any] | None = None  # What it says of them, as docs/run-folder.md has it.


@dataclass(frozen=True)
class Family:
    settings: type[ModelSettings]
    fitted: type[Fitted]
    steps: tuple[type[Step], ...]
    plan: Callable[[Any, Job], Plan[Fit]]
    rounds: Callable[[Any, Job], int]  # How many the plan takes, for the progress bar.
    effort: float = 1  # About what a fit costs the sites, beside the default model's.
