"""A site's test rows with their predictions, which never leave it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from wardround.common.models.predictor import Predictor
from wardround.common.outcomes.base import OutcomeType
from wardround.common.outcomes.links import sigmoid
from wardround.common.privacy.patients import Patients
from wardround.common.protocol.records import Flags, Floats, Ints, Record, Shared, added
from wardround.common.protocol.rows import Part
from wardround.common.study.comparators import ComparatorScale
from wardround.common.survival.times import Times

PREDICTED, ERROR, DISTANCE, OBSERVED = range(4)  # The scores of a regression.
SUREST = 1e-6  # A published risk of 0 or 1 has no log odds.


class FoldModel(Record):
    predictor: Shared[Predictor]
    test: Part | None  # None for all of the site's rows.


class Rival(Record):
    """One of the study's comparators, as a second run on the rows that have it."""

    index: int
    scale: ComparatorScale
    centre: float  # These bring a bare score to the range of log odds, and change no order.
    spread: float

    def predictions(self, values: Floats) -> Floats:
        """(rows, 1)"""
        if self.scale == "score":
            values = 2 * np.arcsinh((values - self.centre) / self.spread) - 1
        risks = values.clip(SUREST, 1 - SUREST) if self.scale == "risk" else sigmoid(values)
        return np.asarray(values if self.scale == "value" else risks)[:, None]


class Scoring(Record):
    """For each run (an arm with a seed), the models that have not seen this site's rows."""

    runs: list[list[FoldModel]]
    centre: float = 0  # A regression's outcomes and predictions are counted from here,
    unit: float = 1  # in this unit.
    threshold: float | None = added(None)  # One for all folds, so that its point lies on the pooled curve.
    rival: Rival | None = added(None)
    at: list[float] = added(
        []
    )  # Of a time to an event: the horizons, and then further times to give risks by.


@dataclass
class Scored:
    outcome_type: OutcomeType
    y: Floats
    patients: Patients
    predictions: Floats  # (runs, rows, outputs)
    thresholds: Floats  # (runs, rows)
    subgroups: Flags  # (subgroups, rows). Each variable's last subgroup has its missing values.
    open: bool  # Whether the site has enough patients, in each class of a binary outcome, for figures of its own.
    floor: int = 1
    # Of a time to an event. The predictions are then risks `at` some times, of which the first are the horizons.
    times: Times = field(default_factory=Times.none)
    at: Floats = field(default_factory=lambda: np.empty(0))
    horizons: int = 0

    @property
    def classes(self) -> Ints:
        return self.y.astype(int) if self.outcome_type.has_classes else np.zeros(len(self.y), int)

    def variance(self, terms: Floats) -> float:
        """Of a metric that each row moves by its term."""
        return float((self.patients.totals(terms[None]) ** 2).sum())

    def mean(self, values: Floats) -> tuple[float, float]:
        """With its variance."""
        return float(values.mean()), self.variance((values - values.mean()) / len(values))

    def slices(self) -> Iterator["Scored"]:
        """What is evaluated, one run at a time: each run on all rows, then the first on each subgroup."""
        for run in range(len(self.predictions)):
            yield replace(
                self, predictions=self.predictions[run, None], thresholds=self.thresholds[run, None]
            )
        for rows in self.subgroups:
            yield replace(
                self,
                y=self.y[rows],
                times=self.times.take(rows),
                patients=self.patients[rows],
                predictions=self.predictions[:1, rows],
                thresholds=self.thresholds[:1, rows],
            )

    def scores(self) -> list[tuple[Floats, Ints]]:
        return self.outcome_type.scores(self)

    def banded(self) -> tuple[Floats, Ints]:
        """The score by which calibration is drawn."""
        return self.scores()[self.outcome_type.calibration_score]
