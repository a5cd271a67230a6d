"""Columns as the features that a Gaussian can describe.

Arrays here have a line for each column or feature and a place in it for each row, since all the work
is sorting within features.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wardround.common.protocol.records import Floats, Ints, Singles
from wardround.common.study.study import Study

MISSING = -np.inf  # Unlike NaN, it equals itself and sorts first.
TINY = 1e-12  # Added to a divisor that may be 0.


def by_column(values: Floats) -> Floats:
    """(rows, columns) with NaN as (columns, rows) with MISSING."""
    columns = np.array(values.T, dtype=np.float64, order="C")
    columns[np.isnan(columns)] = MISSING
    return columns


@dataclass(frozen=True)
class Features:
    """Flags first, then numbers. A flag says that a column holds one level, or is missing.

    A column's commonest level has no flag: it is what remains. So a constant column has no feature.
    """

    column: Ints  # (features,) where each comes from
    level: Floats  # (flags,) the value that raises each
    stages: list[slice]  # Runs of features with no column twice, in the order in which they are decided.
    remainder: Floats  # (columns,)
    centre: Floats  # (features, 1)
    spread: Floats  # (features, 1)

    @classmethod
    def of(cls, columns: Floats, study: Study) -> Self:
        flags: list[tuple[int, int, float]] = []
        numbers = []
        remainder = np.full(len(columns), MISSING)
        for index, (cells, declared) in enumerate(zip(columns, study.columns.values(), strict=True)):
            held = cells[cells > MISSING]
            if not len(held):
                continue
            if len(held) < len(cells):
                flags.append((0, index, MISSING))
            if declared.labels:
                counts = np.bincount(held.astype(np.intp))
                *rarer, remainder[index] = np.argsort(counts, kind="stable")[np.sum(counts == 0) :]
                flags += [(stage, index, level) for stage, level in enumerate(rarer, 1)]
            elif (held == held[0]).all():
                remainder[index] = held[0]
            else:
                numbers.append(index)
        stage, flagged, level = np.array(sorted(flags), dtype=np.float64).reshape(-1, 3).T
        column = np.concatenate([flagged, numbers]).astype(np.intp)
        edges = sorted({0, *(np.flatnonzero(np.diff(stage)) + 1), len(flags), len(column)})
        share = (columns[column[: len(flags)]] == level[:, None]).mean(axis=1, keepdims=True)
        amounts = columns[numbers]
        mean = amounts.mean(axis=1, keepdims=True, where=amounts > MISSING)
        deviation = np.where(amounts > MISSING, amounts - mean, 0)
        largest = np.abs(deviation).max(axis=1, keepdims=True)  # Keeps the squares within a float's range.
        spread = (deviation / largest).std(axis=1, keepdims=True) * largest
        return cls(
            column,
            level,
            list(map(slice, edges, edges[1:])),
            remainder,
            np.vstack([share, mean]),
            np.vstack([np.sqrt(share * (1 - share)), spread]),
        )

    def __len__(self) -> int:
        return len(self.column)

    @property
    def flags(self) -> int:
        return len(self.level)

    def standardized(self, columns: Floats) -> Singles:
        """(features, rows) with mean 0 and variance 1 on the real rows. A missing number is 0."""
        cells = columns[self.column]
        cells[: self.flags] = cells[: self.flags] == self.level[:, None]
        cells -= self.centre
        cells /= self.spread
        cells[cells == MISSING] = 0
        return cells.astype(np.float32)

    def normal_scores(self, columns: Floats) -> Singles:
        """The same with each number replaced by its normal score, which tames skew and outliers.

        Each feature has mean 0 and variance 1 on the rows given.
        """
        from scipy.special import ndtri

        count = columns.shape[1]
        scores = np.zeros((len(self), count), np.float32)
        scores[: self.flags] = columns[self.column[: self.flags]] == self.level[:, None]
        normal = ndtri(np.arange(1, 2 * count) / (2 * count))
        for feature in range(self.flags, len(self)):
            cells = columns[self.column[feature]]
            order = np.argsort(cells)
            ordered = cells[order]
            missing = ordered.searchsorted(MISSING, "right")
            held = ordered[missing:]
            twice_rank = held.searchsorted(held) + held.searchsorted(held, "right")
            scores[feature, order[missing:]] = normal[twice_rank * count // max(len(held), 1) - 1]
        scores -= scores.mean(axis=1, keepdims=True)
        scores /= scores.std(axis=1, keepdims=True) + TINY
        return scores
