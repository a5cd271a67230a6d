"""How much each variable moves the model's score, pooled over sites."""

from typing import ClassVar

import numpy as np

from wardround.common.floor import merge_rare, merge_thin_bins
from wardround.common.layout import Grid
from wardround.common.models.predictor import Predictor
from wardround.common.moves import Cells, Shape, SumStep
from wardround.common.records import Shared
from wardround.common.rows import Patients, Whole


class ContributionSums(SumStep):
    """Each variable's contributions to the score, summed over all patients and within coarse bins."""

    sees: ClassVar = Whole
    predictor: Shared[Predictor]
    grid: Grid
    most_rows: int
    seed: int

    def shapes(self, view: Whole) -> list[Shape]:
        variables = len(self.grid.levels)
        return [(1, 1, variables + 1), (variables, self.grid.width, 2)]

    def answer(self, rows: Patients) -> list[Cells]:
        variables, width = len(self.grid.levels), self.grid.width
        chosen = np.random.default_rng(self.seed).permutation(len(rows.values))[: self.most_rows]
        values, counted = rows.values[chosen, :variables], rows.counted[chosen]
        merge_rare(values, self.grid.levels, counted, rows.floor)
        contributions = (
            self.predictor.contributions(values) / self.predictor.outcome.spread
        )  # Fits the fixed point.
        sums, patients = np.zeros((variables, width, 2)), np.zeros((variables, width))
        for j, codes in enumerate(self.grid.encode(values)):
            codes = codes if self.grid.levels[j] else merge_thin_bins(codes, counted, rows.floor)
            patients[j] = np.bincount(codes, counted, width)
            sums[j].T[:] = np.bincount(codes, None, width), np.bincount(codes, contributions[:, j, -1], width)
        sizes = np.abs(contributions).mean(axis=2).sum(axis=0)
        return [Cells.single(np.append(sizes, len(values)), counted.sum()), Cells(sums, patients)]
