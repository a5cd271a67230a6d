"""Numbers such as -1 and 999, which may stand for a missing value."""

import numpy as np

from wardround.common.protocol.records import Floats


def suspected_codes(ordered: Floats) -> dict[float, int]:
    """The usual codes for missing that stand apart from the other values, with their counts."""
    if len(ordered) < 10:
        return {}

    def count(value: float) -> int:
        return int(np.searchsorted(ordered, value, "right") - np.searchsorted(ordered, value, "left"))

    found, rest = {}, ordered
    lows = {-1.0, *(-float(digit * length) for digit in "789" for length in range(1, 6))}
    while len(rest) and rest[0] in lows:
        found[float(rest[0])], rest = count(rest[0]), rest[count(rest[0]) :]
    if len(rest) and rest[0] < 0:  # Among other negative values, only a far one is a code.
        found = {code: rows for code, rows in found.items() if code < 3 * rest[0] and code < -9}
    elif (
        len(rest) and rest[-1] <= 1 and set(found) == {-1.0} and np.isin(rest, [0, 1]).all() and 0 not in rest
    ):
        found = {}  # The coding -1/1.
    highs = {97.0, 98.0, 997.0, 998.0, *(float(digit * length) for digit in "789" for length in range(1, 8))}
    tops = {}
    while len(rest) and rest[-1] in highs:
        tops[float(rest[-1])], rest = count(rest[-1]), rest[: -count(rest[-1])]
    if not len(rest):
        return found
    found |= {code: rows for code, rows in tops.items() if code >= max(1.4 * rest[-1], rest[-1] + 2)}
    positive = rest[count(0) :]
    if rest[0] == 0 and len(steps := np.diff(np.unique(positive))) >= 10:
        apart = positive[len(positive) // 100] > max(
            0.25 * positive[len(positive) // 2], 8 * np.median(steps)
        )
        found |= {0.0: count(0)} if apart else {}
    return found
