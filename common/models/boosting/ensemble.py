"""The fitted form of `trees` and `mart`: an intercept, an additive table and a forest."""

import numpy as np

from wardround.common.layout import Grid, blocks
from wardround.common.models.boosting.forest import Forest
from wardround.common.models.family import Fitted
from wardround.common.records import Codes, Floats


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
        scores = np.tile(self.intercept, (len(values), 1))
        for block in blocks(len(values)):
            codes = self.grid.encode(values[block])
            scores[block] += self.forest.add_up(self.forest.shapes.leaves(codes))
            if self.additive is not None:
                scores[block] += additive_scores(self.additive, codes)
        return scores

    def contributions(self, values: Floats) -> Floats:
        codes = self.grid.encode(values)
        total = self.forest.contributions(codes)
        if self.additive is not None:
            total += self.additive[np.arange(len(codes)), codes.T]
        return total
