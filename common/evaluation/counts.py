"""Counts of test patients: by class, by score, and in the bands of the calibration plot."""

from itertools import islice
from typing import ClassVar

import numpy as np

from wardround.common.evaluation.scored import ERROR, Scored, Scoring
from wardround.common.privacy.floor import FloorTest
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Flags, Floats, Ints


def _members(rows: Scored) -> list[Flags]:
    return [np.ones(len(rows.y), bool), *rows.subgroups]


class RareClasses(FloorTest):
    """Whether the test patients of each subgroup and class meet the floor in total. The counts stay hidden."""

    sees: ClassVar = Scoring
    classes: int  # With 1, all classes count together.

    def patients(self, rows: Scored) -> Floats:
        classes = rows.classes % self.classes
        return np.concatenate(
            [rows.patients[own].by_cell(classes[own], self.classes) for own in _members(rows)]
        )


class ClassRows(SumStep):
    """The test rows of each class, overall and in each subgroup."""

    sees: ClassVar = Scoring
    subgroups: int
    bounds: Floats  # For each class.

    def cells(self, view: Scoring) -> list[SumTable]:
        return [SumTable((1, 1 + self.subgroups, len(self.bounds)), self.bounds)]

    def answer(self, rows: Scored) -> list[Floats]:
        flags = 1.0 * (rows.classes[:, None] == np.arange(len(self.bounds)))
        sums = [rows.patients[own].limit(flags[own], self.bounds).sum(axis=0) for own in _members(rows)]
        return [np.array([sums])]


def _count(rows: Scored, cells: Ints, side: Ints, size: int, bounds: Floats) -> Floats:
    """(sides, cells). A patient's rows on one side count for no more than its bound."""
    weights = None
    if rows.patients.repeat:
        weights = rows.patients.limit(1.0 * (side[:, None] == np.arange(len(bounds))), bounds).sum(axis=1)
    return np.bincount(side * size + cells, weights, len(bounds) * size).reshape(-1, size).astype(float)


class ScoreCounts(SumStep):
    """The test rows in bands of the prediction or the error, by outcome. No score leaves."""

    sees: ClassVar = Scoring
    edges: Floats  # (slices, scores, edges)
    bounds: Floats  # For controls and for cases, or in a regression for everyone.

    def cells(self, view: Scoring) -> list[SumTable]:
        slices, scores, edges = self.edges.shape
        shape = slices, scores * len(self.bounds), edges + 1
        return [SumTable(shape, np.tile(self.bounds, scores)[:, None])]

    def answer(self, rows: Scored) -> list[Floats]:
        size = self.edges.shape[2] + 1
        counts = [
            _count(part, edges.searchsorted(score), side, size, self.bounds)
            for part, own in zip(rows.slices(), self.edges, strict=True)
            for (score, side), edges in zip(part.scores(), own, strict=True)
        ]
        return [np.reshape(counts, (len(self.edges), -1, size))]


class TailCounts(ScoreCounts):
    """The test rows under each low value of the prediction or error, and over each high one, by outcome."""

    def cells(self, view: Scoring) -> list[SumTable]:
        [cells] = super().cells(view)
        return [cells._replace(shape=(*cells.shape[:2], self.edges.shape[2]))]

    def answer(self, rows: Scored) -> list[Floats]:
        return [super().answer(rows)[0] @ tails(self.edges.shape[2]).T]


def tails(edges: int) -> Floats:
    """(edges, cells): which cells lie beyond each edge, seen from the middle.

    Unlike a sum of cells, such a count carries the noise of one only. At the ends, where few patients decide the
    average precision and the DET score, that matters.
    """
    edge, cell = np.indices((edges, edges + 1))
    return np.where(edge < edges // 2, cell <= edge, cell > edge).astype(float)


class RareBands(FloorTest):
    """Whether each band of the calibration plot meets the floor, in each class. The counts stay hidden."""

    sees: ClassVar = Scoring
    edges: Floats  # (runs, edges)
    sides: int

    def patients(self, rows: Scored) -> Floats:
        size, counts = self.edges.shape[1] + 1, []
        for part, edges in zip(rows.slices(), self.edges, strict=False):
            score, side = part.banded()
            counts.append(rows.patients.by_cell(side * size + edges.searchsorted(score), self.sides * size))
        return np.concatenate(counts)


class BandCounts(SumStep):
    """The test rows in each band of the calibration plot, by class; in a regression, their errors too."""

    sees: ClassVar = Scoring
    edges: Floats  # (runs, edges)
    bounds: Floats  # For controls and cases, or for rows, errors and squared errors.

    def cells(self, view: Scoring) -> list[SumTable]:
        return [SumTable((len(self.edges), len(self.bounds), self.edges.shape[1] + 1), self.bounds[:, None])]

    def answer(self, rows: Scored) -> list[Floats]:
        size, sums = self.edges.shape[1] + 1, []
        for part, edges in zip(islice(rows.slices(), len(self.edges)), self.edges, strict=True):
            score, side = part.banded()
            band = edges.searchsorted(score)
            if not rows.outcome_type.has_classes:
                terms = rows.patients.limit(part.scores()[ERROR][0][:, None] ** np.arange(3), self.bounds)
                sums.append(np.array([np.bincount(band, term, size) for term in terms.T], float))
            else:
                sums.append(_count(rows, band, side, size, self.bounds))
        return [np.array(sums)]
