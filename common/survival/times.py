"""Each row's follow-up, and where it lies on a grid. Cell k of the grid is (edges[k], edges[k + 1]]."""

from typing import NamedTuple

import numpy as np

from wardround.common.protocol.records import Flags, Floats, Ints, Record

CENSORED, EVENT, COMPETING = range(3)
JUST_AFTER = 1 + 1e-9  # Someone censored on a day is known to have had no event on it.


class Times(NamedTuple):
    entry: Floats
    exit: Floats
    cause: Floats  # NaN where the outcome is not known.

    @classmethod
    def none(cls) -> "Times":
        return cls(*np.empty((3, 0)))

    def take(self, rows: Flags | Ints | slice) -> "Times":
        return Times(*(column[rows] for column in self)) if len(self.exit) else self

    def at_risk(self, time: float) -> Flags:
        """Still followed after it, with no event so far."""
        return (self.entry < time) & (self.exit > time)

    def had(self, cause: int, time: float) -> Flags:
        return np.asarray((self.cause == cause) & (self.exit <= time))


class Span(Record):
    """Where a target's columns stand among the study's."""

    label: int
    time: int | None = None
    competing: int | None = None
    entry: int | None = None

    @property
    def columns(self) -> list[int]:
        return [place for place in (self.label, self.time, self.competing, self.entry) if place is not None]

    def times(self, values: Floats) -> Times:
        if self.time is None:
            return Times.none()
        cause, exit = values[:, self.label], values[:, self.time]
        if self.competing is not None:
            cause = np.where((cause == CENSORED) & (values[:, self.competing] == 1), COMPETING, cause)
        exit = np.where(cause == CENSORED, exit * JUST_AFTER, exit)
        entry = np.zeros(len(exit)) if self.entry is None else np.fmin(values[:, self.entry], exit)
        return Times(entry, exit, np.where(np.isnan(exit), np.nan, cause))


def cells(times: Floats, edges: Floats) -> Ints:
    """A time of 0 is in the first, and one past the grid in the last."""
    return edges[1:-1].searchsorted(times)


def places(times: Floats, edges: Floats) -> Floats:
    """The cell's number, plus how far through it each time is."""
    return np.asarray(np.interp(times, edges, np.arange(len(edges))))


def time_spent(times: Times, edges: Floats) -> Floats:
    """(rows, cells): the share of each cell for which a row was at risk."""
    starts = np.arange(len(edges) - 1)
    entry, exit = ((places(each, edges)[:, None] - starts).clip(0, 1) for each in times[:2])
    return np.asarray(exit - entry)
