"""The fitted form of `naive_bayes`, and what a site does for it."""

import numpy as np

from wardround.common.models.boosting.ensemble import additive_scores
from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.family import Fitted
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Flags, Floats, Shared
from wardround.common.protocol.rows import Rows, View
from wardround.common.statistics.layout import Grid


class Evidence(Fitted):
    """What each level and bin adds to the log odds."""

    grid: Grid
    table: Floats  # (variables, codes, outputs)
    intercept: Floats

    def scores(self, values: Floats) -> Floats:
        return self.intercept + additive_scores(self.table, self.grid.encode(values))

    def contributions(self, values: Floats) -> Floats:
        return self.table[np.arange(len(self.table)), self.grid.encode(values).T]


class ClassCounts(SumStep):
    """Each class's rows by level or bin, one variable at a time."""

    grid: Grid

    def cells(self, view: View) -> list[SumTable]:
        shape = 1, len(view.layout.outcome.shares), len(self.grid.levels) * self.grid.width
        bounds = np.repeat(view.layout.most_known[:, None], self.grid.width, axis=1)
        bounds[:, 0] = view.layout.most_rows
        return [SumTable(shape, view.copies * bounds.ravel())]

    def answer(self, rows: Rows) -> list[Floats]:
        classes, width = len(rows.layout.outcome.shares), self.grid.width
        codes, weights = self.grid.encode(rows.values), rows.patients.weights(rows.layout.most_rows)
        weights = rows.weight * np.minimum(weights, rows.known_weights(codes > 0))
        cells = rows.y.astype(int) * width + codes
        counts = np.stack(
            [
                np.bincount(own, w, classes * width).reshape(classes, width)
                for own, w in zip(cells, weights, strict=True)
            ],
            1,
        ).astype(float)
        return [counts.reshape(1, classes, -1)]


class EvidenceCalibration(CalibrationSums):
    """The loss and its derivatives on real training rows, to turn scores into risks."""

    evidence: Shared[Evidence]

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        return self.evidence.scores(rows.values)[None], rows.real
