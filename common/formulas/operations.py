"""Everything that a formula can do, with the words in which a steward reads it.

All values are floats, with NaN for missing. A condition is 0 or 1, and a date is its seconds since 1970.
"""

from collections.abc import Callable
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from wardround.common.protocol.records import Floats

Kind = Literal["number", "condition", "level", "date"]
HOUR, DAY = 3600, 86_400  # In seconds.


class Operation(NamedTuple):
    compute: Callable[..., Floats]
    words: str  # With {0} and {1} for its parts, or {all}.
    takes: Kind | None = "number"  # None is any kind.
    gives: Kind | None = "number"  # None is the kind that it takes.
    parts: int = 1
    or_more: bool = False
    strict: bool = True  # Whether any missing part makes the result missing.


def _both(left: Floats, right: Floats) -> Floats:
    """Kleene's logic: false and unknown is false."""
    return np.where((left == 0) | (right == 0), 0, left * right)


def _either(left: Floats, right: Floats) -> Floats:
    return 1 - _both(1 - left, 1 - right)


def _choose(condition: Floats, then: Floats, otherwise: Floats) -> Floats:
    return np.select([condition == 1, condition == 0], [then, otherwise], np.nan)


def _years(start: Floats, end: Floats) -> Floats:
    """By the calendar, so that a patient is exactly 18 on their 18th birthday, whatever the leap days."""
    first, last = (np.nan_to_num(date).astype("datetime64[s]") for date in np.broadcast_arrays(start, end))
    month = first.astype("datetime64[M]")

    def anniversary(years: Floats) -> Floats:
        return np.asarray((month + 12 * years.astype(int) + (first - month)).astype(float))

    years = (last.astype("datetime64[Y]") - first.astype("datetime64[Y]")).astype(float)
    years = years - (anniversary(years) > end)
    return np.asarray(years + (end - anniversary(years)) / (anniversary(years + 1) - anniversary(years)))


def _band(value: Floats, *cuts: Floats) -> Floats:
    return np.asarray(sum(value >= cut for cut in cuts), float)


def _compare(function: Callable[..., Floats], words: str) -> Operation:
    return Operation(function, f"{{0}} {words} {{1}}", None, "condition", 2)


# What a formula may call by name.
FUNCTIONS = {
    "known": Operation(lambda value: ~np.isnan(value), "{0} is known", None, "condition", strict=False),
    "log": Operation(np.log, "the natural logarithm of {0}"),
    "exp": Operation(np.exp, "e to the power {0}"),
    "sqrt": Operation(np.sqrt, "the square root of {0}"),
    "abs": Operation(np.abs, "{0} without its sign"),
    "floor": Operation(np.floor, "{0} rounded down"),
    "min": Operation(lambda *parts: reduce(np.minimum, parts), "the lowest of {all}", None, None, 2, True),
    "max": Operation(lambda *parts: reduce(np.maximum, parts), "the highest of {all}", None, None, 2, True),
    "band": Operation(_band, "the band of {0}, with cuts at {rest}", parts=2, or_more=True),
    "hours": Operation(lambda a, b: (b - a) / HOUR, "the hours from {0} to {1}", "date", parts=2),
    "days": Operation(lambda a, b: (b - a) / DAY, "the days from {0} to {1}", "date", parts=2),
    "years": Operation(_years, "the years from {0} to {1}", "date", parts=2),
}
OPERATIONS = FUNCTIONS | {
    "+": Operation(np.add, "{0} plus {1}", parts=2),
    "-": Operation(np.subtract, "{0} minus {1}", parts=2),
    "*": Operation(np.multiply, "{0} times {1}", parts=2),
    "/": Operation(np.divide, "{0} divided by {1}", parts=2),
    "**": Operation(np.power, "{0} to the power {1}", parts=2),
    "negative": Operation(np.negative, "minus {0}"),
    "==": _compare(np.equal, "is"),
    "!=": _compare(np.not_equal, "is not"),
    "<": _compare(np.less, "is below"),
    "<=": _compare(np.less_equal, "is at most"),
    ">": _compare(np.greater, "is above"),
    ">=": _compare(np.greater_equal, "is at least"),
    "in": Operation(
        lambda value, *options: reduce(np.logical_or, [value == option for option in options]),
        "{0} is one of {rest}",
        None,
        "condition",
    ),
    "and": Operation(_both, "{0} and {1}", "condition", "condition", 2, strict=False),
    "or": Operation(_either, "{0} or {1}", "condition", "condition", 2, strict=False),
    "not": Operation(lambda value: 1 - value, "it is not true that {0}", "condition", "condition"),
    "if": Operation(_choose, "{1} if {0}, and otherwise {2}", None, None, 3, strict=False),
}
