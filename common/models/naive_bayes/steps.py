"""The fitted form of `naive_bayes`, and what a site does for it."""

from typing import ClassVar

import numpy as np

from wardround.common.layout import Grid
from wardround.common.models.boosting.ensemble import additive_scores
from wardround.common.models.calibration import CalibrationSums
from wardround.common.models.family import Fitted
from wardround.common.moves import Cells, Shape, SumStep
from wardround.common.records import Flags, Floats, Shared
from wardround.common.rows import Rows, View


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
    """Each class's patients by level or bin, one variable at a time, with small counts blurred."""

    safe_unmasked: ClassVar = True
    grid: Grid

    def shapes(self, view: View) -> list[Shape]:
        return [(len(view.layout.outcome.shares), 1, len(self.grid.levels) * self.grid.width)]

    def answer(self, rows: Rows) -> list[Cells]:
        classes, width, y = len(rows.layout.outcome.shares), self.grid.width, rows.y.astype(int)
        cells = y * width + self.grid.encode(rows.values)
        counts, patients = (
            np.stack([np.bincount(own, weight, classes * width).reshape(classes, width) for own in cells], 1)
            for weight in (rows.weight, rows.counted)
        )
        shown = blur_small_counts(counts.astype(float), patients.astype(float), rows.floor)
        return [Cells(shown.reshape(classes, 1, -1), patients[:, 0].sum(axis=1, keepdims=True))]


def blur_small_counts(counts: Floats, patients: Floats, floor: int) -> Floats:
    """Along the last axis: a count under the floor becomes half the floor, and the largest makes up the total.

    Merging it away, as the gate would, turns a rare sign into one that the class never shows.
    """
    small = (counts > 0) & (patients < floor)
    total = counts.sum(axis=-1, keepdims=True)
    shown = np.where(small, floor / 2 * total / np.maximum(patients.sum(axis=-1, keepdims=True), 1), counts)
    largest = (np.arange(counts.shape[-1]) == patients.argmax(axis=-1)[..., None]) & ~small
    shown = np.where(largest, np.maximum(shown + total - shown.sum(axis=-1, keepdims=True), 0), shown)
    return np.asarray(shown * total / np.maximum(shown.sum(axis=-1, keepdims=True), 1e-9))


class EvidenceCalibration(CalibrationSums):
    """The loss and its derivatives on real training rows, to turn scores into risks."""

    evidence: Shared[Evidence]

    def parts(self, rows: Rows) -> tuple[Floats, Flags]:
        return self.evidence.scores(rows.values)[None], rows.real
