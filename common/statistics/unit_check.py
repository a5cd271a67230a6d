"""Whether one table's values of a number seem to be in another unit than the usual ones."""

from typing import NamedTuple

import numpy as np

from wardround.common.statistics.groups import Groups

# Patients. Under the first nothing is judged, and under the second only a tenfold gap is sure.
FEWEST, FEW, TENFOLD = 10, 20, 10
# Times larger, and how often a patient of one side exceeds one of the other.
SURE_FACTOR, SURE_APART = 3, 0.99
ODD_FACTOR, ODD_APART = 1.35, 0.85  # The same for a note.
LONE_FACTOR, LONE_APART = 2, 0.7  # Less will do where all other sites agree.
ZERO_HEAVY_FACTOR = 5  # For a note on a number that is often 0.
STRAY_FACTOR, STRAY_SHARE = 1.5, 0.14  # Beyond the usual values' ends, for a part of a column.
# Factor and offset of the common units that lie under SURE_FACTOR: pounds, inches and degrees Fahrenheit.
NEAR_UNITS = ((2.2046, 0), (2.54, 0), (1.8, 32))
# How far apart before such a conversion, and after it; and the ratio of their spreads.
NEAR_APART, ALIKE_APART, ALIKE_SPREAD = 0.93, 0.75, 1.6


class Doubt(NamedTuple):
    sure: bool  # Whether a real difference is unlikely enough to stop for.
    text: str  # It follows the variable's name.


def doubt_about(own: Groups, usual: Groups, others: str, agreed: bool = False) -> Doubt | None:
    """`others` says whose values are the `usual` ones, and `agreed` that several sites have those alike."""
    if min(own.total, usual.total) < FEWEST or min(own.quantile(0.25), usual.quantile(0.25)) < 0:
        return None
    zero_heavy = min(own.quantile(0.25), usual.quantile(0.25)) == 0
    if zero_heavy:  # Only the values above 0 have a scale.
        own, usual = (Groups(means=g.means[g.means > 0], rows=g.rows[g.means > 0]) for g in (own, usual))
    if (fewest := min(own.total, usual.total)) < FEWEST * (1 + zero_heavy):
        return None
    median = float(own.quantile(0.5))
    middle = float(usual.quantile(0.5))
    apart = _apart(own, usual)
    factor = max(median / middle, middle / median)
    text = f"is typically {median:.3g}, where {others} {middle:.3g}"
    far = factor >= (SURE_FACTOR if fewest >= FEW else TENFOLD) and apart >= SURE_APART
    if not zero_heavy and (far or (fewest >= FEW and apart >= NEAR_APART and _converts(own, usual))):
        return Doubt(True, f"{text}, and the values barely overlap")
    unsure = 2 * np.sqrt(max(apart * (1 - apart), 0.02) / fewest)
    least = LONE_APART if agreed and factor >= LONE_FACTOR else ODD_APART
    if factor >= (ZERO_HEAVY_FACTOR if zero_heavy else ODD_FACTOR) and apart - unsure >= least:
        return Doubt(False, text)
    if zero_heavy or usual.quantile(0.9) == middle or not (strays := _strays(own, usual)):
        return None
    return Doubt(False, f"is partly around {strays:.3g}, where {others} {middle:.3g}")


def _strays(own: Groups, usual: Groups) -> float | None:
    """The typical value of a part that lies far beyond the usual values, with hardly anyone in between."""
    low, high = usual.quantile(np.array([0.01, 0.99]))
    values = own.means
    for beyond, far in (
        (values > high, values > high * STRAY_FACTOR),
        (values < low, values < low / STRAY_FACTOR),
    ):
        between, strays = own.rows[beyond & ~far].sum(), own.rows[far].sum()
        if (
            strays >= max(STRAY_SHARE * own.total, FEWEST, 2 * between)
            and (middle := np.median(values[far])) > 0
        ):
            return float(middle)
    return None


def _apart(one: Groups, other: Groups) -> float:
    above = float(other.below(one.means) @ one.rows / one.total / other.total)
    return max(above, 1 - above)


def _converts(one: Groups, other: Groups) -> bool:
    """Whether a common conversion makes the two alike, in their spread too. A real difference seldom does that."""
    small, large = sorted((one, other), key=lambda groups: float(groups.quantile(0.5)))
    for factor, offset in NEAR_UNITS:
        converted = small.replace(means=small.means * factor + offset)
        spreads = [np.ptp(groups.quantile(np.array([0.15, 0.85]))) for groups in (converted, large)]
        if _apart(converted, large) <= ALIKE_APART and max(spreads) <= ALIKE_SPREAD * min(spreads):
            return True
    return False
