"""A baseline hazard that is constant within each interval, and the risks that follow from it."""

from collections.abc import Sequence

import numpy as np

from wardround.common.protocol.records import Floats, Record
from wardround.common.survival.times import Times

SLIVER = 0.02  # Of the first interval: the least time at risk, so that a time of 0 counts.
LARGEST_SCORE = 30


class Hazard(Record):
    """A patient's hazard is this one times exp(score)."""

    cause: int
    edges: Floats  # From 0, or from the first entries.
    increments: Floats  # Of the cumulative hazard, in each interval.
    ranks: Floats  # About what share of the events come before the middle of each.

    def cumulative(self, times: Floats, weights: Floats | float = 1) -> Floats:
        """With `weights`, each interval counts so much."""
        return np.asarray(np.interp(times, self.edges, np.append(0, np.cumsum(self.increments * weights))))

    def exposure(self, times: Times, weights: Floats | float = 1) -> Floats:
        """Each row's expected events at a score of 0."""
        exit = np.maximum(
            times.exit, np.maximum(times.entry, self.edges[0]) + SLIVER * np.diff(self.edges)[0]
        )
        return self.cumulative(exit, weights) - self.cumulative(times.entry, weights)

    def labels(self, times: Times) -> Floats:
        """One number for each row, as learners take: 1 or 0 for the event, plus a fraction that holds the exposure."""
        exposure = self.exposure(times)
        return np.asarray((times.cause == self.cause) + exposure / (1 + exposure) + 0 * times.cause)


def exposure_in(labels: Floats) -> Floats:
    fraction = labels % 1
    return fraction / (1 - fraction)


def ratio(scores: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(scores, LARGEST_SCORE)))


def risks(causes: Sequence[tuple[Hazard, Floats]], times: Sequence[float]) -> Floats:
    """(rows, times): of the first cause by each time, given each cause's hazard and scores (Aalen and Johansen)."""
    (hazard, scores), *others = causes
    if not others:
        return np.asarray(-np.expm1(-ratio(scores) * hazard.cumulative(np.array(times))))
    grid = np.unique([0, *hazard.edges[hazard.edges < max(times)], *times])
    steps = [ratio(own) * np.diff(each.cumulative(grid)) for each, own in causes]
    total = np.sum(steps, axis=0) + 1e-300
    leaving = np.exp(total - total.cumsum(axis=1)) * -np.expm1(-total)
    return np.asarray((leaving * steps[0] / total).cumsum(axis=1)[:, grid.searchsorted(times) - 1])
