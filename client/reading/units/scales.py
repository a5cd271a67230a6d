"""What a column's values say about its unit."""

from typing import NamedTuple

import numpy as np

from wardround.client.reading.units.converting import SAME, Conversion, conversion
from wardround.client.reading.units.measures import Measurement, measure
from wardround.common.protocol.records import Flags, Floats

_COMMON_UNITS = (
    *("mg/dL", "g/dL", "g/L", "mg/L", "mmol/L", "µmol/L", "mmol/mol", "%", "fraction", "kg", "lb", "g"),
    *("cm", "m", "in", "°C", "°F", "kPa", "mmHg", "years", "months", "days", "/µL", "10^9/L"),
)
_MOSTLY = 0.9  # the share of values that must be possible for a unit to fit
_UNUSUAL = 1.8  # A median this many times off an adult's value raises a doubt,
_CLOSE = 1.35  # if another unit brings it as close as this.
_SAMPLE = 1000
_HUGE = 1e50
_FEWEST_IN_PART = 5
_FEWEST_VALUES = 4  # Fewer distinct values are rather doses or codes than a measurement in another unit.
_FEWEST_UNKNOWN = 12  # The same, for a measurement that is not known.
_LEAST_RATIO = 1.9  # Pounds are the nearest common unit.
_CLEAR_GAP = 0.4  # of the distance between two parts, which must be almost empty
# An unknown measurement needs more. The worst heart rate of a day has two humps, one 2.5 times the other.
_FAR_RATIO = 8  # Two parts this many times apart are seldom two kinds of patients.
_WIDE_GAP = 0.55  # the gap needed between such parts,
_VERY_WIDE_GAP = 0.75  # and between nearer ones
_SAME_SPREAD = 2.5  # A change of unit keeps the spread of the logarithms, up to this factor.


class UnitFit(NamedTuple):
    """A unit in which a column may be, and its lowest and highest value once converted from it."""

    unit: str
    low: float
    high: float


class TwoParts(NamedTuple):
    """A column whose `odd` rows seem to be in another unit. `change` is given where there is no doubt."""

    odd: Flags
    unit: str = ""
    change: Conversion | None = None


def fitting_units(
    values: Floats, target: str, name: str, limits: tuple[float, float] | None
) -> list[UnitFit]:
    """The other units in which finite `values` would fit the unit `target` and its `limits`, the best first."""
    known = _in_unit(measure(name), target, name)
    if not len(values) or not (limits := limits or (known and known.possible)):
        return []
    low, high = limits
    # Most measurements are skewed, so that their usual value lies near the geometric middle of their range.
    usual = known.usual if known else np.sqrt(low * high) if low > 0 else (low + high) / 2
    fits = {}
    for unit in known.units if known else _COMMON_UNITS:
        if (change := conversion(unit, target, name)) and change != SAME:
            converted = change.apply(values)
            if _share_within(converted, limits) > _MOSTLY:
                fits[UnitFit(unit, converted.min(), converted.max())] = _times(np.median(converted), usual)
    return sorted(fits, key=fits.__getitem__)


def likelier_unit(values: Floats, unit: str, name: str) -> str:
    """The unit in which a common measurement's `values` seem to be, if that is not `unit`."""
    if not unit or not (known := _in_unit(measure(name), unit, name)):
        return ""
    if len(values := _amounts(values)) < 2 * _FEWEST_IN_PART:
        return ""
    middle = float(np.median(values))
    if _times(middle, known.usual) < _UNUSUAL:
        return ""
    best = _usual_unit(middle, name)
    change = conversion(best, unit, name)
    if not change or change == SAME:
        return ""
    converted = change.apply(middle)
    rescued = (
        _share_within(values, known.possible) < 0.5 and known.possible[0] < converted < known.possible[1]
    )
    return best if rescued or _times(converted, known.usual) < _CLOSE else ""


def two_parts(values: Floats, unit: str, name: str) -> TwoParts | None:
    """Notice that part of a column is in another unit than `unit`, or than the rest if that is ""."""
    if np.count_nonzero(values < 0) > len(values) / 4:  # Then it is a difference or a score, and no amount.
        return None
    logs = np.log(np.sort(_amounts(values)))
    known = measure(name)
    fewest = _FEWEST_IN_PART if known else _FEWEST_UNKNOWN
    if len(logs) < 2 * fewest or logs[-fewest] - logs[fewest - 1] < np.log(_LEAST_RATIO):
        return None
    lower, upper = np.split(logs, [_best_cut(logs)])
    low, high = lower[len(lower) // 2], upper[len(upper) // 2]
    if high - low < np.log(_LEAST_RATIO) or min(len(lower), len(upper)) < _FEWEST_IN_PART:
        return None
    gap = (upper[len(upper) // 20] - lower[-1 - len(lower) // 20]) / (high - low)
    far = high - low > np.log(_FAR_RATIO)
    # Parts may overlap: kilograms and pounds do, and so do the tails of a skewed laboratory value.
    if gap < _CLEAR_GAP and not (known and (far or "lb" in known.units)):
        return None
    if min(len(np.unique(lower)), len(np.unique(upper))) < _FEWEST_VALUES:
        return None
    above = values > np.exp((low + high) / 2)
    parts = [(values > 0) & ~above, above]
    if known and (found := _in_two_units(values, parts, unit, name, gap >= _CLEAR_GAP)):
        return found
    spreads = [np.subtract(*np.quantile(part, [0.9, 0.1])) for part in (lower, upper)]
    varied = min(len(np.unique(lower)), len(np.unique(upper))) >= _FEWEST_UNKNOWN
    wide = gap >= (_WIDE_GAP if far else _VERY_WIDE_GAP)
    if not wide or not varied or _times(*spreads) > _SAME_SPREAD:
        return None
    return TwoParts(min(parts, key=np.count_nonzero))


def _in_two_units(values: Floats, parts: list[Flags], unit: str, name: str, apart: bool) -> TwoParts | None:
    """Whether each part of a common measurement has the usual values of another unit."""
    main, odd = sorted(parts, key=np.count_nonzero, reverse=True)
    main_unit, odd_unit = (_usual_unit(float(np.median(values[part])), name) for part in (main, odd))
    if unit and conversion(odd_unit, unit, name) == SAME:
        main, odd, main_unit, odd_unit = odd, main, odd_unit, main_unit
    change = conversion(odd_unit, main_unit, name)
    known = _in_unit(measure(name), main_unit, name)
    if not change or change == SAME or not known:
        return None
    converted = change.apply(values[odd])
    if apart and _share_within(values[odd], known.possible) < 1 - _MOSTLY:
        certain = _share_within(converted, known.possible) > _MOSTLY
        return TwoParts(odd, odd_unit, change if certain else None)
    slack = _UNUSUAL if _times(change.factor, 1) > _FAR_RATIO else _CLOSE
    alike = _times(np.median(converted), np.median(values[main])) < np.sqrt(slack)
    usual = _times(np.median(values[main]), known.usual) < slack
    return TwoParts(odd, odd_unit) if alike and usual else None


def _amounts(values: Floats) -> Floats:
    """A sample of the values that can be a measurement in some unit."""
    sample = values[:: len(values) // _SAMPLE + 1]
    return sample[(sample > 1 / _HUGE) & (sample < _HUGE)]


def _best_cut(rising: Floats) -> int:
    """Where two parts differ most, by Otsu's method."""
    below = np.arange(1, len(rising))
    sums = (rising - rising.mean()).cumsum()[:-1]
    return int(np.argmax(sums**2 / (below * below[::-1]))) + 1


def _usual_unit(middle: float, name: str) -> str:
    """The unit in which a common measurement's median is nearest to an adult's value."""
    known = measure(name)
    assert known
    usual = {unit: other.usual for unit in known.units if (other := _in_unit(known, unit, name))}
    return min(usual, key=lambda unit: _times(middle, usual[unit]))


def _in_unit(known: Measurement | None, unit: str, name: str) -> Measurement | None:
    if not known or not (change := conversion(known.units[0], unit, name)):
        return None
    usual, low, high = (change.apply(value) for value in (known.usual, *known.possible))
    return Measurement(known.units, usual, (low, high))


def _share_within(values: Floats, limits: tuple[float, float]) -> float:
    return float(np.mean((values >= limits[0]) & (values <= limits[1])))


def _times(one: float, other: float) -> float:
    """How many times the larger is the smaller."""
    return float(max(one, other)) / float(min(one, other)) if min(one, other) > 0 else np.inf
