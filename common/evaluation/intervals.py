"""Estimates with 95% intervals."""

from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

Z = NormalDist().inv_cdf(0.975)
Interval = dict[str, float | None]
IntervalKind = Literal["plain", "share", "auc", "positive"]


class Estimate(NamedTuple):
    value: float
    variance: float
    kind: IntervalKind = "plain"
    size: float = 0  # The patients behind a share, for when it is 0 or 1 and has no variance to go by.

    def interval(self) -> Interval:
        value, error = self.value, float(np.sqrt(self.variance))
        low, high = value - Z * error, value + Z * error
        if self.kind == "auc" and 1e-6 < value < 1 - 1e-6:
            odds, reach = value / (1 - value), np.exp(min(Z * error / (value * (1 - value)), 50))
            low, high = odds / (odds + reach), odds * reach / (1 + odds * reach)
        elif self.kind in ("share", "auc"):  # Wilson's, at the sample size that gives this variance.
            value = min(max(value, 0), 1)
            size = (
                value * (1 - value) / self.variance if self.variance > 1e-12 and 0 < value < 1 else self.size
            )
            half = Z * np.sqrt(size * value * (1 - value) + Z**2 / 4)
            low, high = ((size * value + Z**2 / 2 + sign * half) / (size + Z**2) for sign in (-1, 1))
        elif self.kind == "positive" and value > 0:
            low, high = (value * np.exp(sign * min(Z * error / value, 50)) for sign in (-1, 1))
        return interval(value, min(low, value), max(high, value))


def interval(value: float | None = None, low: float | None = None, high: float | None = None) -> Interval:
    numbers = {"value": value, "low": low, "high": high}
    return {name: float(n) if n is not None and np.isfinite(n) else None for name, n in numbers.items()}
