"""A site's test rows with their predictions, which never leave it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wardround.common.models.losses import logit
from wardround.common.models.predictor import Predictor
from wardround.common.patients import Patients
from wardround.common.records import Flags, Floats, Ints, Record, Shared
from wardround.common.rows import Part
from wardround.common.variables import Task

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
    task: Task
    y: Floats
    patients: Patients
    predictions: Floats  # (runs, rows, outputs)
    thresholds: Floats  # (runs, rows)
    subgroups: Flags  # (subgroups, rows). Each variable's last subgroup has its missing values.
    open: bool  # Whether the site has enough patients, in each class of a binary outcome, for figures of its own.

    @property
    def classes(self) -> Ints:
        return np.zeros(len(self.y), int) if self.task == "regression" else self.y.astype(int)

    def events(self, output: int) -> Flags:
        """Each output is judged as one class against the rest."""
        return np.asarray(self.y == (1 if self.task == "binary" else output))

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
        """Of the first run: each score whose distribution is needed, and whether each row is a case to it."""
        predicted = self.predictions[0]
        if self.task == "regression":
            error = predicted[:, 0] - self.y
            return [(score, self.classes) for score in (predicted[:, 0], error, np.abs(error), self.y)]
        found = [(logit(risk), self.events(k).astype(int)) for k, risk in enumerate(predicted.T)]
        if self.task == "multiclass":  # How sure the model is, against how often it is right.
            found.append((logit(predicted.max(axis=1)), (predicted.argmax(axis=1) == self.y).astype(int)))
        return found

    def banded(self) -> tuple[Floats, Ints]:
        """The score by which calibration is drawn."""
        return self.scores()[PREDICTED if self.task == "regression" else -1]
