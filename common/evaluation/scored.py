"""A site's test rows with their predictions, which never leave it."""

from dataclasses import dataclass

import numpy as np

from wardround.common.floor import Groups
from wardround.common.models.predictor import Predictor
from wardround.common.moves import Cells
from wardround.common.records import Flags, Floats, Ints, Record, Shared
from wardround.common.rows import Part
from wardround.common.variables import Task

MOST_GROUPS = 400


class FoldModel(Record):
    predictor: Shared[Predictor]
    test: Part | None  # None for all of the site's rows.


class Scoring(Record):
    """For each run (an arm with a seed), the models that have not seen this site's rows."""

    runs: list[list[FoldModel]]


@dataclass
class Scored:
    task: Task
    floor: int
    y: Floats
    counted: Floats
    patient: Ints
    predictions: Floats  # (runs, rows, outputs)
    thresholds: Floats  # (runs, rows)
    subgroups: Flags  # (subgroups, rows); a subgroup under the floor at this site is empty.

    def events(self, output: int) -> Flags:
        """Each output is judged as one class against the rest."""
        return np.asarray(self.y == (1 if self.task == "binary" else output))

    def releases(self, rows: Flags) -> bool:
        return bool(self.counted[rows].sum() >= self.floor)

    def by_subgroup(self, sums: Floats) -> Cells:
        size = int(np.prod(sums.shape[1:]))
        return Cells(
            sums.reshape(len(sums), 1, size), (self.subgroups * self.counted).sum(axis=1, keepdims=True)
        )

    def groups(self, values: Floats, rows: Flags) -> tuple[Groups, float]:
        return Groups.of(values[rows], self.counted[rows], self.floor, MOST_GROUPS)
