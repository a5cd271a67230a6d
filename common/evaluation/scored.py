"""A site's test rows with their predictions, which never leave it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wardround.common.models.predictor import Predictor
from wardround.common.outcomes.base import OutcomeType
from wardround.common.privacy.patients import Patients
from wardround.common.protocol.records import Flags, Floats, Ints, Record, Shared
from wardround.common.protocol.rows import Part

PREDICTED, ERROR, DISTANCE, OBSERVED = range(4)  # The scores of a regression.


class FoldModel(Record):
    predictor: Shared[Predictor]
    test: Part | None  # None for all of the site's rows.


class Scoring(Record):
    """For each run (an arm with a seed), the models that have not seen this site's rows."""

    runs: list[list[FoldModel]]
    centre: float = 0  # A regression's outcomes and predictions are counted from here,
    unit: float = 1  # in this unit.


@dataclass
class Scored:
    outcome_type: OutcomeType
    y: Floats
    patients: Patients
    predictions: Floats  # (runs, rows, outputs)
    thresholds: Floats  # (runs, rows)
    subgroups: Flags  # (subgroups, rows). Each variable's last subgroup has its missing values.
    open: bool  # Whether the site has enough patients, in each class of a binary outcome, for figures of its own.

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
                patients=self.patients[rows],
                predictions=self.predictions[:1, rows],
                thresholds=self.thresholds[:1, rows],
            )

    def scores(self) -> list[tuple[Floats, Ints]]:
        return self.outcome_type.scores(self)

    def banded(self) -> tuple[Floats, Ints]:
        """The score by which calibration is drawn."""
        return self.scores()[self.outcome_type.calibration_score]
