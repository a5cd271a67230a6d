"""Numbers such as -1 and 999, which may stand for a missing value."""

import numpy as np

from wardround.common.protocol.records import Floats

_LOW_CODES = {-1.0, *(-float(digit * length) for digit in "789" for length in range(1, 6))}
_HIGH_CODES = {
    97.0,
    98.0,
    997.0,
    998.0,
    *(float(digit * length) for digit in "789" for length in range(1, 8)),
}
_FEWEST = 10  # values
_APART = 1.4  # A high code is at least this many times the highest other value.


def suspected_codes(ordered: Floats) -> dict[float, int]:
    """The usual codes for missing that lie far from the other values, with their counts."""
    if len(ordered) < _FEWEST:
        return {}
    rest = ordered
    codes = []
    while len(rest) and rest[0] in _LOW_CODES:
        codes.append(float(rest[0]))
        rest = rest[rest > rest[0]]
    if len(rest) and rest[0] < 0:  # Among other negative values, only a far one is a code.
        codes = [code for code in codes if code < min(3 * rest[0], -9)]
    elif codes == [-1] and len(rest) and rest[0] == rest[-1] == 1:
        codes = []  # The coding -1/1.
    highs = []
    while len(rest) and rest[-1] in _HIGH_CODES:
        highs.append(float(rest[-1]))
        rest = rest[rest < rest[-1]]
    if len(rest):
        codes += [code for code in highs if code >= max(_APART * rest[-1], rest[-1] + 2)]
        if rest[0] == 0 and _is_far_from_zero(rest[rest > 0]):
            codes.append(0.0)
    return {code: int(np.count_nonzero(ordered == code)) for code in codes}


def _is_far_from_zero(positive: Floats) -> bool:
    """Whether the first percentile is over a quarter of the median, and over eight usual steps, above 0."""
    if len(steps := np.diff(np.unique(positive))) < _FEWEST:
        return False
    return bool(positive[len(positive) // 100] > max(positive[len(positive) // 2] / 4, 8 * np.median(steps)))
