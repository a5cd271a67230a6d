"""Events and time at risk in each interval, with noise, and the curves that they give."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from wardround.common.evaluation.intervals import Estimate
from wardround.common.protocol.moves import SumStep, SumTable
from wardround.common.protocol.records import Floats, Ints
from wardround.common.protocol.rows import Sample, Whole
from wardround.common.survival.hazard import Hazard
from wardround.common.survival.times import CENSORED, COMPETING, EVENT, Span, Times, cells, places

# After the exits by cause: the time at risk in widths of the interval; the same if everyone with an event stayed to
# its end; and those who are at risk when it ends.
TIME, EXPOSED, REMAINING = range(3, 6)
PRIOR_EVENTS = 0.5  # At the overall rate, which steadies an interval that holds little but noise.


def tabulate(times: Times, weights: Floats, edges: Floats) -> Floats:
    """(intervals, 6). One row adds at most its weight to each cell."""
    size, last = len(edges) - 1, cells(times.exit, edges)

    def later(cell: Ints) -> Floats:
        return np.asarray(weights.sum() - np.bincount(cell, weights, size).cumsum())

    def spent(place: Floats) -> Floats:
        cell = np.minimum(place.astype(int), size - 1)
        return later(cell) + np.bincount(cell, weights * (place - cell), size)

    exits = [
        np.bincount(last, weights * (times.cause == cause), size).astype(float)
        for cause in (CENSORED, EVENT, COMPETING)
    ]
    entry, exit = places(times.entry, edges), places(times.exit, edges)
    stayed = np.where(times.cause == CENSORED, exit, last + 1)
    before = spent(entry)
    return np.column_stack(
        [*exits, spent(exit) - before, spent(stayed) - before, later(last) - later(cells(times.entry, edges))]
    )


def table_bounds(most_rows: float, competing: bool) -> Floats:
    return most_rows * np.where(np.arange(6) == COMPETING, float(competing), 1)


class FollowUpCounts(SumStep):
    """The events, censored patients and time at risk in each of a few intervals. No time leaves."""

    sees: ClassVar = Whole
    span: Span
    edges: Floats
    most_rows: float

    def cells(self, view: Whole) -> list[SumTable]:
        return [
            SumTable(
                (1, len(self.edges) - 1, 6), table_bounds(self.most_rows, self.span.competing is not None)
            )
        ]

    def answer(self, rows: Sample) -> list[Floats]:
        times = self.span.times(rows.values)
        known = ~np.isnan(times.cause)
        return [tabulate(times.take(known), rows.patients[known].weights(self.most_rows), self.edges)[None]]


@dataclass(frozen=True)
class LifeTable:
    """Its curves are actuarial estimates."""

    edges: Floats
    counts: Floats  # As from `tabulate`.
    noise: float  # On each cell.
    late_entry: bool

    @cached_property
    def exposed(self) -> Floats:
        """How many, at risk from each interval's start, would give its events."""
        leaving = self.counts[:, [EVENT, COMPETING]].sum(axis=1)
        if (
            self.late_entry
        ):  # Most may enter as an interval ends, so the rate must say what a whole one would bring.
            time = np.maximum(self.counts[:, TIME], 1)
            rates = np.maximum(leaving / time, 1e-6)
            return np.asarray(time * rates / -np.expm1(-rates))
        return np.asarray(np.maximum(self.counts[:, EXPOSED], np.maximum(leaving, 1)))

    @cached_property
    def _chances(self) -> Floats:
        """(2, intervals): of each cause, for someone at risk. Noise may take one under 0, which keeps sums unbiased."""
        return np.asarray((self.counts[:, [EVENT, COMPETING]].T / self.exposed).clip(-0.5, 1))

    @cached_property
    def event_free(self) -> Floats:
        """At each edge."""
        return np.asarray(np.append(1, np.cumprod((1 - self._chances.sum(axis=0)).clip(1e-6))))

    @cached_property
    def risk(self) -> Floats:
        """Of the event, by each edge: 1 less Kaplan and Meier's curve, or Aalen and Johansen's."""
        return np.asarray(np.append(0, np.cumsum(self.event_free[:-1] * self._chances[0])).clip(0, 1))

    def estimate(self, edge: int) -> Estimate:
        """The risk, with Greenwood's variance and that of the noise."""
        chances, exposed = self._chances[:, :edge], self.exposed[:edge]
        afterwards = (self.risk[edge] - self.risk[1 : edge + 1]) / (1 - chances.sum(axis=0)).clip(0.05)
        slopes = np.array([self.event_free[:edge] - afterwards, afterwards * chances[1].any()])
        variances = chances.clip(0) * (1 - chances) / exposed + (self.noise / exposed) ** 2
        return Estimate(
            float(self.risk[edge]), float((slopes**2 * variances).sum()), "share", self.exposed[0]
        )

    def remaining(self, edge: int) -> float:
        return float(self.counts[edge - 1, REMAINING])

    def events(self, cause: int = EVENT) -> Floats:
        """By each edge, and never falling."""
        return np.maximum.accumulate(np.append(0, self.counts[:, cause].cumsum()))

    @property
    def person_time(self) -> float:
        return max(float(self.counts[:, TIME] @ np.diff(self.edges)), float(self.edges[1]))

    def hazard(self, cause: int, share: float) -> Hazard:
        """Events over time at risk. It is divided by the `share` with the event, whose log is the average score."""
        events, widths = np.maximum(self.counts[:, cause], 0), np.diff(self.edges)
        usual = max(events.sum(), 1) / self.person_time * widths
        increments = (events + PRIOR_EVENTS) / (np.maximum(self.counts[:, TIME], 0) + PRIOR_EVENTS / usual)
        ranks = (events.cumsum() - events / 2) / max(events.sum(), 1)
        return Hazard(cause=cause, edges=self.edges, increments=increments / share, ranks=ranks)

    def median_follow_up(self) -> float | None:
        """By the reverse Kaplan-Meier method. None if under half would ever be censored."""
        at_risk = np.maximum(
            self.counts[:, TIME] + self.counts[:, CENSORED] / 2, np.maximum(self.counts[:, CENSORED], 1)
        )
        chances = np.where(at_risk > 2 * self.noise, self.counts[:, CENSORED] / at_risk, 0)
        gone = np.maximum.accumulate(np.append(0, 1 - np.cumprod(1 - chances)))
        # The grid goes on past every patient. So the interval of the last exits ends where they do, on average.
        k = int(np.append(self.counts[:-1, REMAINING] < 3 * self.noise, True).argmax())
        ends, share = self.edges.copy(), self.counts[k, TIME] / max(self.counts[k, :TIME].sum(), 1)
        ends[k + 1] = ends[k] + (ends[k + 1] - ends[k]) * np.clip(share, 0, 1)
        return float(np.interp(0.5, gone, ends)) if gone[-1] >= 0.5 else None
