"""Quartiles over all sites' rows, by closing in on each with masked counts."""

import numpy as np

from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.characteristics import RowsUpTo
from wardround.common.statistics.histograms import never_falling
from wardround.server.study.survey import Surveyed, between_steps

QUARTILES = np.array([0.25, 0.5, 0.75])
TURNS = 4  # Each narrows a quartile sevenfold.
FIRST_LIMITS, LIMITS = 24, 6  # For all three quartiles, and later for each.
EVERYONE = 1e300  # A limit above every value.


def find_quartiles(
    columns: list[int], surveyed: Surveyed, view: Whole, sites: tuple[str, ...], turns: int = TURNS
) -> Plan[dict[int, list[float]]]:
    """To about one rank. The survey's groups only say where to start, since they count patients and not rows."""
    searches = [_Search(surveyed, j, noise_of(len(sites)), hurried=turns < TURNS) for j in columns]
    for turn in range(turns):
        if not (asking := [each for each in searches if len(each.wanted)]):
            break
        step = RowsUpTo(
            columns=[each.column for each in asking], limits=[each.wanted for each in asking], turn=turn
        )
        [(counts,)] = yield [Sum(step, view, sites)]
        for each, own in zip(
            asking, np.split(counts.ravel(), np.cumsum(list(map(len, step.limits)))), strict=False
        ):
            each.take(own)
    return {each.column: each.quartiles() for each in searches}


class _Search:
    def __init__(self, surveyed: Surveyed, column: int, noise: float, hurried: bool) -> None:
        means, self.step = surveyed.columns[column].means, surveyed.steps[column]
        self.column, self.noise = column, noise
        self.limits, self.counts = np.empty(0), np.empty(0)
        between = (means[1:] + means[:-1]) / 2
        reach = max(np.ptp(means), abs(means[0]) / 1000, self.step) or 1
        first = np.r_[means[0] - reach, between[:: len(between) // FIRST_LIMITS + 1], means[-1] + reach]
        if hurried:  # Many patients may share a scale's end, which few turns would not find from so far.
            first = np.append(first, means[[0, -1], None] + self.step * np.arange(-3, 4))
        self.wanted = np.append(between_steps(first, self.step), EVERYONE)

    def take(self, counts: Floats) -> None:
        self.limits, order = np.unique(np.append(self.limits, self.wanted), return_index=True)
        self.counts = np.append(self.counts, counts)[order]
        wanted = [np.empty(0)]
        for low, high, rows in self._brackets():
            # Closer than this, a count would point at one patient's value.
            if rows > 2 * self.noise:
                wanted.append(np.linspace(low, high, LIMITS + 2)[1:-1])
        self.wanted = np.setdiff1d(between_steps(np.concatenate(wanted), self.step), self.limits)

    def _brackets(self) -> list[tuple[float, float, float]]:
        """For each quartile: the limits on either side, and the rows between them."""
        upto = never_falling(self.counts)
        above = upto.searchsorted(QUARTILES * upto[-1]).clip(1, len(upto) - 2)
        return [(self.limits[i - 1], self.limits[i], upto[i] - upto[i - 1]) for i in above]

    def quartiles(self) -> list[float]:
        return [_roundest(low, high) for low, high, _ in self._brackets()]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`. If many patients share a value, it is that."""
    middle = (low + high) / 2
    if low < 0 <= high:
        return 0.0
    return next(
        (x for digits in range(1, 17) if low < (x := float(f"{middle:.{digits}g}")) <= high), float(middle)
    )
