"""The sums behind the table of patient characteristics. Reviewers check it against the files, so it may be exact.

They are over the rows that have an outcome. The coordinator asks only for what meets the floor in total.
"""

from typing import ClassVar

import numpy as np

from wardround.common.privacy.floor import FloorTest
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Codes, Floats, added
from wardround.common.protocol.rows import Sample, Whole
from wardround.common.statistics.survey import code_counts, level_codes

SKIP, EXACT, NOISY = range(3)
FARTHEST = 1e7  # Spreads from the centre. A value beyond would not fit the fixed point.
REACH = 4


class RareLevels(FloorTest):
    """Whether all sites together have none, few or enough patients at each level. The counts stay hidden."""

    sees: ClassVar = Whole
    levels: list[int]
    untested: list[int] = added([])  # The columns whose levels all seem to have enough.

    def patients(self, rows: Sample) -> Floats:
        columns = zip(rows.values.T, self.levels, code_counts(self.levels), strict=False)
        counts = [
            rows.patients.by_cell(level_codes(column, levels), size) for column, levels, size in columns
        ]
        for j in self.untested:
            counts[j][:] = self.floor
        return np.concatenate(counts)


class LevelCounts(SumStep):
    """The rows at each level that meets the floor in total, and the numbers of rows and patients. Exact."""

    sees: ClassVar = Whole
    exact: ClassVar = True
    levels: list[int]
    how: Codes  # For each code of each column: SKIP, EXACT or NOISY.

    def cells(self, view: Whole) -> list[SumTable]:
        return [SumTable((1, 1, len(self.how)), 1.0 * (self.how == NOISY)), SumTable((1, 1, 2), 0)]

    def answer(self, rows: Sample) -> list[Floats]:
        columns = zip(rows.values.T, self.levels, code_counts(self.levels), strict=False)
        counts = [
            np.bincount(level_codes(column, levels), minlength=size) for column, levels, size in columns
        ]
        asked = np.where(self.how == SKIP, 0.0, np.concatenate(counts))
        return [asked[None, None], np.array([[[len(rows.values), rows.named]]], float)]


class ValueSums(SumStep):
    """The sum of each number that enough patients have, for its mean. Exact."""

    sees: ClassVar = Whole
    exact: ClassVar = True
    columns: list[int]
    centres: Floats
    spreads: Floats
    how: Codes  # An exact sum of whole numbers would tell how many are known, where that is hidden.
    limited: list[int] = added([])  # The columns whose values count up to `REACH`, with noise to cover that.

    def cells(self, view: Whole) -> list[SumTable]:
        bounds = np.where(np.isin(self.columns, self.limited), REACH, 1.0 * (self.how == NOISY))
        return [SumTable((1, 1, len(self.columns)), bounds)]

    def answer(self, rows: Sample) -> list[Floats]:
        reaches = np.where(np.isin(self.columns, self.limited), REACH, FARTHEST)
        sums = [
            np.nansum(((rows.values[:, j] - centre) / spread).clip(-reach, reach))
            for j, centre, spread, reach in zip(
                self.columns, self.centres, self.spreads, reaches, strict=True
            )
        ]
        return [np.array([[sums]])]


class RowsUpTo(SumStep):
    """The rows up to a few values of each number, to find its quartiles."""

    sees: ClassVar = Whole
    exact: ClassVar = True  # Its noise is one row's, which is less than a patient's who has several.
    columns: list[int]
    limits: list[Floats]
    turn: int

    def cells(self, view: Whole) -> list[SumTable]:
        return [SumTable((1, 1, sum(map(len, self.limits))), 1, f"turn {self.turn}")]

    def answer(self, rows: Sample) -> list[Floats]:
        counts = [
            np.sort(rows.values[:, j]).searchsorted(limits, "right")  # Missing values sort last.
            for j, limits in zip(self.columns, self.limits, strict=True)
        ]
        return [np.concatenate(counts, dtype=float)[None, None]]
