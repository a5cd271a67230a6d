"""The fitted form of `trees` and `mart`: an intercept, an additive table and a forest."""

import numpy as np

from wardround.common.models.boosting.forest import Forest
from wardround.common.models.family import Fitted
from wardround.common.protocol.records import Codes, Floats
from wardround.common.statistics.layout import Grid, blocks


def additive_scores(table: Floats, codes: Codes) -> Floats:
    """Add up a table of (variables, codes, outputs) to (rows, outputs)."""
    total = np.zeros((codes.shape[1], table.shape[2]))
    for effects, column in zip(table, codes, strict=True):
        total += effects.take(column, axis=0)
    return total


class Ensemble(Fitted):
    grid: Grid
    intercept: Floats
    additive: Floats | None = None  # (variables, codes, outputs)
    forest: Forest

    def scores(self, values: Floats) -> Floats:
        scores = np.empty((len(values), len(self.intercept)))
        for block in blocks(len(values)):
            scores[block] = self.scores_of(self.grid.encode(values[block]))
        return scores

    def scores_of(self, codes: Codes) -> Floats:
        scores = self.intercept + self.forest.add_up(self.forest.shapes.leaves(codes))
        return scores if self.additive is None else scores + additive_scores(self.additive, codes)

    def contributions(self, values: Floats) -> Floats:
        codes = self.grid.encode(values)
        total = self.forest.contributions(codes)
        if self.additive is not None:
            total += self.additive[np.arange(len(codes)), codes.T]
        return total
