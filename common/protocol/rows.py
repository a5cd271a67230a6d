"""Which of a site's rows a step works on, and the form in which it gets them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import Field

from wardround.common.privacy.patients import Patients
from wardround.common.protocol.records import Codes, Flags, Floats, Ints, Record, Shared, added, derive_seed
from wardround.common.statistics.layout import Layout
from wardround.common.study.variables import Augmentation
from wardround.common.survival.times import Times

T = TypeVar("T")


class Part(Record):
    """One of `count` disjoint parts of a site's patients."""

    count: int = Field(ge=2, le=20)
    index: int = Field(ge=0)
    seed: int
    by_time: bool = added(False)  # Then the two parts are the periods of a temporal validation.


class Whole(Record):
    """A site's rows as they are."""

    without: Part | None = None
    labelled: bool = False  # Whether to leave out the rows that have only auxiliary labels.
    comparators: bool = added(False)  # Whether to give the comparators in place of the study's columns.


class Selection(Record):
    """What the rules and formulas did at a site, in patients. It leaves only in sums."""

    excluded: list[
        int
    ]  # For each rule: all, those unknown, and those who lost only rows. Then those without outcome.
    conditions: list[int]  # For each condition in a formula: the analysed of whom it is true, and false.
    digest: int


@dataclass
class Sample:
    """What `Whole` selects."""

    floor: int
    values: Floats  # (rows, the study's columns)
    patients: Patients
    named: int  # The patients as the results count them: by id, or else one for each row.
    rarer: Flags  # The rows outside the site's commonest class. In a regression, all that have an outcome.
    selection: Selection | None = None


class View(Record):
    """A fit's training rows at a site."""

    layout: Shared[Layout]
    seed: int
    test: Part | None = None  # Rows that the fit never sees.
    held: Part | None = None  # Training rows set aside to judge the fit from inside.
    dealt: Part | None = None  # Instead: tell each row's part of so many, as `held` would deal them.
    binned: bool = True  # Whether the step reads `Rows.codes` or `Rows.values`.
    auxiliary: bool = False  # Whether rows that have only auxiliary labels come too.
    remove_outliers: bool = False
    augmentation: Augmentation = Augmentation()

    @property
    def copies(self) -> float:
        """How many teaching rows may owe their values to one real row, on average."""
        return max(self.augmentation.growth, 1)


@dataclass
class Rows:
    """The first `size` rows teach. Any after them are real, held-out rows."""

    floor: int
    layout: Layout
    size: int
    codes: Codes  # (variables, rows) in a binned view.
    values: Floats  # (rows, variables) in any other.
    y: Floats  # A class, or a standardized value. NaN where a row has only auxiliary labels.
    auxiliary: Floats  # (rows, targets), likewise.
    weight: Floats  # 1, or 0 for a real row where only virtual rows may teach.
    patients: Patients
    parts: Ints  # Of each row, where the view has them `dealt`.
    secret: int  # Makes the site's random choices its own.
    site: str = ""
    times: Times = field(default_factory=Times.none)  # Of a survival outcome.
    memo: dict[str, Any] = field(default_factory=dict)  # Only what a step could compute again.

    @property
    def train(self) -> slice:
        return slice(0, self.size)

    @property
    def held(self) -> slice:
        return slice(self.size, None)

    @property
    def real(self) -> Flags:
        return self.patients.real

    @cached_property
    def teachers(self) -> Patients:
        return self.patients[self.train]

    @cached_property
    def judges(self) -> Patients:
        return self.patients[self.held]

    def known_weights(self, known: Flags) -> Floats:
        """For (variables, rows): 1, or less where a patient has the value on more rows than `Layout.most_known`."""
        weights = np.ones(known.shape)
        for j in np.flatnonzero(self.layout.most_known < self.layout.most_rows):
            weights[j, known[j]] = self.patients[known[j]].weights(self.layout.most_known[j])
        return weights

    def last(self, name: str, key: object, compute: Callable[[], T]) -> T:
        """What `compute` gives, which is kept under `name` for as long as `key` stays the same."""
        if name not in self.memo or self.memo[name][0] != key:
            self.memo[name] = key, compute()
        return cast(T, self.memo[name][1])

    def rng(self, seed: int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(seed, self.secret))
