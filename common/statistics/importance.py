"""How much each variable moves the model's score, pooled over sites."""

from typing import ClassVar

import numpy as np

from wardround.common.models.predictor import Predictor
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Floats, Shared
from wardround.common.protocol.rows import Sample, Whole
from wardround.common.statistics.layout import Grid


class ContributionSums(SumStep):
    """Each variable's contributions to the score, summed over all patients and within coarse bins."""

    sees: ClassVar = Whole
    predictor: Shared[Predictor]
    grid: Grid
    reach: Floats  # Of each variable's contribution. The sums are in this unit, and count none beyond it.
    most_rows: int  # To look at,
    rows_each: float  # and that one patient counts for.

    def cells(self, view: Whole) -> list[SumTable]:
        variables = len(self.grid.levels)
        return [
            SumTable((1, 1, variables + 1), self.rows_each),
            SumTable((1, variables, 2 * self.grid.width), self.rows_each),
        ]

    def answer(self, rows: Sample) -> list[Floats]:
        variables, width = len(self.grid.levels), self.grid.width
        values = rows.values[: self.most_rows, :variables]  # The rows are in no order that means anything.
        weights = rows.patients[: self.most_rows].weights(self.rows_each)
        contributions = (self.predictor.contributions(values) / self.reach[:, None]).clip(-1, 1)
        cells = (self.grid.encode(values) + width * np.arange(variables)[:, None]).ravel()
        terms = np.tile(weights, variables), (contributions[..., -1].T * weights).ravel()
        by_code = np.column_stack([np.bincount(cells, term, variables * width) for term in terms])
        sizes = np.append(weights @ np.abs(contributions).mean(axis=2), weights.sum())
        return [sizes[None, None], by_code.reshape(1, variables, -1)]
