"""Harrell's C and the observed risk among the rows of one place: a site, or a pooled baseline."""

import numpy as np

from wardround.common.protocol.records import Floats, Ints
from wardround.common.survival.times import CENSORED, EVENT, Times

MOST_VALUES = 1000  # Beyond so many different times or scores, close ones count as tied.


def _ranked(values: Floats) -> Ints:
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks * min(MOST_VALUES, len(distinct)) // len(distinct)


def concordance(times: Times, scores: Floats) -> tuple[float, Floats] | None:
    """With how far each row moves it. A competing event censors. None if no pair can be compared."""
    rows, event = len(scores), times.cause == EVENT
    # Those who leave at the time of an event, without one, outlived it.
    order = _ranked(np.append(np.where(event, times.exit, np.nextafter(times.exit, np.inf)), times.entry)) + 1
    exit, entry, rank = order[:rows], np.where(times.entry > 0, order[rows:], 0), _ranked(scores)
    entry, shape = np.minimum(entry, exit - 1), (exit.max() + 1, rank.max() + 1)

    def table(time: Ints, weights: Floats | None = None) -> Floats:
        """(times, scores): the rows up to each time."""
        counts = np.bincount(time * shape[1] + rank, weights, shape[0] * shape[1])
        return np.asarray(counts.reshape(shape).cumsum(axis=0), float)

    at_risk, events = table(entry + 1) - table(exit), table(exit, 1.0 * event)
    lower = at_risk.cumsum(axis=1) - at_risk / 2
    higher = events[:, ::-1].cumsum(axis=1)[:, ::-1] - events / 2
    right, pairs = event * lower[exit, rank], event * at_risk.sum(axis=1)[exit]
    if not pairs.sum():
        return None
    value, seen = right.sum() / pairs.sum(), higher - right.sum() / pairs.sum() * events.sum(axis=1)[:, None]
    return float(value), (right - value * pairs + seen[exit - 1, rank] - seen[entry, rank]) / pairs.sum()


def observed_risk(times: Times, horizon: float) -> tuple[float, float]:
    """Aalen and Johansen's estimate, which is Kaplan and Meier's without competing events, and about its variance."""
    ended = (times.cause != CENSORED) & (times.exit <= horizon)
    moments, which = np.unique(times.exit[ended], return_inverse=True)
    entered = np.sort(np.where(times.entry > 0, times.entry, -1)).searchsorted(moments)
    leaving = np.bincount(which, minlength=len(moments))
    at_risk = np.maximum(entered - np.sort(times.exit).searchsorted(moments), leaving)
    events = np.bincount(which, times.cause[ended] == EVENT, len(moments))
    steps = np.append(1, np.cumprod(1 - leaving / at_risk))[:-1] / at_risk
    risk = float(steps @ events)
    return risk, float(steps**2 @ events) * (1 - risk)
