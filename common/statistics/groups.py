"""A distribution as sorted groups, each with a typical value and a size."""

from bisect import bisect_left
from typing import Self

import numpy as np
from pydantic import model_validator

from wardround.common.protocol.records import Floats, Ints, Record


def group_starts(patients: Floats | Ints, size: float) -> Ints:
    """Cut ordered cells into runs of at least `size` patients, and say where each run starts."""
    before = [0.0, *np.cumsum(patients).tolist()]
    starts, start = [], 0
    while before[-1] - before[start] >= size:
        starts.append(start)
        start = bisect_left(before, before[start] + size)
    return np.array(starts, dtype=np.int64)


class Groups(Record):
    means: Floats
    rows: Floats

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        if self.means.ndim != 1 or self.means.shape != self.rows.shape or (self.rows <= 0).any():
            raise ValueError("each group needs a mean and a positive count")
        return self

    @classmethod
    def exact(cls, values: Floats) -> Self:
        """Every value by itself, for use inside a site."""
        distinct, rows = np.unique(values, return_counts=True)
        return cls(means=distinct, rows=rows.astype(float))

    @classmethod
    def pool(cls, parts: "list[Groups]") -> Self:
        means, index = np.unique(np.concatenate([[], *(part.means for part in parts)]), return_inverse=True)
        rows = np.bincount(index, np.concatenate([[], *(part.rows for part in parts)]))
        return cls(means=means, rows=rows.astype(float))

    @property
    def total(self) -> float:
        return float(self.rows.sum())

    def below(self, values: Floats) -> Floats:
        """How many rows lie under each value, with ties counting half."""
        before = np.append(0, np.cumsum(self.rows))
        low, high = (np.searchsorted(self.means, values, side) for side in ("left", "right"))
        return np.asarray((before[low] + before[high]) / 2)

    def quantile(self, share: Floats | float) -> Floats:
        # A group far above the usual size is mostly ties, so it holds its value rather than sloping.
        ends = np.cumsum(self.rows)
        slack = np.minimum(self.rows, max(self.total / 100, 10)) / 2
        knots = np.column_stack([ends - self.rows + slack, ends - slack]).ravel()
        return np.asarray(np.interp(np.asarray(share) * self.total, knots, np.repeat(self.means, 2)))
