"""What a fit needs to know about its training patients before it starts: how each column is distributed.

These sums count a patient once, however many rows they have. server/study/survey.py reads them.
"""

from typing import ClassVar

import numpy as np

from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.protocol.rows import Sample, Whole
from wardround.common.statistics.histograms import count_cells

# Cells that suit any number: four for each doubling where clinical values lie, and wider ones beyond.
_POWERS = np.r_[-60:-30:3, -30:-6:1, -6:14:0.25, 14:30:1, 30:63:3]
_NEGATIVE_POWERS = np.r_[-60:-6:6, -6:14:1, 14:63:6]
COARSE_EDGES = np.r_[-(2.0 ** _NEGATIVE_POWERS[::-1]), 2.0**_POWERS]
STEPS = np.array([1, 0.1, 0.01, 0.001])  # In which numbers are commonly written down.
STEP_SAMPLE = 1000  # Patients at each site who are enough to tell the step.
ROWS_EACH = np.unique(np.rint(2 ** np.arange(-1, 14.5, 0.5)))
# Shares of levels end up in the model file, so they get more noise than one patient's worth.
LEVEL_BOUND = 1.5


def level_codes(column: Floats, levels: int) -> Ints:
    """0 for missing, and then each level. A number has the one level "known"."""
    return np.asarray(np.fmax(column + 1, 0) if levels else ~np.isnan(column), np.intp)


def code_counts(levels: list[int]) -> list[int]:
    """How many codes `level_codes` gives each column."""
    return [1 + (count or 1) for count in levels]


class Survey(SumStep):
    """For each variable: the patients at each level, or in wide bands of a number. And how many rows patients have."""

    sees: ClassVar = Whole
    levels: list[int]  # Of each column; 0 for a number.

    def cells(self, view: Whole) -> list[SumTable]:
        numbers = self.levels.count(0)
        return [
            SumTable((1, sum(code_counts(self.levels)), 2), LEVEL_BOUND),
            SumTable((1, numbers, len(COARSE_EDGES) + 1), 1),
            SumTable((1, numbers, len(STEPS)), 1),
            SumTable((1, 2, len(ROWS_EACH)), 1),
        ]

    def answer(self, rows: Sample) -> list[Floats]:
        by_level = []
        bands = []
        finer = []
        share = 1 / rows.patients.rows_each
        for column, levels, size in zip(rows.values.T, self.levels, code_counts(self.levels), strict=True):
            codes = level_codes(column, levels)
            by_level.append([rows.patients.by_cell(codes, size), np.bincount(codes, share, size)])
            if not levels:
                values, weights = _known(column, rows)
                bands.append(count_cells(values, COARSE_EDGES, weights))
                finer.append(_finer_than_steps(values, weights))
        rows_each = [_more_rows_than(rows), _more_rows_than(rows, rows.rarer)]
        tables = np.hstack(by_level).T, np.array(bands), np.array(finer), np.array(rows_each)
        return [
            np.reshape(table, cells.shape) for table, cells in zip(tables, self.cells(Whole()), strict=True)
        ]


class Histograms(SumStep):
    """For each number: the patients in narrower bands."""

    sees: ClassVar = Whole
    columns: list[int]
    edges: list[Floats]

    def cells(self, view: Whole) -> list[SumTable]:
        return [SumTable((1, 1, sum(len(edges) + 1 for edges in self.edges)), 1)]

    def answer(self, rows: Sample) -> list[Floats]:
        counts = []
        for j, edges in zip(self.columns, self.edges, strict=True):
            values, weights = _known(rows.values[:, j], rows)
            counts.append(count_cells(values, edges, weights))
        return [np.concatenate(counts)[None, None]]


def _known(column: Floats, rows: Sample) -> tuple[Floats, Floats | None]:
    """A column's values, with weights that add up to 1 for each patient."""
    known = ~np.isnan(column)
    return column[known], 1 / rows.patients[known].rows_each if rows.patients.repeat else None


def _finer_than_steps(values: Floats, weights: Floats | None) -> Floats:
    weights = np.ones(min(len(values), STEP_SAMPLE)) if weights is None else weights
    weights = weights[np.cumsum(weights) <= STEP_SAMPLE]
    in_steps = values[: len(weights)].clip(-1e18, 1e18) / STEPS[:, None]
    whole = np.abs(in_steps - np.rint(in_steps)) <= 1e-6 * np.abs(in_steps).clip(max=1e4)
    return np.asarray(~whole @ weights)


def _more_rows_than(rows: Sample, among: Flags | None = None) -> Floats:
    each = (rows.patients if among is None else rows.patients[among]).rows_each
    each, rows_with = np.unique(each, return_counts=True)
    return np.asarray((each > ROWS_EACH[:, None]) @ (rows_with / each))
