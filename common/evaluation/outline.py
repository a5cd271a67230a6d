"""The distribution of a score among all test patients, known without any one score."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from wardround.common.protocol.records import Floats, Record

POINTS_A_CELL = 8


class Ranking(NamedTuple):
    """Controls and cases at rising scores. A point may hold a fraction of a row."""

    scores: Floats
    controls: Floats
    cases: Floats

    @classmethod
    def of(cls, scores: Floats, controls: Floats, cases: Floats) -> "Ranking":
        distinct, place = np.unique(scores, return_inverse=True)
        return cls(distinct, *(np.bincount(place, rows).astype(float) for rows in (controls, cases)))

    def metrics(self) -> dict[str, float]:
        true, false = self._from_each_case()
        return {
            "auc": float(self.cases @ _below(self.controls) / self.controls.sum() / self.cases.sum()),
            "average_precision": float(np.average(true / (true + false), weights=self.cases)),
        }

    def influence(self) -> dict[str, Floats]:
        """(2, points): how far one more control, or one more case, at each point moves each metric."""
        controls = self.controls.sum()
        cases = self.cases.sum()
        found = self.metrics()
        true, false = self._from_each_case()
        lower = self.cases / (true + false) ** 2  # A row changes the precision of each case under it.
        precision = true / (true + false) - found["average_precision"]
        return {
            "auc": np.array(  # DeLong's placements
                [
                    (1 - _below(self.cases) / cases - found["auc"]) / controls,
                    (_below(self.controls) / controls - found["auc"]) / cases,
                ]
            ),
            "average_precision": np.array([-_below(lower * true), precision + _below(lower * false)]) / cases,
        }

    def _from_each_case(self) -> tuple[Floats, Floats]:
        """The cases and controls at or above a case at each point, which counts itself."""
        true, false = (np.cumsum(rows[::-1])[::-1] for rows in (self.cases, self.controls))
        return true + np.maximum(1 - self.cases, 0), false


def _below(rows: Floats) -> Floats:
    """With ties counting half."""
    return np.asarray(np.cumsum(rows) - rows / 2)


class Outline(Record):
    """Rows in cells of the score, spread evenly within each. Risks are on the scale of log odds."""

    edges: Floats  # One more than there are cells.
    counts: Floats  # (sides, cells): controls and cases, or in a regression everyone.
    tied: list[int] = []  # Cells whose rows share one score, as where a model has only a few levels to go by.

    def snapped(self, scores: Floats, within: float = 0.5) -> Floats:
        """Scores in a tied cell all move to one place `within` it."""
        cells = self.edges[1:-1].searchsorted(scores)
        places = self.edges[:-1] + within * np.diff(self.edges)
        return np.where(np.isin(cells, self.tied), places[cells], scores) if self.tied else scores

    @cached_property
    def points(self) -> Floats:
        within = (np.arange(POINTS_A_CELL) + 0.5) / POINTS_A_CELL
        return self.snapped(np.ravel(self.edges[:-1, None] + np.diff(self.edges)[:, None] * within))

    def at_points(self, counts: Floats) -> Floats:
        return np.repeat(counts, POINTS_A_CELL, axis=-1) / POINTS_A_CELL

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.points, *self.at_points(self.counts))

    @cached_property
    def _influence(self) -> dict[str, Floats]:
        return self.ranking.influence()

    def influence(self, metric: str, scores: Floats, case: Floats) -> Floats:
        scores, known = self.snapped(scores), self.ranking.scores
        as_control, as_case = (np.interp(scores, known, side) for side in self._influence[metric])
        return np.asarray(np.where(case, as_case, as_control))

    def moved_by(self, metric: str, rows: Floats) -> float:
        """The influence of (sides, points) of rows, in all."""
        return float((rows * self.influence(metric, self.points, np.array([[0.0], [1.0]]))).sum())

    def mean(self, values: Floats) -> float:
        """Over all rows, of values for each side and point."""
        rows = self.at_points(self.counts)
        return float((rows * values).sum() / rows.sum())

    def guess(self, metric: str) -> float:
        """Less what the outline's own rows would add to it, so that the real rows' terms can take their place."""
        return self.ranking.metrics()[metric] - self.moved_by(metric, self.at_points(self.counts))

    def upto(self, scores: Floats) -> Floats:
        """(sides, scores): the rows up to each score."""
        return np.array(
            [np.interp(scores, self.edges, np.append(0, np.cumsum(side))) for side in self.counts]
        )

    def quantile(self, shares: Floats, side: int | None = None) -> Floats:
        counts = self.counts.sum(axis=0) if side is None else self.counts[side]
        upto = np.append(0, np.cumsum(counts + 1e-9))
        return np.asarray(np.interp(shares * upto[-1], upto, self.edges))

    @property
    def ends(self) -> Floats:
        """About the lowest and the highest score."""
        share = 1 / max(self.counts.sum(), 4)
        return self.quantile(np.array([share, 1 - share]))
