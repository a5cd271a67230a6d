"""Ways to make every released number rest on at least `floor` patients.

Patients are counted through a 0/1 array `counted`, which marks one row of each real patient. Repeated
visits, resampled rows and virtual rows therefore never lift a group over the floor.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from wardround.common.records import Codes, Flags, Floats, Ints, Record


def group_starts(patients: Floats | Ints, size: float) -> Ints:
    """Cut ordered cells into runs of at least `size` patients, and say where each run starts."""
    before = [0.0, *np.cumsum(patients).tolist()]
    starts, start = [], 0
    while before[-1] - before[start] >= size:
        starts.append(start)
        start = bisect_left(before, before[start] + size)
    return np.array(starts, dtype=np.int64)


def hidden_cells(patients: Floats, floor: int, occupied: Flags | None = None) -> Flags:
    """The cells of a table to hide: small ones, and one more if the total would give those back."""
    occupied = patients > 0 if occupied is None else occupied
    hidden: Flags = occupied & (patients < floor)
    if hidden.any() and (patients[hidden].sum() < floor or hidden.sum() == 1):
        others = np.flatnonzero(occupied & ~hidden)
        hidden[others[np.argsort(patients[others], kind="stable")[:1]]] = True
    return hidden


def merge_rare(values: Floats, levels: Sequence[int], counted: Floats, floor: int) -> None:
    """In place, on (rows, columns): merge away every level and missing flag that is under the floor."""
    for column, count in zip(values.T, levels, strict=True):
        if count:
            codes = np.fmax(column + 1, 0).astype(np.intp)
            patients = np.bincount(codes, counted, count + 1)
            if not (rare := patients < floor)[codes].any():
                continue
            # Unusual levels tend to resemble each other, so a rare one joins the next rarest. A few missing
            # values say little, and join the commonest.
            moved = np.where(rare, np.where(rare, np.inf, patients)[1:].argmin() + 1, np.arange(count + 1))
            moved[0] = patients.argmax() if rare[0] else 0
            column[:] = np.nan if rare[1:].all() else np.append(np.nan, np.arange(count))[moved][codes]
        elif (missing := np.isnan(column)).any():
            if counted[~missing].sum() < floor:
                column[:] = np.nan
            elif counted[missing].sum() < floor:
                column[missing] = column[~missing].mean()  # The median would be one patient's value.


def merge_thin_bins(bins: Codes, counted: Floats, floor: int) -> Codes:
    """Move rows of ordered bins to a neighbour until each bin in use meets the floor. Bin 0 stays apart."""
    rows, patients = np.bincount(bins)[1:], np.bincount(bins, counted)[1:]
    if not ((rows > 0) & (patients < floor)).any():
        return bins
    starts = group_starts(patients, floor)
    if not len(starts):
        return np.zeros_like(bins)
    centres = np.add.reduceat(rows * np.arange(1, len(rows) + 1), starts) / np.add.reduceat(rows, starts)
    moved = np.repeat(np.rint(centres), np.diff(starts, append=len(rows)))
    return np.append(0, moved).astype(np.uint8)[bins]


class Groups(Record):
    """A distribution as the means of sorted groups, which stands in for values, minima and maxima."""

    means: Floats
    rows: Floats

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        if self.means.ndim != 1 or self.means.shape != self.rows.shape or (self.rows <= 0).any():
            raise ValueError("each group needs a mean and a positive count")
        return self

    @classmethod
    def of(cls, values: Floats, counted: Floats, floor: int, most: int) -> tuple[Self, float]:
        """At most `most` groups, and the patients in the smallest. Equal values stay together."""
        if counted.sum() < floor:
            return cls(means=np.empty(0), rows=np.empty(0)), np.inf
        if counted.all():  # The usual case needs a sort only, which is several times faster.
            distinct, rows = np.unique(values, return_counts=True)
            patients = rows.astype(float)
        else:
            distinct, index, rows = np.unique(values, return_inverse=True, return_counts=True)
            patients = np.bincount(index, counted).astype(float)
        starts = group_starts(patients, max(floor, np.ceil(patients.sum() / most)))
        group_rows, group_patients = np.add.reduceat(rows, starts), np.add.reduceat(patients, starts)
        means = np.add.reduceat(distinct * rows, starts) / group_rows
        # A mean of one common value and a stray or two would spell out the strays. Give the common value.
        group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
        common = (patients >= floor) & (group_patients[group] - patients < floor)
        means[group[common]] = distinct[common]
        return cls(means=means, rows=group_rows.astype(float)), float(group_patients.min())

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

    def coarsened(self, most: int) -> Self:
        if len(self.means) <= most:
            return self
        starts = group_starts(self.rows, self.total / most)
        rows = np.add.reduceat(self.rows, starts)
        return type(self)(means=np.add.reduceat(self.means * self.rows, starts) / rows, rows=rows)
