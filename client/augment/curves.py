"""Virtual values for a measured number, from a smooth curve near its real quantiles.

The curve may stray from the real values by a few ranks. Within that band it is smooth, so
it follows the distribution and passes over single patients.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wardround.client.augment.counts import ValueCounts
from wardround.client.augment.features import MISSING
from wardround.common.protocol.records import Floats, Ints

POINTS = 600  # on a curve
SHARES = np.linspace(0, 1, POINTS)
FIRST_WINDOW = 31  # points in the moving average that gives the first curve
WINDOWS = (41, 21, 21, 11, 11, 11, 5, 5, 5)  # the same for its corrections, from coarse to fine
GAIN = 1.5  # Averaging flattens a correction, and this makes up for it.
MAX_DECIMALS = 6
MAX_STEPS = 1e14  # Beyond this, a float cannot hold half a step.


@dataclass(frozen=True)
class Band:
    """The lowest and the highest value that one column's curve may take at each of SHARES."""

    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, cells: Floats, patient: Ints, floor: int, slack: float) -> Self:
        """`slack` is the band's half width, as a share of the rows."""
        ordered = np.sort(cells)
        ranks = (np.arange(len(ordered)) + 0.5) / len(ordered)
        lowest = -_top(-cells, patient, floor)
        highest = _top(cells, patient, floor)
        lower = _clip(np.interp(SHARES - slack, ranks, ordered), lowest, highest)
        upper = _clip(np.interp(SHARES + slack, ranks, ordered), lowest, highest)
        return cls(lower, upper)


def smooth(bands: list[Band]) -> Floats:
    """(bands, POINTS): a rising curve within each band."""
    from scipy.ndimage import uniform_filter1d

    lower = np.reshape([band.lower for band in bands], (-1, POINTS))
    upper = np.reshape([band.upper for band in bands], (-1, POINTS))
    curves = (lower + upper) / 2
    for _ in range(2):
        curves = uniform_filter1d(curves, FIRST_WINDOW, mode="nearest")
    # Smooth corrections bring the curve into the band. Clipping alone would trace the real values' steps.
    for window in WINDOWS:
        curves += GAIN * uniform_filter1d(_clip(curves, lower, upper) - curves, window, mode="nearest")
    return _clip(np.sort(curves, axis=1), lower, upper)


def sample(curve: Floats, counts: ValueCounts, floor: int, count: int, rng: np.random.Generator) -> Floats:
    """`count` values, spread evenly along the curve."""
    cells = np.interp((np.arange(count) + 0.5) / count, SHARES, curve)
    decimals = _decimals(counts.values)
    if decimals == 0:
        return _whole(cells, counts, floor)
    above = np.minimum(counts.values.searchsorted(cells), len(counts.values) - 1)
    is_real = counts.values[above] == cells
    is_common = is_real & (counts.patients[above] >= floor)
    if decimals is None:
        # A rare value gives way to one between it and its neighbour, on the side of the median.
        inward = np.where(above < len(counts.values) / 2, above + 1, above - 1)
        between = cells + rng.uniform(0.25, 0.75, count) * (counts.values[inward] - cells)
        moved = np.where(is_real, between, cells)
    else:
        # Nobody has a value halfway between two steps of the scale, in the table or outside it.
        steps = cells * 10**decimals
        is_last = above == len(counts.values) - 1
        halfway = np.where(is_real, steps.round() - is_last, np.floor(steps)) + 0.5
        moved = halfway / 10**decimals
    return np.where(is_common, cells, moved)


def _whole(cells: Floats, counts: ValueCounts, floor: int) -> Floats:
    """The nearest whole numbers, apart from the rare values of the most extreme patients.

    Elsewhere, rounding may meet a rare value by chance. To step around those would leave a gap in the
    virtual values at each of them, and the gaps tell far more than the chance meetings do.
    """
    whole = cells.round()
    before = counts.patients.cumsum() - counts.patients
    after = counts.patients.sum() - counts.patients.cumsum()
    is_extreme = np.minimum(before, after) < (floor + 1) // 2
    barred = counts.values[is_extreme & (counts.patients < floor)]
    is_barred = (whole[:, None] == barred).any(axis=1)
    if is_barred.any():
        near = np.concatenate([barred - 1, barred + 1])
        near = near[(counts.values[0] <= near) & (near <= counts.values[-1])]
        near = near[(near[:, None] != barred).all(axis=1)]
        distance = np.abs(cells[is_barred, None] - near)
        whole[is_barred] = near[distance.argmin(axis=1)] if len(near) else MISSING
    return whole


def _top(cells: Floats, patient: Ints, floor: int) -> float:
    """The highest value allowed: just above the middle one of the `floor` highest patients."""
    highest = np.full(patient.max() + 1, -np.inf)
    np.maximum.at(highest, patient, cells)
    top = np.sort(highest[highest > -np.inf])[::-1][:floor]
    middle = len(top) // 2
    # The step up is no longer than the way down, so that outliers do not show in it.
    return float(top[middle] + min(top[middle - 1] - top[middle], top[middle] - top[-1]) / 2)


def _decimals(values: Floats) -> int | None:
    """How many decimals the real values have, or None if they are not rounded."""
    if (values == values.round()).all():
        return 0
    largest = float(max(-values[0], values[-1]))
    for decimals in range(1, MAX_DECIMALS + 1):
        if largest * 10**decimals > MAX_STEPS:
            break
        if values[0] == values[0].round(decimals) and (values == values.round(decimals)).all():
            return decimals
    return None


def _clip(values: Floats, lowest: Floats | float, highest: Floats | float) -> Floats:
    """Like np.clip, which takes several times as long on small arrays."""
    return np.minimum(np.maximum(values, lowest), highest)
