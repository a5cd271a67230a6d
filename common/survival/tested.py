"""The masked sums by which a time to an event is evaluated."""

from itertools import islice
from typing import ClassVar

import numpy as np

from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Flags, Floats
from wardround.common.survival.life_table import table_bounds, tabulate
from wardround.common.survival.placements import RANKS
from wardround.common.survival.times import cells

MOMENTS = 8
ENTERED = 3  # After the exits by cause.


class _OnGrid(SumStep):
    sees: ClassVar = Scoring
    edges: Floats
    most_rows: float
    competing: bool

    def table(self, rows: Scored, chosen: Flags) -> Floats:
        return tabulate(rows.times.take(chosen), rows.patients[chosen].weights(self.most_rows), self.edges)

    def tables(self, variants: int, groups: int) -> list[SumTable]:
        bounds = table_bounds(self.most_rows, self.competing)
        return [SumTable((variants, groups * (len(self.edges) - 1), len(bounds)), bounds)]


class TestedFollowUp(_OnGrid):
    """The test patients' events and time at risk in each of a few intervals, overall and in each subgroup."""

    subgroups: int

    def cells(self, view: Scoring) -> list[SumTable]:
        return self.tables(1, 1 + self.subgroups)

    def answer(self, rows: Scored) -> list[Floats]:
        return [
            np.vstack([self.table(rows, own) for own in (np.ones(len(rows.y), bool), *rows.subgroups)])[None]
        ]


class RiskGroupFollowUp(_OnGrid):
    """The test patients' events and time at risk in each of a few intervals, in up to five groups by risk."""

    cuts: Floats  # (runs, horizons, groups - 1), in log odds.

    def cells(self, view: Scoring) -> list[SumTable]:
        runs, horizons, cuts = self.cuts.shape
        return self.tables(runs * horizons, cuts + 1)

    def answer(self, rows: Scored) -> list[Floats]:
        tables = [
            np.vstack([self.table(rows, cuts.searchsorted(score) == group) for group in range(len(cuts) + 1)])
            for part, own in zip(islice(rows.slices(), len(self.cuts)), self.cuts, strict=True)
            for (score, _), cuts in zip(part.scores(), own, strict=True)
        ]
        return [np.array(tables)]


class RankMoments(_OnGrid):
    """For those who leave or enter in each interval: a few smooth sums of their risks' ranks. No time leaves."""

    quantiles: Floats  # (slices, horizons, ranks)
    late_entry: bool

    def cells(self, view: Scoring) -> list[SumTable]:
        size, (slices, horizons, _) = len(self.edges) - 1, self.quantiles.shape
        bounds = self.most_rows * np.repeat([1, 1, self.competing, self.late_entry], size)[:, None]
        return [SumTable((slices * horizons, len(bounds), MOMENTS), bounds)]

    def answer(self, rows: Scored) -> list[Floats]:
        size, sums = len(self.edges) - 1, []
        for part, own in zip(rows.slices(), self.quantiles, strict=True):
            entry, exit, cause = part.times
            left, entered = (
                cause.astype(int) * size + cells(exit, self.edges),
                ENTERED * size + cells(entry, self.edges),
            )
            weights = part.patients.weights(self.most_rows)
            for (score, _), quantiles in zip(part.scores(), own, strict=True):
                waves = weights * np.cos(
                    np.pi * np.outer(np.arange(MOMENTS), np.interp(score, quantiles, RANKS))
                )
                sums.append(
                    [
                        np.bincount(left, w, 4 * size)
                        + np.bincount(entered, w * (entry > self.edges[0]), 4 * size)
                        for w in waves
                    ]
                )
        return [np.swapaxes(sums, 1, 2).astype(float)]
